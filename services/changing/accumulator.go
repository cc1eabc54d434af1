package changing

import (
	"bytes"
	"math"
	"math/big"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

// accumulator is one aggregate of one group at a time.
type accumulator interface {
	// load takes the state that save gave, or with an empty reader that of no rows.
	load(*reader)
	save(to []byte) []byte
	// add takes a value that counts. For a [Pick] it is a sorted row.
	add(value []byte, weight int64)
	// result appends the aggregate's value. ok is false if that does not fit its type.
	result(to []byte) (_ []byte, ok bool)
}

func newAccumulator(function Function, of operator.Type) accumulator {
	_, _, isDecimal := of.Decimal()
	switch {
	case function == Count:
		return &counter{}
	case function == Spread || function == Sum && of == operator.Double:
		return &floatSum{spread: function == Spread}
	case function == Sum && isDecimal:
		return &wholeSum{limit: decimalLimit}
	case function == Sum:
		return &wholeSum{limit: wideLimit}
	}
	return &picker{function: function}
}

type counter struct{ count int64 }

func (a *counter) load(r *reader)                  { a.count = r.whole() }
func (a *counter) save(to []byte) []byte           { return packed.AppendWhole(to, a.count) }
func (a *counter) add(_ []byte, weight int64)      { a.count += weight }
func (a *counter) result(to []byte) ([]byte, bool) { return a.save(to), true }

// total is a sum, and the number of its values.
type total struct {
	count   int64
	sum     exact
	term    exact
	scratch big.Int
}

func (a *total) load(r *reader) {
	if a.count = r.whole(); a.count == 0 {
		a.sum.digits.SetInt64(0)
	} else {
		a.sum.read(r)
	}
}

func (a *total) save(to []byte) []byte {
	if to = packed.AppendWhole(to, a.count); a.count == 0 {
		return to
	}
	return a.sum.append(to)
}

// weigh multiplies a term.
func (a *total) weigh(term *exact, weight int64) *exact {
	if weight != 1 {
		term.digits.Mul(&term.digits, a.scratch.SetInt64(weight))
	}
	return term
}

type wholeSum struct {
	total
	limit *big.Int
}

func (a *wholeSum) add(value []byte, weight int64) {
	a.term.setWhole(value, &a.scratch)
	a.sum.add(a.weigh(&a.term, weight))
	a.count += weight
}

func (a *wholeSum) result(to []byte) ([]byte, bool) {
	if a.count == 0 {
		return packed.AppendNull(to), true
	}
	return appendWide(to, &a.sum.digits, &a.scratch), a.sum.digits.CmpAbs(a.limit) < 0
}

// floatSum counts the values that are no numbers apart, so that the sum is one again once they are deleted.
type floatSum struct {
	total
	spread          bool
	squares, square exact
	// rising and falling count the infinities. A NaN counts as one of each, whose sum it is.
	rising, falling int64
}

func (a *floatSum) load(r *reader) {
	a.rising, a.falling = 0, 0
	a.squares.digits.SetInt64(0)
	if a.total.load(r); a.count != 0 {
		a.rising, a.falling = r.whole(), r.whole()
		a.squares.read(r)
	}
}

func (a *floatSum) save(to []byte) []byte {
	a.sum.shorten()
	a.squares.shorten()
	if to = a.total.save(to); a.count == 0 {
		return to
	}
	return a.squares.append(packed.AppendWhole(packed.AppendWhole(to, a.rising), a.falling))
}

func (a *floatSum) add(value []byte, weight int64) {
	a.count += weight
	x := packed.ReadFloat(value)
	if math.IsNaN(x) || math.IsInf(x, 1) {
		a.rising += weight
	}
	if math.IsNaN(x) || math.IsInf(x, -1) {
		a.falling += weight
	}
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return
	}
	if a.term.setDouble(x); a.spread {
		a.square.setProduct(&a.term, &a.term)
		a.squares.add(a.weigh(&a.square, weight))
	}
	a.sum.add(a.weigh(&a.term, weight))
}

func (a *floatSum) result(to []byte) ([]byte, bool) {
	var value float64
	switch {
	case a.count == 0:
		return packed.AppendNull(to), true
	case a.rising > 0 && a.falling > 0 || a.spread && a.rising+a.falling > 0:
		value = math.NaN()
	case a.rising+a.falling > 0:
		value = math.Inf(int(a.rising - a.falling))
	case a.spread: // (count × squares − sum²) / count
		a.square.digits.Set(&a.squares.digits)
		a.square.exponent = a.squares.exponent
		a.term.setProduct(&a.sum, &a.sum)
		a.weigh(&a.square, a.count).add(a.weigh(&a.term, -1))
		value, _ = new(big.Float).SetPrec(53).Quo(a.square.float(), new(big.Float).SetInt64(a.count)).Float64()
	default:
		value, _ = a.sum.float().Float64()
	}
	return packed.AppendDouble(to, math.Float64bits(value)), true
}

// picker has the sorted row that is picked. Of those that tie, the one that has been picked stays.
type picker struct {
	function Function
	best     []byte
	// lost says that a copy of best was deleted, so that the next one must be looked up.
	lost bool
	// rival is the first of the least rows that the step has inserted.
	rival []byte
}

func (a *picker) load(r *reader) {
	if a.best, a.rival, a.lost = nil, nil, false; len(*r) > 0 {
		a.best = r.bytes()
	}
}

func (a *picker) save(to []byte) []byte { return packed.AppendText(to, a.best) }

func (a *picker) add(sorted []byte, weight int64) {
	switch {
	case weight < 0:
		a.lost = a.lost || bytes.Equal(sorted, a.best)
	case a.beats(sorted, a.rival):
		a.rival = sorted
	}
}

func (a *picker) beats(sorted, other []byte) bool {
	if len(sorted) == 0 || len(other) == 0 || a.function == Last {
		return len(sorted) > 0
	}
	x, _ := splitSorted(sorted)
	y, _ := splitSorted(other)
	return bytes.Compare(x, y) < 0
}

func (a *picker) result(to []byte) ([]byte, bool) {
	if a.beats(a.rival, a.best) {
		a.best = a.rival
	}
	if len(a.best) == 0 {
		return packed.AppendNull(to), true
	}
	_, value := splitSorted(a.best)
	return append(to, value...), true
}
