package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// Unguarded is a copy of a translated expression without its guards, which check values and mend
// rare ones. It is for telling whether stored state fits an expression, and is not to be run.
func Unguarded(expression sqltree.Node) sqltree.Node {
	expression = expression.Clone()
	expression.Walk(func(n node) bool {
		for inner := guarded(n); inner != nil; inner = guarded(n) {
			inner["alias"] = n["alias"]
			n.Become(inner)
		}
		return true
	})
	return expression
}

// guarded is what a guard stands around, or nil for any other node.
func guarded(n node) node {
	if parts := n.List("children"); n.Text("type") == "OPERATOR_COALESCE" && len(parts) == 2 && isAlarm(parts[1]) {
		return parts[0]
	}
	given := arguments(n)
	if functionName(n) != "invoke" || len(given) < 2 || given[0].Text("class") != "LAMBDA" {
		return nil
	}
	names := expr.Map(members(given[0].Child("lhs")), bareName)
	switch {
	case names[0] == expr.Screened:
		return given[1]
	case !strings.HasPrefix(names[0], expr.Hoisted):
		return nil
	}
	body := Unguarded(given[0].Child("expr")) // first, as hoists inside it have the same names
	body.Walk(func(inner node) bool {
		i := slices.Index(names, bareName(inner))
		if i >= 0 {
			alias := inner["alias"]
			inner.Become(given[i+1])
			inner["alias"] = alias
		}
		return i < 0
	})
	return body
}

// bareName is the name that a node reads, if it is one without a table, or "".
func bareName(n node) string {
	if path := n.Path(); len(path) == 1 {
		return path[0]
	}
	return ""
}
