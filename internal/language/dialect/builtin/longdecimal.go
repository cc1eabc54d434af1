package builtin

import (
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A product or a quotient of decimals may need up to 76 digits on the way, and DuckDB has 38. It is
// worked out as a double first, and again on the digits' text where a double has too few.

// A longOperation gives a template for the digits of its result, from the 38 digits $1 and $2 of its
// operands, and how many of them stand after the point. It is told the scales of those and of the result.
type longOperation func(s1, s2, kept int) (template string, scale int)

// exactly mends a result that was worked out as a double.
func (c *Call) exactly(operation longOperation, rough, a, b value) value {
	const trusted = 12 // digits
	_, kept := expr.Digits(rough.Type())
	_, s1 := expr.Digits(a.Type())
	_, s2 := expr.Digits(b.Type())
	template, scale := operation(s1, s2, kept)
	return c.Screen(rough, func(v ...value) value {
		digits := func(e value) value {
			return c.Apply(`right(lpad(regexp_replace(cast($1 as varchar), '\D', '', 'g'), 39, '0'), 38)`, e)
		}
		long := c.Bind([]value{digits(v[1]), digits(v[2])}, func(d ...value) value { return c.Apply(template, d...).Typed(operator.String) })
		number := c.Bind([]value{long}, func(d ...value) value {
			return c.Apply(fmt.Sprintf("try_cast(if(($2 < 0) = ($3 < 0), '', '-') || '0' || left($1, -%d) || '.' || right($1, %[1]d) as %s)", scale, rough.Type()), d[0], v[1], v[2])
		})
		return c.Apply(fmt.Sprintf("case when abs(cast($1 as double)) >= 1e%d then coalesce($2, $1) else $1 end", trusted-kept), v[0], number)
	}, a, b)
}

// longProduct multiplies halves of 19 digits, whose products fit in 128 bits.
func longProduct(s1, s2, _ int) (string, int) {
	return strings.NewReplacer(
		"A1", "cast($1[:19] as uhugeint)", "A0", "cast($1[20:] as uhugeint)", "B1", "cast($2[:19] as uhugeint)", "B0", "cast($2[20:] as uhugeint)",
		"BASE", "cast(10000000000000000000 as uhugeint)",
	).Replace("invoke(lambda _low: invoke(lambda _mid: lpad(cast(A1 * B1 + _mid // BASE as varchar), 39, '0') || lpad(cast(_mid % BASE as varchar), 19, '0') || " +
		"lpad(cast(_low % BASE as varchar), 19, '0'), A1 * B0 + A0 * B1 + _low // BASE), A0 * B0)"), s1 + s2
}

// longQuotient divides a digit at a time, to one digit more than is kept. It gives up on a divisor
// so large that ten remainders do not fit in 128 bits.
func longQuotient(s1, s2, kept int) (string, int) {
	zeros := max(kept+1+s2-s1, 0)
	return strings.NewReplacer("DIVISOR", "cast($2 as uhugeint)", "SUM", "(_a.rest * cast(10 as uhugeint) + _d.rest)").Replace(fmt.Sprintf(
		"case when $2 < '3' then list_reduce(list_transform(string_split($1 || repeat('0', %d), ''), lambda _c: struct_pack(digits := '', rest := cast(_c as uhugeint))), "+
			"lambda _a, _d: struct_pack(digits := _a.digits || (SUM // DIVISOR), rest := SUM %% DIVISOR), struct_pack(digits := '0', rest := cast(0 as uhugeint))).digits end", zeros)), s1 - s2 + zeros
}
