package sift

import "github.com/tidemark/tidemark/internal/sql/sqltree"

// fill is a copy of a template with its blanks filled in.
func fill(template sqltree.Node, blanks map[string]sqltree.Node) sqltree.Node {
	filled := template.Clone()
	filled.Walk(func(n sqltree.Node) bool {
		path := n.Path()
		if len(path) > 0 {
			n.Become(blanks[path[0]])
		}
		return len(path) == 0
	})
	return filled
}
