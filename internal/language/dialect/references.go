package dialect

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// Reference is a place where a query reads a catalog table.
type Reference struct {
	Name   string
	Offset int
}

// Tables lists each place where the query reads a table other than its own common table expressions.
// The table that the main FROM begins with is first; the others are in the order of the text.
func (q *Query) Tables() []Reference {
	var found []Reference
	main := q.gather(q.tree, map[string]Reference{}, &found)
	slices.SortStableFunc(found, func(a, b Reference) int { return a.Offset - b.Offset })
	if i := slices.Index(found, main); i > 0 {
		found = slices.Insert(slices.Delete(found, i, i+1), 0, main)
	}
	return found
}

// leading are the members through which a query's first table is reached.
var leading = []string{"from_table", "children", "left", "source", "subquery", "node"}

// gather adds the references below a node, and returns the one that its rows first come from, if any.
// own holds that reference for each common table expression in reach.
func (q *Query) gather(n node, own map[string]Reference, found *[]Reference) (main Reference) {
	if sqltree.IsTable(n) {
		name := tableName(n)
		first, isOwn := own[strings.ToLower(name)]
		if !isOwn {
			offset, _, _ := origin(q.text, n)
			first = Reference{name, offset}
			*found = append(*found, first)
		}
		return first
	}
	definitions := n.Child("cte_map").List("map")
	if len(definitions) > 0 {
		own = maps.Clone(own)
	}
	for _, definition := range definitions {
		name, body := strings.ToLower(definition.Text("key")), definition.Child("value").Child("query_node")
		if body.Text("type") == "RECURSIVE_CTE_NODE" {
			own[name] = Reference{}
		}
		own[name] = q.gather(body, own, found)
	}
	for key, member := range n {
		if key == "cte_map" {
			continue
		}
		for i, child := range flatten([]any{member}) {
			if first := q.gather(child, own, found); first.Name != "" && i == 0 && slices.Contains(leading, key) {
				main = first
			}
		}
	}
	return main
}

// flatten is the nodes of a list, and of the lists in it.
func flatten(items []any) (nodes []node) {
	for _, item := range items {
		switch item := item.(type) {
		case node:
			nodes = append(nodes, item)
		case []any:
			nodes = append(nodes, flatten(item)...)
		}
	}
	return nodes
}

func tableName(n node) string {
	return strings.Join(n.Child("qualified_name").Texts("path"), ".")
}
