package sqltree

import "strings"

// Contains says whether anything in the tree matches.
func (n Node) Contains(matches func(Node) bool) (found bool) {
	n.Walk(func(part Node) bool {
		found = found || matches(part)
		return !found
	})
	return found
}

// IsQuery says whether a node is a query: a SELECT, a set operation or a recursive CTE.
func IsQuery(n Node) bool { return strings.HasSuffix(n.Text("type"), "_NODE") }
