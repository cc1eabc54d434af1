package incremental

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// from plans a FROM clause and the terms of a WHERE over it, each as early as it can be. above has all other expressions
// that read its columns. ordered says that the order of a sorted table matters.
func (p *planner) from(n logical.Node, where, above []expr, ordered bool) source {
	if isAsOfNow(n) {
		must(true, errAsOfNow)
	}
	return p.side(n, where, above, ordered)
}

var errAsOfNow = errors.New("for system_time as of now() has each row of a stream joined once, so its table must be the right side " +
	"of an inner or a left join whose left side is a stream; write it as such a join, or leave the phrase out to have the result follow the table")

// side is from for the right side of a join, which may be taken as of now.
func (p *planner) side(n logical.Node, where, above []expr, ordered bool) source {
	s := source{from: n}
	if !logical.PropertiesOf(n).Stream {
		return p.filter(s, where, above)
	}
	switch n := n.(type) {
	case *logical.Scan:
		t := p.tables[strings.ToLower(n.Table)]
		for column, most := range limitsOf(n.Alias, where) {
			if slices.Contains(t.Ranks, column) {
				must(true, p.graph.Limit(t, column, most))
			}
		}
		s = scan(t, n.Alias)
	case *logical.Derived:
		r := p.query(n.Input, demandOf(n.Alias, where, above, ordered))
		take(&where, func(term expr) bool {
			limited, _, only := limitIn(term)
			return only && len(limited.Path()) == 2 && limited.Path()[0] == n.Alias && slices.Contains(r.limited, limited.ColumnName())
		})
		s = p.derived(r, n.Alias)
	case *logical.Sample:
		return p.side(n.Input, append(slices.Clip(where), p.sampled(n)), above, ordered)
	case *logical.Join:
		if isInner(n) {
			return p.innerJoins(n, where, above)
		}
		return p.outerJoin(n, where, above)
	default:
		need(false)
	}
	return p.filter(s, where, above)
}

// demandOf finds what is read of a table. A column that is only limited does not count.
func demandOf(alias string, where, above []expr, ordered bool) demand {
	want := demand{columns: []string{}, ordered: ordered, limits: limitsOf(alias, where)}
	where = slices.DeleteFunc(slices.Clone(where), func(term expr) bool {
		limited, _, only := limitIn(term)
		return only && len(limited.Path()) == 2
	})
	for _, e := range slices.Concat(where, above) {
		e.EachReference([]string{alias}, func(_ expr, path []string) { want.columns = append(want.columns, path[1]) })
	}
	return want
}

func limitsOf(alias string, where []expr) map[string]int64 {
	limits := map[string]int64{}
	for _, term := range where {
		if limited, most, _ := limitIn(term); len(limited.Path()) == 2 && limited.Path()[0] == alias {
			if other, has := limits[limited.ColumnName()]; !has || most < other {
				limits[limited.ColumnName()] = most
			}
		}
	}
	return limits
}

func isAsOfNow(n logical.Node) bool {
	aliases := logical.Aliases(n)
	return len(aliases) == 1 && strings.HasPrefix(aliases[0], dialect.AsOfNow) && logical.PropertiesOf(n).Stream
}

// isInner says that the sides of a join may be joined in any order.
func isInner(n *logical.Join) bool {
	return n.Kind == logical.Inner && (n.Method == "regular" || n.Method == "cross")
}

func flatten(n logical.Node) (tables []logical.Node, terms []expr) {
	join, ok := n.(*logical.Join)
	if !ok || !isInner(join) {
		return []logical.Node{n}, nil
	}
	for _, side := range join.Sides {
		own, conditions := flatten(side)
		tables, terms = append(tables, own...), append(terms, conditions...)
	}
	return tables, append(terms, conjuncts(join.On)...)
}

func aliasesOf(tables []logical.Node) (aliases []string) {
	for _, table := range tables {
		aliases = append(aliases, logical.Aliases(table)...)
	}
	return aliases
}

func syntaxOf(tables ...logical.Node) (trees []expr) {
	for _, table := range tables {
		trees = append(trees, logical.Syntax(table))
	}
	return trees
}

// take moves the terms out of a list for which a test holds.
func take(terms *[]expr, holds func(expr) bool) (taken []expr) {
	var left []expr
	for _, term := range *terms {
		if holds(term) {
			taken = append(taken, term)
		} else {
			left = append(left, term)
		}
	}
	*terms = left
	return taken
}

// isMovable says that a term gives the same wherever it is worked out, and needs no operator.
func (p *planner) isMovable(term expr) bool {
	return !p.readsStream(term) && !term.Contains(func(n sqltree.Node) bool { return p.functions.Volatile[n.Function()] && n.Function() != "error" })
}

// innerJoins joins tables in the order in which the query names them, but puts off any that no equality ties to those so far.
func (p *planner) innerJoins(n *logical.Join, where, above []expr) source {
	tables, terms := flatten(n)
	terms = append(terms, where...)
	// next takes the first table that is preferred, of those that read none of the others that are left.
	next := func(preferred func(logical.Node) bool) logical.Node {
		i := max(slices.IndexFunc(tables, func(table logical.Node) bool {
			others := slices.DeleteFunc(slices.Clone(tables), func(other logical.Node) bool { return other == table })
			return preferred(table) && !reads(logical.Syntax(table), aliasesOf(others))
		}), 0)
		table := tables[i]
		tables = slices.Delete(tables, i, i+1)
		return table
	}
	ready := func(term expr) bool { return p.isMovable(term) && !reads(term, aliasesOf(tables)) }
	rest := func() []expr { return slices.Concat(above, terms, syntaxOf(tables...)) }

	first := next(func(table logical.Node) bool { return logical.PropertiesOf(table).Stream && !isAsOfNow(table) })
	own := take(&terms, ready)
	s := p.from(first, own, rest(), false)
	for len(tables) > 0 {
		joined := s.aliases()
		table := next(func(table logical.Node) bool {
			return reads(logical.Syntax(table), joined) || slices.ContainsFunc(terms, func(term expr) bool {
				_, isKey := keyIn(term, [2][]string{joined, logical.Aliases(table)})
				return isKey && p.isMovable(term)
			})
		})
		on := take(&terms, ready)
		s = p.joinTo(s, table, joining{kind: logical.Inner, on: on}, rest())
	}
	return p.filter(s, terms, above)
}

// outerJoin is for every join whose sides keep their places.
func (p *planner) outerJoin(n *logical.Join, where, above []expr) source {
	sides, j := n.Sides, joining{kind: n.Kind, on: conjuncts(n.On)}
	if n.Method == "asof" || n.Method == "positional" {
		j.method = n.Method
	} else if j.kind == logical.Right {
		sides, j.kind = [2]logical.Node{sides[1], sides[0]}, logical.Left
	}
	early := take(&where, func(term expr) bool {
		return j.kind != logical.Full && j.kind != logical.Right && j.method != "positional" && p.isMovable(term) && !reads(term, logical.Aliases(sides[1]))
	})
	left := p.from(sides[0], early, slices.Concat(above, where, j.on, syntaxOf(sides[1])), false)
	return p.filter(p.joinTo(left, sides[1], j, slices.Concat(above, where)), where, above)
}

// joinTo plans the right side of a join, and the join.
func (p *planner) joinTo(left source, right logical.Node, j joining, above []expr) source {
	isLateral := reads(logical.Syntax(right), left.aliases())
	if !logical.PropertiesOf(right).Stream && j.goesRowByRow() && !slices.ContainsFunc(j.on, p.readsStream) {
		return lookUp(left, source{from: right}, j)
	}
	if isLateral {
		derived, ok := right.(*logical.Derived)
		need(ok && j.method == "" && j.kind != logical.Full)
		return p.lateral(left, derived, j, above)
	}
	own := take(&j.on, func(term expr) bool {
		return j.kind != logical.Full && j.method == "" && (p.isMovable(term) || p.readsStream(term)) && !reads(term, left.aliases())
	})
	if j.asOfNow = isAsOfNow(right); j.asOfNow && (j.kind == logical.Full || !left.stream) {
		must(true, errAsOfNow)
	}
	j.sides = [2]source{left, p.side(right, own, slices.Concat(above, j.on), false)}
	if !left.stream && j.kind == logical.Inner && j.method == "" {
		j.on = slices.Concat(j.on, left.where)
		return lookUp(j.sides[1], source{from: left.from}, j)
	}
	return p.join(j, above)
}

// lookUp joins a bounded table to each row.
func lookUp(left, table source, j joining) source {
	left.from, left.order = logical.NewJoin(left.from, table.from, j.kind, j.method, sqltree.And(j.on)), nil
	return left
}
