package planner

import (
	"fmt"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/services/history"
	"github.com/tidemark/tidemark/services/window"
)

// latenessOf finds, of the loads whose event time some tables have, the one with the longest allowedLateness, or nil.
func latenessOf(tables ...*vertex) (load *catalog.Definition) {
	seen := map[*vertex]bool{}
	var visit func(*vertex)
	visit = func(v *vertex) {
		if seen[v] || !v.Output.Timed || v.Operator == history.WindowFunctions || v.Operator == history.AsOfJoin { // those let no late row through
			return
		}
		seen[v] = true
		if time := v.def.Time; time != nil && time.Lateness.Microseconds() > 0 && (load == nil || time.Lateness > load.Time.Lateness) {
			load = v.def
		}
		for _, input := range v.inputs {
			visit(input)
		}
	}
	for _, table := range tables {
		visit(table)
	}
	return load
}

// correctedWindows plans a GROUP BY whose windows the late rows of a load correct. It is never split:
// partitions would each be at a position of their own, and a step of a changing table is one answer.
func (c *cutter) correctedWindows(o keyedOperator, grouping window.Grouping, load *catalog.Definition) (*vertex, error) {
	lateness := load.Time.Lateness
	grouping.Lateness = lateness.Microseconds()
	o.settings = grouping
	v, err := c.instance(o, o.role, o.inputs)
	if err != nil {
		return nil, err
	}
	v.inRegion, v.Output.Changing, v.Output.Timed = true, true, false
	v.whyChanging = fmt.Sprintf("Late rows correct its windows, as the load of %s has allowedLateness", load.Name)
	v.Cost = plan.Cost{Does: "windows that late rows correct", Holds: fmt.Sprintf("each window until %s after its end", lateness)}
	if !grouping.OnePart() {
		v.Cost.Redoes = "each group that has a late row"
	}
	v.StateIdentity = c.changesIdentity(v, o.identity.String()).With("allowedLateness", lateness.String())

	v.lineage.Change = logical.Upserts
	if grouping.Fixed == nil { // sessions grow and merge
		v.lineage.Change = logical.Retracts
	}
	for i := range v.lineage.Columns {
		column := &v.lineage.Columns[i]
		column.Clock, column.Varies, column.IsWindow = logical.Clock{}, i > len(grouping.Keys), i == 0
	}
	return v, nil
}
