package changing

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// previewEvery is the least time between two previews.
	previewEvery = 250 * time.Millisecond
	// firstRowsWait is how long a new flow waits before it gives a table that has never had a row.
	firstRowsWait = 5 * time.Second
)

// Snapshot gives some columns of a whole table as one dataset: in Order, and then in their order of arrival.
type Snapshot struct {
	Columns []string `json:"columns"`
	Order   []Sort   `json:"order,omitempty"`
	// AtEnd gives it only once the input ends or the flow stops, and until then previews, if [operator.Env.PreviewRows] asks for them.
	// Otherwise it is given after each change, but at most once in Every.
	AtEnd bool          `json:"atEnd,omitempty"`
	Every time.Duration `json:"every,omitempty"`
}

// Operator implements [Settings].
func (Snapshot) Operator() string { return operator.HiddenPrefix + "snapshot" }

// snapshotter has all rows in order under one key, so that a preview reads only those that it shows.
// A second index has the number of each copy of a row, by which a delete finds it.
type snapshotter struct {
	Snapshot
	input
	shown, order *columns
	previewRows  int64
	// due is the earliest time for the next snapshot or preview, and zero before this instance's first.
	due time.Time
}

// allRows is the key of the rows in order.
var allRows = []byte{0}

func (t Snapshot) start(env *operator.Env, node *operator.Node) stepper {
	in := inputOf(node, 0, t.Columns, sortColumns(t.Order))
	if t.AtEnd {
		t.Every = previewEvery
	}
	return &snapshotter{Snapshot: t, input: in, shown: pick(in.schema, t.Columns), order: pick(in.schema, sortColumns(t.Order)), previewRows: env.PreviewRows}
}

func (o *snapshotter) step(ctx context.Context, s *step) error {
	changes, err := o.changes(ctx, s)
	if err != nil {
		return err
	}
	hadRows := s.Sequence > 0
	if err := o.update(s, changes); err != nil {
		return err
	}
	// A new instance may have a new screen, or after an edit a new path.
	isNew := !s.Begun || o.Every > 0 && o.due.IsZero()
	s.Pending = s.Pending || len(changes) > 0 || isNew
	switch {
	case o.AtEnd || hadRows:
	case len(changes) > 0:
		o.due = s.Now
	case isNew: // the first rows are likely on their way, and an empty table would only flash by
		o.due = s.Now.Add(firstRowsWait)
	}
	switch isLast := s.Stopping || s.Out.End; {
	case isLast && (o.AtEnd || s.Pending):
		return o.give(s, s.Held, false)
	case !s.Pending || o.AtEnd && o.previewRows == 0:
		return nil
	case s.Now.Before(o.due):
		s.WakeAt = o.due
		return nil
	case o.AtEnd:
		return o.give(s, min(o.previewRows, s.Held), true)
	}
	return o.give(s, s.Held, false)
}

// give emits the first so many rows.
func (o *snapshotter) give(s *step, count int64, isPreview bool) error {
	s.Pending, o.due = false, s.Now.Add(o.Every)
	s.NewDataset(0)
	s.Out.Datasets[0].Preview, s.Out.Datasets[0].Omitted = isPreview, s.Held-count
	if count == 0 {
		return nil
	}
	return s.Index("order").Seek([][]byte{allRows}, nil, func(_ int, sorted []byte, _ int64) bool {
		_, row := splitSorted(sorted)
		s.emit(zset.Change{Row: row, Weight: 1})
		count--
		return count > 0
	})
}

func (o *snapshotter) update(s *step, changes []zset.Change) error {
	numbers, order := s.Index("numbers"), s.Index("order")
	var sorted, shown []byte
	add := func(row, number []byte, weight int64) {
		values, _ := o.split(row)
		shown = o.shown.append(shown[:0], values)
		sorted = appendSorted(append(o.order.appendSortKey(sorted[:0], values, o.Order), number...), shown)
		numbers.Add(row, number, weight)
		order.Add(allRows, sorted, weight)
		s.Held += weight
	}
	var deleted [][]byte
	var copies []int64
	for _, change := range changes {
		if change.Weight < 0 {
			deleted, copies = append(deleted, change.Row), append(copies, -change.Weight)
		}
	}
	err := numbers.Seek(deleted, nil, func(i int, number []byte, _ int64) bool {
		add(deleted[i], number, -1)
		copies[i]--
		return copies[i] > 0
	})
	var number []byte
	for _, change := range changes {
		for range change.Weight {
			number = binary.BigEndian.AppendUint64(number[:0], uint64(s.next()))
			add(change.Row, number, 1)
		}
	}
	return err
}
