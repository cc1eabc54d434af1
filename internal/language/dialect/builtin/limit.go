package builtin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A function that can make a huge value of small ones works the size out first. One row must not
// take the memory of a flow, or of a server.

// A limit is the most that one value may have of a unit.
type limit struct {
	most       int
	unit, text string
	// bytes is about the room that one unit takes.
	bytes int
}

// largeValue is the size in bytes above which the values of neighbouring rows are added up too.
const largeValue = 32 << 10

var (
	byteLimit    = limit{64 << 20, "bytes", "64 MB", 1}
	elementLimit = limit{10_000_000, "elements", "10,000,000", 8}
)

func (l limit) complaint(function string) (before, after string) {
	return function + " would make a value of ", " " + l.unit + ", and the limit for one value is " + l.text
}

// A measure gives the size of a call's value, from its arguments.
type measure func(c *Call, arguments ...value) value

func sized(template string) measure {
	return func(c *Call, arguments ...value) value {
		arguments = slices.Clone(arguments)
		for i := range arguments {
			if !strings.Contains(template, "$"+strconv.Itoa(i+1)) {
				arguments[i] = expr.Null() // or the size would count as depending on it
			}
		}
		return c.Apply(template, arguments...)
	}
}

// on builds a call whose argument at a place fails, unless it is NULL, where the size is over the limit.
func (l limit) on(place int, size measure, build builder) builder {
	return func(c *Call) value {
		measured := size(c, c.Args...)
		known, isConstant := constantSize(c, measured)
		noted := func(made value) value {
			const slight = 256 // bytes: too few to add up, as the elements of an array
			if made.Size == nil && measured.Traits&expr.Once == 0 && (!isConstant || known*float64(l.bytes) > slight) {
				made.Size = new(c.Apply("greatest(cast($1 as double), 0) * $2", measured, expr.Int(l.bytes)).Typed(operator.Double))
			}
			return made
		}
		if isConstant && known <= float64(largeValue/l.bytes) {
			return noted(build(c))
		}
		screened := func(arguments ...value) value {
			inner := *c
			inner.Args = slices.Clone(arguments)
			inner.Args[place] = c.Screen(arguments[place], func(v ...value) value {
				v[place+1] = v[0]
				return l.check(c, v[0], size(c, v[1:]...))
			}, arguments...)
			return build(&inner)
		}
		// The check reads the other arguments again, and a random one must be the same to both.
		if slices.ContainsFunc(slices.Delete(slices.Clone(c.Args), place, place+1), func(e value) bool { return e.Traits&expr.Once != 0 }) &&
			!c.Catalog.Aggregates(c.Name) {
			return c.Bind(c.Args, screened)
		}
		return noted(screened(c.Args...))
	}
}

// constantSize is a size that depends on no row. NULL counts as 0.
func constantSize(c *Call, size value) (n float64, ok bool) {
	if size.Traits == 0 {
		c.Catch(func() {
			text, _ := c.Evaluate(size)
			parsed, err := strconv.ParseFloat(cmp.Or(text, "0"), 64)
			n, ok = parsed, err == nil
		})
	}
	return n, ok
}

// mapping limits a call that gives an array of a lambda's values, which may each be within the limit, and too many.
func mapping(build builder) builder {
	return func(c *Call) value {
		array, each := c.Args[0], c.Args[1]
		size := array.Size
		if total := c.mappedSize(array, each); total != nil {
			size = total
			c.Args = []value{c.Screen(array, func(v ...value) value { return byteLimit.check(c, v[0], v[1]) }, *size), each}
		}
		made := build(c)
		made.Size = size
		return made
	}
}

// mappedSize gives the bytes of a lambda's values over an array, if they may be many.
func (c *Call) mappedSize(array, each value) *value {
	switch {
	case array.Traits&expr.Once != 0:
		return nil
	case each.Size != nil:
		return new(c.Apply("list_sum(list_transform($1, $2))", array, *each.Size).Typed(operator.Double))
	case array.Size == nil || each.Traits&expr.Once != 0 || !each.Is(expr.String|expr.Binary|expr.Nested):
		return nil
	}
	// The array may be long, and the lambda may copy a column for each element. The first stands for all.
	return new(c.Bind([]value{array}, func(all ...value) value {
		first := c.Apply("list_transform($1[:1], $2)[1]", all[0], each).Typed(each.Type())
		return c.Apply("len($1) * cast($2 as double)", all[0], c.Bind([]value{first}, func(v ...value) value { return c.bytesOf(v[0]) }))
	}).Typed(operator.Double))
}

// check is e, or an error where its size is over the limit. The inner IF keeps a constant size from
// being counted once for all rows.
func (l limit) check(c *Call, e, size value) value {
	before, after := l.complaint(c.Name)
	return c.Compose(func(sql []string) string {
		return fmt.Sprintf("case when case when %[2]s > %[6]d and %[1]s is not null then "+
			"case when %[2]s > %[3]d then true else not %[7]s(if(%[1]s is null, 0, cast(%[2]s as double) * %[8]d)) end end "+
			"then error(%[4]s || printf('%%.0f', cast(%[2]s as double)) || %[5]s) else %[1]s end",
			sql[0], sql[1], l.most, operator.Literal(before), operator.Literal(after), largeValue/l.bytes, batch.FitsFunction, l.bytes)
	}, e, size)
}

// bytesOf is about the room that a value takes.
func (c *Call) bytesOf(e value) value {
	counted := func(template string, parts ...value) value {
		return c.Apply("coalesce(cast("+template+" as double), 0)", parts...).Typed(operator.Double)
	}
	switch e.Kind() {
	case expr.String:
		return counted("strlen($1)", e)
	case expr.Binary:
		return counted("octet_length($1)", e)
	case expr.Mapping:
		return c.bytesOf(c.Entries(e))
	case expr.Record:
		return counted("list_sum([0, $*])", append(expr.Map(c.Fields(e), c.bytesOf), expr.Int(0))...)
	case expr.Array:
		if e.Element().Is(expr.String | expr.Binary | expr.Nested) {
			return counted("list_sum($1) + len($2)", c.Transform(e, c.bytesOf), e)
		}
		return counted("8 * len($1)", e)
	default:
		return expr.Int(8)
	}
}

// Accumulated is the value of one step of a fold, which could double at each.
func (c *Call) Accumulated(sum value) value {
	if !sum.Is(expr.String | expr.Binary | expr.Nested) {
		return sum
	}
	return c.Screen(sum, func(v ...value) value { return byteLimit.check(c, v[0], c.bytesOf(v[0])) })
}

// copies measures the first argument, as often as the second says.
func copies(c *Call, v ...value) value {
	return c.Apply("$1 * cast($2 as double)", c.bytesOf(v[0]), v[1])
}

// padding counts the bytes of a text whose characters are like the filler's.
var padding = sized("case when $3 <> '' then cast($2 as double) * strlen($3) / length($3) end")

// replacing limits replace, unless its text cannot grow.
func replacing(build builder) builder {
	// The first bound spares most rows the count.
	const size = "case when (strlen($1) + 1e0) * strlen($3) > 1e6 and $2 <> '' then " +
		"strlen($1) + (strlen($1) - strlen(replace($1, $2, ''))) / strlen($2) * greatest(strlen($3) - strlen($2), 0) end"
	return func(c *Call) value {
		search, _ := c.Args[1].Value()
		if replacement, isLiteral := c.Args[2].Value(); isLiteral && len(replacement) <= max(len(search), 1) {
			return build(c)
		}
		return byteLimit.on(0, sized(size), build)(c)
	}
}

// replacingMatches limits regexp_replace, whose pattern and replacement are in DuckDB's syntax. A group
// counts as the whole match.
func replacingMatches(build builder) builder {
	const size = `case when (strlen($1) + 1e0) * strlen($3) > 1e6 then invoke(lambda _rest: _rest + ` +
		`(strlen(regexp_replace($1, $2, 'x', 'g')) - _rest) * strlen(regexp_replace($3, '\\\d', '', 'g')) + ` +
		`(strlen($1) - _rest) * len(regexp_extract_all($3, '\\\d')), cast(strlen(regexp_replace($1, $2, '', 'g')) as double)) end`
	return func(c *Call) value {
		pattern, _ := c.Args[1].Value()
		if replacement, isLiteral := c.Args[2].Value(); isLiteral && len(replacement) <= min(len(pattern), 1) {
			return build(c)
		}
		return byteLimit.on(0, sized(size), build)(c)
	}
}

// repeating limits a function that writes the text at a place once for each of so many parts of its
// first argument, unless that is a short constant, as separators are.
func repeating(place int, parts string, build builder) builder {
	return func(c *Call) value {
		const short = 8
		if text, isLiteral := c.Args[place].Value(); isLiteral && len(text) <= short || c.Args[place].SQL == "cast(NULL as VARCHAR)" {
			return build(c)
		}
		return byteLimit.on(0, sized(fmt.Sprintf("cast(%s as double) * strlen($%d)", parts, place+1)), build)(c)
	}
}

// seriesLength counts the values from a start to an end, by a step if there is one.
func seriesLength(c *Call, v ...value) value {
	numbers := expr.Map(v, func(e value) value {
		if e.Is(expr.Instant | expr.Interval) {
			return c.Apply("epoch($1)", e)
		}
		return c.Apply("try_cast($1 as double)", e)
	})
	switch {
	case len(v) == 1:
		return numbers[0]
	case len(v) == 2 && v[0].Is(expr.Instant):
		return c.Apply("floor(abs($2 - $1) / 86400) + 1", numbers...)
	case len(v) == 2:
		return c.Apply("abs($2 - $1) + 1", numbers...)
	}
	return c.Apply("case when $3 <> 0 then floor(($2 - $1) / $3) + 1 end", numbers...)
}

// nativeLimits are for DuckDB's own functions, by their names and their least number of arguments.
var nativeLimits = []struct {
	names     string
	arguments int
	limited   func(builder) builder
}{
	{"range generate_series", 1, func(b builder) builder { return elementLimit.on(0, seriesLength, b) }},
	{"repeat", 2, func(b builder) builder { return byteLimit.on(0, copies, b) }},
	{"list_resize array_resize", 2, func(b builder) builder {
		filled := func(c *Call, v ...value) value {
			if len(v) < 3 {
				return expr.Int(0)
			}
			return copies(c, v[2], v[1])
		}
		return elementLimit.on(1, sized("try_cast($2 as double)"), byteLimit.on(1, filled, b))
	}},
	{"list_select array_select", 2, func(b builder) builder {
		return byteLimit.on(1, func(c *Call, v ...value) value {
			return c.Apply("list_sum(list_select($1, $2))", c.Transform(v[0], c.bytesOf), v[1])
		}, b)
	}},
	{"bitstring", 2, func(b builder) builder { return byteLimit.on(0, sized("try_cast($2 as double)"), b) }},
	{"lpad rpad", 3, func(b builder) builder { return byteLimit.on(0, padding, b) }},
	{"regexp_replace", 3, replacingMatches},
	{"array_to_string", 2, func(b builder) builder { return repeating(1, "len($1)", b) }},
	{"list_aggregate list_aggr array_aggregate array_aggr aggregate", 3, func(b builder) builder {
		return func(c *Call) value {
			if !c.Args[2].Is(expr.String) {
				return b(c)
			}
			return repeating(2, "len($1)", b)(c)
		}
	}},
	{"list_transform array_transform list_apply array_apply apply", 2, mapping},
	{"format", 1, func(b builder) builder { return byteLimit.on(0, formatSize, b) }},
}

// LimitNative builds a call of one of DuckDB's functions, within the limits on one value.
func (c *Call) LimitNative(named bool, build func(*Call) value) value {
	for _, known := range nativeLimits {
		if !strings.Contains(" "+known.names+" ", " "+c.Name+" ") || len(c.Args) < known.arguments {
			continue
		}
		if named {
			c.Failf("%s takes its arguments by position", c.Name)
		}
		return known.limited(build)(c)
	}
	return build(c)
}

// formatSize adds up the widths of a format of DuckDB's, those that arguments give too, and the
// longest text for each field.
func formatSize(c *Call, v ...value) value {
	widths, texts := []value{expr.Int(0)}, []value{expr.Int(0)}
	format, isLiteral := v[0].Value()
	for _, argument := range v[1:] {
		if argument.Is(expr.Integral) && (!isLiteral || strings.Contains(format, ":")) {
			widths = append(widths, c.Plain(argument, operator.Double))
		} else if argument.Is(expr.String) && (!isLiteral || strings.Count(format, "{") >= len(v)) {
			texts = append(texts, c.bytesOf(argument))
		}
	}
	return c.Apply(`coalesce(list_sum(list_transform(regexp_extract_all(array_to_string(regexp_extract_all($1, '\{[^{}]*'), ' '), '\d+'), lambda _d: cast(_d as double))), 0) + `+
		`len(regexp_extract_all($1, '\{[^{}]*:[^{}]*\{')) * $2 + len(regexp_extract_all($1, '\{')) * $3`, v[0], c.Apply("greatest($*)", widths...), c.Apply("greatest($*)", texts...))
}
