package history

import (
	"bytes"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/sums"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Call is a function of the column Of, over the rows of a frame in which When is not NULL. Either may be "".
type Call struct {
	Function Function `json:"function"`
	Of       string   `json:"of,omitempty"`
	When     string   `json:"when,omitempty"`
	// By is a column that goes before the order of the rows, for First.
	By         string `json:"by,omitempty"`
	Descending bool   `json:"descending,omitempty"`
	// Place counts from 1, for Nth.
	Place int64 `json:"place,omitempty"`
}

// Function is what a [Call] works out: one of these, or a [sums.Kind].
type Function string

const (
	// First and Last give a row's value, or NULL. So does Nth, over an unbounded frame.
	First Function = "first"
	Last  Function = "last"
	Nth   Function = "nth"
	// Rank and DenseRank give a BIGINT, over an unbounded frame that ends with the row itself.
	Rank      Function = "rank"
	DenseRank Function = "dense_rank"
)

// record is one of a frame's log.
type record struct {
	index, time int64
	values      [][]byte
}

// function is a call over the frame of the key at hand. Records enter in their order, and leave in it.
type function interface {
	// load takes the state that save gave, or with an empty reader that of no records.
	load(*packed.Reader)
	save(to []byte) []byte
	clear()
	enter(record)
	leave(record)
	// result appends the value. ok is false if that does not fit its type.
	result(to []byte) (_ []byte, ok bool)
}

// operand is the places in a record of a call's Of and When, or -1.
type operand struct{ of, when int }

func (o operand) counts(r record) bool { return o.when < 0 || !packed.IsNull(r.values[o.when]) }

func (o operand) value(r record) []byte {
	if o.of < 0 {
		return nil
	}
	return r.values[o.of]
}

func newFunction(c Call, f *frame, pages *pages) function {
	o := operand{placeOf(f.schema, c.Of), placeOf(f.schema, c.When)}
	switch c.Function {
	case Rank, DenseRank:
		return &ranker{dense: c.Function == DenseRank}
	case Nth:
		return &nth{operand: o, place: c.Place}
	case First, Last:
		if c.When == "" && c.By == "" && !f.Unbounded {
			return edge{operand: o, frame: f, last: c.Function == Last}
		}
		return &picker{operand: o, Call: c, frame: f, by: placeOf(f.schema, c.By), candidates: pages.newDeque(f.lifetime())}
	}
	var of operator.Type
	if o.of >= 0 {
		of = f.schema[o.of].Type
	}
	return adder{o, sums.New(sums.Kind(c.Function), of)}
}

type adder struct {
	operand
	sum sums.Accumulator
}

func (a adder) load(r *packed.Reader)           { a.sum.Load(r) }
func (a adder) save(to []byte) []byte           { return a.sum.Save(to) }
func (a adder) clear()                          { a.sum.Load(new(packed.Reader)) }
func (a adder) enter(r record)                  { a.add(r, 1) }
func (a adder) leave(r record)                  { a.add(r, -1) }
func (a adder) result(to []byte) ([]byte, bool) { return a.sum.Result(to) }

func (a adder) add(r record, weight int64) {
	if a.counts(r) {
		a.sum.Add(a.value(r), weight)
	}
}

type ranker struct {
	dense bool
	// time is that of the last record.
	rank, time int64
}

func (a *ranker) load(r *packed.Reader) { a.rank, a.time = r.Whole(), r.Whole() }
func (a *ranker) clear()                { a.rank = 0 }
func (*ranker) leave(record)            {}

func (a *ranker) save(to []byte) []byte {
	return packed.AppendWhole(packed.AppendWhole(to, a.rank), a.time)
}

func (a *ranker) result(to []byte) ([]byte, bool) { return packed.AppendWhole(to, a.rank), true }

func (a *ranker) enter(r record) {
	switch {
	case a.rank > 0 && r.time == a.time:
	case a.dense:
		a.rank++
	default:
		a.rank = r.index + 1
	}
	a.time = r.time
}

type nth struct {
	operand
	place, count int64
	// found is nil until count has reached place.
	found []byte
}

func (a *nth) clear()     { a.count, a.found = 0, nil }
func (*nth) leave(record) {}

func (a *nth) load(r *packed.Reader) {
	if a.count, a.found = r.Whole(), nil; a.count == a.place {
		a.found = r.Bytes()
	}
}

func (a *nth) save(to []byte) []byte {
	if to = packed.AppendWhole(to, a.count); a.found != nil {
		to = packed.AppendText(to, a.found)
	}
	return to
}

func (a *nth) enter(r record) {
	if a.found == nil && a.counts(r) {
		if a.count++; a.count == a.place {
			a.found = a.value(r)
		}
	}
}

func (a *nth) result(to []byte) ([]byte, bool) { return appendOrNull(to, a.found), true }

func appendOrNull(to, value []byte) []byte {
	if value == nil {
		return packed.AppendNull(to)
	}
	return append(to, value...)
}

// edge reads the first or the last record of a frame, which the log has.
type edge struct {
	operand
	frame *frame
	last  bool
}

func (edge) load(*packed.Reader)   {}
func (edge) save(to []byte) []byte { return to }
func (edge) clear()                {}
func (edge) enter(record)          {}
func (edge) leave(record)          {}

func (a edge) result(to []byte) ([]byte, bool) {
	switch f := a.frame; {
	case f.low == f.high:
		return packed.AppendNull(to), true
	case a.last:
		return append(to, a.value(f.recordAt(f.high-1))...), true
	default:
		return append(to, a.value(f.recordAt(f.low))...), true
	}
}

// picker is First and Last in general, and so min and max, which are the First by their value. It keeps the records that may yet be picked,
// best first: a record is out of the running once a better one follows it.
// A candidate is a record's index, its sort key and its value.
type picker struct {
	operand
	Call
	frame      *frame
	by         int
	candidates *deque
	arena      zset.Arena
	key, row   []byte
}

func (a *picker) load(r *packed.Reader) { a.candidates.load(r) }
func (a *picker) save(to []byte) []byte { return a.candidates.save(to) }
func (a *picker) clear()                { a.candidates.clear() }

func (a *picker) candidate(i int64) (index int64, key, value []byte) {
	r := packed.Reader(a.candidates.at(i))
	index, key = r.Whole(), r.Bytes()
	return index, key, r
}

func (a *picker) enter(r record) {
	if !a.counts(r) {
		return
	}
	if a.key = a.key[:0]; a.by >= 0 {
		a.key = a.frame.layout.AppendSortKey(a.key, a.by, r.values[a.by], packed.Order{Descending: a.Descending})
	}
	for !a.candidates.isEmpty() {
		if _, key, _ := a.candidate(a.candidates.end - 1); a.Function != Last && bytes.Compare(key, a.key) <= 0 {
			break
		}
		a.candidates.popBack()
	}
	if a.candidates.isEmpty() || !a.frame.Unbounded { // where none leaves, a runner-up never wins
		a.row = append(packed.AppendText(packed.AppendWhole(a.row[:0], r.index), a.key), a.value(r)...)
		a.candidates.push(a.arena.Copy(a.row))
	}
}

func (a *picker) leave(r record) {
	if a.candidates.isEmpty() {
		return
	}
	if index, _, _ := a.candidate(a.candidates.first); index == r.index {
		a.candidates.first++
	}
}

func (a *picker) result(to []byte) ([]byte, bool) {
	var value []byte
	if !a.candidates.isEmpty() {
		_, _, value = a.candidate(a.candidates.first)
	}
	return appendOrNull(to, value), true
}
