package sums

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

func TestASumIsRoundedOnce(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var sum, term exact
		scale := []int{0, 0, -1060, 1000}[dice.IntN(4)]
		for range 1 + dice.IntN(4) {
			// Few digits far apart make ties, and sums that are all but ties.
			term.setDouble(math.Ldexp(float64(dice.IntN(7)-3), scale+[]int{22, 0, -53, -54, -120}[dice.IntN(5)]))
			sum.add(&term)
		}
		if want, _ := sum.float().Float64(); sum.double(new(big.Int)) != want {
			t.Fatalf("%s times 2^%d is %g, not %g", &sum.digits, sum.exponent, want, sum.double(new(big.Int)))
		}
	}
}
