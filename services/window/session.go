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
	// ends is the timers that say when to look at a key again: at the end of each part.
	ends = "ends"
)

type sessionGrouper struct{ *grouper }

// open has the parts of the sessions that are not final.
func (o sessionGrouper) open() operator.Keyed {
	return operator.Keyed{Name: "parts", Key: idents(o.Keys), Expires: endColumn}
}

// ended has the keys and spans of closed sessions, for as long as a row could have joined them.
func (o sessionGrouper) ended() operator.Keyed {
	return operator.Keyed{Name: "ended", Key: idents(o.Keys), Expires: fmt.Sprintf("%s + %d", endColumn, o.Gap)}
}

// add stores a query's parts, and has their keys looked at when they end.
func (o sessionGrouper) add(ctx context.Context, s *operator.Step, parts string) error {
	if err := s.Add(ctx, o.open(), parts); err != nil {
		return err
	}
	return o.schedule(ctx, s, parts)
}

func (o sessionGrouper) schedule(ctx context.Context, s *operator.Step, parts string) error {
	return s.Schedule(ctx, ends, endColumn, "select distinct "+commas(idents(o.Keys), []string{endColumn})+" from ("+parts+")")
}

func (o sessionGrouper) migrate(ctx context.Context, s *operator.Step) error {
	if err := migrate(s, "", func(held string) error { return o.add(ctx, s, held) }); err != nil {
		return err
	}
	return batch.Migrate(s, o.ended().Name, func(held string) error { return s.Add(ctx, o.ended(), held) })
}

func (o sessionGrouper) Step(ctx context.Context, s *operator.Step) error {
	dropInputDatasets(s)
	if err := o.migrate(ctx, s); err != nil {
		return err
	}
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
	switch {
	case o.Lateness > 0:
		o.state.Closed = max(o.state.Closed, upTo)
		if s.Stopping && !in.End { // what is late must not depend on when the flow was stopped
			upTo--
		}
		err = o.correct(ctx, s, upTo-o.Lateness)
	case upTo > o.state.Closed:
		o.state.Closed = upTo
		err = o.close(ctx, s, upTo)
	}
	if !s.IsEmpty(o.open()) {
		s.Report.Waiting = batch.WaitsFor(in.Progress)
	}
	return err
}

func (o sessionGrouper) micros() string {
	return scalar.Micros(operator.Ident(o.Time))
}

func (o sessionGrouper) take(ctx context.Context, s *operator.Step) error {
	rows, err := batch.OnTime(ctx, s, s.In[0].Rows, operator.Ident(o.Time), "false", "")
	if err != nil {
		return err
	}
	if rows, err = o.rejectLate(ctx, s, rows); err != nil {
		return err
	}
	pieces, count, err := o.freshParts(ctx, s, rows, func(rows string) string {
		spans := fmt.Sprintf("(select *, %[1]s as %[2]s, %[1]s + %[3]d as %[4]s from %[5]s)", o.micros(), startColumn, o.Gap, endColumn, rows)
		return o.makeParts(o.sessions(spans), asSpan...)
	})
	if err != nil || count == 0 {
		return err
	}
	fresh := operator.Concat(pieces...)
	if o.Lateness > 0 {
		if err := o.touch(ctx, s, fresh); err != nil {
			return err
		}
	}
	if o.OnePart() { // so a session that never ends takes no more room, nor time, as it goes on
		earlier, err := s.Get(ctx, o.open(), "from "+fresh)
		if err != nil {
			return err
		}
		if earlier != "" {
			// Parts are merged only within sessions, each of which ends with a part whose timer is set.
			switch err := s.Put(ctx, o.open(), o.mergeParts(o.sessions(operator.Concat(earlier, fresh)), asSpan...)); {
			case err == nil:
				return o.schedule(ctx, s, "from "+fresh)
			case !batch.Divisible(err): // a session that overflows keeps its parts, and is rejected when it goes out
				return err
			}
		}
	}
	return o.add(ctx, s, "from "+fresh)
}

// asSpan makes a part of a whole session.
var asSpan = []string{sessionStart + " as " + startColumn, sessionEnd + " as " + endColumn}

// sessions adds its session to each row of a relation of spans.
func (o sessionGrouper) sessions(spans string) string {
	keys := commas([]string{"true"}, idents(o.Keys))
	byStart := "partition by " + keys + " order by " + startColumn
	opens := fmt.Sprintf("select *, coalesce(%s > max(%s) over (%s rows between unbounded preceding and 1 preceding), true) as __tm_opens from %s",
		startColumn, endColumn, byStart, spans)
	starts := fmt.Sprintf("select *, max(if(__tm_opens, %s, null)) over (%s) as %s from (%s)", startColumn, byStart, sessionStart, opens)
	return fmt.Sprintf("(select *, max(%s) over (partition by %s, %s) as %s from (%s))", endColumn, keys, sessionStart, sessionEnd, starts)
}

const sessionWindow = `struct_pack("start" := make_timestamptz(` + sessionStart + `), "end" := make_timestamptz(` + sessionEnd + `))`

// close looks at the sessions with a part that has ended by a time. Those that have ended too are final, and it emits them
// unless they went out a Lateness ago. It makes one part of what has ended of each other one.
func (o sessionGrouper) close(ctx context.Context, s *operator.Step, final int64) error {
	upTo := operator.Varying(final)
	s.Expire(o.ended(), final)
	keys, err := s.Due(ctx, ends, final)
	if err != nil || keys == "" {
		return err
	}
	parts, err := s.Get(ctx, o.open(), "from "+keys)
	if err != nil || parts == "" {
		return err
	}
	due, count, err := s.Materialize(ctx, fmt.Sprintf("from %s where %s <= %s", o.sessions(parts), endColumn, upTo))
	if err != nil || count == 0 {
		return err
	}
	s.Expire(o.open(), final)

	closed := fmt.Sprintf("(from %s where %s <= %s)", due, sessionEnd, upTo)
	if o.Lateness == 0 {
		err = o.emitGroups(ctx, s, closed, sessionWindow, sessionEnd, sessionStart)
	}
	if err != nil || s.In[0].End {
		return err
	}
	// The timer of the part that ends such a session is set already.
	goesOn := fmt.Sprintf("(from %s where %s > %s)", due, sessionEnd, upTo)
	err = s.Add(ctx, o.open(), o.mergeParts(goesOn, asSpan...))
	if batch.Divisible(err) {
		err = s.Add(ctx, o.open(), fmt.Sprintf("select * exclude (%s, %s, __tm_opens) replace (%s) from %s", sessionStart, sessionEnd, commas(asSpan), goesOn))
	}
	if err != nil {
		return err
	}
	return s.Add(ctx, o.ended(), fmt.Sprintf("select distinct %s from %s where %s + %d > %s", commas(asSpan, idents(o.Keys)), closed, sessionEnd, o.Gap, upTo))
}

var errSessionClosed = errors.New("its session had closed when the row arrived; a longer delay waits for such rows")

// rejectLate rejects the rows whose session had closed when they arrived, and returns the others.
// That depends on the rows before them, so the keys with a row behind event time are replayed.
func (o sessionGrouper) rejectLate(ctx context.Context, s *operator.Step, rows string) (string, error) {
	final := o.state.Closed
	if o.Lateness > 0 {
		final = o.state.Final
	}
	closed := fmt.Sprintf("greatest(epoch_us(%s) - %d, %s)", operator.TimeColumn, o.Lateness+1, operator.Varying(final))
	behind := fmt.Sprintf("(from %s where %s <= %s)", rows, o.micros(), closed)
	var found int64
	if err := batch.EffectsOf(s).Each(ctx, "select count(*) from "+behind, []any{&found}, nil); err != nil || found == 0 {
		return rows, err
	}
	keys := idents(o.Keys)
	var known []string
	for _, table := range []operator.Keyed{o.ended(), o.open()} {
		spans, err := s.Get(ctx, table, "from "+behind)
		if err != nil {
			return "", err
		}
		if spans != "" {
			known = append(known, "(select "+commas(keys, []string{startColumn, endColumn, "-1 as " + operator.RowColumn})+" from "+spans+")")
		}
	}
	arrivals := fmt.Sprintf("(select %s from %s)", commas(keys, []string{
		o.micros() + " as " + startColumn, fmt.Sprintf("%s + %d as %s", o.micros(), o.Gap, endColumn), operator.RowColumn, closed + " as __tm_closed",
	}), o.byKeysOf(rows, "semi", behind))
	query := fmt.Sprintf("select dense_rank() over (order by %s) as __tm_key, %s, %s, %s, coalesce(__tm_closed, 0) from %s order by __tm_key, %[4]s, %[2]s",
		commas(keys, []string{"true"}), startColumn, endColumn, operator.RowColumn, operator.Concat(append(known, arrivals)...))

	var key, lastKey, row, closedThen int64
	var next span
	var sessions timeline
	var late []int64
	err := batch.EffectsOf(s).Each(ctx, query, []any{&key, &next.start, &next.end, &row, &closedThen}, func() error {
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
