// Package window has the operators that work out event time, and those that group rows by it or
// by key. The planner makes them of a script's selects and options, and hands them finished SQL.
package window

import (
	"context"
	"math"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// The operators. A script cannot name them.
const (
	// EventTime has a [Clock] as its settings.
	EventTime = operator.HiddenPrefix + "event time"
	// Aggregate has a [Grouping].
	Aggregate = operator.HiddenPrefix + "aggregate"
	// Marks is AddWaterMark with a window.
	Marks = operator.HiddenPrefix + "AddWaterMark"
	// Gather has a [Gathering].
	Gather = operator.HiddenPrefix + "gather"
)

// Specs declares the operators.
func Specs() []*operator.Spec {
	return []*operator.Spec{
		{Verb: operator.Run, Name: EventTime, Operator: newClock, Inherit: inheritClock},
		{Verb: operator.Run, Name: Aggregate, Operator: newAggregate, Inherit: inheritGroups},
		{Verb: operator.Run, Name: Marks, Operator: newMarker, Plan: planMarks},
		{Verb: operator.Run, Name: Gather, Operator: newGatherer},
	}
}

// never is before every time, with room to subtract from it.
const never = math.MinInt64 / 2

// dropInputDatasets keeps the input's datasets and marks from going on.
func dropInputDatasets(s *operator.Step) { s.Out.Datasets, s.Out.Marks = nil, nil }

// Gathering says how the partitions of an operator become one table again.
type Gathering struct {
	// Windows says that the rows are windows, which go on in the order of their ends.
	Windows bool `json:"windows,omitempty"`
}

type gatherer struct {
	Gathering
	schema operator.Schema
}

func newGatherer(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
	o := &gatherer{schema: node.Output.Schema}
	return o, node.GetSettings(&o.Gathering)
}

func (o *gatherer) Step(ctx context.Context, s *operator.Step) error {
	const early = "early"
	dropInputDatasets(s)
	var batches []string
	for _, in := range s.In {
		if in.Count > 0 {
			batches = append(batches, in.Rows)
		}
	}
	rows, order := operator.Concat(batches...), ""
	if o.Windows {
		if rows != "" {
			if err := s.Hold(ctx, early, "epoch_us("+operator.TimeColumn+")", "from "+rows); err != nil {
				return err
			}
		}
		upTo := s.Out.EventTime.UnixMicro() - 1
		if s.Out.End {
			upTo = operator.All
		}
		rows, order = s.Held(early, upTo), " order by "+operator.TimeColumn+", "+o.schema.List()
		s.Release(early, upTo)
	}
	if rows == "" {
		return nil
	}
	return batch.EmitDataset(ctx, s, "select * exclude ("+operator.DatasetColumn+") from "+rows+order)
}
