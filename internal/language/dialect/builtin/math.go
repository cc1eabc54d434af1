package builtin

import (
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var mathRules = []rule{
	sql("abs(interval!) $1", "greatest($1, -$1)"),
	sql("abs(number) $1", "abs($1)"),
	{"acos acosh asin asinh atan cbrt cosh degrees exp radians sinh sqrt tanh sin cos tan(double) double", same},
	{"atan2(double, double) double", same},
	{"pow power(double, double) double", func(c *Call) value {
		if _, isLiteral := c.Args[1].Value(); !isLiteral && c.Args[1].Traits&expr.Once == 0 { // C has 1 for these, and Java NaN
			c.Args[0] = c.ScreenBy("case when abs($1) = 1 and not isfinite($2) then cast('nan' as double) else $1 end", c.Args[0], c.Args[1])
		}
		return same(c)
	}},
	sql("atanh(double) double", "case when abs($1) > 1 then cast('nan' as double) else atanh($1) end"),
	sql("cot(double) double", "pow(tan($1), -1)"),
	sql("csc(double) double", "pow(sin($1), -1)"),
	sql("sec(double) double", "pow(cos($1), -1)"),
	sql("e() double", "exp(1)"),
	sql("pi() double", "pi()"),
	sql("expm1(double) double", "case when abs($1) < 1e-5 then $1 + $1 * $1 / 2 else exp($1) - 1 end"),
	sql("ln log(double) double", "case when $1 > 0 then ln($1) end"),
	{"log(double, double) double", func(c *Call) value {
		rough := c.template("case when $1 > 0 and $2 > 0 then ln($2) * pow(ln($1), -1) end").Typed(operator.Double)
		// The last digit of a product may be off, which floor and ceil show where the answer is whole.
		return c.ScreenBy("case when abs($1 - round($1)) < 1e-9 then ln($3) / ln($2) else $1 end", rough, c.Args[0], c.Args[1])
	}},
	sql("log10(double) double", "case when $1 > 0 then log10($1) end"),
	sql("log2(double) double", "case when $1 > 0 then log2($1) end"),
	sql("log1p(double) double", "case when abs($1) < 1e-5 then $1 - $1 * $1 / 2 when $1 > -1 then ln(1 + $1) end"),
	sql("hypot(double, double) double", "sqrt(pow($1, 2) + pow($2, 2))"),
	sql("sign signum(interval!) double", "cast(sign(epoch_us($1)) as double)"),
	sql("sign signum(double) double", "case when isnan($1) then $1 else sign($1) end"),
	sql("rint(double) double", "round_even($1, 0)"),
	sql("factorial(int) long", "case when $1 between 0 and 20 then factorial($1) end"),
	{"pmod(number, number)", func(c *Call) value {
		operands, common := c.Unify(c.Args...)
		if operands[1].Traits == 0 {
			if zero, _ := c.Evaluate(c.Apply("$1 = 0", operands[1])); zero == "true" { // DuckDB would work the remainder out before the case
				return c.Plain(expr.Null(), common)
			}
		}
		return c.Plain(c.byNonZero("case when $1 % $2 < 0 then ($1 % $2 + $2) % $2 else $1 % $2 end", operands...), common)
	}},
	{"round bround(number, int=0)", round},
	sql("ceil ceiling floor(integral!) long", "$1"),
	{"ceil ceiling floor(decimal)", func(c *Call) value { return c.call(c.Name, c.Args[0], expr.Int(0)) }},
	{"ceil ceiling floor(double)", func(c *Call) value { return c.Cast(same(c).Typed(operator.Double), operator.BigInt) }},
	{"ceil ceiling floor(number, int)", roundOneWay},
	{"width_bucket(interval!, interval, interval, long)", func(c *Call) value {
		return c.call(c.Name, append(expr.Map(c.Args[:3], func(e value) value { return c.Apply("epoch($1)", e).Typed(operator.Double) }), c.Args[3])...)
	}},
	sql("width_bucket(double, double, double, long) long", `case when $4 <= 0 or $2 = $3 or isnan($1) or not isfinite($2 + $3) then null `+
		`when ($1 - $2) / ($3 - $2) < 0 then 0 when ($1 - $2) / ($3 - $2) >= 1 then $4 + 1 else floor($4 * ($1 - $2) / ($3 - $2)) + 1 end`),
	{"rand random(any...) double", volatile("random()")},
	{"randn(any...) double", volatile("sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())")},
	{"uniform(number, number, any...)", func(c *Call) value {
		return c.Cast(volatile("$1 + random() * ($2 - $1)")(c).Typed(operator.Double), expr.Common(c.Args[:2]))
	}},
	sql("bin(long) string", "bin($1)"),
	{"conv(string, int, int) string?", func(c *Call) value {
		// Below the least long, a number has all bits set.
		c.Args[0] = c.ScreenBy("case when $3 > 0 and $2 between 2 and 36 and trim($1) like '-%' and "+convNumber+" > 9223372036854775807 then '-1' else $1 end", c.Args[0], c.Args[1], c.Args[2])
		return c.template(conv)
	}},
	sql("bit_count(boolean!) int", "$1"),
	sql("bit_count(long) int", "bit_count($1)"),
	sql("bitmap_bit_position(long) long", "case when $1 > 0 then $1 - 1 else -$1 end % 32768"),
	sql("bitmap_bucket_number(long) long", "case when $1 > 0 then 1 + ($1 - 1) // 32768 else $1 // 32768 end"),
	sql("bitmap_count(binary) long", "case when octet_length($1) = 0 then 0 else bit_count(cast($1 as bit)) end"),
	sql("bit_get getbit(long, int)", "cast(($1 >> $2) & 1 as tinyint)"),
}

// conv reads digits up to the first that the base lacks, as an unsigned 64-bit number. A negative
// base for the result makes that signed.
var conv = convWords.Replace(
	`case when $2 between 2 and 36 and abs($3) between 2 and 36 and trim($1) <> '' then invoke(lambda _n: invoke(lambda _m: ` +
		`case when $3 < 0 and (trim($1) like '-%' or _n > MOST // 2) then '-' else '' end || coalesce(nullif(ltrim(list_aggregate(list_transform(` +
		`list_reduce(range(64), lambda _a, _i: case when _a[1] < abs($3) then _a else [_a[1] // abs($3), _a[1] % abs($3)] || _a[2:] end, [_m]), ` +
		`lambda _d: DIGITS[cast(_d as integer) + 1]), 'string_agg', ''), '0'), ''), '0'), ` +
		`case when $3 < 0 and _n > MOST // 2 or $3 > 0 and trim($1) like '-%' then (MOST - _n + 1) & MOST else _n end), ` +
		convNumber + ") end")

var (
	convWords = strings.NewReplacer("MOST", "cast(18446744073709551615 as hugeint)", "DIGITS", "'0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ'")
	// convNumber is the number that conv reads, without its sign.
	convNumber = convWords.Replace(`list_reduce(list_transform(regexp_extract_all(regexp_extract(upper(trim($1)), '^-?([' || left(DIGITS, $2) || ']*)', 1), '.'), ` +
		`lambda _c: cast(instr(DIGITS, _c) - 1 as hugeint)), lambda _a, _d: least(_a * $2 + _d, MOST), cast(0 as hugeint))`)
)

// same calls DuckDB's function of the same name.
func same(c *Call) value { return c.template(c.Name + "($*)") }

// rounded is the type of a decimal that keeps so many digits after the point.
func rounded(t operator.Type, places int) operator.Type {
	precision, scale := expr.Digits(t)
	if places < 0 {
		return expr.Decimal(max(precision-scale+1, 1-places), 0)
	}
	return expr.Decimal(precision-scale+1+min(scale, places), min(scale, places))
}

func round(c *Call) value {
	x, name := c.Args[0], map[string]string{"round": "round", "bround": "round_even"}[c.Name]
	if c.Args[1].Traits != 0 {
		return c.template(name + "($1, $2)")
	}
	if _, known := c.Evaluate(c.Args[1]); !known {
		return c.Plain(expr.Null(), x.Type())
	}
	places := max(min(c.ConstantInt(c.Args[1], "scale"), 300), -300)
	switch x.Kind() {
	case expr.Fixed:
		return c.Plain(c.Apply(name+"($1, $2)", x, expr.Int(places)), rounded(x.Type(), places))
	case expr.Integral:
		return c.Apply(name+"($1, $2)", x, expr.Int(places)).Like(x)
	}
	// Spark rounds the digits that it would print, so 1.005 goes up. That is the same as
	// comparing with the float nearest to the tie.
	up, down := fmt.Sprintf("* 1e%d", places), fmt.Sprintf("/ 1e%d", places)
	if places < 0 {
		up, down = fmt.Sprintf("/ 1e%d", -places), fmt.Sprintf("* 1e%d", -places)
	}
	whole := "floor(abs(cast($1 as double)) " + up + ")"
	tie := "cast((" + whole + " + 0.5) " + down + " as " + string(x.Type()) + ")"
	rises := "abs($1) >= " + tie
	if c.Name == "bround" {
		rises = "abs($1) > " + tie + " or abs($1) = " + tie + " and " + whole + " % 2 = 1"
	}
	return c.Plain(c.Apply("case when "+whole+" < 4e15 then sign($1) * ("+whole+" + cast("+rises+" as double)) "+down+" + 0 else $1 end", x), x.Type())
}

func roundOneWay(c *Call) value {
	x, places := c.Args[0], c.ConstantInt(c.Args[1], "scale")
	if x.Is(expr.Floating) {
		x = c.Cast(x, expr.Decimal(30, 15))
	}
	result := rounded(x.Type(), places)
	if _, scale := expr.Digits(x.Type()); places >= scale {
		return c.Plain(x, result)
	}
	step, template := "1"+strings.Repeat("0", min(max(-places, 0), expr.MaxPrecision)), "round($1, $2) + case when round($1, $2) < $1 then $3 else 0 end"
	if places > 0 {
		step = "0." + strings.Repeat("0", places-1) + "1"
	}
	if c.Name == "floor" {
		template = "round($1, $2) - case when round($1, $2) > $1 then $3 else 0 end"
	}
	return c.Plain(c.Apply(template, x, expr.Int(places), expr.Number(step)), result)
}
