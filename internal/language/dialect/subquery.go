package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

const subqueryTraits = expr.Variable | expr.Once

// nested translates a subquery that is an expression.
func (r *rewriter) nested(n node, s *scope) value {
	correlated := false
	query := r.query(n.Child("subquery").Child("node"), s.with(func(s *scope) { s.aliasesFirst, s.filter, s.reached = false, "", &correlated }))
	switch n.Text("subquery_type") {
	case "EXISTS":
		return expr.New("exists("+query.sql+")", operator.Boolean, subqueryTraits)
	case "SCALAR":
		if len(query.outputs) != 1 {
			r.Failf("a subquery that stands for a value has one column, and this one has %d", len(query.outputs))
		}
		return expr.New("("+query.sql+")", "", subqueryTraits).Like(query.outputs[0].value)
	}
	subjects, query := r.matched(r.subjects(n.Child("child"), len(query.outputs), s), query)
	test := comparisons[n.Text("comparison_type")] + " any"
	if test == "= any" {
		test = "in"
	}
	subject := subjects[0]
	if len(subjects) > 1 && correlated && test == "in" {
		return r.inRows(subjects, query)
	} else if len(subjects) > 1 {
		subject = r.Apply("row($*)", subjects...)
	}
	return expr.New("("+subject.SQL+" "+test+" ("+query.sql+"))", operator.Boolean, subqueryTraits|subject.Traits)
}

// subjects is the left side of IN, with a value for each of so many columns.
func (r *rewriter) subjects(n node, columns int, s *scope) []value {
	var subjects []value
	if columns > 1 && functionName(n) == "row" {
		subjects = r.arguments(n, s)
	} else if one := r.expression(n, s); columns > 1 && one.Is(expr.Record) {
		subjects = r.Fields(one)
	} else {
		subjects = []value{one}
	}
	if len(subjects) != columns {
		r.Failf("in compares %d values with a subquery of %d columns; they need the same number", len(subjects), columns)
	}
	return subjects
}

// matched casts the sides of IN where DuckDB would refuse them, or compare them in another way.
func (r *rewriter) matched(subjects []value, query relation) ([]value, relation) {
	types := make([]operator.Type, len(subjects))
	for i, o := range query.outputs {
		types[i] = o.value.Type()
		if common := expr.Common([]value{subjects[i], o.value}); common == operator.String || expr.KindOf(common)&expr.Nested != 0 {
			subjects[i], types[i] = r.Key(r.Cast(subjects[i], common)), common
		}
	}
	return subjects, r.retyped(query, types, true)
}

// inRows is IN for several columns of a correlated subquery, which DuckDB lacks. It is NULL if no row
// is equal, and one might be but for a NULL.
func (r *rewriter) inRows(subjects []value, query relation) value {
	from := r.subquery(query, "", nil)
	tests := make([]string, len(subjects))
	for i, subject := range subjects {
		tests[i] = subject.SQL + " = " + from.columns[i].value.SQL
	}
	if slices.ContainsFunc(subjects, func(e value) bool { return e.Traits&(expr.Aggregate|expr.Once) != 0 }) {
		return r.inList(subjects, from) // inside the subquery, count(*) would count its rows
	}
	return expr.New("(select case when bool_or(__tm_equal) then true when count(*) = count(__tm_equal) then false end "+
		"from (select "+strings.Join(tests, " and ")+" as __tm_equal from "+from.sql+"))", operator.Boolean, subqueryTraits)
}

// inList is [rewriter.inRows] over an array of the subquery's rows.
func (r *rewriter) inList(subjects []value, from source) value {
	row := r.Struct(expr.Map(from.columns, func(c column) value { return c.value.Named(c.name) })...)
	rows := expr.New("(select coalesce(list("+row.SQL+"), []) from "+from.sql+")", row.Type()+"[]", subqueryTraits)
	return r.Bind(append(subjects, rows), func(v ...value) value {
		return r.builtin("array_contains", r.Transform(v[len(subjects)], func(row value) value {
			tests := r.Fields(row)
			for i := range tests {
				tests[i] = r.builtin("=", v[i], tests[i])
			}
			return r.conjunction("and", tests)
		}), expr.Bool(true))
	})
}
