package mark

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// Add is the name of the operator that makes marks. With a window, the planner hands its work to package window.
const Add = "AddWaterMark"

var add = &operator.Spec{
	Verb: operator.Run, Name: Add,
	Help: "Gives each dataset a new mark, in place of any it had. Marks are numbered from 1.",
	Options: []operator.Option{
		{Name: "by", Help: "A column. A new mark begins where its value changes, and each mark waits until it is whole."},
		{Name: "window", Kind: operator.Duration, Help: "A mark for each window of event time that has rows, with the variables `windowStart` and `windowEnd`."},
		{Name: "slide", Kind: operator.Duration, Help: "How often a window begins, if they overlap."},
	},
	Plan: planAdd,
	Operator: func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
		if !node.Options.Has("by") {
			return &datasetMarker{}, nil
		}
		column, err := node.Inputs[0].Column(node.Options.Text("by"))
		return &columnMarker{column: column}, err
	},
}

func planAdd(_ context.Context, _ *operator.Env, node *operator.Node) error {
	if node.Options.Has("slide") {
		return operator.BadOption("slide", `slide needs window="…", the length of each window`)
	}
	node.Output.Marks, node.Output.Windowed, node.Output.Variables = node.Name, false, nil
	node.StateIdentity = operator.StateIdentity{Kind: "a mark for each dataset"}
	if node.Options.Has("by") {
		column, err := node.Inputs[0].Column(node.Options.Text("by"))
		if err != nil {
			return &operator.OptionError{Name: "by", Err: err}
		}
		node.StateIdentity = operator.StateIdentity{Kind: "a mark for each value"}.With("column", operator.Schema{column}.Spark()...)
	}
	return nil
}

// openMark adds the next mark to the output, as a dataset of its own with the same number.
func openMark(s *operator.Step, failed bool) int64 {
	number := s.NewDataset(s.Out.LastDataset + 1)
	mark := watermark.Mark{Number: number, Status: watermark.OK}
	if failed {
		mark.Status, s.Out.Datasets[len(s.Out.Datasets)-1].Failed = watermark.Failed, true
	}
	s.Out.Marks = append(s.Out.Marks, mark)
	return number
}

type datasetMarker struct{}

func (*datasetMarker) Step(ctx context.Context, s *operator.Step) error {
	in := s.In[0]
	s.Out.Datasets, s.Out.Marks = nil, nil
	numbers := make([]int64, len(in.Datasets))
	for i, dataset := range in.Datasets {
		numbers[i] = openMark(s, dataset.Failed)
	}
	if in.Count == 0 {
		return nil
	}
	number := perDataset(in.Datasets, numbers)
	_, err := s.Emit(ctx, batch.Relabel(in.Rows, number, number))
	return err
}

const openRows = "open mark"

type columnMarker struct {
	column operator.Column
	state  struct {
		// Open says that rows are held. Value is the text of their column, and Since the event time before them.
		Open  bool      `msgpack:"open"`
		Value *string   `msgpack:"value"`
		Since time.Time `msgpack:"since"`
		// Seen is the input's event time at the last step.
		Seen time.Time `msgpack:"seen"`
	}
}

func (o *columnMarker) State() any { return &o.state }

func (o *columnMarker) Step(ctx context.Context, s *operator.Step) error {
	in := s.In[0]
	s.Out.Datasets, s.Out.Marks = nil, nil
	// Part 0 goes on with the open mark; each change of the value begins the next.
	parted, changes, last := o.part(in.Rows), int64(0), (*string)(nil)
	if in.Count > 0 {
		query := fmt.Sprintf("select max(__tm_part), arg_max_null(%s, %s)::varchar from %s", operator.Ident(o.column.Name), operator.RowColumn, parted)
		if err := batch.EffectsOf(s).Each(ctx, query, []any{&changes, &last}, nil); err != nil {
			return err
		}
	}
	whole := changes
	if in.End && (o.state.Open || in.Count > 0) {
		whole++
	}
	if whole > 0 {
		if err := o.emit(ctx, s, parted, whole); err != nil {
			return err
		}
	}
	if in.Count > 0 && !in.End {
		if !o.state.Open {
			o.state.Since = o.state.Seen
		}
		o.state.Open, o.state.Value = true, last
		if err := s.Hold(ctx, openRows, "0", fmt.Sprintf("select * exclude (__tm_part) from %s where __tm_part = %s", parted, operator.Varying(changes))); err != nil {
			return err
		}
	}
	o.state.Seen = in.EventTime
	if o.state.Open {
		s.Out.EventTime, s.Report.Waiting = o.state.Since, "another value of "+o.column.Name
	}
	return nil
}

// part numbers the runs of equal values. Both window functions stream, so the rows keep their order.
func (o *columnMarker) part(rows string) string {
	name := operator.Ident(o.column.Name)
	before := name
	if o.state.Open {
		before = "null"
		if o.state.Value != nil {
			before = batch.VaryingText(*o.state.Value) + "::" + string(o.column.Type)
		}
	}
	changed := fmt.Sprintf("%[1]s is distinct from if(row_number() over () = 1, %[2]s, lag(%[1]s) over ())", name, before)
	return "(select * replace (sum(__tm_part) over (rows unbounded preceding)::bigint as __tm_part) from (select *, (" + changed + ")::int as __tm_part from " + rows + "))"
}

// emit finishes the first so many parts.
func (o *columnMarker) emit(ctx context.Context, s *operator.Step, parted string, whole int64) error {
	first := s.Out.LastDataset + 1
	for range whole {
		openMark(s, false)
	}
	rows := operator.Concat(s.Held(openRows, operator.All), fmt.Sprintf("(from %s where __tm_part < %s)", parted, operator.Varying(whole)))
	s.Release(openRows, operator.All)
	o.state.Open = false
	number := operator.Varying(first) + " + coalesce(__tm_part, 0)"
	_, err := s.Emit(ctx, batch.Relabel(rows, number, number))
	return err
}
