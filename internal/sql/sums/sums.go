// Package sums counts and adds packed values exactly, so that one which is taken out again leaves no trace.
// What an [Accumulator] saves is stored, and so must stay as it is.
package sums

import (
	"math"
	"math/big"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Accumulator is one aggregate of one group at a time.
type Accumulator interface {
	// Load takes the state that Save gave, or with an empty reader that of no rows.
	Load(*packed.Reader)
	Save(to []byte) []byte
	// Add takes a value that counts so many times. A negative weight takes it out again.
	Add(value []byte, weight int64)
	// Result appends the aggregate's value. ok is false if that does not fit its type.
	Result(to []byte) (_ []byte, ok bool)
}

// Kind is what an [Accumulator] works out. All but Count give NULL for no values.
type Kind string

const (
	// Count gives a BIGINT.
	Count Kind = "count"
	// Sum gives a HUGEINT for whole numbers, 38 digits for decimals, and for doubles the one that is nearest to their exact sum.
	Sum Kind = "sum"
	// Spread gives the sum of the squared deviations of doubles from their mean.
	Spread Kind = "spread"
)

// New gives an accumulator for values of a type.
func New(kind Kind, of operator.Type) Accumulator {
	switch _, _, isDecimal := of.Decimal(); {
	case kind == Count:
		return &counter{}
	case kind == Spread || of == operator.Double:
		return &floatSum{spread: kind == Spread}
	case isDecimal:
		return &wholeSum{limit: decimalLimit}
	}
	return &wholeSum{limit: wideLimit}
}

type counter struct{ count int64 }

func (a *counter) Load(r *packed.Reader)           { a.count = r.Whole() }
func (a *counter) Save(to []byte) []byte           { return packed.AppendWhole(to, a.count) }
func (a *counter) Add(_ []byte, weight int64)      { a.count += weight }
func (a *counter) Result(to []byte) ([]byte, bool) { return a.Save(to), true }

// total is a sum, and the number of its values.
type total struct {
	count   int64
	sum     exact
	term    exact
	scratch big.Int
}

func (a *total) Load(r *packed.Reader) {
	if a.count = r.Whole(); a.count == 0 {
		a.sum.digits.SetInt64(0)
	} else {
		a.sum.read(r)
	}
}

func (a *total) Save(to []byte) []byte {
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

func (a *wholeSum) Add(value []byte, weight int64) {
	a.term.setWhole(value, &a.scratch)
	a.sum.add(a.weigh(&a.term, weight))
	a.count += weight
}

func (a *wholeSum) Result(to []byte) ([]byte, bool) {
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

func (a *floatSum) Load(r *packed.Reader) {
	a.rising, a.falling = 0, 0
	a.squares.digits.SetInt64(0)
	if a.total.Load(r); a.count != 0 {
		a.rising, a.falling = r.Whole(), r.Whole()
		a.squares.read(r)
	}
}

func (a *floatSum) Save(to []byte) []byte {
	a.sum.shorten()
	a.squares.shorten()
	if to = a.total.Save(to); a.count == 0 {
		return to
	}
	return a.squares.append(packed.AppendWhole(packed.AppendWhole(to, a.rising), a.falling))
}

func (a *floatSum) Add(value []byte, weight int64) {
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

func (a *floatSum) Result(to []byte) ([]byte, bool) {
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
		value = a.sum.double(&a.scratch)
	}
	return packed.AppendDouble(to, math.Float64bits(value)), true
}
