package history

import (
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Frame is the rows of a key from Start to End, both included, as seen from each row in turn.
type Frame struct {
	// Range has the bounds count microseconds, and not rows.
	Range bool `json:"range,omitempty"`
	// Unbounded starts at the key's first row, whatever Start says.
	Unbounded bool  `json:"unbounded,omitempty"`
	Start     Bound `json:"start,omitzero"`
	End       Bound `json:"end,omitzero"`
	// Only is a column that must not be NULL for a row to count, as for lag with IGNORE NULLS. Neither bound is then 0.
	Only  string `json:"only,omitempty"`
	Calls []Call `json:"calls,omitempty"`
}

// Bound is one end of a frame.
type Bound struct {
	// Offset is its distance from the row, which is negative for PRECEDING.
	Offset int64 `json:"offset,omitempty"`
	// Column is set where the distance varies, as a month does. It has the bound's time, and Offset is the farthest out that this can be.
	Column string `json:"column,omitempty"`
}

// WaitsForRows says that a row's frame is not whole until its key has had more rows.
func (f Frame) WaitsForRows() bool { return !f.Range && f.End.Offset > 0 }

func (f Frame) expires() bool { return f.Range && !f.Unbounded }

// frame slides over the key at hand. Its functions have the records of its log from low up to high.
type frame struct {
	Frame
	// columns is what a record has of a row, after its time if the frame is timed.
	columns columns
	schema  operator.Schema
	layout  *packed.Layout
	timed   bool
	// only and bounds are places in a row, or -1.
	only   int
	bounds [2]int
	// forSQL keeps each record from low on, and each row's own, so that they can be read again.
	forSQL bool
	// reach is how far event time must pass a record before no row needs it, if the frame expires.
	reach     int64
	functions []function

	log *deque
	// passed is the number of records whose rows have been worked out.
	passed, low, high int64
	// newest is the time of the last record, and last has the bounds of the last row, where they vary.
	newest int64
	last   [2]int64

	values [][]byte
	buffer []byte
}

func newFrame(settings Frame, w Window, input operator.Schema, pages *pages) *frame {
	f := &frame{Frame: settings, timed: settings.Range, only: placeOf(input, settings.Only), forSQL: w.SQL != nil}
	f.bounds = [2]int{placeOf(input, f.Start.Column), placeOf(input, f.End.Column)}
	f.reach = max(-f.Start.Offset, 0) + w.ahead() // a row waits for all frames of its window
	names := slices.Clone(w.Reads)
	for _, c := range f.Calls {
		names, f.timed = append(names, c.Of, c.When, c.By), f.timed || c.Function == Rank || c.Function == DenseRank
	}
	for place, column := range input {
		if slices.Contains(names, column.Name) {
			f.columns, f.schema = append(f.columns, place), append(f.schema, column)
		}
	}
	f.layout, f.log = packed.LayoutOf(f.schema), pages.newDeque(f.lifetime())
	for _, c := range f.Calls {
		f.functions = append(f.functions, newFunction(c, f, pages))
	}
	return f
}

// lifetime is that of the frame's pages. A key that is put away has no record older than one reach,
// and if it comes back after a further one, it begins afresh.
func (f *frame) lifetime() int64 {
	if !f.expires() {
		return 0
	}
	return 2*f.reach + 1
}

func (f *frame) varies() bool { return f.bounds[0] >= 0 || f.bounds[1] >= 0 }

func (f *frame) expiresAt() int64 {
	if !f.expires() {
		return operator.All
	}
	return f.newest + f.reach
}

// load takes what save gave, or with an empty reader begins a key. Pages may have gone up to the event time expired.
func (f *frame) load(r *packed.Reader, expired int64) {
	isNew := len(*r) == 0
	f.log.load(r)
	f.passed, f.low, f.high = f.log.end-r.Whole(), f.log.end-r.Whole(), f.log.end-r.Whole()
	if f.expires() {
		f.newest = r.Whole()
	}
	if f.varies() {
		f.last = [2]int64{r.Whole(), r.Whole()}
	}
	for _, call := range f.functions {
		call.load(r)
	}
	if isNew || f.expiresAt() < expired {
		f.log.clear()
		f.newest, f.last = -forever, [2]int64{-forever, -forever}
		f.restart()
	}
}

func (f *frame) save(to []byte) []byte {
	to = f.log.save(to)
	for _, i := range [...]int64{f.passed, f.low, f.high} {
		to = packed.AppendWhole(to, f.log.end-i)
	}
	if f.expires() {
		to = packed.AppendWhole(to, f.newest)
	}
	if f.varies() {
		to = packed.AppendWhole(packed.AppendWhole(to, f.last[0]), f.last[1])
	}
	for _, call := range f.functions {
		to = call.save(to)
	}
	return to
}

// restart empties the frame, and puts it before the first record.
func (f *frame) restart() {
	f.low, f.high = f.log.first, f.log.first
	for _, call := range f.functions {
		call.clear()
	}
}

func (f *frame) counts(values [][]byte) bool { return f.only < 0 || !packed.IsNull(values[f.only]) }

// push adds a row to the log.
func (f *frame) push(time int64, values [][]byte, to *store) {
	if !f.counts(values) {
		return
	}
	if f.buffer, f.newest = f.buffer[:0], time; f.timed {
		f.buffer = packed.AppendWhole(f.buffer, time)
	}
	f.buffer = f.columns.append(f.buffer, values)
	f.log.push(to.keep(f.buffer))
}

func (f *frame) timeAt(i int64) int64 {
	time, _ := packed.ReadWhole(f.log.at(i))
	return time
}

// dataAt is a record without its time.
func (f *frame) dataAt(i int64) (time int64, data packed.Reader) {
	if data = f.log.at(i); f.timed {
		time = data.Whole()
	}
	return time, data
}

// recordAt lasts until the next call.
func (f *frame) recordAt(i int64) record {
	time, data := f.dataAt(i)
	f.values, _ = f.layout.Split(f.values[:0], data)
	return record{i, time, f.values}
}

// timeOf is that of the start or the end of a row's range.
func (f *frame) timeOf(bound int, time int64, values [][]byte) int64 {
	if place := f.bounds[bound]; place >= 0 {
		at, _ := packed.ReadWhole(values[place])
		return min(max(at, -forever+1), forever)
	}
	if bound == 0 {
		return time + f.Start.Offset
	}
	return time + f.End.Offset
}

// indexOf is the record at some offset from the next row to be worked out, which may have none of its own.
func (f *frame) indexOf(offset int64, counts bool) int64 {
	if offset > 0 && !counts {
		offset--
	}
	return f.passed + offset
}

// wholeAfter is the time that event time must pass for the next row's frame to be whole.
// That is forever if it lacks rows, since only the end of the input gets past that.
func (f *frame) wholeAfter(time int64, values [][]byte) int64 {
	switch {
	case f.Range:
		return f.timeOf(1, time, values)
	case f.indexOf(f.End.Offset, f.counts(values)) >= f.log.end:
		return forever
	}
	return -forever
}

// moveTo slides the frame to the next row.
func (f *frame) moveTo(time int64, values [][]byte) {
	counts := f.counts(values)
	if f.Range {
		f.slideRange(f.timeOf(0, time, values), f.timeOf(1, time, values))
	} else {
		f.leaveRows(f.indexOf(f.Start.Offset, counts))
		for end := min(f.indexOf(f.End.Offset, counts)+1, f.log.end); f.high < end; {
			f.enter()
		}
	}
	if counts {
		f.passed++
	}
}

func (f *frame) slideRange(start, end int64) {
	// A month before the 31st of March lies earlier in the day than a month before the evening of the 30th.
	if f.varies() && (start < f.last[0] && !f.Unbounded || end < f.last[1]) {
		f.restart()
	}
	f.last[0], f.last[1] = start, end
	f.leaveRange(start)
	for f.high < f.log.end && f.timeAt(f.high) <= end {
		f.enter()
	}
}

func (f *frame) leaveRows(below int64) {
	for !f.Unbounded && f.low < min(below, f.log.end) {
		f.leave()
	}
}

func (f *frame) leaveRange(below int64) {
	for !f.Unbounded && f.low < f.log.end && f.timeAt(f.low) < below {
		f.leave()
	}
}

func (f *frame) enter() {
	if f.functions != nil {
		r := f.recordAt(f.high)
		for _, call := range f.functions {
			call.enter(r)
		}
	}
	f.high++
}

// leave passes over the lowest record, which may never have entered.
func (f *frame) leave() {
	if f.low < f.high && f.functions != nil {
		r := f.recordAt(f.low)
		for _, call := range f.functions {
			call.leave(r)
		}
	}
	f.low++
	f.high = max(f.high, f.low)
}

// forget drops the records that no row will need, as none is left with a time below oldest.
func (f *frame) forget(oldest int64) {
	if f.Range {
		f.leaveRange(oldest + f.Start.Offset)
	} else {
		f.leaveRows(f.indexOf(f.Start.Offset, f.only < 0))
	}
	needed := f.low
	if f.forSQL {
		needed = min(f.low, f.passed)
	} else if f.Unbounded {
		needed = f.high
	}
	if !f.varies() {
		f.log.first = needed
	}
	for f.log.first < needed && f.timeAt(f.log.first) < oldest+f.Start.Offset { // the frame may move back over the others
		f.log.first++
	}
}
