package keyed

import (
	"math"
	"slices"

	"github.com/tidemark/tidemark/internal/running/segment"
)

// Queue holds rows by time. The zero value is empty. Its field is exported only to be stored.
type Queue struct {
	Runs runs `msgpack:"runs,omitempty"`
}

// Files lists the runs, in an order that a stored manifest keeps. The manifest holds what the caller sets in them.
func (q *Queue) Files() []*segment.File { return q.Runs.files() }

// Empty reports whether the queue has no rows.
func (q *Queue) Empty() bool { return len(q.Runs) == 0 }

// Close closes the open files, and removes nothing. A later read opens them again.
func (q *Queue) Close() error { return q.Runs.close() }

// Add starts a change that adds rows: c.Row(nil, row, time).
func (q *Queue) Add(s Storage) *Change {
	return newChange(s, byTime, false, func(rs runs) { q.Runs = append(q.Runs, rs...) })
}

// Pop visits and forgets the rows with time <= upTo, by time and then by arrival. If it fails, it forgets nothing.
// It reads only the runs that have such a row. A row is valid only during the call.
// Visit may fill a Change, but must not commit to the queue, pop or compact it.
func (q *Queue) Pop(s Storage, upTo int64, visit func(row []byte) error) error {
	var due runs
	for _, r := range q.Runs {
		if r.floor <= upTo {
			due = append(due, r)
		}
	}
	if len(due) == 0 {
		return nil
	}
	m := newMerger(false)
	defer m.release()
	if err := m.merge(due, byTime, 0, timeOrder(upTo), visitRows(visit)); err != nil {
		return err
	}
	for i, r := range due {
		if c := &m.cursors[i]; c.done {
			q.Runs = slices.DeleteFunc(q.Runs, func(other *run) bool { return other == r })
			runs{r}.discard(s)
		} else {
			r.floor, r.popped = c.expires, c.reader.start(c.block)
		}
	}
	return nil
}

// Entries visits all rows with their times, in the order of Pop, and forgets none.
func (q *Queue) Entries(visit func(key, row []byte, time int64) error) error {
	m := newMerger(false)
	defer m.release()
	return m.merge(q.Runs, byTime, 0, math.MaxUint64, visitEntries(visit))
}

// Compact is to be called after each step that changed the queue. It merges at most one tier in each stretch of
// small runs, and stops after a few large runs' worth. If it fails, the queue still has all its rows.
func (q *Queue) Compact(s Storage) error {
	allowance := limits.seal
	for to := len(q.Runs); to > 0 && allowance > 0; to-- {
		start := to
		for start > 0 && !q.Runs[start-1].large() {
			start--
		}
		if from := start + q.Runs[start:to].fullTier(); from < to {
			allowance -= q.Runs[from:to].size()
			if err := q.Runs.mergeRange(s, byTime, false, from, to); err != nil {
				return err
			}
		}
		to = start
	}
	// A few late rows must not keep a large run in the log.
	i := slices.IndexFunc(q.Runs, func(r *run) bool { return r.popped > max(3*r.size(), int64(limits.inline)) })
	if i < 0 {
		return nil
	}
	return q.Runs.mergeRange(s, byTime, false, i, i+1)
}
