package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/respell"
)

func (r *rewriter) join(n node, outer *scope) source {
	left, side := r.source(n.Child("left"), outer), n.Child("right")
	beside := &scope{outer: outer, columns: left.columns}
	if isView(n) {
		return r.lateralView(side, left, beside)
	}
	right := r.source(side, beside)
	if side.Text("type") == "JOIN" && !isView(side) {
		right.sql = "(" + right.sql + ")"
	}
	kind, method := strings.ToLower(n.Text("join_type")), strings.ToLower(n.Text("ref_type"))
	columns, condition := slices.Concat(left.columns, right.columns), ""
	switch keys := n.Texts("using_columns"); {
	case method == "cross", method == "positional":
		return source{left.sql + " " + method + " join " + right.sql, columns}
	case method != "regular" && method != "natural" && method != "asof":
		r.Failf("a %s join is not supported", method)
	case method == "natural":
		columns, condition = r.using(commonNames(left, right), left, right, n)
	case len(keys) > 0:
		columns, condition = r.using(keys, left, right, n)
	default:
		condition = r.optional(n.Child("condition"), &scope{outer: outer, columns: columns})
	}
	if kind == "semi" || kind == "anti" {
		columns = columns[:len(columns)-len(right.columns)]
	}
	if method == "asof" {
		kind = "asof " + kind
	}
	return source{left.sql + " " + kind + " join " + right.sql + " on " + condition, columns}
}

func isView(join node) bool { return isViewCall(join.Child("right").Child("function")) }

func isViewCall(call node) bool { return call.Function() == respell.Mark+"view" }

func commonNames(left, right source) (names []string) {
	for _, c := range (&scope{columns: left.columns}).columnsOf("") {
		if len((&scope{columns: right.columns}).matching("", c.name)) > 0 {
			names = append(names, c.name)
		}
	}
	return names
}

// using joins on columns of one name. Each key comes first, once.
func (r *rewriter) using(keys []string, left, right source, n node) (columns []column, condition string) {
	sides := slices.Concat(left.columns, right.columns)
	tests := []string{"true"}
	for i, key := range keys {
		a, b := r.column([]string{key}, &scope{columns: left.columns}), r.column([]string{key}, &scope{columns: right.columns})
		comparison := "="
		if n.Text("ref_type") == "ASOF" && i == len(keys)-1 {
			comparison = ">="
		}
		tests = append(tests[:i], r.builtin(comparison, a, b).SQL)
		merged := column{name: key, value: a}
		switch n.Text("join_type") {
		case "RIGHT":
			merged.value = b
		case "FULL":
			merged.value = r.builtin("coalesce", a, b)
		}
		for j := range slices.Backward(sides) {
			if strings.EqualFold(sides[j].name, key) {
				sides[j].shadowed, merged.name = true, sides[j].name
			}
		}
		columns = append(columns, merged)
	}
	return append(columns, sides...), strings.Join(tests, " and ")
}
