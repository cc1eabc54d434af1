package dialect

import "github.com/tidemark/tidemark/internal/sql/sqltree"

// FromFormat1 takes an expression as a flow of format 1 stored it, and returns the tree that
// [Unguarded] gives for today's translation of the same source.
func FromFormat1(expression sqltree.Node) sqltree.Node { return expression }
