package incremental

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// normalize readies a query to be taken apart. No two of its tables then share a name, so an expression can be moved
// anywhere; and it has no WITH, as each common table expression is written out where it is read, or is planned once for all.
func (p *planner) normalize(query sqltree.Node) sqltree.Node {
	(&renamer{taken: map[string]bool{}}).walk(query, nil, nil)
	for _, definition := range hoist(query) {
		name, body := definition.Text("key"), definition.Child("value").Child("query_node")
		p.readPlanned(definition)
		switch {
		case !p.readsStream(body):
			p.shared = append(p.shared, definition)
		case isRecursive(body):
			all := must(sqltree.Parse(p.ctx, p.db, "select * from placeholder"))
			all.Child("from_table").ReadTable(name)
			all["cte_map"] = sqltree.Node{"map": []any{definition}}
			p.tables[strings.ToLower(name)] = p.materialize("with", p.whole(all, false))
		default:
			r := p.query(p.lower(body), demand{ordered: true})
			t := p.materialize("with", r)
			t.Ranks = nil // it may be another statement's table, and one reader's limit is not the others'
			p.tables[strings.ToLower(name)] = p.add(t, nil)
		}
	}
	p.readPlanned(query)
	return query
}

// readPlanned has a tree read the tables that have been made of common table expressions.
func (p *planner) readPlanned(tree sqltree.Node) {
	tree.Walk(func(n sqltree.Node) bool {
		if t, ok := p.streamOf(n); ok {
			n.ReadTable(t.Relation)
		}
		return true
	})
}

func isRecursive(query sqltree.Node) bool { return query.Text("type") == "RECURSIVE_CTE_NODE" }

func countReads(tree sqltree.Node, table string) (count int) {
	tree.Walk(func(n sqltree.Node) bool {
		if sqltree.IsTable(n) && n.Table() == table {
			count++
		}
		return true
	})
	return count
}

// hoist writes out the common table expressions that are read once, and takes out the others, each after those that it reads.
// It leaves any that reads the query around it, for which there is no rule.
func hoist(tree sqltree.Node) (hoisted []sqltree.Node) {
	tree.Walk(func(query sqltree.Node) bool {
		definitions := query.Child("cte_map").List("map")
		if len(definitions) == 0 {
			return true
		}
		var left []sqltree.Node
		for i, definition := range slices.Backward(definitions) {
			query["cte_map"] = sqltree.Node{"map": sqltree.List(left)}
			name, body := definitions[i].Text("key"), definition.Child("value").Child("query_node")
			if uses := countReads(query, name); uses == 1 && !isRecursive(body) {
				writeOut(query, name, body)
			} else if uses > 0 {
				left = slices.Insert(left, 0, definition)
			}
		}
		query["cte_map"] = sqltree.Node{"map": sqltree.List(left)}
		if slices.ContainsFunc(left, isCorrelated) {
			return false
		}
		query["cte_map"] = sqltree.Node{"map": []any{}}
		for _, definition := range left {
			hoisted = append(append(hoisted, hoist(definition)...), definition)
		}
		return true
	})
	return hoisted
}

func writeOut(query sqltree.Node, name string, body sqltree.Node) {
	query.Walk(func(n sqltree.Node) bool {
		if !sqltree.IsTable(n) || n.Table() != name {
			return true
		}
		n.Become(sqltree.Node{"type": "SUBQUERY", "alias": n.Alias(), "sample": n["sample"], "subquery": sqltree.Node{"node": body}})
		return false
	})
}

// isCorrelated says whether a tree, whose names are unique, reads a table that it does not name.
func isCorrelated(tree sqltree.Node) bool {
	var own []string
	tree.Walk(func(n sqltree.Node) bool {
		if from := n.Child("from_table"); from != nil {
			own = append(own, sqltree.Aliases(from)...)
		}
		return true
	})
	return tree.Contains(func(n sqltree.Node) bool {
		path := n.Path()
		return len(path) > 1 && !sqltree.HasName(own, path[0])
	})
}

// renamer gives each table of a query an alias of its own, and each common table expression a name of its own.
type renamer struct{ taken map[string]bool }

// renaming is the names in scope, innermost last.
type renaming [][2]string

func (r renaming) find(name string) (string, bool) {
	for _, pair := range slices.Backward(r) {
		if strings.EqualFold(pair[0], name) {
			return pair[1], true
		}
	}
	return "", false
}

func (r *renamer) rename(scope renaming, name string) (renaming, string) {
	free := name
	for n := 2; r.taken[strings.ToLower(free)]; n++ {
		free = fmt.Sprint(name, "_", n)
	}
	r.taken[strings.ToLower(free)] = true
	return append(slices.Clip(scope), [2]string{name, free}), free
}

func (r *renamer) walk(tree sqltree.Node, aliases, tables renaming) {
	tree.Walk(func(n sqltree.Node) bool {
		if path := n.Path(); len(path) > 1 {
			if alias, ok := aliases.find(path[0]); ok {
				n.ReadColumn(append([]string{alias}, path[1:]...)...)
			}
		}
		if n.Text("subquery_type") == "SCALAR" { // in the dialect's own helpers, the value has no name for a join to read it by
			if items := queryIn(n).List("select_list"); len(items) == 1 && items[0].Alias() == "" && items[0].Text("class") != "STAR" {
				items[0]["alias"] = operator.HiddenPrefix + "value"
			}
		}
		if sqltree.IsQuery(n) {
			r.query(n, aliases, tables)
		}
		return !sqltree.IsQuery(n)
	})
}

func (r *renamer) query(n sqltree.Node, aliases, tables renaming) {
	for _, definition := range n.Child("cte_map").List("map") {
		body, before := definition.Child("value").Child("query_node"), tables
		tables, definition["key"] = r.rename(tables, definition.Text("key"))
		if isRecursive(body) {
			before, body["cte_name"] = tables, definition["key"]
		}
		r.query(body, aliases, before)
	}
	rest := n.Body()
	delete(rest, "cte_map")
	delete(rest, "from_table")
	if from := n.Child("from_table"); from != nil {
		if from.Text("type") == "SUBQUERY" && from.Alias() == "" { // the dialect's own helpers have none, and are read by bare names
			from["alias"] = operator.HiddenPrefix + "unnamed"
			inlineAliases(rest, references(from.Alias(), namesOf(queryIn(from).List("select_list"))...))
		}
		aliases = r.from(from, aliases, tables)
	}
	r.walk(rest, aliases, tables)
}

// from returns the scope after a FROM clause, each of whose tables may read those before it.
func (r *renamer) from(n sqltree.Node, aliases, tables renaming) renaming {
	if n.Text("type") == "JOIN" {
		aliases = r.from(n.Child("right"), r.from(n.Child("left"), aliases, tables), tables)
		r.walk(n.Child("condition"), aliases, tables)
		return aliases
	}
	r.walk(n, aliases, tables)
	if name, ok := tables.find(n.Table()); ok {
		n.ReadTable(name)
	}
	if n.Alias() != "" {
		aliases, n["alias"] = r.rename(aliases, n.Alias())
	}
	return aliases
}

// inlineAliases writes out the items of a select list where an expression reads them by their names.
func inlineAliases(e expr, items []expr) {
	e.Walk(func(n sqltree.Node) bool {
		var hiding []string
		switch path := n.Path(); {
		case len(path) == 1:
			if i := slices.IndexFunc(items, func(item expr) bool { return strings.EqualFold(item.Alias(), path[0]) }); i >= 0 {
				replace(n, items[i])
			}
			return false
		case sqltree.IsLambda(n):
			for _, parameter := range n.Child("lhs").FindHere(func(n sqltree.Node) bool { return n.ColumnName() != "" }) {
				hiding = append(hiding, parameter.ColumnName())
			}
			n = n.Child("expr")
		case sqltree.IsQuery(n):
			hiding, n = namesOf(n.List("select_list")), n.Body()
		default:
			return true
		}
		inlineAliases(n, slices.DeleteFunc(slices.Clone(items), func(item logical.Expr) bool { return sqltree.HasName(hiding, item.Alias()) }))
		return false
	})
}
