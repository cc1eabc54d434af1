package dialect

import (
	"maps"
	"slices"
	"strings"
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
	main, ok := q.gather(q.tree, nil, &found)
	slices.SortStableFunc(found, func(a, b Reference) int { return a.Offset - b.Offset })
	if i := slices.Index(found, main); ok && i > 0 {
		found = slices.Insert(slices.Delete(found, i, i+1), 0, main)
	}
	return found
}

// leading are the members through which a query's first table is reached.
var leading = []string{"from_table", "children", "left", "source", "subquery", "node"}

// gather adds the references below a node, and returns the one that its rows first come from.
// own holds that reference for each common table expression in reach.
func (q *Query) gather(n node, own map[string]Reference, found *[]Reference) (Reference, bool) {
	if n.Text("type") == "BASE_TABLE" {
		name := tableName(n)
		first, isOwn := own[strings.ToLower(name)]
		if !isOwn {
			offset, _, _ := origin(q.text, n)
			first = Reference{name, offset}
			*found = append(*found, first)
		}
		return first, first.Name != ""
	}
	definitions := n.Child("cte_map").List("map")
	if len(definitions) > 0 {
		inherited := own
		own = map[string]Reference{}
		maps.Copy(own, inherited)
	}
	for _, definition := range definitions {
		name, body := strings.ToLower(definition.Text("key")), definition.Child("value").Child("query_node")
		if body.Text("type") == "RECURSIVE_CTE_NODE" {
			own[name] = Reference{}
		}
		own[name], _ = q.gather(body, own, found)
	}
	var main Reference
	for key, member := range n {
		children, _ := member.([]any)
		if child, ok := member.(node); ok && key != "cte_map" {
			children = []any{child}
		}
		for i, child := range flatten(children) {
			if first, ok := q.gather(child, own, found); ok && i == 0 && slices.Contains(leading, key) {
				main = first
			}
		}
	}
	return main, main.Name != ""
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
