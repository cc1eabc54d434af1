package planner

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/services/query"
)

// prune notes the columns that nothing reads, so that sources need not decode them.
func prune(vertices []*vertex) {
	needed := map[*vertex]map[string]bool{}
	for _, v := range slices.Backward(vertices) {
		// Only a select is known to leave columns alone. Rows that are held keep them all, for an edit may want them.
		names, known := map[string]bool{}, !v.IsSink() && len(v.readers) > 0
		for _, reader := range v.readers {
			read, ok := reader.columnsRead(needed[reader])
			known = known && ok
			maps.Copy(names, read)
		}
		v.Output.Unused = nil
		for _, column := range v.Output.Schema {
			if name := strings.ToLower(column.Name); !known {
				names[name] = true
			} else if !names[name] && (v.IsSource() || v.selection != nil || v.passesColumns != nil) {
				v.Output.Unused = append(v.Output.Unused, column.Name)
			}
		}
		needed[v] = names
	}
	for _, v := range vertices {
		for i, input := range v.inputs {
			v.Inputs[i].Unused = input.Output.Unused
		}
	}
}

// columnsRead has at least the names, in lower case, that a vertex reads of its inputs to give those
// that are wanted of it. It may not be able to tell.
func (v *vertex) columnsRead(wanted map[string]bool) (names map[string]bool, ok bool) {
	if v.passesColumns != nil {
		names = maps.Clone(wanted)
		for _, name := range v.passesColumns {
			names[strings.ToLower(name)] = true
		}
		return names, true
	}
	s := v.selection
	if s == nil || s.Mode == query.AtEnd || len(v.inputs) > 1 && (s.Mode != query.RowByRow || slices.ContainsFunc(s.Inputs, func(in query.Input) bool { return in.Whole })) {
		return nil, false
	}
	var aliases []string
	opaque := s.tree.Contains(func(n sqltree.Node) bool {
		if n.Text("type") == "BASE_TABLE" {
			aliases = append(aliases, aliasOf(n))
		}
		return isStar(n) || n.Text("class") == "POSITIONAL_REFERENCE" || n.Text("ref_type") == "NATURAL" || n.Text("type") == "PIVOT" ||
			len(n.Texts("column_name_alias")) > 0 && n.Text("type") != "TABLE_FUNCTION"
	})

	readsWholeRow := s.tree.Contains(func(n sqltree.Node) bool { return len(n.Texts("column_names")) == 1 && hasName(aliases, columnName(n)) })
	names = map[string]bool{}
	noteQuery(s.tree, wanted, names)
	return names, !opaque && !readsWholeRow
}

// noteQuery adds the names that a query reads, but for those of columns that it only passes on to
// nobody. All its outputs are wanted if wanted is nil.
func noteQuery(tree sqltree.Node, wanted, names map[string]bool) {
	if len(tree.List("modifiers")) > 0 || isGrouped(tree) || tree.Text("type") != "SELECT_NODE" && !tree.Bool("setop_all") {
		wanted = nil
	}
	for _, side := range tree.List("children") {
		noteQuery(side, wantedOfSide(tree, side, wanted), names)
	}
	rest, own := bodyOf(tree), map[string]bool{}
	for _, part := range []string{"children", "cte_map", "select_list", "from_table"} {
		delete(rest, part)
	}
	noteNames(rest, own)
	aliasesRead := map[string]bool{}
	tree.Walk(func(n sqltree.Node) bool {
		if path := n.Texts("column_names"); len(path) == 1 {
			aliasesRead[strings.ToLower(path[0])] = true
		}
		return true
	})
	for _, item := range tree.List("select_list") {
		if alias := strings.ToLower(item.Text("alias")); wanted == nil || columnName(item) == "" || alias == "" || wanted[alias] || aliasesRead[alias] {
			noteNames(item, own)
		}
	}
	noteFrom(tree.Child("from_table"), own, names)
	for _, cte := range slices.Backward(tree.Child("cte_map").List("map")) {
		if body := cte.Child("value"); len(body.Texts("aliases")) == 0 {
			noteQuery(body.Child("query_node"), maps.Clone(names), names)
		} else {
			noteNames(body, names)
		}
	}
}

// noteFrom adds what a FROM clause reads, of which the query above reads those wanted.
func noteFrom(from sqltree.Node, wanted, names map[string]bool) {
	switch from.Text("type") {
	case "SUBQUERY":
		noteQuery(from.Child("subquery").Child("node"), wanted, names)
	case "JOIN":
		noteNames(sqltree.Node{"on": from["condition"], "using_columns": from["using_columns"], "right": from["right"]}, wanted)
		maps.Copy(names, wanted) // the right side may be a table, or read the left
		noteFrom(from.Child("left"), wanted, names)
	default:
		noteNames(from, names)
		maps.Copy(names, wanted)
	}
}

// wantedOfSide gives what is wanted of a union by the names that one side has for it.
func wantedOfSide(union, side sqltree.Node, wanted map[string]bool) map[string]bool {
	outer, inner := outputNames(union), outputNames(side)
	if wanted == nil || union.Text("setop_type") != "UNION" || len(outer) != len(inner) {
		return nil
	}
	renamed := map[string]bool{}
	for i, name := range outer {
		if wanted[strings.ToLower(name)] {
			renamed[strings.ToLower(inner[i])] = true
		}
	}
	return renamed
}

func noteNames(tree sqltree.Node, names map[string]bool) {
	tree.Walk(func(n sqltree.Node) bool {
		for _, name := range slices.Concat(n.Texts("column_names"), n.Texts("using_columns")) {
			names[strings.ToLower(name)] = true
		}
		return true
	})
}
