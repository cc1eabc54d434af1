package mark

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

var merge = &operator.Spec{
	Verb: operator.Run, Name: "MergeDataset",
	Help: "Joins datasets in a row into one, which has the last one's mark and variables; the earlier marks go no further. " +
		"What is left goes out at the end of input. A rejected dataset flows on, and does not count.",
	Options: []operator.Option{{Name: "datasets", Kind: operator.Count, Required: true, Help: "How many make one."}},
	Plan: func(_ context.Context, _ *operator.Env, node *operator.Node) error {
		node.StateIdentity = operator.StateIdentity{Kind: "datasets to merge"}.With("marks", cmp.Or(node.Inputs[0].Marks, "no table"))
		return nil
	},
	Operator: func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
		return &merger{size: int(node.Options.Count("datasets"))}, nil
	},
}

const unmerged = "datasets"

type merger struct {
	size  int
	state struct {
		Datasets []operator.Dataset `msgpack:"datasets"`
		Marks    []watermark.Mark   `msgpack:"marks"`
		// Since has the event time before each dataset, and Seen that at the last step.
		Since []time.Time `msgpack:"since"`
		Seen  time.Time   `msgpack:"seen"`
	}
}

func (o *merger) State() any { return &o.state }

func (o *merger) Step(ctx context.Context, s *operator.Step) error {
	in, state := s.In[0], &o.state
	for _, dataset := range in.Datasets {
		if n := len(state.Datasets); n == 0 || state.Datasets[n-1].Number != dataset.Number {
			state.Datasets, state.Since = append(state.Datasets, dataset), append(state.Since, state.Seen)
		}
	}
	state.Marks, state.Seen = append(state.Marks, in.Marks...), in.EventTime
	s.Out.Datasets, s.Out.Marks = nil, nil
	upTo := batch.Nothing
	if n := o.ready(in.End); n > 0 {
		upTo = state.Datasets[n-1].Number
		rows := operator.Concat(s.Held(unmerged, upTo), fmt.Sprintf("(from %s where %s <= %s)", in.Rows, operator.DatasetColumn, operator.Varying(upTo)))
		s.Release(unmerged, upTo)
		if err := o.emit(ctx, s, state.Datasets[:n], rows); err != nil {
			return err
		}
		state.Datasets, state.Since = state.Datasets[n:], state.Since[n:]
		state.Marks = slices.DeleteFunc(state.Marks, func(m watermark.Mark) bool { return len(state.Datasets) == 0 || m.Number < state.Datasets[0].Mark })
	}
	if len(state.Datasets) == 0 {
		return nil
	}
	s.Out.EventTime, s.Report.Waiting = state.Since[0], "more datasets"
	if in.Count == 0 {
		return nil
	}
	return s.Hold(ctx, unmerged, operator.DatasetColumn, fmt.Sprintf("from %s where %s > %s", in.Rows, operator.DatasetColumn, operator.Varying(upTo)))
}

// ready is how many of the datasets can go out now.
func (o *merger) ready(end bool) int {
	datasets := o.state.Datasets
	var good []int
	for i, dataset := range datasets {
		if !dataset.Failed {
			good = append(good, i)
		}
	}
	whole := len(good) - len(good)%o.size
	if end || whole == len(good) {
		return len(datasets)
	}
	// What is left may end up with the newest mark, and a mark goes out in one step.
	for newest := datasets[good[len(good)-1]].Mark; whole > 0 && newest > 0 && datasets[good[whole-1]].Mark == newest; {
		whole -= o.size
	}
	return good[whole]
}

func (o *merger) emit(ctx context.Context, s *operator.Step, datasets []operator.Dataset, rows string) error {
	marks := map[int64]watermark.Mark{}
	for _, mark := range o.state.Marks {
		marks[mark.Number] = mark
	}
	lastGood := len(datasets) - 1
	for lastGood >= 0 && datasets[lastGood].Failed {
		lastGood--
	}
	numbers, newMarks := make([]int64, len(datasets)), make([]int64, len(datasets))
	var group []int
	for i, dataset := range datasets {
		members := []int{i}
		if !dataset.Failed {
			group = append(group, i)
			if len(group) < o.size && i < lastGood {
				continue
			}
			members, group = group, nil
		}
		number := s.NewDataset(dataset.Mark)
		s.Out.Datasets[len(s.Out.Datasets)-1].Failed = dataset.Failed
		for _, member := range members {
			numbers[member], newMarks[member] = number, dataset.Mark
		}
		if n := len(s.Out.Marks); dataset.Mark > 0 && (n == 0 || s.Out.Marks[n-1].Number != dataset.Mark) {
			mark := marks[dataset.Mark]
			for _, member := range members {
				if earliest := firstOf(marks[datasets[member].Mark]); earliest < firstOf(mark) {
					mark.First = earliest
				}
			}
			s.Out.Marks = append(s.Out.Marks, mark)
		}
	}
	o.notePending(s.Out.Marks, marks, newMarks)
	_, err := s.Emit(ctx, batch.Relabel(rows, perDataset(datasets, numbers), perDataset(datasets, newMarks)))
	return err
}

// notePending tells each outgoing mark whether pieces of it are left for a later one.
// newMarks has the new mark of each dataset that goes out.
func (o *merger) notePending(outgoing []watermark.Mark, incoming map[int64]watermark.Mark, newMarks []int64) {
	left := map[int64]bool{}
	for i, dataset := range o.state.Datasets {
		if i >= len(newMarks) || newMarks[i] != dataset.Mark {
			left[dataset.Mark] = true
		}
	}
	for i, mark := range outgoing {
		if left[mark.Number] {
			outgoing[i].Pending = min(firstOf(incoming[mark.Number]), lastWhole(mark)+1)
		}
	}
}
