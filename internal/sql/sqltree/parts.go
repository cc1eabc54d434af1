package sqltree

import (
	"context"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Alias is the name that an expression or a table is given with AS, or "".
func (n Node) Alias() string { return n.Text("alias") }

// Named is a copy of an expression under another alias.
func (n Node) Named(alias string) Node {
	n = n.Clone()
	n["alias"] = alias
	return n
}

// Path is the names in a reference to a column: its table's if it has one, its own, and those of fields.
// It is empty for any other node.
func (n Node) Path() []string { return n.Texts("column_names") }

// ColumnName is the last name of a [Node.Path], or "".
func (n Node) ColumnName() string {
	if path := n.Path(); len(path) > 0 {
		return path[len(path)-1]
	}
	return ""
}

// ReadColumn replaces an expression, under its alias, with a reference to a column.
func (n Node) ReadColumn(path ...string) { n.Become(ColumnReference(path...).Named(n.Alias())) }

// Function is the name of the function or the operator that a node calls, or "".
func (n Node) Function() string { return n.Text("function_name") }

// Arguments is those of a call.
func (n Node) Arguments() (arguments []Node) {
	for _, argument := range n.List("arguments") {
		arguments = append(arguments, argument.Child("expression"))
	}
	return arguments
}

// Filter is the FILTER of an aggregate's call, or nil.
func (n Node) Filter() Node { return n.Child("filter") }

// IsDistinct says that an aggregate's call has DISTINCT.
func (n Node) IsDistinct() bool { return n.Bool("distinct") }

// Order is the expressions in the ORDER BY of an aggregate's call.
func (n Node) Order() (expressions []Node) {
	for _, term := range n.Child("order_bys").List("orders") {
		expressions = append(expressions, term.Child("expression"))
	}
	return expressions
}

// OrderBy adds a column to the end of the ORDER BY of an aggregate's call.
func (n Node) OrderBy(column string) {
	n["order_bys"] = Node{"type": "ORDER_MODIFIER", "orders": List(append(n.Child("order_bys").List("orders"), Ascending(column)))}
}

// Literal is the text of a constant, or "".
func (n Node) Literal() string { return n.Child("literal").Text("text") }

// Comparison gives the operator of a comparison, as DuckDB names it without COMPARE_, and its operands.
// The operator is "" for any other node.
func (n Node) Comparison() (operator string, operands [2]Node) {
	if n.Text("class") != "COMPARISON" {
		return "", operands
	}
	return strings.TrimPrefix(n.Text("type"), "COMPARE_"), [2]Node{n.Child("left"), n.Child("right")}
}

// IsExpression tells an expression from the other objects of a tree.
func IsExpression(n Node) bool { return n.Text("class") != "" }

// IsCall says that a node calls a scalar function or an aggregate, without OVER.
func IsCall(n Node) bool { return n.Text("class") == "FUNCTION" }

// IsWindowCall says that a node is a call with OVER.
func IsWindowCall(n Node) bool { return n.Text("class") == "WINDOW" }

// IsLambda says that a node is a lambda, whose parameters are read as columns without a table.
func IsLambda(n Node) bool { return n.Text("class") == "LAMBDA" }

// IsCollation says that a node is a COLLATE.
func IsCollation(n Node) bool { return n.Text("class") == "COLLATE" }

// IsStar says that a node is * or COLUMNS(…).
func IsStar(n Node) bool { return n.Text("class") == "STAR" }

// IsUnnest says that a node makes several rows of one.
func IsUnnest(n Node) bool { return n.Function() == "unnest" }

// IsInterval says that a node makes an interval, or names that type.
func IsInterval(n Node) bool {
	return strings.HasPrefix(n.Function(), "to_") || strings.EqualFold(n.Text("id"), "interval") || strings.EqualFold(n.Text("type_name"), "interval")
}

// IsConstant says that an expression reads no column and no table.
func IsConstant(expression Node) bool {
	return !expression.Contains(func(n Node) bool { return len(n.Path()) > 0 || IsQuery(n) })
}

// Same compares two expressions, wherever they stand in the text and whatever their aliases.
func Same(a, b Node) bool { return sameMembers(a, b, "alias") }

func sameMembers(a, b Node, ignored string) bool {
	counts := func(key string) bool { return key != ignored && !strings.HasPrefix(key, "query_location") }
	for key := range b {
		if _, shared := a[key]; !shared && counts(key) {
			return false
		}
	}
	for key, member := range a {
		if other, shared := b[key]; counts(key) && (!shared || !sameValue(member, other)) {
			return false
		}
	}
	return true
}

func sameValue(a, b any) bool {
	switch a := a.(type) {
	case Node:
		other, _ := b.(Node)
		return sameMembers(a, other, "")
	case []any:
		other, isList := b.([]any)
		return isList && slices.EqualFunc(a, other, sameValue)
	}
	return a == b
}

// Conjuncts lists copies of what a condition joins with AND, and of both halves of a BETWEEN.
func Conjuncts(condition Node) (terms []Node) {
	switch condition.Text("type") {
	case "":
	case "CONJUNCTION_AND":
		for _, child := range condition.List("children") {
			terms = append(terms, Conjuncts(child)...)
		}
	case "COMPARE_BETWEEN":
		value := condition.Child("input")
		terms = append(terms, Compare("GREATERTHANOREQUALTO", value, condition.Child("lower")), Compare("LESSTHANOREQUALTO", value, condition.Child("upper")))
	default:
		terms = append(terms, condition.Clone())
	}
	return terms
}

// PrintExpression returns an expression as SQL, without its alias.
func PrintExpression(ctx context.Context, db *operator.DB, expression Node) (string, error) {
	printed, err := Print(ctx, db, Node{
		"type": "SELECT_NODE", "select_list": []any{expression.Named("")}, "from_table": Node{"type": "EMPTY"},
		"cte_map": Node{"map": []any{}}, "aggregate_handling": "STANDARD_HANDLING",
	})
	return strings.TrimPrefix(printed, "SELECT "), err
}
