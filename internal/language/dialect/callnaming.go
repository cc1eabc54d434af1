package dialect

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
)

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
	if n.Bool("distinct") {
		name += "DISTINCT "
	}
	name += strings.Join(parts, ", ") + ")"
	if filter := n.Child("filter"); filter != nil {
		name += " FILTER (WHERE " + r.pretty(filter) + ")"
	}
	if n.Text("class") == "WINDOW" {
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
