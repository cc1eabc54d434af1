package window

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// mostWindows limits how many sliding windows one row may fall in.
	mostWindows = 100_000
	day         = int64(24 * time.Hour / time.Microsecond)
)

// Fixed is tumbling or sliding windows, in microseconds. Queries over files and operators over
// streams both spell their windows with it, and so agree.
//
// A count is a time as microseconds since 1970. Windows that start every so many days are counted
// on the wall clock, so they begin at midnight in the script's zone.
type Fixed struct {
	Size   int64 `json:"size"`
	Slide  int64 `json:"slide"`
	Offset int64 `json:"offset,omitempty"`
	// Type is that of the time column, and of a window's start and end.
	Type operator.Type `json:"type"`
}

// Check says what is wrong with the lengths.
func (f Fixed) Check() error {
	switch {
	case f.Slide <= 0 || f.Slide > f.Size:
		return errors.New("a window's size must be more than zero, and its slide no more than its size")
	case max(f.Offset, -f.Offset) >= f.Slide:
		return errors.New("a window's offset must be less than its slide")
	case f.Size/f.Slide > mostWindows:
		return fmt.Errorf("each row would fall in more than %d windows; use a longer slide", mostWindows)
	}
	return nil
}

// identity is all that stored windows depend on.
func (f Fixed) identity(kind string, zone *time.Location) operator.StateIdentity {
	identity := operator.StateIdentity{Kind: kind}.With("size", duration(f.Size))
	if f.Slide != f.Size {
		identity = identity.With("slide", duration(f.Slide))
	}
	if f.Offset != 0 {
		identity = identity.With("offset", duration(f.Offset))
	}
	if f.OnWallClock() && f.Type == operator.Timestamp {
		identity = identity.With("zone", zone.String())
	}
	return identity
}

func duration(micros int64) string { return (time.Duration(micros) * time.Microsecond).String() }

// Struct is the type of a window of times of that type.
func Struct(of operator.Type) operator.Type {
	return operator.Schema{{Name: "start", Type: of}, {Name: "end", Type: of}}.Struct()
}

// OnWallClock says that counts go by the wall clock.
func (f Fixed) OnWallClock() bool { return f.Slide%day == 0 || f.Type != operator.Timestamp }

// Count is SQL for the count of a time.
func (f Fixed) Count(time string) string {
	if f.OnWallClock() {
		return "epoch_us(cast(" + time + " as timestamp))"
	}
	return "epoch_us(" + time + ")"
}

// Latest is SQL for the start of the last window that begins at or before a count.
func (f Fixed) Latest(count string) string {
	return fmt.Sprintf("(%[1]s - ((%[1]s - (%[2]d)) %% %[3]d + %[3]d) %% %[3]d)", count, f.Offset, f.Slide)
}

// Window is SQL for the window that starts at a count.
func (f Fixed) Window(start string) string {
	return fmt.Sprintf(`struct_pack("start" := %s, "end" := %s)`, f.instant(start), f.instant(fmt.Sprintf("%s + %d", start, f.Size)))
}

func (f Fixed) instant(count string) string {
	if f.OnWallClock() {
		return "cast(make_timestamp(" + count + ") as " + string(f.Type) + ")"
	}
	return "make_timestamptz(" + count + ")"
}

// lastEnd is the count at which the last window ends that an event time has reached.
func (f Fixed) lastEnd(eventTime time.Time, zone *time.Location) int64 {
	if eventTime.IsZero() {
		return never
	}
	count := eventTime.UnixMicro()
	if f.OnWallClock() {
		_, seconds := eventTime.In(zone).Zone()
		count += int64(seconds) * int64(time.Second/time.Microsecond)
	}
	return count - ((count-f.Size-f.Offset)%f.Slide+f.Slide)%f.Slide
}

// LastEnd is when the last window ends that an event time has reached, or the zero time.
func (f Fixed) LastEnd(eventTime time.Time, zone *time.Location) time.Time {
	if eventTime.IsZero() {
		return eventTime
	}
	end := time.UnixMicro(f.lastEnd(eventTime, zone)).UTC()
	if f.OnWallClock() {
		return time.Date(end.Year(), end.Month(), end.Day(), end.Hour(), end.Minute(), end.Second(), end.Nanosecond(), zone)
	}
	return end
}

// A held row or part belongs to the windows that start from firstStart to lastStart, so it is
// stored once however many they are. startColumn is the one that it goes out in.
const (
	firstStart  = operator.HiddenPrefix + "first"
	lastStart   = operator.HiddenPrefix + "last"
	startColumn = operator.HiddenPrefix + "start"
)

// panes sorts rows into fixed windows, and takes those out that have closed.
type panes struct {
	Fixed
	// time is SQL for a row's.
	time string
	zone *time.Location
	// lateness is how long after its end a window still takes rows.
	lateness int64
}

// admit rejects the rows that are too late for all their windows. It returns the others, and the
// columns that name their open windows. closed is the end up to which windows take no more.
func (p panes) admit(ctx context.Context, s *operator.Step, closed int64) (rows string, columns []string, err error) {
	count := p.Count(p.time)
	reached := fmt.Sprintf("greatest(%s, %s)", p.Count(lessLateness(p.lateness)), operator.Varying(closed))
	last := p.Latest(count)
	first := last
	if p.Slide < p.Size {
		first = fmt.Sprintf("%s + %d", p.Latest(fmt.Sprintf("(greatest(%s, %s) - %d)", count, reached, p.Size)), p.Slide)
	}
	what := "its window"
	if p.lateness > 0 {
		what += ", with its allowedLateness,"
	}
	rows, err = batch.OnTime(ctx, s, s.In[0].Rows, p.time, fmt.Sprintf("%s + %d <= %s", last, p.Size, reached), what)
	return rows, []string{first + " as " + firstStart, last + " as " + lastStart}, err
}

// key is SQL for the end of a row's last window, at which it is released.
func (p panes) key() string { return fmt.Sprintf("%s + %d", lastStart, p.Size) }

// close moves closed on to the input's event time. It returns a relation with each held row once for
// each of its windows that this closes, or "".
func (p panes) close(s *operator.Step, buffer string, closed *int64) (rows string) {
	after, upTo := *closed, p.lastEnd(s.In[0].EventTime, p.zone)
	if s.In[0].End {
		upTo = -never
	}
	if upTo > after {
		rows, *closed = s.Held(buffer, upTo+(p.Size-1)/p.Slide*p.Slide), upTo
		s.Release(buffer, upTo)
	}
	if s.HeldAtMost(buffer) > 0 {
		s.Report.Waiting = batch.WaitsFor(s.In[0].Progress)
	}
	switch {
	case rows == "":
		return ""
	case p.Slide == p.Size:
		return fmt.Sprintf("(select *, %s as %s from %s)", lastStart, startColumn, rows)
	}
	next := p.Latest("(" + operator.Varying(after-p.Size+p.Slide) + ")")
	return fmt.Sprintf("(select *, unnest(range(greatest(%s, %s), least(%s, %s) + 1, %d)) as %s from %s)",
		firstStart, next, lastStart, operator.Varying(upTo-p.Size), p.Slide, startColumn, rows)
}

type fixedGrouper struct {
	*grouper
	panes panes
}

func (o *fixedGrouper) Step(ctx context.Context, s *operator.Step) error {
	dropInputDatasets(s)
	if err := migrate(s, o.parts(), func(held string) error { return s.Hold(ctx, o.parts(), o.panes.key(), held) }); err != nil {
		return err
	}
	if s.In[0].Count > 0 {
		rows, columns, err := o.panes.admit(ctx, s, o.state.Closed)
		if err != nil {
			return err
		}
		_, err = s.Sift(ctx, o.sequenced(s, rows), operator.Work{
			Query: func(rows string) string { return o.makeParts(rows, columns...) },
			Run:   func(parts string) error { return s.Hold(ctx, o.parts(), o.panes.key(), parts) },
		})
		if err != nil {
			return err
		}
	}
	if closing := o.panes.close(s, o.parts(), &o.state.Closed); closing != "" {
		if err := o.emitGroups(ctx, s, closing, o.Fixed.Window(startColumn), startColumn); err != nil {
			return err
		}
	}
	return o.fold(ctx, s)
}

const (
	// Parts are folded when there are this many times as many as the last fold left.
	foldFactor  = 3
	fewestFolds = 20_000
)

// fold merges the parts of each group now and then, so that they take room by group and not by step.
func (o *fixedGrouper) fold(ctx context.Context, s *operator.Step) error {
	old, key := o.parts(), o.panes.key()
	held := s.HeldAtMost(old)
	o.state.Folded = min(o.state.Folded, held)
	if o.Rows || held < max(foldFactor*o.state.Folded, fewestFolds) {
		return nil
	}
	// In this order, closing a window reads only its own row groups.
	merged := o.mergeParts(s.Held(old, operator.All), firstStart, lastStart) + " order by " + key
	o.state.Folds++
	err := s.Hold(ctx, o.parts(), key, merged)
	if batch.IsDataError(err) { // the group that overflows is rejected when it goes out
		o.state.Folds, o.state.Folded = o.state.Folds-1, held
		return nil
	}
	s.Release(old, operator.All)
	o.state.Folded = s.HeldAtMost(o.parts())
	return err
}
