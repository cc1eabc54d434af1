package dialect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
)

func (r *rewriter) pivot(n node, outer *scope) relation {
	from := r.source(n.Child("source"), outer)
	s := &scope{outer: outer, columns: from.columns}
	if len(n.List("pivots")) != 1 || len(n.List("pivots")[0].List("entries")) == 0 {
		r.Failf("a pivot has one FOR … IN (…), which lists its values")
	}
	spec, aggregates := n.List("pivots")[0], n.List("aggregates")
	if len(aggregates) == 0 {
		return r.unpivot(n, spec, from, s)
	}
	subjects := r.expressions(spec.List("pivot_expressions"), s)
	keys := r.unmentioned(slices.Concat(aggregates, spec.List("pivot_expressions")), s)
	if stated := n.Texts("groups"); len(stated) > 0 {
		keys = expr.Map(stated, func(name string) value { return r.column([]string{name}, s) })
	}
	keys = expr.Map(keys, r.Key)
	values := slices.Clone(keys)
	for _, entry := range spec.List("entries") {
		name, condition := r.pivotCase(entry, subjects, s)
		cells := r.expressions(aggregates, s.with(func(s *scope) { s.filter = condition }))
		// Without a row even a count is NULL, unless it stands beside an aggregate of another type than numbers and booleans.
		numbers := !slices.ContainsFunc(cells, func(e value) bool { return !e.Is(expr.Numeric | expr.Boolean) })
		for i, aggregate := range aggregates {
			cell := cells[i]
			if numbers {
				cell.SQL = "case when count(*) filter (where " + condition + ") > 0 then " + cell.SQL + " end"
			}
			cell.Name = name
			if len(aggregates) > 1 {
				cell.Name += "_" + cmp.Or(aggregate.Alias(), r.pretty(aggregate))
			}
			values = append(values, cell)
		}
	}
	outputs := named(values)
	return relation{"select " + selectList(outputs) + " from " + from.sql + clause(" group by ", expr.Join(keys, ", ")), outputs}
}

func named(values []value) []output {
	return distinguish(expr.Map(values, func(e value) output { return output{name: e.Name, value: e} }))
}

// members is the items of (a, b), or the one expression.
func members(n node) []node {
	if functionName(n) == "row" {
		return arguments(n)
	}
	return []node{n}
}

// pivotCase is the name of a pivot's column, and the condition for its rows.
func (r *rewriter) pivotCase(entry node, subjects []value, s *scope) (name, condition string) {
	wanted := members(entry.Child("star_expr"))
	if len(subjects) == 1 { // (1, 'a') is then a struct
		wanted = []node{entry.Child("star_expr")}
	}
	if len(wanted) != len(subjects) || wanted[0] == nil {
		r.Failf("each value of this pivot needs %d members", len(subjects))
	}
	var tests []value
	for i, member := range wanted {
		tests = append(tests, r.builtin("<=>", subjects[i], r.expression(member, s)))
	}
	texts := expr.Map(wanted, func(member node) string {
		text, ok := r.Evaluate(r.builtin("string", r.expression(member, &scope{})))
		if !ok {
			return "null"
		}
		return text
	})
	name = texts[0]
	if len(texts) > 1 {
		name = "{" + strings.Join(texts, ", ") + "}"
	}
	return cmp.Or(entry.Alias(), name), expr.Join(tests, " and ")
}

// unmentioned is the columns that none of some expressions reads.
func (r *rewriter) unmentioned(expressions []node, s *scope) (kept []value) {
	read := map[string]bool{}
	for _, n := range within(expressions...) {
		if isColumn(n) {
			found, _, _ := r.find(n.Path(), s)
			read[found.SQL] = true
		}
	}
	for _, c := range s.columnsOf("") {
		if !read[c.value.SQL] {
			kept = append(kept, c.value.Named(c.name))
		}
	}
	return kept
}

func (r *rewriter) unpivot(n, spec node, from source, s *scope) relation {
	names := slices.Concat(spec.Texts("unpivot_names"), n.Texts("unpivot_names"))
	lists := make([][]value, len(names))
	var mentioned []node
	for _, entry := range spec.List("entries") {
		group := members(entry.Child("star_expr"))
		if len(group) != len(names)-1 || group[0] == nil {
			r.Failf("each entry of this unpivot needs %d columns", len(names)-1)
		}
		label := cmp.Or(entry.Alias(), strings.Join(expr.Map(group, r.columnName), "_"))
		for i, cell := range append([]value{expr.Text(label)}, r.expressions(group, s)...) {
			lists[i] = append(lists[i], cell)
		}
		mentioned = append(mentioned, group...)
	}
	values := r.unmentioned(mentioned, s)
	for i, list := range lists {
		values = append(values, r.unnest(r.builtin("array", list...)).Named(names[i]))
	}
	outputs := named(values)
	all := relation{"select " + selectList(outputs) + " from " + from.sql, outputs}
	if n.Bool("include_nulls") {
		return all
	}
	from = r.subquery(all, "", nil)
	outputs = from.outputs()
	present := expr.Map(outputs[len(outputs)-len(names)+1:], func(o output) string { return o.value.SQL + " is not null" })
	return relation{"select " + selectList(outputs) + " from " + from.sql + " where " + strings.Join(present, " or "), outputs}
}
