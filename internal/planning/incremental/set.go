package incremental

import (
	"slices"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

func (p *planner) setOperation(n *logical.Union) rows {
	schema := p.describe(p.tree(n))
	sides := make([]rows, len(n.Sides))
	for i, side := range n.Sides {
		sides[i] = p.aligned(p.query(side, demand{}), schema, n.ByName)
	}
	names := schema.Names()
	if n.Operation != "union" {
		t := p.materialize("left", sides[0])
		for _, side := range sides[1:] {
			t = p.combine(n, t, p.materialize("right", side), names)
		}
		return selectAll(t, names, p.alias("set"))
	}
	all := &logical.Union{Operation: "union", All: true}
	for _, side := range sides {
		// A select over several tables cannot remember what it has made of each row, nor give a bounded table's rows once.
		if tree := logical.Syntax(side.node); !p.isSteady(tree) || !p.readsStream(tree) {
			side = selectAll(p.materialize("side", side), names, p.alias("side"))
		}
		all.Sides = append(all.Sides, side.node)
	}
	t := p.add(p.graph.Select("union", p.tree(all)))
	if !n.All {
		t = p.distinct(t, names)
	}
	return selectAll(t, names, p.alias("union"))
}

// aligned gives a side the names and the types of the result.
func (p *planner) aligned(side rows, result operator.Schema, byName bool) rows {
	own, alias := p.describe(p.tree(side.node)), p.alias("side")
	if slices.Equal(own, result) {
		return side
	}
	items := make([]expr, len(result))
	for i, column := range result {
		given, found := own.Find(column.Name)
		if !byName {
			given, found = own[i], true
		}
		value := p.sql("null")
		if found {
			value = references(alias, given.Name)[0]
		}
		items[i] = p.cast(value, given.Type, column.Type).Named(column.Name)
	}
	return rows{node: p.derived(side, alias).selecting(items...)}
}

// distinct keeps one of the rows that are the same in some columns. Its rows go out as they come, and so keep their event time.
func (p *planner) distinct(input Table, names []string) Table {
	if keyAmong(input.Properties, names) != nil {
		return input
	}
	change := input.Change
	if input.changes() {
		change = logical.Retracts
	}
	out := logical.Keyed(input.columns(names...), change, &names)
	for i, name := range names {
		if column, _ := input.Column(name); !input.changes() {
			out.Columns[i].Clock = column.Clock
		}
	}
	return p.add(p.graph.Operator(Operator{
		Role: "distinct", Settings: changing.Set{Operation: "distinct", Columns: [][]string{names}}, Inputs: []Table{input}, Output: out,
		Cost: Cost{Does: "distinct", Holds: "each distinct row"},
	}))
}

func (p *planner) combine(n *logical.Union, left, right Table, names []string) Table {
	change, key, does := logical.Retracts, &names, n.Operation
	if n.Operation == "intersect" && !left.changes() && !right.changes() {
		change = logical.AppendOnly
	}
	if n.All {
		key, does = nil, does+" all"
	}
	return p.add(p.graph.Operator(Operator{
		Role: n.Operation, Settings: changing.Set{Operation: n.Operation, All: n.All, Columns: [][]string{names, names}}, Inputs: []Table{left, right},
		Output: logical.Keyed(left.columns(names...), change, key), Cost: Cost{Does: does, Holds: "each distinct row of both sides"},
	}))
}
