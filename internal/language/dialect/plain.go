package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Having DuckDB check a query is most of what a translation costs, and long scripts are mostly selects
// that filter, rename and do sums. Such a plain select cannot be refused, and its types are known.

// plainSchema is the columns of a plain select, or nil for any other query.
func (r *rewriter) plainSchema(query relation) (schema operator.Schema) {
	if r.needsCheck {
		return nil
	}
	for _, o := range query.outputs {
		if o.value.Is(expr.Void | expr.Other | expr.Nested) {
			return nil
		}
		schema = append(schema, operator.Column{Name: o.ident, Type: o.value.Type()})
	}
	return schema
}

func hasPlainShape(n node) bool {
	from := n.Child("from_table")
	plain := n.Text("type") == "SELECT_NODE" && !groupsByAll(n) &&
		len(groupingSets(n))+len(n.List("modifiers"))+len(n.Child("cte_map").List("map")) == 0 &&
		n.Child("having") == nil && n.Child("qualify") == nil && n.Child("sample") == nil &&
		sqltree.IsTable(from) && from.Child("sample") == nil
	for _, part := range append(n.List("select_list"), n.Child("where_clause")) {
		part.Walk(func(inner node) bool {
			plain = plain && isPlainNode(inner)
			return plain
		})
	}
	return plain
}

func isPlainNode(n node) bool {
	switch n.Text("class") {
	case "", "COLUMN_REF", "COMPARISON", "BETWEEN", "CONJUNCTION":
		return true
	case "CONSTANT":
		return !strings.HasPrefix(n.Literal(), "-") && n.Child("literal").Text("kind") != "NUMERIC"
	case "STAR":
		return !n.Bool("columns")
	case "FUNCTION":
		return n.Bool("is_operator") && len(n.List("arguments")) == 2 && slices.Contains([]string{"+", "-", "*"}, functionName(n))
	}
	return slices.Contains([]string{"OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "COMPARE_IN"}, n.Text("type"))
}

// noteCall asks for a check, unless the arguments are ordinary numbers, or are compared with their like.
func (r *rewriter) noteCall(call *builtin.Call) {
	if r.needsCheck {
		return
	}
	numbers, alike := true, !slices.Contains([]string{"+", "-", "*"}, call.Name)
	for _, argument := range call.Args {
		numbers = numbers && slices.Contains([]operator.Type{operator.Integer, operator.BigInt, operator.Double}, argument.Type())
		alike = alike && argument.Type() == call.Args[0].Type() && !argument.Is(expr.Other|expr.Nested)
	}
	r.needsCheck = !numbers && !alike || len(call.Args) == 0
}

// noteConditions asks for a check, unless they are all booleans.
func (r *rewriter) noteConditions(conditions ...value) {
	r.needsCheck = r.needsCheck || slices.ContainsFunc(conditions, func(e value) bool { return e.Type() != operator.Boolean })
}
