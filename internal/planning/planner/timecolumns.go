package planner

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// timeColumns lists the columns of a row-by-row select that are a time column of its streams, passed on or renamed.
func timeColumns(v *vertex) []string {
	known := map[string][]string{}
	for i, input := range v.inputs {
		if !v.selection.Inputs[i].Whole {
			known[strings.ToLower(input.relation())] = v.Inputs[i].TimeColumns
		}
	}
	return slices.DeleteFunc(passedOn(v.selection.tree, known), func(name string) bool {
		_, exists := v.Output.Schema.Find(name)
		return !exists
	})
}

// passedOn follows some columns of some tables through a query, and gives their names in its result.
func passedOn(tree sqltree.Node, known map[string][]string) []string {
	known = maps.Clone(known)
	for _, cte := range tree.Child("cte_map").List("map") {
		known[strings.ToLower(cte.Text("key"))] = passedOn(cte.Child("value").Child("query_node"), known)
	}
	if sides := tree.List("children"); len(sides) > 0 {
		return passedOnByAll(tree, sides, known)
	}
	var alias string
	var inner, names []string
	containsHere(sqltree.Node{"from": tree["from_table"]}, func(n sqltree.Node) bool {
		if alias, inner = aliasOf(n), known[strings.ToLower(n.Text("table_name"))]; n.Text("type") == "SUBQUERY" && n.Text("class") == "" {
			inner = passedOn(n.Child("subquery").Child("node"), known)
		}
		return len(inner) > 0
	})
	for _, item := range tree.List("select_list") {
		column := item
		if window := windowOfTime(item); window != nil {
			column = window
		}
		for _, name := range inner {
			is := func(other string) bool { return strings.EqualFold(other, name) }
			parts := column.Texts("column_names")
			switch {
			case is(columnName(column)) && (len(parts) == 1 || len(parts) == 2 && strings.EqualFold(parts[0], alias)):
				names = append(names, cmp.Or(item.Text("alias"), name))
			case isStar(item) && strings.EqualFold(cmp.Or(item.Text("relation_name"), alias), alias) && !slices.ContainsFunc(item.Texts("exclude_list"), is) &&
				!slices.ContainsFunc(item.List("replace_list"), func(r sqltree.Node) bool { return is(r.Text("key")) }):
				names = append(names, name)
			}
		}
	}
	return names
}

// passedOnByAll is passedOn for a union: the columns that each side passes on in that place.
func passedOnByAll(union sqltree.Node, sides []sqltree.Node, known map[string][]string) []string {
	names := outputNames(sides[0])
	kept := slices.Clone(names)
	for _, side := range sides {
		own, passed := outputNames(side), passedOn(side, known)
		if strings.HasSuffix(union.Text("setop_type"), "BY_NAME") {
			own = names
		}
		for i := range kept {
			if i >= len(own) || !hasName(passed, own[i]) {
				kept[i] = ""
			}
		}
	}
	return slices.DeleteFunc(kept, func(name string) bool { return name == "" })
}

func outputNames(query sqltree.Node) (names []string) {
	if sides := query.List("children"); len(sides) > 0 {
		return outputNames(sides[0])
	}
	for _, item := range query.List("select_list") {
		names = append(names, cmp.Or(item.Text("alias"), columnName(item)))
	}
	return names
}

// windowOfTime is the window in what the dialect makes of window_time(window), or nil.
func windowOfTime(expression sqltree.Node) sqltree.Node {
	isCall := func(n sqltree.Node, name, last string) bool {
		arguments := argumentsOf(n)
		return n.Text("function_name") == name && len(arguments) > 0 && arguments[len(arguments)-1].Child("literal").Text("text") == last
	}
	operands := argumentsOf(expression)
	if expression.Text("function_name") != "-" || len(operands) != 2 || !isCall(operands[0], "struct_extract", "end") || !isCall(operands[1], "to_microseconds", "1") {
		return nil
	}
	return argumentsOf(operands[0])[0]
}
