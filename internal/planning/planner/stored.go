package planner

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/services/changing"
	"github.com/tidemark/tidemark/services/history"
	"github.com/tidemark/tidemark/services/window"
)

// The state of a stored flow fits only the operators that it was kept by. So where a table can be planned in two ways, an edit keeps to the stored one.

// storedNode finds a node of the stored flow that works for a table, or gives nil.
func (b *builder) storedNode(d *catalog.Definition, is func(*plan.Node) bool) *plan.Node {
	if b.previous != nil {
		if i := slices.IndexFunc(b.previous.Nodes, func(n *plan.Node) bool { return strings.EqualFold(n.Name, d.Name) && is(n) }); i >= 0 {
			return b.previous.Nodes[i]
		}
	}
	return nil
}

var runningAggregate = window.Grouping{}.Identity(nil).Kind

// hadRunningAggregate holds for windows that are grouped again too, if format 1 planned them.
func (b *builder) hadRunningAggregate(d *catalog.Definition) bool {
	return b.storedNode(d, func(n *plan.Node) bool { return n.StateIdentity.Kind == runningAggregate }) != nil
}

// wasChanging says that a table's aggregate has given its old rows too, though nothing may need those any more.
func (b *builder) wasChanging(d *catalog.Definition) bool {
	return b.storedNode(d, func(n *plan.Node) bool { return n.Operator == changing.Aggregate{}.Operator() }) != nil
}

// becomesChanging says that an operator is a stored running aggregate whose readers now need its old rows.
func (c *cutter) becomesChanging(o keyedOperator) bool {
	return o.identity.Kind == runningAggregate && c.retracts[c.def] && c.hadRunningAggregate(c.def)
}

// withOldRows makes a changing table of the new rows of a running aggregate.
func (c *cutter) withOldRows(groups *vertex, key []string) (*vertex, error) {
	settings := changing.Upsert{Key: key}
	v := c.helper(c.def, "changing", settings.Operator(), groups)
	output := logical.Keyed(groups.Output.Schema, logical.Upserts, &key)
	for i := range output.Columns {
		output.Columns[i].Varies = i >= len(key)
	}
	v.runningAggregate = nil
	return v, c.stateful(v, settings, output, latestRows(key))
}

// storedPartitions is the number that the history of a key is stored in. Its rows are numbered by partition, and so cannot move to another.
func (c *cutter) storedPartitions(o keyedOperator) (int, bool) {
	stored := c.storedNode(c.def, func(n *plan.Node) bool { return n.Operator == o.name })
	if stored == nil || o.name != history.WindowFunctions && o.name != history.AsOfJoin {
		return 0, false
	}
	return max(stored.Partitions, 1), true
}
