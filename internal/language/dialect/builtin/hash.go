package builtin

import (
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/sql/udf"
	"github.com/tidemark/tidemark/pkg/operator"
)

var hashRules = []rule{
	sql("md5(binary) string", "md5($1)"),
	sql("sha sha1(binary) string", "sha1($1)"),
	{"sha2(binary, int#) string", sha2},
	sql("crc32(binary) long", udf.Prefix+"crc32($1)"),
	{"hash(any, any...) int", hashing},
	{"xxhash64(any, any...) long", hashing},
}

func sha2(c *Call) value {
	switch bits := c.ConstantInt(c.Args[1], "size"); bits {
	case 0, 256:
		return c.template("sha256($1)")
	case 224, 384, 512:
		return c.template(udf.Prefix + "sha" + strconv.Itoa(bits) + "($1)")
	}
	return c.Cast(expr.Null(), operator.String)
}

func hashing(c *Call) value {
	return c.Apply(udf.Prefix+c.Name+"($*)", expr.Map(c.Args, c.hashable)...)
}

// hashable is a value as Spark hashes it: an integer of 4 or 8 bytes, bytes, or an array or a struct of those.
func (c *Call) hashable(e value) value {
	short := func(template string) value {
		return c.Apply("cast("+template+" as INTEGER)", e).Typed(operator.Integer)
	}
	long := func(template string) value { return c.Apply("cast("+template+" as BIGINT)", e).Typed(operator.BigInt) }
	switch kind := e.Kind(); {
	case kind == expr.Array:
		return c.Transform(e, c.hashable)
	case kind == expr.Mapping:
		return c.Transform(c.Entries(e), c.hashable)
	case kind == expr.Record:
		return c.Let([]value{e}, func(v ...value) value {
			fields := c.Fields(v[0])
			for i, field := range fields {
				fields[i] = c.hashable(field).Named(strconv.Itoa(i))
			}
			return c.Struct(fields...)
		})
	case kind == expr.Boolean, kind == expr.Integral && expr.Width(e.Type()) <= 32:
		return short("$1")
	case kind == expr.Integral:
		return long("$1")
	case kind == expr.Date:
		return short("$1 - date '1970-01-01'")
	case kind == expr.Time:
		return long("epoch_us($1) * 1000")
	case kind == expr.Interval && e.Span.Monthly():
		return short(expr.IntervalMonths)
	case kind == expr.Timestamp, kind == expr.Interval:
		return long("epoch_us($1)")
	case e.Type() == operator.Float: // adding 0 turns -0 into 0
		return short("cast(cast($1 + 0 as bit) as integer)")
	case kind == expr.Floating:
		return long("cast($1 + 0 as bit)")
	case kind == expr.Fixed:
		precision, scale := expr.Digits(e.Type())
		if precision > 18 {
			c.Failf("%s takes decimals of up to 18 digits; cast the argument", c.Name)
		}
		return long("cast($1 as " + string(expr.Decimal(expr.MaxPrecision, scale)) + ") * 1" + strings.Repeat("0", scale))
	}
	return c.Cast(e, operator.Binary)
}
