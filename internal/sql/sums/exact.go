package sums

import (
	"math"
	"math/big"

	"github.com/tidemark/tidemark/internal/sql/packed"
)

// exact is digits times 2 to the power of exponent. Any sum of doubles is such a number, so one that is
// deleted leaves no rounding error behind, however large it was.
type exact struct {
	digits   big.Int
	exponent int64
}

// setDouble takes a finite one.
func (x *exact) setDouble(value float64) {
	fraction, exponent := math.Frexp(value)
	x.digits.SetInt64(int64(fraction * (1 << 53)))
	x.exponent = int64(exponent) - 53
}

// setWhole takes a packed whole number or decimal. lower is scratch space.
func (x *exact) setWhole(value []byte, lower *big.Int) {
	low, high := packed.ReadWide(value)
	if x.exponent = 0; high == int64(low)>>63 {
		x.digits.SetInt64(int64(low))
		return
	}
	x.digits.Add(x.digits.Lsh(x.digits.SetInt64(high), 64), lower.SetUint64(low))
}

// add leaves other changed.
func (x *exact) add(other *exact) {
	switch shift := other.exponent - x.exponent; {
	case other.digits.Sign() == 0:
		return
	case x.digits.Sign() == 0:
		x.exponent = other.exponent
	case shift > 0:
		other.digits.Lsh(&other.digits, uint(shift))
	case shift < 0:
		x.digits.Lsh(&x.digits, uint(-shift))
		x.exponent = other.exponent
	}
	x.digits.Add(&x.digits, &other.digits)
}

func (x *exact) setProduct(a, b *exact) {
	x.digits.Mul(&a.digits, &b.digits)
	x.exponent = a.exponent + b.exponent
}

// shorten drops the zeros at the end of the digits.
func (x *exact) shorten() {
	zeros := x.digits.TrailingZeroBits()
	x.digits.Rsh(&x.digits, zeros)
	x.exponent += int64(zeros)
}

func (x *exact) float() *big.Float {
	f := new(big.Float).SetInt(&x.digits)
	return f.SetMantExp(f, int(x.exponent))
}

// double is the nearest one. top is scratch space.
func (x *exact) double(top *big.Int) float64 {
	const kept = 62
	length := x.digits.BitLen()
	if x.exponent+int64(length) < -1000 { // it may have fewer than 53 digits, and must not be rounded twice
		value, _ := x.float().Float64()
		return value
	}
	shift := uint(max(length-kept, 0))
	digits := top.Rsh(top.Abs(&x.digits), shift).Int64()
	if shift > 0 && x.digits.TrailingZeroBits() < shift {
		digits |= 1 // what is cut off decides a tie
	}
	return math.Ldexp(float64(digits*int64(x.digits.Sign())), int(x.exponent)+int(shift))
}

func (x *exact) append(to []byte) []byte {
	return packed.AppendText(packed.AppendWhole(packed.AppendWhole(to, x.exponent), int64(x.digits.Sign())), x.digits.Bytes())
}

func (x *exact) read(r *packed.Reader) {
	x.exponent = r.Whole()
	sign := r.Whole()
	if x.digits.SetBytes(r.Bytes()); sign < 0 {
		x.digits.Neg(&x.digits)
	}
}

var (
	wideLimit, decimalLimit = new(big.Int).Lsh(big.NewInt(1), 127), new(big.Int).Exp(big.NewInt(10), big.NewInt(38), nil)
	lowerHalf               = new(big.Int).SetUint64(math.MaxUint64)
)

// appendWide appends a whole number of less than 128 bits as a packed one. half is scratch space.
func appendWide(to []byte, n, half *big.Int) []byte {
	to = packed.AppendWhole(to, int64(half.And(n, lowerHalf).Uint64()))
	return packed.AppendWhole(to, half.Rsh(n, 64).Int64())
}
