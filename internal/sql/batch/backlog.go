package batch

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// Backlog holds an input back until its marks may go on. It belongs in an operator's [operator.Stateful] state.
type Backlog struct {
	Datasets []operator.Dataset `msgpack:"datasets,omitempty"`
	Marks    []watermark.Mark   `msgpack:"marks,omitempty"`
	Count    int64              `msgpack:"count,omitempty"`
	// EventTime is the input's. Before has what it was before each held batch, by the batch's last mark.
	EventTime time.Time   `msgpack:"time,omitempty"`
	Before    []timeBound `msgpack:"before,omitempty"`
}

type timeBound struct {
	Mark int64     `msgpack:"mark"`
	Time time.Time `msgpack:"time"`
}

// Nothing is below every mark, and below the rows that have none.
const Nothing int64 = -1

// Take adds a batch to the backlog, whose rows are kept in the named buffer, and takes out all up
// to a mark: a number, [operator.All] or [Nothing]. The result's event time does not pass what stays behind.
func (b *Backlog) Take(ctx context.Context, s *operator.Step, buffer string, in operator.Batch, upTo int64) (operator.Batch, error) {
	out := in
	out.Datasets, b.Datasets = cut(append(b.Datasets, in.Datasets...), func(d operator.Dataset) bool { return d.Mark > upTo })
	out.Marks, b.Marks = cut(append(b.Marks, in.Marks...), func(m watermark.Mark) bool { return m.Number > upTo })
	out.Datasets = slices.CompactFunc(out.Datasets, func(x, y operator.Dataset) bool { return x.Number == y.Number })
	out.Count, b.Count = b.Count+in.Count, 0
	for _, mark := range b.Marks {
		b.Count += mark.Rows
	}
	if upTo == Nothing {
		b.Count = out.Count
	}
	out.Count -= b.Count
	s.Report.HeldMarks += int64(len(b.Marks))
	out.End = in.End && len(b.Datasets) == 0 && len(b.Marks) == 0

	held := s.Held(buffer, upTo)
	s.Release(buffer, upTo)
	_, b.Before = cut(b.Before, func(t timeBound) bool { return t.Mark > upTo })
	if n := len(in.Datasets); n > 0 && in.Datasets[n-1].Mark > upTo {
		b.Before = append(b.Before, timeBound{in.Datasets[n-1].Mark, b.EventTime})
		last := operator.Varying(upTo)
		out.Rows = fmt.Sprintf("(from %s where %s <= %s)", in.Rows, operator.MarkColumn, last)
		if in.Count > 0 {
			if err := s.Hold(ctx, buffer, operator.MarkColumn, fmt.Sprintf("from %s where %s > %s", in.Rows, operator.MarkColumn, last)); err != nil {
				return out, err
			}
		}
	}
	b.EventTime = in.EventTime
	if len(b.Before) > 0 {
		out.EventTime = b.Before[0].Time
	}
	if held != "" {
		out.Rows = operator.Concat(held, out.Rows)
	}
	return out, nil
}

// cut splits a list before the first item that stays.
func cut[T any](items []T, stays func(T) bool) (taken, rest []T) {
	i := slices.IndexFunc(items, stays)
	if i < 0 {
		return items, nil
	}
	return items[:i:i], slices.Clone(items[i:])
}
