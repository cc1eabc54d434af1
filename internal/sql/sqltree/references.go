package sqltree

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// FindHere lists the outermost nodes of a tree that match, but for those in its subqueries.
func (n Node) FindHere(matches func(Node) bool) (found []Node) {
	n.Walk(func(part Node) bool {
		if matches(part) {
			found = append(found, part)
			return false
		}
		return !IsQuery(part)
	})
	return found
}

// Body is all the parts of a query, as a node that is no query itself. A search then stops only at its subqueries.
func (n Node) Body() Node {
	body := maps.Clone(n)
	delete(body, "type")
	return body
}

// IsTable says that a node reads a table, or a common table expression, by its name.
func IsTable(n Node) bool { return n.Text("type") == "BASE_TABLE" }

// Table is the name of the table that a node reads, or "".
func (n Node) Table() string { return n.Text("table_name") }

// ReadTable makes a reference to a table read another.
func (n Node) ReadTable(name string) {
	n["table_name"], n["qualified_name"] = name, Node{"path": []any{name}}
}

// EachReference visits the columns that a tree reads of the tables with those aliases, but not
// in a subquery that gives the alias to another table.
func (n Node) EachReference(aliases []string, visit func(reference Node, path []string)) {
	n.Walk(func(part Node) bool {
		if path := part.Path(); len(path) > 1 && HasName(aliases, path[0]) {
			visit(part, path)
		}
		if !IsQuery(part) {
			return true
		}
		own := Aliases(part.Child("from_table"))
		part.Body().EachReference(slices.DeleteFunc(slices.Clone(aliases), func(alias string) bool { return HasName(own, alias) }), visit)
		return false
	})
}

// Unqualified is a copy of an expression that reads the columns of those tables by their bare names.
func (n Node) Unqualified(aliases ...string) Node {
	n = n.Clone()
	n.EachReference(aliases, func(reference Node, path []string) { reference.ReadColumn(path[1:]...) })
	return n
}

// Aliases lists the names by which a FROM clause offers its tables.
func Aliases(from Node) []string {
	if from.Text("type") == "JOIN" {
		return append(Aliases(from.Child("left")), Aliases(from.Child("right"))...)
	}
	return []string{cmp.Or(from.Alias(), from.Table())}
}

// HasName looks for a name as DuckDB does, whatever its case.
func HasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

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
