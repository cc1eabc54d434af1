package builtin

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

// sha2 has DuckDB's own SHA-256. The other sizes are FIPS 180-4 written in SQL, and much slower.
func sha2(c *Call) value {
	switch bits := c.ConstantInt(c.Args[1], "size"); bits {
	case 0, 256:
		return c.template("sha256($1)")
	case 224, 384, 512:
		return c.Apply(sha2Template(bits), c.Apply("hex($1)", c.Args[0]))
	}
	return c.Cast(expr.Null(), operator.String)
}

// fractions is the first 64 bits after the point of the square or cube roots of the first primes.
func fractions(count int, root int64) (found []uint64) {
	for prime := big.NewInt(2); len(found) < count; prime.Add(prime, big.NewInt(1)) {
		if !prime.ProbablyPrime(0) {
			continue
		}
		scaled, x := new(big.Int).Lsh(prime, uint(64*root)), new(big.Int)
		for bit := 70; bit >= 0; bit-- {
			if x.SetBit(x, bit, 1); new(big.Int).Exp(x, big.NewInt(root), nil).Cmp(scaled) > 0 {
				x.SetBit(x, bit, 0)
			}
		}
		found = append(found, x.And(x, new(big.Int).SetUint64(^uint64(0))).Uint64())
	}
	return found
}

// sha2Template keeps a list of the eight working words and then the last sixteen of the schedule.
func sha2Template(bits int) string {
	width, rounds, turns := 64, 80, [4][3]int{{28, 34, 39}, {14, 18, 41}, {1, 8, 7}, {19, 61, 6}}
	if bits == 224 {
		width, rounds, turns = 32, 64, [4][3]int{{2, 13, 22}, {6, 11, 25}, {7, 18, 3}, {17, 19, 10}}
	}
	mask, start := ^uint64(0)>>(64-width), fractions(16, 2)[8:]
	if bits == 512 {
		start = fractions(8, 2)
	}
	list := func(numbers []uint64, cut func(uint64) uint64) string {
		return "cast([" + strings.Join(expr.Map(numbers, func(n uint64) string { return fmt.Sprint(cut(n)) }), ", ") + "] as hugeint[])"
	}
	mix := func(i, place int) string {
		parts := expr.Map(turns[i][:], func(n int) string {
			return fmt.Sprintf("_s[%[1]d] >> %[2]d | (_s[%[1]d] & %[3]d) * %[4]d", place, n, 1<<n-1, uint64(1)<<(width-n))
		})
		if i >= 2 {
			parts[2], _, _ = strings.Cut(parts[2], " |")
		}
		return "xor(xor(" + parts[0] + ", " + parts[1] + "), " + parts[2] + ")"
	}
	round := fmt.Sprintf("invoke(lambda _t: [_t + %s + xor(xor(_s[1] & _s[2], _s[1] & _s[3]), _s[2] & _s[3]) & MASK, _s[1], _s[2], _s[3], _s[4] + _t & MASK, _s[5], _s[6], _s[7]] "+
		"|| _s[10:] || [_s[9] + %s + _s[18] + %s & MASK], _s[8] + %s + xor(_s[5] & _s[6], xor(_s[5], MASK) & _s[7]) + _k[1] + _s[9])", mix(0, 1), mix(2, 10), mix(3, 23), mix(1, 5))
	digits := width / 4
	padded := fmt.Sprintf("$1 || '80' || repeat('0', (%[1]d - (length($1) + 2 + %[2]d) %% %[1]d) %% %[1]d) || lpad(hex(length($1) * 4), %[2]d, '0')", 16*digits, 2*digits)
	blocks := fmt.Sprintf("list_transform(regexp_extract_all(%s, '.{%d}'), lambda _b: list_transform(regexp_extract_all(_b, '.{%d}'), lambda _w: cast(cast('0x' || _w as ubigint) as hugeint)))", padded, 16*digits, digits)
	state := fmt.Sprintf("list_reduce(%s, lambda _h, _block: list_transform(list_reduce(list_transform(%s, lambda _k: [_k]), lambda _s, _k: %s, _h || _block)[:8], lambda _v, _i: _v + _h[_i] & MASK), %s)",
		blocks, list(fractions(rounds, 3), func(n uint64) uint64 { return n >> (64 - width) }), round, list(start, func(n uint64) uint64 { return n & mask }))
	return strings.ReplaceAll(fmt.Sprintf("left(lower(list_aggregate(list_transform(%s, lambda _v: lpad(hex(_v), %d, '0')), 'string_agg', '')), %d)", state, digits, bits/4), "MASK", fmt.Sprint(mask))
}
