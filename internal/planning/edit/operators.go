package edit

import (
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/join"
	"github.com/tidemark/tidemark/services/query"
	"github.com/tidemark/tidemark/services/replay"
	"github.com/tidemark/tidemark/services/window"
)

// What the runtime must know of the built-in operators to carry an edit out. It names none of them itself.

// RouteOf gives, for the rows in one part of a partition's state, SQL for the place of their partition, and the input's columns that it is over.
func RouteOf(partition *plan.Node, part string) (sql string, columns operator.Schema) {
	input := 0
	if partition.Operator == join.Streams {
		input = join.SideOf(part)
	}
	return append(slices.Clip(partition.Routes), "0", "0")[input], partition.Inputs[input].Schema
}

// Stores spells what a node stores of some rows of its input. It is nil for one that stores their columns as they are.
func Stores(node *plan.Node) func(rows string) string {
	if node.Operator != window.Aggregate {
		return nil
	}
	return func(rows string) string { return window.Parts(&node.Node, rows) }
}

// NeedsRefit says whether an heir gets rows with other columns than those which it may hold. Of changing tables, only aggregates hold such.
func NeedsRefit(before, after *plan.Node) bool {
	return (after.StateIdentity.Kind != plan.ChangingTable || after.Operator == window.Aggregate) &&
		!slices.EqualFunc(before.Inputs, after.Inputs, func(was, now operator.Table) bool { return slices.Equal(was.Schema, now.Schema) })
}

// Unfused cuts a node's chain of selects off after one of them.
func Unfused(ctx context.Context, db *operator.DB, node *plan.Node, table string) (*plan.Node, error) {
	lookups := map[string]operator.Schema{}
	for _, lookup := range node.Lookups {
		lookups[lookup.Table] = lookup.Query.Schema
	}
	cut, err := query.UpTo(ctx, db, &node.Node, table, lookups)
	return &plan.Node{Node: *cut, ID: node.ID, At: node.At, From: node.From, Lookups: node.Lookups}, err
}

// TakesMessages says whether a node gets a source's columns as they are. One that the plan lacks counts as such.
func TakesMessages(p *plan.Plan, id string) bool {
	input := p.Node(id)
	for hops := 0; input != nil && len(input.From) == 1 && (hops == 0 || input.Operator == window.EventTime); hops++ {
		input = p.Node(input.From[0])
	}
	return input == nil || input.IsSource()
}

// rejectedRows is a source that gives a node the rows that it has rejected.
func rejectedRows(node *plan.Node) *plan.Node {
	table := node.Inputs[0]
	table.Timed = false
	return &plan.Node{ID: node.From[0], Node: operator.Node{Verb: operator.Load, Operator: replay.Rejected, Output: table}}
}
