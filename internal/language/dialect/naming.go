package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

// columnName is what Spark calls a select item without an alias.
func (r *rewriter) columnName(n node) string {
	inner := n
	for inner.Text("class") == "CAST" || slices.Contains(castFunctions, functionName(inner)) && len(arguments(inner)) == 1 {
		if inner.Text("class") == "CAST" {
			inner = inner.Child("child")
		} else {
			inner = arguments(inner)[0]
		}
	}
	switch path := inner.Path(); {
	case len(path) == 1 && slices.Contains(bareFunctions[:4], strings.ToLower(path[0])):
		return strings.ToLower(path[0]) + "()"
	case len(path) > 0:
		return path[len(path)-1]
	case r.isTimeWindow(n):
		return functionName(n)
	}
	return r.pretty(n)
}

var castFunctions = strings.Fields("boolean tinyint smallint int bigint float double decimal string binary date timestamp time")

// pretty spells an expression as Spark does in a column's name.
func (r *rewriter) pretty(n node) string {
	list := func(nodes []node, separator string) string { return strings.Join(expr.Map(nodes, r.pretty), separator) }
	switch n.Text("class") {
	case "CONSTANT":
		switch literal := n.Child("literal"); literal.Text("kind") {
		case "NULL_LITERAL":
			return "NULL"
		case "NUMERIC":
			if text := literal.Text("text"); strings.ContainsAny(text, "eE") || text[0] == '.' {
				text, _ = r.Evaluate(r.Cast(r.constant(literal), operator.String))
				return text
			}
			fallthrough
		default:
			return literal.Text("text")
		}
	case "COLUMN_REF":
		return r.prettyColumn(n.Path())
	case "FUNCTION", "WINDOW":
		return r.prettyCall(n)
	case "OPERATOR":
		return r.prettyOperator(n.Text("type"), expr.Map(n.List("children"), r.pretty))
	case "CAST":
		name := unmarked(n.Child("type_expr").Text("type_name"))
		if t, err := operator.ParseType(name); err == nil {
			name = t.Spark()
		}
		return map[bool]string{true: "TRY_CAST(", false: "CAST("}[n.Bool("try_cast")] + r.pretty(n.Child("child")) + " AS " + strings.ToUpper(name) + ")"
	case "COMPARISON":
		symbol := comparisons[n.Text("type")]
		compared := "(" + r.pretty(n.Child("left")) + " " + strings.Replace(symbol, "<>", "=", 1) + " " + r.pretty(n.Child("right")) + ")"
		if symbol == "<>" || n.Text("type") == "COMPARE_DISTINCT_FROM" {
			return "(NOT " + compared + ")"
		}
		return compared
	case "BETWEEN":
		return "between(" + list([]node{n.Child("input"), n.Child("lower"), n.Child("upper")}, ", ") + ")"
	case "CONJUNCTION":
		terms := expr.Map(n.List("children"), r.pretty)
		word := " " + strings.TrimPrefix(n.Text("type"), "CONJUNCTION_") + " "
		return strings.Repeat("(", len(terms)-1) + terms[0] + word + strings.Join(terms[1:], ")"+word) + ")"
	case "CASE":
		var parts []string
		for _, check := range n.List("case_checks") {
			parts = append(parts, r.pretty(check.Child("when_expr")), r.pretty(check.Child("then_expr")))
		}
		return prettyCase(append(parts, r.pretty(n.Child("else_expr"))))
	case "LAMBDA":
		return r.prettyLambda(n)
	case "SUBQUERY":
		return map[string]string{"SCALAR": "scalarsubquery()", "EXISTS": "exists()", "ANY": "(" + r.pretty(n.Child("child")) + " IN (listquery()))"}[n.Text("subquery_type")]
	case "COLLATE":
		return "collate(" + r.pretty(n.Child("child")) + ", " + n.Text("collation") + ")"
	}
	return "*"
}

func (r *rewriter) prettyColumn(path []string) string {
	if r.parameters[strings.ToLower(path[0])] > 0 {
		return strings.Join(append([]string{"namedlambdavariable()"}, path[1:]...), ".")
	}
	if len(path) > 1 && r.qualifiers[strings.ToLower(path[0])] {
		path = path[1:]
	}
	return strings.Join(path, ".")
}

func (r *rewriter) prettyLambda(n node) string {
	parameters := members(n.Child("lhs"))
	count := func(change int) {
		for _, parameter := range parameters {
			r.parameters[strings.ToLower(strings.Join(parameter.Path(), "."))] += change
		}
	}
	count(1)
	defer count(-1)
	return "lambdafunction(" + r.pretty(n.Child("expr")) + strings.Repeat(", namedlambdavariable()", len(parameters)) + ")"
}

func prettyCase(parts []string) string {
	var name strings.Builder
	for ; len(parts) > 1; parts = parts[2:] {
		name.WriteString(" WHEN " + parts[0] + " THEN " + parts[1])
	}
	if len(parts) == 1 && parts[0] != "NULL" {
		name.WriteString(" ELSE " + parts[0])
	}
	return "CASE" + name.String() + " END"
}

func (r *rewriter) prettyOperator(kind string, parts []string) string {
	switch kind {
	case "OPERATOR_NOT":
		return "(NOT " + parts[0] + ")"
	case "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL":
		return "(" + parts[0] + strings.ReplaceAll(strings.TrimPrefix(kind, "OPERATOR"), "_", " ") + ")"
	case "COMPARE_IN":
		return "(" + parts[0] + " IN (" + strings.Join(parts[1:], ", ") + "))"
	case "COMPARE_NOT_IN":
		return "(NOT " + r.prettyOperator("COMPARE_IN", parts) + ")"
	case "ARRAY_EXTRACT":
		return parts[0] + "[" + parts[1] + "]"
	case "STRUCT_EXTRACT":
		return parts[0] + "." + parts[1]
	}
	return strings.TrimSuffix(strings.ToLower(strings.TrimPrefix(kind, "OPERATOR_")), "_function") + "(" + strings.Join(parts, ", ") + ")"
}
