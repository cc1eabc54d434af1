package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// expand spells out a star: *, t.* or a struct's s.*.
func (r *rewriter) expand(n node, s *scope) ([]value, bool) {
	if n.Function() == respell.Mark+"star" {
		n = node{"class": "STAR"}
	}
	if !sqltree.IsStar(n) || n.Bool("columns") {
		return nil, false
	}
	return expr.Map(r.starColumns(n, s), func(c column) value { return s.asKey(c.value).Named(c.name) }), true
}

// starSource is the columns of a table, which may be an outer query's, or the fields of a struct.
func (r *rewriter) starSource(name string, s *scope) []column {
	if name == "" {
		return s.columnsOf("")
	}
	for level := s; level != nil && len(s.matching("", name)) == 0 || level == s; level = level.outer {
		if columns := level.columnsOf(name); len(columns) > 0 {
			return columns
		}
	}
	record := r.column(strings.Split(name, respell.Mark), s)
	if !record.Is(expr.Record) {
		r.Failf(".* follows a table or a struct, and %s is %s", record.Name, record.Type().Spark())
	}
	return expr.Map(r.Fields(record), func(e value) column { return column{name: e.Name, value: e} })
}

func (r *rewriter) starColumns(n node, s *scope) []column {
	all := &scope{columns: r.starSource(n.Text("relation_name"), s)}
	for i := range all.columns {
		all.columns[i].shadowed = false
	}
	// each calls change for the columns that a name of EXCEPT, REPLACE or RENAME stands for.
	each := func(table, name string, change func(*column)) {
		if len(all.matching(table, name)) == 0 {
			r.unknownColumn(slices.DeleteFunc([]string{table, name}, func(part string) bool { return part == "" }), all)
		}
		for i, c := range all.columns {
			if strings.EqualFold(c.name, name) && (table == "" || strings.EqualFold(c.table, table)) {
				change(&all.columns[i])
			}
		}
	}
	paths := expr.Map(n.Texts("exclude_list"), func(name string) []string { return strings.Split(name, respell.Mark) })
	for _, name := range n.List("qualified_exclude_list") {
		paths = append(paths, []string{name.Text("table"), name.Text("column")})
	}
	for _, path := range paths {
		table := ""
		if len(path) > 1 && len(all.matching(path[0], path[1])) > 0 {
			table, path = path[0], path[1:]
		}
		each(table, path[0], func(c *column) {
			if len(path) == 1 {
				c.shadowed = true
			} else {
				c.value = r.without(c.value.Named(c.name), path[1:])
			}
		})
	}
	for _, entry := range n.List("replace_list") {
		each("", entry.Text("key"), func(c *column) { c.value = r.expression(entry.Child("value"), s) })
	}
	for _, entry := range n.List("rename_list") {
		each(entry.Child("key").Text("table"), entry.Child("key").Text("column"), func(c *column) { c.name = entry.Text("value") })
	}
	return all.columnsOf("")
}

// without is a struct less one field, which may be of a struct inside it.
func (r *rewriter) without(e value, path []string) value {
	if !e.Is(expr.Record) {
		r.Failf("except can leave out a field of a struct, and %s is %s", e.Name, e.Type().Spark())
	}
	r.member(e, path[0])
	return r.Let([]value{e}, func(v ...value) value {
		var kept []value
		for _, field := range r.Fields(v[0]) {
			if !strings.EqualFold(field.Name, path[0]) {
				kept = append(kept, field)
			} else if len(path) > 1 {
				kept = append(kept, r.without(field, path[1:]).Named(field.Name))
			}
		}
		return r.Unless(v[0], r.Struct(kept...))
	})
}

// within lists the nodes of some expressions, but for those in their subqueries.
func within(expressions ...node) (all []node) {
	for _, n := range expressions {
		n.Walk(func(inner node) bool {
			all = append(all, inner)
			return inner.Child("node") == nil
		})
	}
	return all
}

// findColumns is DuckDB's columns(…) in an expression, if it has one.
func findColumns(n node) (star node) {
	for _, inner := range within(n) {
		if sqltree.IsStar(inner) && inner.Bool("columns") {
			star = inner
		}
	}
	return star
}

// pickColumns is the columns that columns(…) matches: by a pattern, a list of names or a lambda.
func (r *rewriter) pickColumns(star node, s *scope) []column {
	selector := star.Child("expr")
	if selector == nil {
		return r.starColumns(star, s)
	}
	test := r.argument(selector, s, true)
	return slices.DeleteFunc(s.columnsOf(""), func(c column) bool {
		var matches value
		switch name := expr.Text(c.name); {
		case test.Function != nil:
			matches = test.Function.Body(name, name)
		case test.Type() == operator.String:
			matches = r.Apply("regexp_matches($1, $2)", name, test)
		default:
			matches = r.Apply("list_contains($2, $1)", name, test)
		}
		answer, _ := r.Evaluate(matches)
		return answer != "true"
	})
}
