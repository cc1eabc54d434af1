package window

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

var errSessionClosed = errors.New("its session had closed when the row arrived; a longer delay waits for such rows")

// rejectLate rejects the rows whose session had closed when they arrived, and returns the others.
// That depends on the rows before them, so the keys with a row behind event time are replayed.
func (o sessionGrouper) rejectLate(ctx context.Context, s *operator.Step, rows string) (string, error) {
	closed := fmt.Sprintf("greatest(epoch_us(%s) - 1, %d)", operator.TimeColumn, o.state.Closed)
	behind := fmt.Sprintf("(from %s where %s <= %s)", rows, o.micros(), closed)
	var found bool
	if err := s.DB.QueryRowContext(ctx, "select exists "+behind).Scan(&found); err != nil || !found {
		return rows, err
	}
	keys := idents(o.Keys)
	known := func(buffer string) string {
		if held := o.withKeysOf(s.Held(buffer, operator.All), behind); held != "" {
			return "(select " + commas(keys, []string{startColumn, endColumn, "-1 as " + operator.RowColumn}) + " from " + held + ")"
		}
		return ""
	}
	arrivals := fmt.Sprintf("(select %s from %s)", commas(keys, []string{
		o.micros() + " as " + startColumn, fmt.Sprintf("%s + %d as %s", o.micros(), o.Gap, endColumn), operator.RowColumn, closed + " as __tm_closed",
	}), o.withKeysOf(rows, behind))
	query := fmt.Sprintf("select dense_rank() over (order by %s) as __tm_key, %s, %s, %s, coalesce(__tm_closed, 0) from %s order by __tm_key, %[4]s, %[2]s",
		commas(keys, []string{"true"}), startColumn, endColumn, operator.RowColumn, operator.Concat(known(ended), known(o.parts()), arrivals))

	var key, lastKey, row, closedThen int64
	var next span
	var sessions timeline
	var late []int64
	err := s.DB.Each(ctx, query, []any{&key, &next.start, &next.end, &row, &closedThen}, func() error {
		if key != lastKey {
			sessions, lastKey = sessions[:0], key
		}
		if row >= 0 && sessions.tooLate(next, closedThen) {
			late = append(late, row)
		} else {
			sessions = sessions.with(next)
		}
		return nil
	})
	if err != nil || len(late) == 0 {
		return rows, err
	}
	return batch.RejectLate(ctx, s, rows, batch.RowIn(late), errSessionClosed)
}

type span struct{ start, end int64 }

// timeline is the sessions of one key, in order. No two touch.
type timeline []span

// touching is the range of the sessions that a span would join.
func (t timeline) touching(s span) (first, end int) {
	return sort.Search(len(t), func(i int) bool { return t[i].end >= s.start }), sort.Search(len(t), func(i int) bool { return t[i].start > s.end })
}

func (t timeline) with(s span) timeline {
	first, end := t.touching(s)
	if first < end {
		s = span{min(s.start, t[first].start), max(s.end, t[end-1].end)}
	}
	return slices.Replace(t, first, end, s)
}

// tooLate says whether a row's span comes too late, when the sessions that end up to closed have gone out.
func (t timeline) tooLate(row span, closed int64) bool {
	first, end := t.touching(row)
	if first < end && t[first].end <= closed {
		return true
	}
	// What lies before an open session may have closed and been forgotten.
	return row.end <= closed && (first == end || row.start < t[first].start)
}
