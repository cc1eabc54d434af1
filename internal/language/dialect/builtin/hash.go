package builtin

import (
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var hashRules = []rule{
	sql("md5(binary) string", "md5($1)"),
	sql("sha sha1(binary) string", "sha1($1)"),
	{"sha2(binary, int#) string", sha2},
	sql("crc32(binary) long", crcTemplate()),
	{"hash(any, any...) int", hashing(murmur, 32)},
	{"xxhash64(any, any...) long", hashing(xxhash, 64)},
}

// crcTemplate takes a byte at a time. Its table is linear, so the entries of the eight bits give all.
func crcTemplate() string {
	step := "_c >> 8"
	for bit := range 8 {
		step = fmt.Sprintf("xor(%s, (xor(_c, _b) >> %d & 1) * %d)", step, bit, crc32.IEEETable[1<<bit])
	}
	return "xor(list_reduce(" + words("hex($1)", 1, "bigint") + ", lambda _c, _b: " + step + ", 4294967295), 4294967295)"
}

// words is a template for the whole little-endian words, of so many bytes each, in hexadecimal text.
func words(hex string, size int, t string) string {
	return fmt.Sprintf("list_transform(regexp_extract_all(%s, '.{%d}'), lambda _w: cast(cast('0x' || %s as ubigint) as %s))", hex, 2*size, swapBytes("_w", size), t)
}

func swapBytes(hex string, size int) string {
	if size == 1 {
		return hex
	}
	return fmt.Sprintf(`regexp_replace(reverse(%s), '(.)(.)', '\2\1', 'g')`, hex)
}

// A digest is a template that hashes the hexadecimal text $1 with the seed $2, to an unsigned number.
// Its sums and products are worked out in a type twice as wide, and cut.
var (
	murmur = `invoke(lambda _h: xor(_h, _h >> 16), invoke(lambda _h: xor(_h, _h >> 13) * 3266489909 & 4294967295, invoke(lambda _h: xor(_h, _h >> 16) * 2246822507 & 4294967295, ` +
		`xor(cast(length($1) // 2 as ubigint), list_reduce(` + words("$1", 4, "ubigint") + ` || list_transform(` + words("right($1, length($1) % 8)", 1, "ubigint") +
		`, lambda _b: case when _b < 128 then _b else _b + 4294967040 end), lambda _h, _k: ` +
		rotate("xor(_h, "+rotate("_k * 3432918353", 15, 32)+" * 461845907)", 13, 32) + ` * 5 + 3864292196 & 4294967295, cast($2 as ubigint))))))`
	xxhash = xxhashTemplate()
)

// rotate cuts a number to a width and turns it left.
func rotate(number string, by, width int) string {
	mask := ^uint64(0) >> (64 - width)
	return fmt.Sprintf("invoke(lambda _r: (_r << %d & %d) | (_r >> %d), (%s) & %[2]d)", by, mask, width-by, number)
}

func xxhashTemplate() string {
	round := func(sum, word string) string {
		return "(" + rotate(sum+" + ("+word+" * P2 & M)", 31, 64) + " * P1 & M)"
	}
	lanes := fmt.Sprintf("list_transform([$2 + P1 + P2, $2 + P2, $2, $2 + M + 1 - P1], lambda _s, _lane: list_reduce(list_filter(%s, lambda _x, _i: _i %% 4 = _lane %% 4), lambda _v, _k: %s, _s & M))",
		words("left($1, length($1) // 64 * 64)", 8, "uhugeint"), round("_v", "_k"))
	merged := fmt.Sprintf("invoke(lambda _l: list_reduce(_l, lambda _h, _v: xor(_h, %s) * P1 + P4 & M, %s + %s + %s + %s & M), %s)",
		round("0", "_v"), rotate("_l[1]", 1, 64), rotate("_l[2]", 7, 64), rotate("_l[3]", 12, 64), rotate("_l[4]", 18, 64), lanes)
	hash := "(case when length($1) >= 64 then " + merged + " else $2 + P5 end) + cast(length($1) // 2 as uhugeint) & M"
	for _, tail := range []struct {
		size int
		step string
	}{
		{8, rotate("xor(_h, "+round("0", "_k")+")", 27, 64) + " * P1 + P4"},
		{4, rotate("xor(_h, _k * P1)", 23, 64) + " * P2 + P3"},
		{1, rotate("xor(_h, _k * P5)", 11, 64) + " * P1"},
	} {
		left := map[int]int{8: 64, 4: 16, 1: 8}[tail.size]
		hash = fmt.Sprintf("list_reduce(%s, lambda _h, _k: %s & M, %s)", words(fmt.Sprintf("right($1, length($1) %% %d)", left), tail.size, "uhugeint"), tail.step, hash)
	}
	hash = "invoke(lambda _h: xor(_h, _h >> 32), invoke(lambda _h: xor(_h, _h >> 29) * P3 & M, invoke(lambda _h: xor(_h, _h >> 33) * P2 & M, " + hash + ")))"
	return strings.NewReplacer("P1", "11400714785074694791", "P2", "14029467366897019727", "P3", "1609587929392839161",
		"P4", "9650029242287828579", "P5", "2870177450012600261", "M", "18446744073709551615").Replace(hash)
}

// hashing hashes each value with the hash so far as its seed, as Spark does.
func hashing(digest string, width int) builder {
	return func(c *Call) value {
		unsigned := map[int]operator.Type{32: "UBIGINT", 64: "UHUGEINT"}[width]
		step := c.Lambda([]operator.Type{unsigned, operator.String}, func(p ...value) value {
			return c.Plain(c.Apply(digest, p[1], c.Plain(p[0], unsigned)), operator.String)
		})
		hash := c.Apply("cast(list_reduce(list_filter($1, lambda _x: _x is not null), $2, '42') as hugeint)", c.hashed(c.Args...), step)
		return c.Apply(fmt.Sprintf("($1 + %[1]d & %[2]d) - %[1]d", uint64(1)<<(width-1), ^uint64(0)>>(64-width)), hash)
	}
}

// hashed is an array of the bytes that Spark hashes for some values, in hexadecimal.
func (c *Call) hashed(values ...value) value {
	lists := expr.Map(values, func(e value) value {
		number := func(template string, size int) value {
			return c.Apply("list_value("+swapBytes(fmt.Sprintf("right(lpad(hex(cast(%s as bigint)), 16, '0'), %d)", template, 2*size), size)+")", e)
		}
		switch precision, scale := expr.Digits(e.Type()); e.Kind() {
		case expr.Array, expr.Mapping:
			if e.Is(expr.Mapping) {
				e = c.Entries(e)
			}
			return c.Apply("flatten($1)", c.Transform(e, func(x value) value { return c.hashed(x) }))
		case expr.Record:
			return c.Let([]value{e}, func(v ...value) value { return c.hashed(c.Fields(v[0])...) })
		case expr.Integral:
			return number("$1", max(expr.Width(e.Type())/8, 4))
		case expr.Boolean:
			return number("$1", 4)
		case expr.Date:
			return number("$1 - date '1970-01-01'", 4)
		case expr.Time:
			return number("epoch_us($1) * 1000", 8)
		case expr.Timestamp, expr.Interval:
			if e.Span.Monthly() {
				return number(expr.IntervalMonths, 4)
			}
			return number("epoch_us($1)", 8)
		case expr.Floating:
			if e.Type() == operator.Float {
				return number("cast(cast($1 + 0 as bit) as integer)", 4)
			}
			return number("cast($1 + 0 as bit)", 8)
		case expr.Fixed:
			if precision > 18 {
				c.Failf("%s takes decimals of up to 18 digits; cast the argument", c.Name)
			}
			return number("cast($1 as "+string(expr.Decimal(expr.MaxPrecision, scale))+") * 1"+strings.Repeat("0", scale), 8)
		default:
			return c.Apply("list_value(hex($1))", c.Cast(e, operator.Binary))
		}
	})
	return c.Apply("list_concat($*, [])", lists...).Typed(operator.String + "[]")
}
