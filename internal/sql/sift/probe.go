package sift

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// probe rewrites a query so that it reports its failures and goes on.
type probe struct {
	db *operator.DB
	// by is the hidden column that says whom a failure is blamed on.
	by        string
	functions *sqltree.Functions
	templates struct{ watch, raise, input, bind sqltree.Node }

	// The rest is of one pass. A site is a place where the query may fail: an expression, or nil for
	// a call of DuckDB's error. Sites are numbered alike in each pass.
	sites    []sqltree.Node
	watched  func(site int) bool
	listener string
}

// scope says how an expression can name the row that it is worked out for.
type scope struct {
	// alias is that of the table whose rows come from the sifted ones, or "".
	alias string
	// shared says that other tables are in reach. An expression that reads only those is left alone,
	// since naming the row in it would turn a hash join into a loop over all pairs.
	shared bool
}

func newProbe(ctx context.Context, db *operator.DB, by string) (*probe, error) {
	if err := install(ctx, db); err != nil {
		return nil, err
	}
	functions, err := sqltree.ReadFunctions(ctx, db)
	if err != nil {
		return nil, err
	}
	// The columns of a template are its blanks. The first WHEN never holds: DuckDB takes a repeated
	// expression out of a TRY to work it out once, but leaves alone what comes after a CASE's first test.
	// A raised error's NULL comes out of a lambda, as a filter would not run a CASE that can give nothing else.
	call := reportFunction + "(listener, site, number, texts)"
	parsed, err := sqltree.Parse(ctx, db, fmt.Sprintf("select case when hash(number) = 1 then null "+
		"when try(hash(value)) is not null then value when %[1]s then null end, "+
		"invoke(lambda parameter: parameter, case when %[1]s then null end), [typeof(value), value::varchar], invoke(lambda parameter: body, value)", call))
	if err != nil {
		return nil, err
	}
	p, templates := &probe{db: db, by: by, functions: functions}, parsed.List("select_list")
	p.templates.watch, p.templates.raise, p.templates.input, p.templates.bind = templates[0], templates[1], templates[2], templates[3]
	return p, nil
}

// run works all of a query's columns out over the rows, with the chosen sites watched.
func (p *probe) run(ctx context.Context, query sqltree.Node, rows string, watched func(site int) bool) ([]report, error) {
	listener, stop := listen()
	p.sites, p.watched, p.listener = nil, watched, listener
	query = query.Clone()
	p.rewriteQuery(query, map[string]bool{siftedTable: true}, scope{})
	text, err := sqltree.Print(ctx, p.db, query)
	if err == nil && len(p.sites) > 0 {
		_, err = p.db.Exec(ctx, fmt.Sprintf("with %s as not materialized (from %s) select max(hash(columns(*))) from (%s)", siftedTable, rows, text))
	}
	return stop(), err
}

// rewriteQuery says whether a query's rows still have the column by. carrying has the tables that do.
func (p *probe) rewriteQuery(query sqltree.Node, carrying map[string]bool, outer scope) (carries bool) {
	carrying = maps.Clone(carrying)
	for _, cte := range query.Child("cte_map").List("map") {
		carrying[strings.ToLower(cte.Text("key"))] = p.rewriteQuery(cte.Child("value").Child("query_node"), carrying, outer)
	}
	for _, side := range query.List("children") {
		carries = p.rewriteQuery(side, carrying, outer) || carries
	}
	from := query.Child("from_table")
	alias := p.rewriteFrom(from, carrying, outer)
	in := scope{alias: cmp.Or(alias, outer.alias), shared: alias == "" || from.Text("type") == "JOIN"}
	p.rewrite(query.Child("where_clause"), carrying, in)
	if len(query.List("group_expressions")) > 0 {
		return false // its items must stay as the GROUP BY spells them
	}
	in.shared = alias == ""
	for _, item := range query.List("select_list") {
		carries = carries || alias != "" && (sqltree.IsStar(item) && !slices.Contains(item.Texts("exclude_list"), p.by) || slices.Contains(item.Path(), p.by))
		p.rewrite(item, carrying, in)
	}
	return carries
}

// rewriteFrom returns the alias of the table in a FROM clause that has the column by, or "".
func (p *probe) rewriteFrom(from sqltree.Node, carrying map[string]bool, outer scope) string {
	switch from.Text("type") {
	case "BASE_TABLE":
		if carrying[strings.ToLower(from.Table())] {
			return cmp.Or(from.Alias(), from.Table())
		}
	case "SUBQUERY":
		if p.rewriteQuery(from.Child("subquery").Child("node"), carrying, outer) {
			from["alias"] = cmp.Or(from.Alias(), siftedTable)
			return from.Alias()
		}
	case "TABLE_FUNCTION":
		p.rewrite(sqltree.Node{"arguments": from.Child("function")["arguments"]}, carrying, outer)
	case "JOIN":
		alias := p.rewriteFrom(from.Child("left"), carrying, outer)
		alias = cmp.Or(alias, p.rewriteFrom(from.Child("right"), carrying, scope{alias: cmp.Or(alias, outer.alias), shared: true}))
		p.rewrite(from.Child("condition"), carrying, scope{alias: cmp.Or(alias, outer.alias), shared: true})
		return alias
	}
	return ""
}

// rewrite makes sites of the largest parts of an expression that can be watched.
func (p *probe) rewrite(expression sqltree.Node, carrying map[string]bool, in scope) {
	if in.alias == "" {
		return
	}
	// Raised errors come first: once they are reports, what is around them may stand inside TRY.
	expression.Walk(func(n sqltree.Node) bool {
		if arguments := n.Arguments(); n.Function() == "error" && len(arguments) == 1 && (!in.shared || reads(expression, in.alias)) {
			message := fill(p.templates.input, map[string]sqltree.Node{"value": arguments[0]})
			message["arguments"] = []any{message.List("arguments")[1]}
			p.sites = append(p.sites, nil)
			p.replace(n, p.templates.raise, message, in)
		}
		return !sqltree.IsQuery(n)
	})
	expression.Walk(func(n sqltree.Node) bool {
		switch {
		case sqltree.IsQuery(n):
			p.rewriteQuery(n, carrying, scope{alias: in.alias, shared: true})
			return false
		case sqltree.IsLambda(n) || n.Text("class") == "TYPE":
			return false
		case !mayFail(n):
			return true
		case p.isOpaque(n):
			return !p.watchAround(n, carrying, in)
		case len(columnsOf(n)) > 0 && (!in.shared || reads(n, in.alias)):
			p.watch(n, in)
		}
		return false
	})
}

func (p *probe) watch(expression sqltree.Node, in scope) {
	p.sites = append(p.sites, expression.Clone())
	if !p.watched(len(p.sites) - 1) {
		return
	}
	texts := p.templates.input.Clone()
	texts["arguments"] = []any{}
	for _, references := range columnsOf(expression) {
		for _, text := range fill(p.templates.input, map[string]sqltree.Node{"value": references[0]}).List("arguments") {
			texts.Append("arguments", text)
		}
	}
	p.replace(expression, p.templates.watch, texts, in)
}

// replace puts a template that reports as the newest site in the place of an expression.
func (p *probe) replace(expression, template, texts sqltree.Node, in scope) {
	expression.Become(fill(template, map[string]sqltree.Node{
		"value": expression.Named(""), "texts": texts, "listener": sqltree.Constant("STRING", p.listener), "site": sqltree.Constant("INTEGER", strconv.Itoa(len(p.sites)-1)),
		"number": sqltree.ColumnReference(in.alias, p.by), "parameter": sqltree.ColumnReference(operator.HiddenPrefix + "raised"),
	}).Named(expression.Alias()))
}

// mayFail is false for the logic of a condition, which must stay as it is to be worked out lazily, and as a join.
func mayFail(n sqltree.Node) bool {
	switch n.Text("class") {
	case "FUNCTION", "CAST", "CASE":
		return true
	case "OPERATOR":
		return n.Text("type") == "ARRAY_EXTRACT" || n.Text("type") == "ARRAY_SLICE"
	}
	return false
}

func reads(expression sqltree.Node, alias string) bool {
	return expression.Contains(func(n sqltree.Node) bool {
		path := n.Path()
		return len(path) > 1 && strings.EqualFold(path[0], alias)
	})
}

// isOpaque says whether an expression cannot stand inside TRY.
func (p *probe) isOpaque(expression sqltree.Node) bool {
	return expression.Contains(func(n sqltree.Node) bool {
		return sqltree.IsQuery(n) || sqltree.IsWindowCall(n) || sqltree.IsStar(n) || p.isOpaqueCall(n)
	})
}

// watchAround watches an expression whose opaque parts are subqueries and calls such as random(), by
// working those out first, as the parameters of a lambda. It is false for any other.
func (p *probe) watchAround(expression sqltree.Node, carrying map[string]bool, in scope) bool {
	body := expression.Named("")
	var parts, parameters []sqltree.Node
	body.Walk(func(n sqltree.Node) bool {
		random := p.isOpaqueCall(n) && n.Function() != "count_star" && len(n.List("arguments")) == 0
		if n.Text("class") != "SUBQUERY" && !random {
			return !sqltree.IsLambda(n)
		}
		parameter := sqltree.ColumnReference(fmt.Sprint(operator.HiddenPrefix, "part_", len(parts)))
		parts, parameters = append(parts, n.Clone()), append(parameters, parameter)
		n.Become(parameter.Clone())
		return false
	})
	if !mayFail(body) || p.isOpaque(body) || in.shared && !reads(body, in.alias) {
		return false
	}
	for _, part := range parts {
		p.rewrite(part, carrying, in)
	}
	p.watch(body, in)
	for i, part := range parts {
		body = fill(p.templates.bind, map[string]sqltree.Node{"parameter": parameters[i], "body": body, "value": part})
	}
	expression.Become(body.Named(expression.Alias()))
	return true
}

// isOpaqueCall says that a node calls a function which cannot stand inside TRY, or be worked out for one row alone.
func (p *probe) isOpaqueCall(n sqltree.Node) bool {
	name := n.Function()
	return p.functions.Aggregates[name] || p.functions.Volatile[name] || name == "unnest" || name == "unlist"
}

// fill is a copy of a template with its blanks filled in.
func fill(template sqltree.Node, blanks map[string]sqltree.Node) sqltree.Node {
	filled := template.Clone()
	filled.Walk(func(n sqltree.Node) bool {
		path := n.Path()
		if len(path) > 0 {
			n.Become(blanks[path[0]])
		}
		return len(path) == 0
	})
	return filled
}
