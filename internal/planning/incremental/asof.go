package incremental

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/history"
)

// asOf plans an as-of join of two append-only tables whose one condition, beside its keys, is that the right row's event time is not after the left's.
func (p *planner) asOf(j *joining) (Table, bool) {
	if j.method != "asof" || j.kind != logical.Inner && j.kind != logical.Left || len(j.on) != 1 {
		return Table{}, false
	}
	comparison, times := compared(j.on[0], j.aliases())
	if !strings.HasPrefix(comparison, "GREATERTHAN") {
		return Table{}, false
	}
	for side, time := range times {
		// The end of a window is never behind event time either, but the rows that go out must have a time that the output's can follow.
		found := p.properties(j.sides[side], time)
		if form := found.Columns[0].Clock.Form; found.Change != logical.AppendOnly || !found.Endless || form != logical.Instant && (side == 0 || form != logical.WindowEnd) {
			return Table{}, false
		}
	}
	settings := history.AsOf{NullsMatch: j.nullsMatch, Before: comparison == "GREATERTHAN", Outer: j.kind == logical.Left}
	identity := operator.StateIdentity{Kind: "an as-of join"}.With("kind", string(j.kind)).With("right rows", map[bool]string{true: "before", false: "up to"}[settings.Before])
	if slices.Contains(j.nullsMatch, true) {
		identity = identity.With("NULL matches", fmt.Sprint(j.nullsMatch))
	}
	for side, role := range []string{"left", "right"} {
		time := j.lists[side].Add(p.cast(times[side], p.typesOf(j.sides[side], times[side])[0], operator.Timestamp), logical.NameOfTime(times[side]))
		own := history.Side{Time: time, Key: addAll(&j.lists[side], "key", j.keys[side]...), Kept: j.settings[side].Kept}
		settings.Sides[side], j.inputs[side] = own, p.table(role, j.sides[side], &j.lists[side])
		var by []string
		for _, e := range append(slices.Clip(j.keys[side]), times[side]) {
			by = append(by, p.spelling(j.sides[side], e))
		}
		identity = identity.With(role+" by", by...).With(role+" columns", j.inputs[side].columns(slices.Concat(own.Key, own.Kept)...).Spark()...)
	}
	left, right := settings.Sides[0], settings.Sides[1]
	out := logical.Keyed(slices.Concat(j.kept(0), j.kept(1)), logical.AppendOnly, j.key(0))
	passTime(out.Columns, j.inputs[0], left.Kept, p.clockOf(j.inputs[0], j.sides[0], &j.lists[0], times[0]))
	return p.add(p.graph.History(History{
		Role: "join", Operator: history.AsOfJoin, Settings: settings, Inputs: j.inputs[:], Split: [][]string{left.Key, right.Key}, Ties: [][]string{right.Key},
		Passed: left.Kept, Output: out, Identity: identity,
		Cost: Cost{Does: "asof " + string(j.kind) + " join on " + listed(left.Key, "no key"), Holds: "the newest right row of each key", Bounded: true},
	})), true
}
