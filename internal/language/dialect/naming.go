package dialect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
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

var (
	// Spark prints these functions in capitals.
	capitals = strings.Fields(`acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh cot csc degrees e exp expm1 floor hypot log log10
		log1p log2 pi power radians sec signum sin sinh sqrt tan tanh rank dense_rank percent_rank rlike regexp regexp_like`)
	otherNames = map[string]string{
		"||": "concat", "array_agg": "collect_list", "list_value": "array", "case": "when", "curdate": "current_date", "dateadd": "date_add",
		"current_database": "current_schema", "random": "rand", "to_varchar": "to_char",
	}
	// shown is how many arguments Spark prints of these functions.
	shown = map[string]int{
		"from_json": 1, "from_csv": 1, "to_json": 1, "to_csv": 1, "schema_of_json": 1, "schema_of_csv": 1, "first": 1, "last": 1,
		"first_value": 1, "last_value": 1, "any_value": 1, "approx_count_distinct": 1, "rank": 0, "dense_rank": 0, "percent_rank": 0,
	}
	sqlKeywords = regexp.MustCompile(`\b(partition by|order by|(asc|desc) nulls (first|last)|(rows|range) between|(unbounded )?(preceding|following)( and)?|current row( and)?)\b`)
)

func (r *rewriter) prettyCall(n node) string {
	name, negated := r.sparkName(n)
	parts := slices.DeleteFunc(expr.Map(arguments(n), r.pretty), func(part string) bool { return part == "ignore nulls()" })
	if special, ok := prettySyntax(name, n, parts); ok && negated {
		return "(NOT " + special + ")"
	} else if ok {
		return special
	}
	if name == "count_star" || name == "count" && len(parts) == 0 {
		name, parts = "count", []string{"1"}
	}
	parts = append(parts, r.catalog.Defaults(name, len(parts))...)
	if count, ok := shown[name]; ok {
		parts = parts[:min(count, len(parts))]
	}
	switch {
	case name == "log" && len(parts) == 1:
		parts = []string{"E()", parts[0]}
	case (name == "aggregate" || name == "reduce") && len(parts) == 3:
		parts = append(parts, "lambdafunction(namedlambdavariable(), namedlambdavariable())")
	}
	name = cmp.Or(otherNames[name], name)
	if slices.Contains(capitals, name) {
		name = strings.ToUpper(name)
	}
	name += "("
	if n.IsDistinct() {
		name += "DISTINCT "
	}
	name += strings.Join(parts, ", ") + ")"
	if filter := n.Filter(); filter != nil {
		name += " FILTER (WHERE " + r.pretty(filter) + ")"
	}
	if sqltree.IsWindowCall(n) {
		name += " OVER (" + r.prettyWindow(n) + ")"
	}
	return name
}

func prettySyntax(name string, n node, parts []string) (string, bool) {
	switch count := len(parts); {
	case name == "literal" && count == 2:
		return prettyLiteral(parts[0], parts[1]), true
	case count == 1 && (name == "group" || slices.Contains(castFunctions, name)):
		return parts[0], true
	case name == "as" && count == 2:
		return parts[0] + " AS " + parts[1], true
	case name == "if" && count == 3:
		return "(IF(" + strings.Join(parts, ", ") + "))", true
	case name == "case" && count > 2:
		for i := 1; i+1 < count; i += 2 {
			parts[i] = "(" + parts[0] + " = " + parts[i] + ")"
		}
		return prettyCase(parts[1:]), true
	case name == "extract" && count == 2:
		return "extract(" + parts[0] + " FROM " + parts[1] + ")", true
	case name == "positive" && count == 1:
		return "(+ " + parts[0] + ")", true
	case strings.HasSuffix(name, "trim") && name != "btrim" && count == 2:
		return "TRIM(" + map[string]string{"trim": "BOTH", "ltrim": "LEADING", "rtrim": "TRAILING"}[name] + " " + parts[0] + " FROM " + parts[1] + ")", true
	case name == "like" && count >= 2:
		return parts[0] + " LIKE " + parts[1], true
	case name == "isnull" && count == 1:
		return "(" + parts[0] + " IS NULL)", true
	case name == "isnotnull" && count == 1:
		return "(" + parts[0] + " IS NOT NULL)", true
	case !n.Bool("is_operator") || name == "||" || name == "rlike":
		return "", false
	case name == "ilike":
		return "ilike(" + parts[0] + ", " + parts[1] + ")", true
	case name == "~" && count == 1:
		return "~" + parts[0], true
	case count == 1:
		return "(" + name + " " + parts[0] + ")", true
	}
	return "(" + strings.Join(parts, " "+name+" ") + ")", true
}

func prettyLiteral(kind, text string) string {
	switch words := strings.Fields(text); {
	case kind == "interval" && len(words) == 2:
		return "INTERVAL '" + words[0] + "' " + strings.TrimSuffix(strings.ToUpper(words[1]), "S")
	case kind == "x":
		return "X'" + strings.ToUpper(text) + "'"
	case len(kind) > len("bd"):
		return strings.ToUpper(kind) + " '" + text + "'"
	case (kind == "d" || kind == "f") && !strings.Contains(text, "."):
		return text + ".0"
	}
	return text
}

// prettyWindow spells a window with its frame, also the default one.
func (r *rewriter) prettyWindow(n node) string {
	spec := window(n, r.pretty, r.pretty)
	switch name := functionName(n); {
	case frame(n, r.pretty) != "":
	case name == "lag" || name == "lead":
		offset := "1"
		if given := arguments(n); len(given) > 1 {
			offset = r.pretty(given[1])
		}
		if name == "lag" {
			offset = "-" + offset
		}
		spec += " rows between " + offset + " following and " + offset + " following"
	case slices.Contains([]string{"row_number", "rank", "dense_rank", "percent_rank", "ntile"}, name):
		spec += " rows between unbounded preceding and current row"
	case len(n.List("orders")) > 0:
		spec += " range between unbounded preceding and current row"
	default:
		spec += " rows between unbounded preceding and unbounded following"
	}
	return sqlKeywords.ReplaceAllStringFunc(strings.TrimSpace(spec), strings.ToUpper)
}
