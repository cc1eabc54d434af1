package changing

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Snapshot gives some columns of a whole table as one dataset: in Order, and then in their order of arrival.
type Snapshot struct {
	Columns []string `json:"columns"`
	Order   []Sort   `json:"order,omitempty"`
	// AtEnd gives it only once the input ends or the flow stops. Otherwise it does after each change, but at most once in Every.
	AtEnd bool          `json:"atEnd,omitempty"`
	Every time.Duration `json:"every,omitempty"`
}

// Operator implements [Settings].
func (Snapshot) Operator() string { return operator.HiddenPrefix + "snapshot" }

// snapshotter has an index by whole rows, with a sorted row for each copy.
type snapshotter struct {
	Snapshot
	input
	shown, order *columns
	// due is the earliest time for the next snapshot.
	due time.Time
}

func (t Snapshot) start(_ *operator.Env, node *operator.Node) stepper {
	in := inputOf(node, 0, t.Columns, sortColumns(t.Order))
	return &snapshotter{Snapshot: t, input: in, shown: pick(in.schema, t.Columns), order: pick(in.schema, sortColumns(t.Order))}
}

func (o *snapshotter) step(ctx context.Context, s *step) error {
	changes, err := o.changes(ctx, s)
	if err != nil {
		return err
	}
	index := s.Index("rows")
	if err := o.update(s, index, changes); err != nil {
		return err
	}
	s.Pending = s.Pending || len(changes) > 0
	switch isLast := s.Stopping || s.Out.End; {
	case isLast && (o.AtEnd || s.Pending || s.Sequence == 0):
	case o.AtEnd || !s.Pending:
		return nil
	case s.Now.Before(o.due):
		s.WakeAt = o.due
		return nil
	}
	s.Pending, o.due = false, s.Now.Add(o.Every)
	var arena zset.Arena
	rows := make([][]byte, 0, max(s.Held, 0))
	if err := index.Scan(func(sorted []byte, _ int64) { rows = append(rows, arena.Copy(sorted)) }); err != nil {
		return err
	}
	slices.SortFunc(rows, bytes.Compare)
	s.NewDataset(0)
	for _, sorted := range rows {
		_, row := splitSorted(sorted)
		s.emit(zset.Change{Row: row, Weight: 1})
	}
	return nil
}

func (o *snapshotter) update(s *step, index zset.Index, changes []zset.Change) error {
	var deleted [][]byte
	var copies []int64
	for _, change := range changes {
		if change.Weight < 0 {
			deleted, copies = append(deleted, change.Row), append(copies, -change.Weight)
		}
	}
	err := index.Seek(deleted, nil, func(i int, sorted []byte, _ int64) bool {
		index.Add(deleted[i], sorted, -1)
		copies[i]--
		s.Held--
		return copies[i] > 0
	})
	var sorted, row []byte
	for _, change := range changes {
		for range change.Weight {
			values, _ := o.split(change.Row)
			row = o.shown.append(row[:0], values)
			sorted = appendSorted(binary.BigEndian.AppendUint64(o.order.appendSortKey(sorted[:0], values, o.Order), uint64(s.next())), row)
			index.Add(change.Row, sorted, 1)
			s.Held++
		}
	}
	return err
}
