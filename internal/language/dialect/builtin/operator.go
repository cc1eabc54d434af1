package builtin

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var operatorRules = []rule{
	{"+ - * % mod(number!, null)", besideNull(1)},
	{"+ - * % mod(null, number!)", besideNull(0)},
	{"+ -(number, number)", arithmetic},
	sql("- negative(number) $1", "-$1"),
	sql("+ positive(number) $1", "$1"),
	{"*(number, number)", arithmetic},
	{"/(number, number)", divide},
	{"% mod(number, number)", remainder},
	{"div(integral!, integral!) long", func(c *Call) value { return c.byNonZero("cast($1 as bigint) // $2", c.Args...) }},
	{"div(number, number)", wholeQuotient},
	{"try_add try_subtract try_multiply try_divide try_mod(any, any)", attempt},
	{"& |(integral, integral)", arithmetic},
	{"^(integral, integral)", func(c *Call) value {
		operands, common := c.Unify(c.Args...)
		return c.Apply("xor($1, $2)", operands...).Typed(common)
	}},
	sql("~(integral) $1", "~$1"),
	{"<< shiftleft(number, int)", shift("(cast($1 as hugeint) * (cast(1 as hugeint) << ($2 & LAST)) + HALF & MASK) - HALF")},
	{">> shiftright(number, int)", shift("$1 >> ($2 & LAST)")},
	{">>> shiftrightunsigned(number, int)", shift("(((cast($1 as hugeint) & MASK) >> ($2 & LAST)) + HALF & MASK) - HALF")},
	{"= <> < <= > >=(any, any) boolean", func(c *Call) value { return c.compare("$1 " + c.Name + " $2") }},
	{"<=> equal_null(any, any) boolean", func(c *Call) value { return c.compare("$1 is not distinct from $2") }},
	{"between(any, any, any) boolean", between},
	{"in(any, any...) boolean", func(c *Call) value { return c.in() }},
	{"like ilike(string, string) boolean", like},
	{"like ilike(string, string, string) boolean", like},
}

func infix(c *Call) value   { return c.Apply("$1 "+c.Name+" $2", c.Args...) }
func swapped(c *Call) value { return c.call(c.Name, c.Args[1], c.Args[0]) }

// besideNull gives the bare NULL at a place the type of the other operand.
func besideNull(place int) builder {
	return func(c *Call) value {
		c.Args[place] = c.Cast(c.Args[place], c.Args[1-place].Type())
		return c.call(c.Name, c.Args...)
	}
}

// digits is the decimal that an operand counts as: a whole literal has just the digits it shows.
func digits(e value) (precision, scale int) {
	if text, isLiteral := e.Value(); isLiteral && e.Is(expr.Integral) {
		return len(strings.TrimPrefix(text, "-")), 0
	}
	return expr.Digits(e.Type())
}

func isDecimal(operands []value) bool { return expr.KindOf(expr.Common(operands)) == expr.Fixed }

func arithmetic(c *Call) value {
	if !isDecimal(c.Args) {
		// DuckDB widens as Spark does, but for a literal beside a small type, and a decimal beside a float.
		common := expr.Common(c.Args)
		if c.Args[0].Is(expr.Fixed) || c.Args[1].Is(expr.Fixed) || expr.Width(c.Args[0].Type()) < 32 || expr.Width(c.Args[1].Type()) < 32 {
			c.Args, _ = c.Unify(c.Args...)
		}
		return infix(c).Typed(common)
	}
	p1, s1 := digits(c.Args[0])
	p2, s2 := digits(c.Args[1])
	scale := max(s1, s2)
	precision := max(p1-s1, p2-s2) + scale + 1
	if c.Name == "*" {
		precision, scale = p1+p2+1, s1+s2
	}
	// DuckDB keeps a product of two 64-bit decimals in 64 bits, which is fast and leaves
	// room for 12 whole digits as long as the scale is at most 6.
	const narrow, roomy = 18, 6
	result := expr.Adjusted(precision, scale)
	if c.Name == "*" && scale > narrow && precision > expr.MaxPrecision {
		return c.exactly(longProduct, c.Cast(c.template("cast($1 as double) * cast($2 as double)").Typed(operator.Double), result), c.Args[0], c.Args[1])
	}
	if c.Name == "*" && precision > narrow && (scale > roomy || c.Args[0].Traits|c.Args[1].Traits == 0) {
		c.Args[0] = c.Plain(c.Args[0], expr.Decimal(max(p1, narrow+1), s1))
	}
	if _, kept := expr.Digits(result); kept < scale {
		return c.Plain(infix(c), result)
	}
	return infix(c).Typed(result)
}

// byNonZero is a template's value, or NULL where $2 is zero.
func (c *Call) byNonZero(template string, operands ...value) value {
	text, _ := operands[1].Value()
	if divisor, err := strconv.ParseFloat(text, 64); err == nil && divisor != 0 {
		return c.Apply(template, operands...)
	}
	return c.Apply("case when $2 <> 0 then "+template+" end", operands...)
}

func divide(c *Call) value {
	if !isDecimal(c.Args) {
		return c.byNonZero("$1 / $2", c.Cast(c.Args[0], operator.Double), c.Args[1]).Typed(operator.Double)
	}
	p1, s1 := digits(c.Args[0])
	p2, s2 := digits(c.Args[1])
	scale := max(6, s1+p2+1)
	return c.quotient(c.Args[0], c.Args[1], expr.Adjusted(p1-s1+s2+scale, scale))
}

// quotient divides by DuckDB's means where the digits fit in a decimal.
func (c *Call) quotient(a, b value, result operator.Type) value {
	p1, s1 := digits(a)
	p2, s2 := digits(b)
	_, scale := expr.Digits(result)
	rough := c.Cast(c.byNonZero("cast($1 as double) / $2", a, b).Typed(operator.Double), result)
	// DuckDB rounds half to even, so it is asked for more digits than are kept.
	scale = min(scale+6, expr.MaxPrecision-(p1-s1+s2))
	if _, kept := expr.Digits(result); scale < max(kept, s1) {
		return c.exactly(longQuotient, rough, a, b)
	}
	template := fmt.Sprintf("try_cast(decimal_division(cast($1 as %s), cast($2 as %s), %d) as %s)", expr.Decimal(p1, s1), expr.Decimal(p2, s2), scale, result)
	return c.byNonZero(template, a, b).Typed(result)
}

// wholeQuotient is div of fractions. A double has too few digits for a large quotient of decimals.
func wholeQuotient(c *Call) value {
	rough := c.Plain(c.byNonZero("($1 - $1 % $2) / $2", c.Args...), operator.BigInt)
	if !isDecimal(c.Args) {
		return rough
	}
	return c.Screen(rough, func(v ...value) value {
		whole := c.Plain(c.Apply("$1 - $1 % $2", v[1], v[2]), expr.Common(c.Args))
		return c.Apply("case when abs($1) > 1e14 then cast($2 as bigint) else $1 end", v[0], c.call("/", whole, v[2]))
	}, c.Args...)
}

func remainder(c *Call) value {
	operands, common := c.Unify(c.Args...)
	made := c.byNonZero("$1 % $2", operands...).Typed(common)
	if !isDecimal(c.Args) {
		return made
	}
	p1, s1 := digits(c.Args[0])
	p2, s2 := digits(c.Args[1])
	return c.Plain(made, expr.Decimal(min(p1-s1, p2-s2)+max(s1, s2), max(s1, s2)))
}

func attempt(c *Call) value {
	symbol := map[string]string{"try_add": "+", "try_subtract": "-", "try_multiply": "*", "try_divide": "/", "try_mod": "%"}[c.Name]
	return c.Bind(c.Args, func(operands ...value) value {
		made := c.call(symbol, operands...)
		if made.Span.To >= expr.Day { // DuckDB has room for more days than Spark has
			made = c.ScreenBy("case when epoch_us($1) is not null then $1 end", made)
		}
		return c.Try(made)
	})
}

// shift builds a shift of an int or a bigint, which wraps around as Java's does.
func shift(template string) builder {
	return func(c *Call) value {
		t, bounds := operator.Integer, strings.NewReplacer("LAST", "31", "HALF", "2147483648", "MASK", "4294967295")
		if c.Args[0].Type() == operator.BigInt {
			t, bounds = operator.BigInt, strings.NewReplacer("LAST", "63", "HALF", "9223372036854775808", "MASK", "18446744073709551615")
		}
		return c.Plain(c.Apply(bounds.Replace(template), c.Cast(c.Args[0], t), c.Args[1]), t)
	}
}

func (c *Call) compare(template string) value {
	left, right := c.Comparable(c.Args[0], c.Args[1])
	if strings.Contains("< <= > >=", c.Name) && c.Name != "=" && left.Type() == right.Type() {
		left, right = c.SortKey(left), c.SortKey(right)
	}
	return c.Apply(template, left, right)
}

func between(c *Call) value {
	low, lower := c.Comparable(c.Args[0], c.Args[1])
	high, upper := c.Comparable(c.Args[0], c.Args[2])
	if low.SQL == high.SQL && !low.Is(expr.Nested) {
		return c.Apply("$1 between $2 and $3", low, lower, upper)
	}
	return c.Let(c.Args, func(v ...value) value {
		return c.Apply("$1 and $2", c.call(">=", v[0], v[1]), c.call("<=", v[0], v[2]))
	})
}

func (c *Call) in() value {
	var kinds expr.Kind
	for _, argument := range c.Args {
		kinds |= argument.Kind()
	}
	items := c.Args
	kinds &^= expr.Void
	switch {
	case c.Args[0].Is(expr.Instant|expr.Time|expr.Interval) && kinds&expr.String != 0:
		items = expr.Map(items, func(e value) value { _, e = c.Comparable(c.Args[0], e); return e })
		if c.losesConstant(items) { // as text it is unequal, and not NULL
			items, _ = c.Unify(c.Args...)
		}
	case kinds&expr.String != 0 && kinds != expr.String, kinds&expr.Nested != 0:
		items, _ = c.Unify(items...)
		items = expr.Map(items, c.Key)
	}
	return c.Compose(func(sql []string) string { return "(" + sql[0] + " in (" + strings.Join(sql[1:], ", ") + "))" }, items...)
}

// losesConstant says whether the cast of a constant argument is NULL, where that argument is not.
func (c *Call) losesConstant(casts []value) bool {
	for i, argument := range c.Args {
		if argument.Traits != 0 || !argument.Is(expr.String) {
			continue
		}
		if _, converts := c.Evaluate(casts[i]); !converts {
			if _, given := c.Evaluate(argument); given {
				return true
			}
		}
	}
	return false
}

func like(c *Call) value {
	if len(c.Args) == 3 {
		return c.template(c.Name + "_escape($1, $2, $3)")
	}
	if pattern, isLiteral := c.Args[1].Value(); isLiteral && !strings.Contains(pattern, `\`) {
		return infix(c)
	}
	return c.template(c.Name + `_escape($1, $2, '\')`)
}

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
