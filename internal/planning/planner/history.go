package planner

import (
	"slices"

	"github.com/tidemark/tidemark/internal/planning/incremental"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/services/history"
	"github.com/tidemark/tidemark/services/window"
)

func (g *graph) History(h incremental.History) (incremental.Table, error) {
	o := keyedOperator{
		role: h.Role, name: h.Operator, settings: h.Settings, identity: h.Identity, keys: h.Split, inOrder: true, schema: h.Output.Schema(),
		output: &h.Output, cost: plan.Cost{Does: h.Does, Holds: h.Holds, Redoes: h.Redoes},
	}
	for _, input := range h.Inputs {
		o.inputs = append(o.inputs, g.vertices[input.Relation])
	}
	if err := g.keepTies(o.inputs[len(o.inputs)-1], h.Ties); err != nil {
		return incremental.Table{}, err
	}
	if settings, ok := h.Settings.(history.AsOf); ok {
		sides := covered([2]*vertex(o.inputs))
		settings.Sides[0].Covered, settings.Sides[1].Covered = sides[0], sides[1]
		o.settings = settings
	}
	if !h.Bounded {
		o.cost.FreedBy = "a frame that starts some rows or some time before its row"
	}
	if g.flow.Parallelism > 1 && keyText(o.inputs[0].Output.Schema, o.keys[0]) == "" {
		o.cost.Whole = "it has no key to go by; window functions need one that they all share"
	}
	v, err := g.keyed(g.ctx, o)
	if err != nil {
		return g.added(v, err)
	}
	v.Output.Timed, v.Output.TimeColumns = true, v.lineage.TimeColumns()
	v.lineage.Columns = slices.Clone(v.lineage.Columns)
	for i, name := range h.Passed {
		passed, _ := h.Inputs[0].Column(name)
		v.lineage.Columns[i].SplitBy = passed.SplitBy
	}
	v.noteSplit(h.Split[0], h.Passed)
	if settings, ok := h.Settings.(history.Over); ok {
		if _, staysTimed := settings.Ahead(); !staysTimed {
			v.whyChanging = "After lead, or a rows frame that looks ahead, no column is an event time; work those out last"
		}
	}
	return g.added(v, nil)
}

// noteSplit is for a vertex whose rows come in the order of time, and of arrival, unless it gathers partitions by some key.
// passed has the name in the input of each of its first columns.
func (v *vertex) noteSplit(key, passed []string) {
	if v.Operator != window.Gather {
		return
	}
	v.lineage.Columns = slices.Clone(v.lineage.Columns)
	for _, name := range key {
		part := v.ID + " " + name
		v.splitBy = append(v.splitBy, part)
		if i := slices.Index(passed, name); i >= 0 {
			v.lineage.Columns[i].SplitBy = append(slices.Clip(v.lineage.Columns[i].SplitBy), part)
		}
	}
}

// keepTies makes sure that the rows of each of some keys come to an operator in their order of arrival, where their times are equal.
// Partitions keep that order only within their own keys, so one that is split by any other key is planned again as a whole.
func (b *builder) keepTies(input *vertex, keys [][]string) error {
	has := func(key []string, part string) bool {
		return slices.ContainsFunc(input.lineage.Columns, func(c logical.Column) bool { return slices.Contains(key, c.Name) && slices.Contains(c.SplitBy, part) })
	}
	seen := map[*vertex]bool{}
	var visit func(*vertex)
	visit = func(v *vertex) {
		if seen[v] || v.Operator == window.Aggregate { // its rows are new ones
			return
		}
		seen[v] = true
		for _, part := range v.splitBy {
			if slices.ContainsFunc(keys, func(key []string) bool { return !has(key, part) }) {
				b.unsplit[v.def], b.isNew = true, true
			}
		}
		for _, before := range v.inputs {
			visit(before)
		}
	}
	if visit(input); b.isNew {
		return errPlanAgain
	}
	return nil
}
