package planner

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// containsHere is Node.Contains, but does not look into subqueries.
func containsHere(tree sqltree.Node, matches func(sqltree.Node) bool) (found bool) {
	tree.Walk(func(n sqltree.Node) bool {
		found = found || matches(n)
		return !found && !sqltree.IsQuery(n)
	})
	return found
}

func isUnion(n sqltree.Node) bool { return strings.HasPrefix(n.Text("setop_type"), "UNION") }

func isGrouped(query sqltree.Node) bool {
	return len(query.List("group_expressions")) > 0 || query.Child("having") != nil || query.Text("aggregate_handling") == "FORCE_AGGREGATES"
}

func aliasOf(table sqltree.Node) string { return cmp.Or(table.Text("alias"), table.Text("table_name")) }

// unqualified is a copy of an expression that reads the columns of those tables by their bare names.
func unqualified(expression sqltree.Node, aliases ...string) sqltree.Node {
	expression = expression.Clone()
	eachReference(expression, aliases, func(n sqltree.Node, path []string) { n["column_names"] = anys(path[1:]) })
	return expression
}

// eachReference visits the columns that a tree reads of the tables with those aliases, but not
// in a subquery that gives the alias to another.
func eachReference(tree sqltree.Node, aliases []string, visit func(n sqltree.Node, path []string)) {
	tree.Walk(func(n sqltree.Node) bool {
		if path := n.Texts("column_names"); len(path) > 1 && hasName(aliases, path[0]) {
			visit(n, path)
		}
		if !sqltree.IsQuery(n) {
			return true
		}
		own := aliasesIn(n.Child("from_table"))
		eachReference(bodyOf(n), slices.DeleteFunc(slices.Clone(aliases), func(alias string) bool { return hasName(own, alias) }), visit)
		return false
	})
}

// bodyOf is all the parts of a query, and no query itself.
func bodyOf(query sqltree.Node) sqltree.Node {
	body := maps.Clone(query)
	delete(body, "type")
	return body
}

// isSame says whether two nodes are one.
func isSame(a, b sqltree.Node) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

// aliasesIn lists the tables of a FROM clause.
func aliasesIn(from sqltree.Node) []string {
	if from.Text("type") == "JOIN" {
		return append(aliasesIn(from.Child("left")), aliasesIn(from.Child("right"))...)
	}
	return []string{aliasOf(from)}
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func anys[T any](items []T) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = item
	}
	return list
}

// tableReference reads a relation under an alias.
func tableReference(relation, alias string) sqltree.Node {
	return sqltree.Node{"type": "BASE_TABLE", "alias": alias, "table_name": relation, "qualified_name": sqltree.Node{"path": []any{relation}}}
}

// selectOf is a query with those items, which may have no WHERE.
func selectOf(items []sqltree.Node, from, where sqltree.Node) sqltree.Node {
	query := sqltree.Node{
		"type": "SELECT_NODE", "select_list": anys(items), "from_table": from, "cte_map": sqltree.Node{"map": []any{}},
		"aggregate_handling": "STANDARD_HANDLING",
	}
	if where != nil {
		query["where_clause"] = where
	}
	return query
}

func named(expression sqltree.Node, alias string) sqltree.Node {
	expression = expression.Clone()
	expression["alias"] = alias
	return expression
}

func argumentsOf(call sqltree.Node) (arguments []sqltree.Node) {
	for _, argument := range call.List("arguments") {
		arguments = append(arguments, argument.Child("expression"))
	}
	return arguments
}

func isConstant(expression sqltree.Node) bool {
	return !expression.Contains(func(n sqltree.Node) bool { return n.Text("class") == "COLUMN_REF" || sqltree.IsQuery(n) })
}

// print spells an expression.
func (b *builder) print(ctx context.Context, expression sqltree.Node) (string, error) {
	printed, err := sqltree.Print(ctx, b.Env.DB, selectOf([]sqltree.Node{named(expression, "")}, sqltree.Node{"type": "EMPTY"}, nil))
	return strings.TrimPrefix(printed, "SELECT "), err
}

// columnName is the last part of a reference to a column, or "" for any other expression.
func columnName(expression sqltree.Node) string {
	if names := expression.Texts("column_names"); expression.Text("class") == "COLUMN_REF" && len(names) > 0 {
		return names[len(names)-1]
	}
	return ""
}

// sameExpression compares two expressions, wherever they stand and whatever they are called.
func sameExpression(a, b sqltree.Node) bool {
	bare := func(n sqltree.Node) sqltree.Node {
		n = n.Clone()
		delete(n, "alias")
		n.Walk(func(part sqltree.Node) bool {
			delete(part, "query_location")
			delete(part, "query_location_length")
			return true
		})
		return n
	}
	return reflect.DeepEqual(bare(a), bare(b))
}
