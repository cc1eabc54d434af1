package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
	"github.com/tidemark/tidemark/pkg/operator"
)

var comparisons = map[string]string{
	"COMPARE_EQUAL": "=", "COMPARE_NOTEQUAL": "<>", "COMPARE_LESSTHAN": "<", "COMPARE_GREATERTHAN": ">",
	"COMPARE_LESSTHANOREQUALTO": "<=", "COMPARE_GREATERTHANOREQUALTO": ">=", "COMPARE_NOT_DISTINCT_FROM": "<=>", "COMPARE_DISTINCT_FROM": "<=>",
}

func (r *rewriter) expressions(nodes []node, s *scope) []value {
	return expr.Map(nodes, func(n node) value { return r.expression(n, s) })
}

func (r *rewriter) expression(n node, s *scope) value {
	defer r.enter(n)()
	return s.asKey(r.byClass(n, s))
}

func (r *rewriter) byClass(n node, s *scope) value {
	switch n.Text("class") {
	case "CONSTANT":
		return r.constant(n.Child("literal"))
	case "COLUMN_REF":
		return r.column(n.Path(), s)
	case "FUNCTION", "WINDOW":
		return r.function(n, s)
	case "CAST":
		return r.cast(n, s)
	case "OPERATOR":
		return r.operator(n, s)
	case "SUBQUERY":
		return r.nested(n, s)
	case "COMPARISON":
		return r.comparison(n, s)
	case "BETWEEN":
		return r.builtin("between", r.expressions([]node{n.Child("input"), n.Child("lower"), n.Child("upper")}, s)...)
	case "CONJUNCTION":
		return r.conjunction(strings.ToLower(strings.TrimPrefix(n.Text("type"), "CONJUNCTION_")), r.expressions(n.List("children"), s))
	case "CASE":
		var items []node
		for _, check := range n.List("case_checks") {
			items = append(items, check.Child("when_expr"), check.Child("then_expr"))
		}
		return r.builtin("when", r.expressions(append(items, n.Child("else_expr")), s)...)
	case "COLLATE":
		return r.collate(r.expression(n.Child("child"), s), n.Text("collation"))
	case "LAMBDA":
		return r.Apply("json_extract($1, $2)", r.expression(n.Child("lhs"), s), r.expression(n.Child("expr"), s))
	case "POSITIONAL_REFERENCE":
		if columns, i := s.columnsOf(""), n.Int("index"); 1 <= i && i <= len(columns) {
			return columns[i-1].value
		}
	case "STAR":
		if s.picked != nil {
			return s.picked.value
		}
	}
	r.Failf("a %s cannot stand here", strings.ReplaceAll(strings.ToLower(n.Text("class")), "_", " "))
	return value{}
}

func (r *rewriter) comparison(n node, s *scope) value {
	symbol, sides := comparisons[n.Text("type")], []node{n.Child("left"), n.Child("right")}
	switch {
	case strings.Contains(n.Text("type"), "THAN"): // as structs, whose NULLs sort as Spark's do
		return r.builtin(symbol, r.expressions(sides, s)...)
	case n.Text("type") == "COMPARE_DISTINCT_FROM":
		return r.not(r.builtin(symbol, r.operands(s, sides...)...))
	}
	return r.builtin(symbol, r.operands(s, sides...)...)
}

// operands translates the sides of a test for equality, where (a, b) is compared by position.
func (r *rewriter) operands(s *scope, nodes ...node) (values []value) {
	for _, n := range nodes {
		switch {
		case n.Function() == respell.Mark+"members":
			values = append(values, r.arguments(n, s)[1:]...)
		case functionName(n) == "row":
			values = append(values, r.Apply("row($*)", expr.Map(r.arguments(n, s), r.Key)...))
		default:
			values = append(values, r.expression(n, s))
		}
	}
	return values
}

func (r *rewriter) not(e value) value { return r.Apply("not $1", e).Typed(operator.Boolean) }

func (r *rewriter) conjunction(word string, terms []value) value {
	r.noteConditions(terms...)
	return r.Compose(func(sql []string) string { return "(" + strings.Join(sql, " "+word+" ") + ")" }, terms...).Typed(operator.Boolean)
}

func (r *rewriter) collate(e value, collation string) value {
	name := strings.ToLower(collation)
	if known, ok := map[string]string{
		"utf8_binary": "c", "utf8_lcase": "nocase", "unicode": "en", "unicode_ci": "nocase", "unicode_ai": "noaccent", "unicode_ci_ai": "nocase.noaccent",
	}[name]; ok {
		name = known
	}
	return r.Apply("$1 collate "+strings.Join(expr.Map(strings.Split(name, "."), operator.Ident), "."), e).Like(e)
}

func (r *rewriter) operator(n node, s *scope) value {
	children := n.List("children")
	switch kind := n.Text("type"); kind {
	case "OPERATOR_NOT":
		return r.not(r.expression(children[0], s))
	case "OPERATOR_IS_NULL":
		return r.builtin("isnull", r.expression(children[0], s))
	case "OPERATOR_IS_NOT_NULL":
		return r.builtin("isnotnull", r.expression(children[0], s))
	case "COMPARE_IN":
		return r.builtin("in", r.operands(s, children...)...)
	case "COMPARE_NOT_IN":
		return r.not(r.builtin("in", r.operands(s, children...)...))
	case "OPERATOR_COALESCE":
		return r.builtin("coalesce", r.expressions(children, s)...)
	case "ARRAY_CONSTRUCTOR":
		return r.builtin("array", r.expressions(children, s)...)
	case "ARRAY_EXTRACT":
		return r.builtin("[]", r.expressions(children, s)...)
	case "STRUCT_EXTRACT":
		return r.member(r.expression(children[0], s), children[1].Literal())
	case "ARRAY_SLICE":
		return r.Compose(func(sql []string) string {
			return "(" + sql[0] + ")[" + strings.ReplaceAll(strings.Join(sql[1:], ":"), `"list_value"()`, "") + "]"
		}, r.expressions(children, s)...)
	case "OPERATOR_TRY":
		return r.Sealed(r.Try(r.expression(children[0], s)))
	case "GROUPING_FUNCTION":
		return r.grouping(children, s, operator.TinyInt)
	default:
		r.Failf("the operator %s is not supported", strings.ToLower(strings.TrimPrefix(kind, "OPERATOR_")))
		return value{}
	}
}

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
