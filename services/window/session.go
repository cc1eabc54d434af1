package window

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A part of a session spans from startColumn to endColumn, in microseconds. Parts of one key that
// touch are one session, which spans from sessionStart to sessionEnd.
const (
	endColumn    = operator.HiddenPrefix + "end"
	sessionStart = operator.HiddenPrefix + "session_start"
	sessionEnd   = operator.HiddenPrefix + "session_end"
	// ended holds the keys and spans of closed sessions, for as long as a row could have joined them.
	ended = "ended"
)

type sessionGrouper struct{ *grouper }

func (o sessionGrouper) Step(ctx context.Context, s *operator.Step) error {
	dropInputDatasets(s)
	in := s.In[0]
	if in.Count > 0 {
		if err := o.take(ctx, s); err != nil {
			return err
		}
	}
	upTo := int64(never)
	switch {
	case in.End:
		upTo = -never
	case in.EventTime.IsZero():
	case s.Stopping:
		upTo = in.EventTime.UnixMicro()
	default:
		// A row that comes just as a session ends extends it, and need not be late.
		upTo, s.Out.EventTime = in.EventTime.UnixMicro()-1, in.EventTime.Add(-time.Microsecond)
	}
	var err error
	if upTo > o.state.Closed {
		o.state.Closed = upTo
		err = o.close(ctx, s)
	}
	if s.HeldAtMost(o.parts()) > 0 {
		s.Report.Waiting = waitsFor(in.EventTime)
	}
	return err
}

func (o sessionGrouper) micros() string {
	return scalar.Micros(operator.Ident(o.Time))
}

func (o sessionGrouper) take(ctx context.Context, s *operator.Step) error {
	rows, err := batch.OnTime(ctx, s, s.In[0].Rows, o.Time, "false", "")
	if err != nil {
		return err
	}
	if rows, err = o.rejectLate(ctx, s, rows); err != nil {
		return err
	}
	return o.holdParts(ctx, s, rows, endColumn, func(rows string) string {
		spans := fmt.Sprintf("(select *, %[1]s as %[2]s, %[1]s + %[3]d as %[4]s from %[5]s)", o.micros(), startColumn, o.Gap, endColumn, rows)
		return o.makeParts(o.sessions(spans), sessionStart+" as "+startColumn, sessionEnd+" as "+endColumn)
	})
}

// sessions adds its session to each row of a relation of spans.
func (o sessionGrouper) sessions(spans string) string {
	keys := commas([]string{"true"}, idents(o.Keys))
	byStart := "partition by " + keys + " order by " + startColumn
	opens := fmt.Sprintf("select *, coalesce(%s > max(%s) over (%s rows between unbounded preceding and 1 preceding), true) as __tm_opens from %s",
		startColumn, endColumn, byStart, spans)
	starts := fmt.Sprintf("select *, max(if(__tm_opens, %s, null)) over (%s) as %s from (%s)", startColumn, byStart, sessionStart, opens)
	return fmt.Sprintf("(select *, max(%s) over (partition by %s, %s) as %s from (%s))", endColumn, keys, sessionStart, sessionEnd, starts)
}

// close looks at the sessions with a part that has ended. It emits those that have ended too, and
// makes one part of what has ended of each other one.
func (o sessionGrouper) close(ctx context.Context, s *operator.Step) error {
	upTo := o.state.Closed
	s.Release(ended, upTo)
	due := s.Held(o.parts(), upTo)
	if due == "" {
		return nil
	}
	table := s.TempTable()
	_, err := s.DB.Exec(ctx, fmt.Sprintf("create table %s as from %s where %s <= %d",
		table, o.sessions(o.withKeysOf(s.Held(o.parts(), operator.All), due)), endColumn, upTo))
	if err != nil {
		return err
	}
	s.Release(o.parts(), upTo)
	closed := fmt.Sprintf("(from %s where %s <= %d)", table, sessionEnd, upTo)
	window := fmt.Sprintf(`struct_pack("start" := make_timestamptz(%s), "end" := make_timestamptz(%s))`, sessionStart, sessionEnd)
	if err := o.emitGroups(ctx, s, closed, window, sessionEnd, sessionStart); err != nil || s.In[0].End {
		return err
	}
	span := []string{sessionStart + " as " + startColumn, sessionEnd + " as " + endColumn}
	if err := s.Hold(ctx, o.parts(), endColumn, o.mergeParts(fmt.Sprintf("(from %s where %s > %d)", table, sessionEnd, upTo), span...)); err != nil {
		return err
	}
	return s.Hold(ctx, ended, fmt.Sprintf("%s + %d", endColumn, o.Gap),
		fmt.Sprintf("select distinct %s from %s where %s + %d > %d", commas(span, idents(o.Keys)), closed, sessionEnd, o.Gap, upTo))
}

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
