package dialect

import (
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
