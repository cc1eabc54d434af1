package rowjson

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

// exactNumbers is a field that no data has. With a decimal in its structure from_json keeps the digits
// of every number, where it would otherwise read them as doubles.
const exactNumbers = `"` + operator.HiddenPrefix + `exact": "DECIMAL(38,0)"`

const numberPattern = `'([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,4}))?'`

// The years 1 to 9999, since 1970.
const firstMicrosecond, lastMicrosecond int64 = -62135596800000000, 253402300799999999

var microsecondDigits = map[string]int{"s": 6, "ms": 3, "us": 0, "ns": -3}

// converter writes the SQL that turns JSON values into typed ones. DuckDB's own casts round and
// truncate, so each value is read as text first. Every expression gives NULL for what does not fit.
type converter struct {
	epochUnit string
	variables int
}

// Value is a SQL expression that converts one field as [Rows] does, and gives NULL if it does not fit.
// text is the field as Rows reads it into a string column.
func Value(text string, t operator.Type, epochUnit string) string {
	convert := converter{epochUnit: epochUnit}
	if t.IsNested() {
		return "case when json_valid(" + text + ") then " + convert.value(text, t) + " end"
	}
	return convert.value(text, t)
}

// value converts text, which holds what [textType] says. It may be evaluated many times.
func (c *converter) value(text string, t operator.Type) string {
	if element, ok := t.Element(); ok {
		return c.let(parse(text, `["`+textType(element)+`"]`), func(items string) string { return c.list(items, element) })
	}
	if key, element, ok := t.Entry(); ok {
		return c.let(parse(text, `"MAP(VARCHAR, `+textType(element)+`)"`), func(entries string) string {
			return fmt.Sprintf("try(map(%s, %s))", c.list("map_keys("+entries+")", key), c.list("map_values("+entries+")", element))
		})
	}
	if fields, ok := t.Fields(); ok {
		return c.let(fieldsOf(text, otherKeys("json_keys("+text+")", fields), fields), func(texts string) string {
			return c.record(texts, fields)
		})
	}
	return c.scalar(text, t)
}

func (c *converter) list(texts string, element operator.Type) string {
	if element == operator.String {
		return texts
	}
	item := c.variable()
	return c.let(scalar.Transform(texts, item, c.value(item, element)), func(values string) string {
		return fmt.Sprintf("case when list_count(%[1]s) = list_count(%s) then %[1]s end", values, texts)
	})
}

func (c *converter) record(texts string, fields operator.Schema) string {
	packed := fields.Join(func(f operator.Column) string {
		return operator.Ident(f.Name) + " := " + c.value(scalar.Field(texts, f.Name), f.Type)
	})
	return c.let("struct_pack("+packed+")", func(values string) string {
		fits := texts + " is not null"
		for _, f := range fields {
			fits += " and not " + misfit(scalar.Field(texts, f.Name), scalar.Field(values, f.Name))
		}
		return fmt.Sprintf("case when %s then %s end", fits, values)
	})
}

func (c *converter) scalar(text string, t operator.Type) string {
	cast := fmt.Sprintf("try_cast(%s as %s)", text, t)
	if _, scale, ok := t.Decimal(); ok || t.IsInteger() {
		return fmt.Sprintf("case when %s then %s end", c.hasScale(text, scale), cast)
	}
	switch t {
	case operator.String:
		return text
	case operator.Boolean:
		return fmt.Sprintf("case lower(%s) when 'true' then true when 'false' then false end", text)
	case operator.Float, operator.Double: // a number that is too large becomes infinite
		return fmt.Sprintf(`case when not contains(%[1]s, '_') and (not isinf(%[2]s) or %[1]s ilike '%%inf%%') then %[2]s end`, text, cast)
	case operator.Binary:
		return "try(from_base64(" + text + "))"
	case operator.Date:
		const day = `\d\d?-\d\d?([T ]00:00(:00(\.0+)?)?Z?)?`
		return fmt.Sprintf(`case when regexp_full_match(%s, '\d{4}-%s') then %s %s end`, text, day, cast, elseRareTime(text, day, t))
	case operator.LocalTimestamp: // the cast would drop an offset
		const clock = `\d\d?-\d\d?([T ][\d:.]+Z?)?`
		return fmt.Sprintf(`case when regexp_full_match(%s, '\d{4}-%s') then %s %s %s end`, text, clock, cast, elseRareTime(text, clock, t), c.elseEpoch(text, "make_timestamp"))
	case operator.Timestamp: // the cast would read 01-02-03 as a day of the year 1
		return fmt.Sprintf(`case when %s like '____-%%' then %s %s %s end`, text, cast, elseRareTime(text, ".*", t), c.elseEpoch(text, "make_timestamptz"))
	}
	return cast
}

// hasScale says whether text is a number with no more than that many decimal places, zeros aside.
func (c *converter) hasScale(text string, scale int) string {
	plain := fmt.Sprintf(`regexp_full_match(%s, '-?\d+(?:\.\d{0,%d}0*)?')`, text, scale)
	parts := fmt.Sprintf("regexp_extract(%s, %s, ['sign', 'whole', 'fraction', 'exponent'])", text, numberPattern)
	withExponent := c.let(parts, func(n string) string {
		digits := fmt.Sprintf("rtrim(%[1]s['whole'] || %[1]s['fraction'], '0')", n)
		return fmt.Sprintf("%[1]s = '' or len(%[1]s) - len(%[2]s['whole']) - coalesce(try_cast(%[2]s['exponent'] as int), 0) <= %[3]d", digits, n, scale)
	})
	return fmt.Sprintf("case when %s then true when regexp_full_match(%s, %s) then %s end", plain, text, numberPattern, withExponent)
}

// elseEpoch is the branch that reads a count of epoch units, if it falls in the years 1 to 9999.
func (c *converter) elseEpoch(text, constructor string) string {
	digits, ok := microsecondDigits[c.epochUnit]
	if !ok {
		return ""
	}
	count := fmt.Sprintf("try_cast(%s as decimal(28,9)) * 1%s", text, strings.Repeat("0", max(digits, 0)))
	if digits < 0 {
		count = fmt.Sprintf("try_cast(%s as hugeint) // 1000", text)
	}
	return "else " + c.let("try_cast("+count+" as bigint)", func(n string) string {
		return fmt.Sprintf("case when %[1]s between %d and %d then %s(%[1]s) end", n, firstMicrosecond, lastMicrosecond, constructor)
	})
}

// let is [scalar.Let] under a name that no other value has.
func (c *converter) let(value string, body func(name string) string) string {
	name := c.variable()
	return scalar.Let(name, value, body(name))
}

func (c *converter) variable() string {
	c.variables++
	return fmt.Sprintf("%sv%d", operator.HiddenPrefix, c.variables)
}

// textType is how a value is read before it is converted: a nested one as JSON, any other without quotes.
func textType(t operator.Type) string {
	if t.IsNested() {
		return "JSON"
	}
	return "VARCHAR"
}

// parse reads an array or a map, or gives NULL if the JSON is something else.
func parse(text, structure string) string {
	return fmt.Sprintf(`from_json('{"v":' || %s || '}', '{"v": %s, %s}')['v']`, text, structure, exactNumbers)
}

// structureOf tells from_json to read these fields as texts.
func structureOf(fields operator.Schema) string {
	structure := exactNumbers
	for _, f := range fields {
		name, _ := json.Marshal(f.Name)
		structure += fmt.Sprintf(`, %s: "%s"`, name, textType(f.Type))
	}
	return operator.Literal("{" + structure + "}")
}

func misfit(text, value string) string {
	return fmt.Sprintf("(%s is null and %s is not null)", value, text)
}

// Times are ISO 8601. Its year 0 is 1 BC, and a year below 0 or above 9999 has a sign. It has no
// word for PostgreSQL's infinity and -infinity, which keep those names.

const (
	// YearPattern matches the year of a time that can be read.
	YearPattern = `(?:\d{4}|[+-]\d{4,7})`
	// EndlessPattern matches the two times that lie beyond all others.
	EndlessPattern = `-?infinity`
)

// CastTime is DuckDB's try_cast of ISO 8601 text, which by itself would not take a plus before the year.
func CastTime(text string, t operator.Type) string {
	return fmt.Sprintf("try_cast(ltrim(%s, '+') as %s)", text, t)
}

// elseRareTime is the branch of a CASE that reads a year with a sign, followed by rest, or an infinity.
func elseRareTime(text, rest string, t operator.Type) string {
	return fmt.Sprintf(`when regexp_full_match(%s, '[+-]\d{4,7}-%s|(?i:%s)') then %s`, text, rest, EndlessPattern, CastTime(text, t))
}
