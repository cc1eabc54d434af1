package window

import (
	"errors"
	"fmt"
	"time"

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
	if f.onWallClock() && f.Type == operator.Timestamp {
		identity = identity.With("zone", zone.String())
	}
	return identity
}

func duration(micros int64) string { return (time.Duration(micros) * time.Microsecond).String() }

// Struct is the type of a window of times of that type.
func Struct(of operator.Type) operator.Type {
	return operator.Schema{{Name: "start", Type: of}, {Name: "end", Type: of}}.Struct()
}

func (f Fixed) onWallClock() bool { return f.Slide%day == 0 || f.Type != operator.Timestamp }

// Count is SQL for the count of a time.
func (f Fixed) Count(time string) string {
	if f.onWallClock() {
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
	if f.onWallClock() {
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
	if f.onWallClock() {
		_, seconds := eventTime.In(zone).Zone()
		count += int64(seconds) * int64(time.Second/time.Microsecond)
	}
	return count - ((count-f.Size-f.Offset)%f.Slide+f.Slide)%f.Slide
}
