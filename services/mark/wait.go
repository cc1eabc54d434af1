package mark

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// WaitFor is the name of the operator that trigger="…" stands for.
const WaitFor = "WaitFor"

var waitFor = &operator.Spec{
	Verb: operator.Run, Name: WaitFor,
	Help: "Holds each mark until the table or save named by `trigger` has finished it. If that failed the mark, its rows are dropped. " +
		"Without marks on either side, holds everything until the other has ended.",
	Plan: planWait,
	Operator: func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
		return &waiter{trigger: *node.Trigger}, nil
	},
}

func planWait(_ context.Context, _ *operator.Env, node *operator.Node) error {
	in, trigger := node.Inputs[0], node.Trigger
	origin := func(t operator.Table) string {
		if t.Marks == "" {
			return t.Name + " has no mark"
		}
		return t.Name + " has the marks of " + t.Marks
	}
	switch {
	case trigger == nil:
		return errors.New(`WaitFor needs the option trigger="…": the name of a table, or of a save`)
	case trigger.Marks != in.Marks:
		return operator.BadOption("trigger", "the trigger %s can never fire for %s: %s, and %s; let both come from one AddWaterMark",
			trigger.Name, in.Name, origin(*trigger), origin(in))
	case trigger.Marks == "" && trigger.Unbounded:
		return operator.BadOption("trigger", "the trigger %s can never fire: %s, and its input does not end; mark both sides with one AddWaterMark",
			trigger.Name, origin(*trigger))
	}
	node.StateIdentity = operator.StateIdentity{Kind: "rows that wait"}.With("marks", cmp.Or(in.Marks, "no table"))
	return nil
}

type waiter struct {
	trigger operator.Table
	state   struct {
		Backlog batch.Backlog `msgpack:"backlog"`
		// The trigger has finished every mark up to Finished.
		Finished int64 `msgpack:"finished"`
		// Failed has the ranges of marks that it failed, until their rows have come.
		Failed [][2]int64 `msgpack:"failed"`
	}
}

func (o *waiter) State() any { return &o.state }

func (o *waiter) Step(ctx context.Context, s *operator.Step) error {
	state := &o.state
	for _, mark := range s.Trigger.Marks {
		if mark.Status == watermark.Failed {
			state.Failed = append(state.Failed, [2]int64{firstOf(mark), mark.Number})
		}
		// A failed mark overtakes those before it that are still to come, inside a merged one.
		if mark.Status != watermark.Failed || firstOf(mark) <= state.Finished+1 {
			state.Finished = max(state.Finished, lastWhole(mark))
		}
	}
	upTo := cmp.Or(state.Finished, batch.Nothing)
	if s.Trigger.End {
		upTo = operator.All
	}
	out, err := state.Backlog.Take(ctx, s, "rows", s.In[0], upTo)
	if err != nil {
		return err
	}
	if len(state.Backlog.Datasets) > 0 {
		s.Report.Waiting = "the trigger " + o.trigger.Name
	}
	s.Out.Datasets, s.Out.Marks, s.Out.EventTime = slices.Clone(out.Datasets), slices.Clone(out.Marks), out.EventTime
	switch failed := o.fail(s); {
	case out.Count == 0:
		return nil
	case len(failed) > 0:
		_, err = s.Emit(ctx, batch.WithoutMarks(out.Rows, failed))
	case out.Rows == s.In[0].Rows:
		err = s.Pass(ctx)
	default:
		_, err = s.Emit(ctx, "from "+out.Rows)
	}
	return err
}

// fail fails each outgoing mark that holds rows of a mark that the trigger failed, and lists them.
func (o *waiter) fail(s *operator.Step) (failed []int64) {
	for i, mark := range s.Out.Marks {
		if mark.Status == watermark.Failed {
			// A merged mark that follows may reach back past this one, and has none of its rows.
			o.state.Failed = without(o.state.Failed, firstOf(mark), lastWhole(mark))
			continue
		}
		if overlaps(o.state.Failed, firstOf(mark), mark.Number) {
			s.Out.Marks[i].Status, failed = watermark.Failed, append(failed, mark.Number)
		}
		o.state.Failed = without(o.state.Failed, 0, lastWhole(mark))
	}
	for i, dataset := range s.Out.Datasets {
		if _, found := slices.BinarySearch(failed, dataset.Mark); found {
			s.Out.Datasets[i].Failed = true
		}
	}
	return failed
}

// lastWhole is the last mark, up to this one, of which no more rows will come.
func lastWhole(mark watermark.Mark) int64 { return cmp.Or(mark.Pending, mark.Number+1) - 1 }

func overlaps(ranges [][2]int64, first, last int64) bool {
	return first <= last && slices.ContainsFunc(ranges, func(r [2]int64) bool { return r[0] <= last && r[1] >= first })
}

// without takes the marks from first to last out of ranges.
func without(ranges [][2]int64, first, last int64) (rest [][2]int64) {
	if !overlaps(ranges, first, last) {
		return ranges
	}
	for _, r := range ranges {
		if r[0] < first {
			rest = append(rest, [2]int64{r[0], min(r[1], first-1)})
		}
		if r[1] > last {
			rest = append(rest, [2]int64{max(r[0], last+1), r[1]})
		}
	}
	return rest
}
