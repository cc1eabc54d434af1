package history

import (
	"context"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Window is frames with one PARTITION BY, which are stored together. Either none of them [Frame.WaitsForRows], or none is a Range:
// the rows that a range reaches are freed as time passes, which does not wait for a key's next row.
type Window struct {
	Key    []string `json:"key,omitempty"`
	Frames []Frame  `json:"frames"`
	// SQL has the select list of a window whose functions are left to DuckDB. It has one frame then, without calls; see [OffsetColumns].
	SQL []string `json:"sql,omitempty"`
	// Reads is the columns that the SQL reads.
	Reads []string `json:"reads,omitempty"`
}

// width is the number of its values.
func (w Window) width() int {
	width := len(w.SQL)
	for _, f := range w.Frames {
		width += len(f.Calls)
	}
	return width
}

// Expires says that a key is forgotten once no frame can reach its last row.
func (w Window) Expires() bool {
	return !slices.ContainsFunc(w.Frames, func(f Frame) bool { return !f.expires() })
}

// ahead is how far the ranges reach past a row.
func (w Window) ahead() (micros int64) {
	for _, f := range w.Frames {
		if f.Range {
			micros = max(micros, f.End.Offset)
		}
	}
	return micros
}

// window goes through a portion of rows key by key. Each key has one stored value, its head: what its frames have worked out so far,
// and the ends of its deques. So a step reads and writes little more than its own rows, however many a frame holds.
type window struct {
	Window
	name         string
	layout       *packed.Layout
	key          columns
	waitsForRows bool
	// readsOwnRow says that a frame depends on more of a row than its time.
	readsOwnRow bool
	pages       *pages
	evaluator   *evaluator

	// These are of the key at hand. open has its rows whose frames are not yet whole, and wakeAt is when it is next looked at for them.
	frames []*frame
	open   *deque
	wakeAt int64

	values [][]byte
	buffer []byte
}

func newWindow(settings Window, name string, input, output operator.Schema) *window {
	w := &window{Window: settings, name: name, layout: packed.LayoutOf(input), key: placesOf(input, settings.Key...), pages: &pages{}}
	w.open = w.pages.newDeque(0)
	for _, f := range settings.Frames {
		w.frames = append(w.frames, newFrame(f, settings, input, w.pages))
		w.waitsForRows = w.waitsForRows || f.WaitsForRows()
		w.readsOwnRow = w.readsOwnRow || f.Only+f.Start.Column+f.End.Column != ""
	}
	if settings.SQL != nil {
		w.evaluator = &evaluator{list: settings.SQL, frame: w.frames[0], output: output}
	}
	return w
}

func (w *window) heads(s *sorter) zset.Values { return s.Values("heads " + w.name) }

func (w *window) pageTable(s *sorter) zset.Values { return s.Values("pages " + w.name) }

func (w *window) expire(s *sorter) {
	upTo := s.Previous - 1
	if s.Out.End {
		upTo = operator.All
	}
	w.heads(s).Expire(upTo)
	w.pageTable(s).Expire(upTo)
}

// take adds rows, which are numbered from first, to their keys' frames. No row follows below reached.
// It leaves in the portion the values of the rows, old or new, whose frames are whole now.
func (w *window) take(ctx context.Context, s *sorter, p *portion, rows []row, first, reached int64) (err error) {
	defer catchUnreadable(&err)
	p.fill(&s.store, rows, first, reached, func(data []byte) []byte {
		w.buffer = w.key.appendKey(w.buffer[:0], w.layout, w.split(data))
		return w.buffer
	})
	wakes, keys := s.Timers("wakes "+w.name), &p.keys
	if err := wakes.Pop(reached-1, func(key []byte) { keys.Number(key[1:]) }); err != nil || len(keys.List) == 0 {
		return err
	}
	table := w.heads(s)
	if err := p.readHeads(table); err != nil {
		return err
	}
	if err := w.pages.begin(w.pageTable(s), p); err != nil {
		return err
	}
	for i, key := range keys.List {
		w.load(i, p.at(p.heads[i]), s.Previous)
		oldest, wakeAt := w.advance(p, p.rowsOf(i))
		if wakeAt != w.wakeAt && wakeAt != -forever {
			wakes.Add(wakeAt, append([]byte{0}, key...)) // a timer has a byte at least
		}
		w.wakeAt = wakeAt
		head, expires := w.save(oldest)
		table.Put(key, head, expires)
	}
	w.pages.flush()
	if w.evaluator != nil {
		return w.evaluator.evaluate(ctx, s, p)
	}
	return nil
}

// split gives a row's values, until the next call.
func (w *window) split(data []byte) [][]byte {
	w.values, _ = w.layout.Split(w.values[:0], data)
	return w.values
}

// load makes a key the one at hand. expired is the event time up to which stored values may have gone.
func (w *window) load(key int, head packed.Reader, expired int64) {
	w.pages.open(key, &head)
	if w.open.load(&head); w.open.isEmpty() {
		w.wakeAt = -forever
	} else {
		w.wakeAt = head.Whole()
	}
	for _, f := range w.frames {
		f.load(&head, expired)
	}
}

// save gives the key's head. No row with a time below oldest is left to be worked out.
func (w *window) save(oldest int64) (head []byte, expires int64) {
	if w.buffer = w.open.save(w.buffer[:0]); !w.open.isEmpty() {
		w.buffer = packed.AppendWhole(w.buffer, w.wakeAt)
	}
	expires = -forever
	for _, f := range w.frames {
		f.forget(oldest)
		w.buffer, expires = f.save(w.buffer), max(expires, f.expiresAt())
	}
	return w.pages.close(w.buffer), expires
}

// advance takes the key's new rows, and works out each row in turn until it meets one whose frames are not whole.
// It gives that one's time, and the time that event time must pass to make them whole.
func (w *window) advance(p *portion, rows []keyedRow) (oldest, wakeAt int64) {
	for _, r := range rows {
		values := w.split(p.rowData.at(r.data))
		for _, f := range w.frames {
			f.push(r.time, values, &p.store)
		}
	}
	oldest, wakeAt = min(p.reached, forever), -forever
	workOut := func(time int64, data []byte, place int) (_ span, isWhole bool) {
		var values [][]byte
		if w.readsOwnRow {
			values = w.split(data)
		}
		for _, f := range w.frames {
			wakeAt = max(wakeAt, f.wholeAfter(time, values))
		}
		if wakeAt >= p.reached {
			oldest = time
			return span{}, false
		}
		wakeAt = -forever
		return p.add(w.evaluate(time, values, place)), true
	}
	for !w.open.isEmpty() {
		record := packed.Reader(w.open.at(w.open.first))
		sequence, time, place := record.Whole(), record.Whole(), len(p.values)
		values, isWhole := workOut(time, record, place)
		if !isWhole {
			break
		}
		p.values, p.earlier = append(p.values, values), append(p.earlier, earlierRow{sequence, p.add(record), place})
		w.open.first++
	}
	for _, r := range rows {
		data, isWhole := p.rowData.at(r.data), false
		if w.open.isEmpty() {
			p.values[r.place], isWhole = workOut(r.time, data, r.place)
		}
		if !isWhole {
			w.buffer = append(packed.AppendWhole(packed.AppendWhole(w.buffer[:0], p.first+int64(r.place)), r.time), data...)
			w.open.push(p.keep(w.buffer))
		}
	}
	return oldest, wakeAt
}

var errOverflow = errors.New("a sum over the row's frame is too large for its type")

// evaluate moves the frames to a row, and gives its values until the next call. Those of SQL come later, at that place among the portion's.
func (w *window) evaluate(time int64, values [][]byte, place int) []byte {
	w.buffer = append(w.buffer[:0], worked)
	fits := true
	for _, f := range w.frames {
		f.moveTo(time, values)
		for _, call := range f.functions {
			var ok bool
			w.buffer, ok = call.result(w.buffer)
			fits = fits && ok
		}
	}
	if w.evaluator != nil {
		w.evaluator.note(w.pages.key, place)
	}
	if !fits {
		return failure(errOverflow)
	}
	return w.buffer
}
