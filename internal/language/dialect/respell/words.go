package respell

import "strings"

type wordSet map[string]bool

func setOf(words string) wordSet {
	set := wordSet{}
	for _, w := range strings.Fields(words) {
		set[w] = true
	}
	return set
}

var (
	// beforeOperand are the keywords that an expression or a table follows.
	beforeOperand = setOf(`select distinct where by and or not on having when then else in like ilike rlike regexp
		between from join qualify limit escape lateral`)
	// infixWords carry an expression on.
	infixWords = setOf(`and or not in is like ilike rlike regexp between div escape collate`)
	// clauseWords end a table or a list of expressions.
	clauseWords = setOf(`where group having order limit offset union intersect except minus window qualify sort cluster
		distribute lateral join inner left right full cross natural semi anti asof positional on using pivot unpivot
		tablesample select`)
	// reserved are the words that Spark takes as names and DuckDB does not, or not everywhere.
	reserved = setOf(`anti any array as asc asof at binary both by collate columns cross desc describe end except fetch for full
		generated glob group grouping having inner intersect interval isnull join lambda lateral leading left limit map natural
		notnull offset only order outer overlaps pivot positional qualify right semi show some struct summarize symmetric table
		tablesample to trailing try_cast tuple union unpack unpivot using values window with cast case`)
	// neverSyntax are words that DuckDB reserves, and that no query needs.
	neverSyntax = setOf(`analyse analyze asymmetric authorization check collation column concurrently constraint create default
		deferrable do end foreign freeze initially into pivot_longer pivot_wider placing primary references returning unique
		variadic verbose`)
	// ownCalls are the functions that DuckDB's parser refuses, renames or takes apart.
	ownCalls = setOf(`any array bigint binary boolean char coalesce collate collation date dec decimal double exists extract filter first
		first_value float grouping_id if ifnull ilike int isnull last last_value left like map nullif numeric overlay position regexp
		right rlike smallint some struct substr substring time timestamp tinyint trim window`)
	// unitCalls take a bare unit of time as the first of three arguments.
	unitCalls = setOf(`timestampadd timestampdiff dateadd datediff date_add date_diff timediff`)
	units     = setOf(`year years quarter quarters month months week weeks day days dayofyear hour hours minute minutes
		second seconds millisecond milliseconds microsecond microseconds`)
)

// quoteName quotes a keyword that stands where only a name can.
func quoteName(p *pass) bool {
	t, previous, next := p.peek(0), p.last(0), p.peek(1)
	if t.kind != word {
		return false
	}
	closes := next.kind == nothing || next.is(",", "from")
	switch {
	case t.in(neverSyntax), t.is("at") && !next.is("time") && !next.isParens(), previous.is("as") && !t.is("not", "materialized"):
	case t.is("with") && p.peek(2).is("as") && p.peek(3).isQuery():
		return false
	case previous.is("with", "recursive") && next.is("as"):
	case t.is("all", "distinct") && (closes && previous.is(",") || next.is("=", "->")):
	case t.is("all") && (next.is(",") || previous.is("->", "+", "-", "*", "/") || closes && (previous.kind == nothing || previous.is("select"))):
	case !t.in(reserved):
		return false
	case previous.endsOperand():
		if !closes || t.is("asc", "desc") && !next.is("from") || t.is("as", "isnull", "notnull") || previous.is("exclude") {
			return false
		}
	case startsSyntax(previous, t, next):
		return false
	}
	return p.replace(1, t.as(quoted, t.text))
}

// startsSyntax says whether a reserved word, where an operand may begin, is meant as a keyword.
func startsSyntax(previous, t, next token) bool {
	operandFollows := next.kind != nothing && next.kind != symbol && !next.in(infixWords) && !next.in(clauseWords) &&
		!next.is("from", "as", "asc", "desc", "then", "when", "else")
	switch {
	case next.isParens():
		return previous.kind != nothing || !t.is("end")
	case next.is("by", "sets"):
		return true
	case t.is("array", "map"):
		return next.kind == group && (t.is("array") || next.text == "{")
	case t.is("lateral", "lambda", "interval"):
		return operandFollows
	}
	return previous.kind == nothing && t.is("with", "table", "describe", "summarize", "pivot", "unpivot") && (operandFollows || next.is("select"))
}

func (t token) endsList() bool {
	return t.is("from") || t.in(clauseWords) && !t.is("left", "right", "on")
}

// bareAlias quotes an alias without AS in a select list, where DuckDB would take no keyword.
func bareAlias(p *pass) bool {
	t, previous, next := p.peek(0), p.last(0), p.peek(1)
	switch {
	case !p.listing, t.kind != word, !previous.endsOperand(), next.kind != nothing && !next.is(",") && !next.endsList():
		return false
	case previous.is("is", "as"), previous.is("all") && p.last(1).is("select"), t.in(units) && p.last(1).is("interval"):
		return false
	case t.is("as", "is", "isnull", "notnull"), t.in(beforeOperand) && !t.is("limit"), t.in(clauseWords) && !next.is(",", "from"):
		return false
	}
	return p.replace(1, t.as(quoted, t.text))
}
