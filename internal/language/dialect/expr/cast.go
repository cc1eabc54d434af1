package expr

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// A conversion is a template for a cast, in which TYPE is the type cast to. The first that fits is used.
type conversion struct {
	from, to Kind
	template string
}

const (
	// dayOf completes a year, or a year and a month, and drops a time of day.
	dayOf = `regexp_extract(regexp_replace($1, '^\s+|\s+$|(-\d\d?-\d\d?)[ T].*', '\1', 'g') || '-1-1', '^([+-]?\d{4,7}-\d\d?-\d\d?)(-1){0,2}$', 1)`
	// timeOf spells a day, a time and a zone in the one way that DuckDB reads them all.
	timeOf = `invoke(lambda _t: _t.d || ' ' || coalesce(nullif(_t.h, ''), '0') || coalesce(nullif(_t.m, ''), ':0') || coalesce(nullif(_t.s, ''), ':0') || ZONE, ` +
		`regexp_extract($1, '^\s*(\d{4,6}-\d\d?-\d\d?)[ T]([01]?\d|2[0-3])(:\d\d?)?(:\d\d?(?:\.\d*)?)?\s*([A-Za-z+-]\S*)?\s*$', ['d', 'h', 'm', 's', 'z']))`
	zoneOf = `regexp_replace(regexp_replace(rtrim(' ' || _t.z), '^ Z$', ' UTC'), '^ (?:UTC?)?([+-])', ' GMT\1')`
	// textToTimeOfDay takes hours from 1 to 12 before AM or PM.
	textToTimeOfDay = `invoke(lambda _t: case when _t.half = '' or try_cast(_t.h as integer) between 1 and 12 then try_cast(` +
		`if(_t.half = '', try_cast(_t.h as integer), try_cast(_t.h as integer) % 12 + if(_t.half = 'P', 12, 0)) || _t.m || coalesce(nullif(_t.s, ''), ':0') as TYPE) end, ` +
		`regexp_extract(upper($1), '^\s*T?([01]?\d|2[0-3])(:[0-5]?\d)(:[0-5]?\d(?:\.\d*)?)?\s*(?:([AP])M)?\s*$', ['h', 'm', 's', 'half']))`
)

// specialDays are the words that a constant may have for a date or a timestamp.
var specialDays = map[string]string{
	"epoch": "timestamptz '1970-01-01 00:00:00+00'", "now": "now()", "today": "current_date", "tomorrow": "(current_date + 1)", "yesterday": "(current_date - 1)",
}

func textToTime(zone string) string {
	usual := `\d{4}-\d\d-\d\d[ T]([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?`
	if zone == zoneOf {
		usual += `(Z|[+-](0\d|1[0-4]):[0-5]\d)?`
	}
	return `case when regexp_full_match($1, '` + usual + `') then try_cast($1 as TYPE) ` +
		`when regexp_matches($1, '\d[ T]\d') then try_cast(` + strings.Replace(timeOf, "ZONE", zone, 1) + ` as TYPE) ` +
		`when not regexp_matches($1, '\d[ T]\s*\S') then try_cast(` + dayOf + ` as TYPE) end`
}

var conversions = []conversion{
	{String, Integral, `case when regexp_full_match($1, '-?\d+') then try_cast($1 as TYPE) when regexp_full_match($1, '\s*[+-]?\.\d+\s*') then cast(0 as TYPE) ` +
		`else try_cast(regexp_extract($1, '^\s*([+-]?\d+)(\.\d*)?\s*$', 1) as TYPE) end`},
	{String, Floating, `try_cast(regexp_replace(replace($1, '_', '?'), '([\d.])[dDfF]\s*$', '\1') as TYPE)`},
	{String, Fixed, `try_cast(replace($1, '_', '?') as TYPE)`},
	{String, Boolean, `case when regexp_matches($1, '(?i)^\s*(t|true|y|yes|1)\s*$') then true when regexp_matches($1, '(?i)^\s*(f|false|n|no|0)\s*$') then false end`},
	{String, Date, `case when $1 like '____-__-__' then try_cast($1 as date) when regexp_matches($1, '^\d{4}-\d\d-\d\d[ T]') then try_cast($1[:10] as date) else try_cast(` + dayOf + ` as date) end`},
	{String, Timestamp, textToTime(zoneOf)},
	{String, Time, textToTimeOfDay},
	{String, Binary, `encode($1)`},
	{Fixed, Integral, `cast(trunc($1) as TYPE)`},
	{Floating, Fixed, `try_cast(cast($1 as varchar) as TYPE)`},
	{Integral, Integral, `cast($1 as TYPE)`},
	{Numeric | Boolean, Floating | Boolean, `cast($1 as TYPE)`},
	{Integral, Timestamp, `cast(make_timestamptz(cast($1 as bigint) * 1000000) as TYPE)`},
	{Boolean, Timestamp, `cast(make_timestamptz(cast($1 as bigint)) as TYPE)`},
	{Numeric, Timestamp, `cast(make_timestamptz(try_cast(trunc(cast($1 as double) * 1000000) as bigint)) as TYPE)`},
	{Timestamp, Integral, `try_cast(floor(epoch($1)) as TYPE)`},
	{Timestamp, Numeric, `try_cast(epoch($1) as TYPE)`},
	{Timestamp, Boolean, `epoch_us($1) <> 0`},
	{Time, Integral, `try_cast(epoch_us($1) // 1000000 as TYPE)`},
	{Time, Numeric, `try_cast(epoch_us($1) * 0.000001 as TYPE)`},
	{Date, Numeric | Boolean, `case when $1 is null then cast(null as TYPE) end`},
	{Instant, Instant, `cast($1 as TYPE)`},
}

var (
	plainTime = regexp.MustCompile(`^\d{4}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?)?$`)
	longYear  = regexp.MustCompile(`^\+\d{4}`) // DuckDB reads it without its sign
	widths    = map[operator.Type]int{operator.TinyInt: 8, operator.SmallInt: 16, operator.Integer: 32}
)

// Width is the number of bits of an integer type.
func Width(t operator.Type) int { return cmp.Or(widths[t], 64) }

// Cast converts as Spark does with ANSI mode off: what does not convert is NULL.
func (b *Builder) Cast(e Expr, to operator.Type) Expr {
	if e.Type() == to {
		return e
	}
	made := b.guarded(e, b.convert(e, to).Typed(to))
	if e.isLiteral && e.Is(Numeric) && KindOf(to)&Numeric != 0 && (e.Is(Integral) || KindOf(to) == Floating) {
		made.value, made.isLiteral = e.value, true
	}
	return made.Named(e.Name)
}

// TryCast is Spark's try_cast, which reads whole numbers strictly and has no overflow.
func (b *Builder) TryCast(e Expr, to operator.Type) Expr {
	switch {
	case KindOf(to) == Integral && e.Is(String):
		return b.to(`try_cast(regexp_extract($1, '^\s*([+-]?\d+)\s*$', 1) as TYPE)`, e, to)
	case KindOf(to) == Integral && e.Is(Numeric):
		return b.to(`try_cast(trunc($1) as TYPE)`, e, to)
	case KindOf(to) == Integral && e.Is(Interval):
		return b.TryCast(b.intervalUnits(e), to)
	case KindOf(to) == e.Kind() && e.Is(Nested):
		return b.convertNested(e, to, b.TryCast).Typed(to)
	}
	return b.Cast(e, to)
}

// Plain is DuckDB's own cast.
func (b *Builder) Plain(e Expr, to operator.Type) Expr { return b.to("cast($1 as TYPE)", e, to) }

func (b *Builder) to(template string, e Expr, to operator.Type) Expr {
	return b.Apply(strings.ReplaceAll(template, "TYPE", string(to)), e).Typed(to)
}

func (b *Builder) convert(e Expr, to operator.Type) Expr {
	from, kind := e.Kind(), KindOf(to)
	switch {
	case from == Void, e.isLiteral && from == Integral && kind == Fixed && fits(e, to):
		return b.Plain(e, to)
	case to == operator.String:
		return b.text(e)
	case e.isLiteral && from == String && kind&Instant != 0 && plainTime.MatchString(e.value):
		return b.to("try_cast($1 as TYPE)", e, to)
	case e.isLiteral && from == String && kind&Instant != 0 && specialDays[strings.ToLower(strings.TrimSpace(e.value))] != "":
		return b.Plain(New(specialDays[strings.ToLower(strings.TrimSpace(e.value))], "", 0), to)
	case e.isLiteral && from == String && kind&Instant != 0 && longYear.MatchString(e.value):
		return b.convert(Text(e.value[1:]), to)
	case from == String && kind == Interval:
		return b.wordsToInterval(e)
	case from == String && to == operator.LocalTimestamp:
		return b.to(textToTime("''"), e, to)
	case from == Floating && kind == Integral:
		return b.to(truncation(to), e, to)
	case from == Integral && kind == Binary:
		return b.Apply(fmt.Sprintf("from_hex(right(lpad(hex(cast($1 as bigint)), 16, '0'), %d))", Width(e.Type())/4), e)
	case from == Fixed && kind == Timestamp: // as a double, 1.001 is a microsecond short
		exact := "coalesce(cast(make_timestamptz(try_cast(trunc(try_cast($2 as decimal(31,18)) * cast(1000000 as decimal(7,0))) as bigint)) as " + string(to) + "), $1)"
		return b.ScreenBy(exact, b.converted(e, to), e)
	case from == Timestamp && kind == Integral:
		return b.converted(b.WholeSeconds(e), to)
	case from == Interval && kind&Numeric != 0:
		return b.Cast(b.intervalUnits(e), to)
	case from == kind && from&Nested != 0:
		return b.convertNested(e, to, b.Cast)
	case from&Nested != 0 && kind != Other && kind != String, kind&Nested != 0 && from != Other && e.Type() != "JSON":
		b.Failf("cannot cast %s to %s", e.Type().Spark(), to.Spark())
	}
	return b.converted(e, to)
}

// WholeSeconds drops a timestamp's fraction where a double of its seconds could round that up, as at the end of 9999.
func (b *Builder) WholeSeconds(time Expr) Expr {
	return b.ScreenBy("case when abs(epoch($1)) between 4e9 and 9e12 then $1 - to_microseconds((epoch_us($1) % 1000000 + 1000000) % 1000000) else $1 end", time)
}

func (b *Builder) converted(e Expr, to operator.Type) Expr {
	for _, c := range conversions {
		if e.Is(c.from) && c.to&KindOf(to) != 0 {
			return b.to(c.template, e, to)
		}
	}
	return b.to("try_cast($1 as TYPE)", e, to)
}

func fits(literal Expr, to operator.Type) bool {
	precision, scale := Digits(to)
	return len(literal.value) <= precision-scale
}

// truncation cuts a float to a whole number. An int or a bigint stops at its bounds.
func truncation(to operator.Type) string {
	if to != operator.Integer && to != operator.BigInt {
		return "case when isnan($1) then 0 else cast(trunc($1) as TYPE) end"
	}
	most := int64(math.MaxInt64) >> (64 - Width(to))
	return "cast(coalesce(try_cast(trunc($1) as TYPE), case when isnan($1) then 0 when $1 > 0 then " +
		strconv.FormatInt(most, 10) + " when $1 < 0 then " + strconv.FormatInt(-most-1, 10) + " end) as TYPE)"
}

func (b *Builder) convertNested(e Expr, to operator.Type, cast func(Expr, operator.Type) Expr) Expr {
	if same(e.Type(), to) {
		return e
	}
	if element, ok := to.Element(); ok {
		if from, _ := e.Type().Element(); from == operator.Void {
			return b.Plain(e, to)
		}
		return b.Transform(e, func(x Expr) Expr { return cast(x, element) })
	}
	if key, value, ok := to.Entry(); ok {
		return b.TransformMap(e, func(k, v Expr) (Expr, Expr) { return cast(k, key), cast(v, value) })
	}
	wanted, _ := to.Fields()
	return b.Let([]Expr{e}, func(bound ...Expr) Expr {
		fields := b.Fields(bound[0])
		if len(fields) != len(wanted) {
			b.Failf("cannot cast %s to %s, which has another number of fields", e.Type().Spark(), to.Spark())
		}
		for i, field := range wanted {
			fields[i] = cast(fields[i], field.Type).Named(field.Name)
		}
		return b.Unless(bound[0], b.Struct(fields...))
	})
}

// same says whether two types differ only in how their fields' names are quoted.
func same(a, b operator.Type) bool {
	return strings.ReplaceAll(string(a), `"`, "") == strings.ReplaceAll(string(b), `"`, "")
}

// floatText spells a float as Java does: plainly from 0.001 to 10,000,000, and as 1.5E10 outside.
const floatText = `case when $1 = 0 or abs($1) >= 0.001 and abs($1) < 1e7 then cast($1 as varchar) ` +
	`when isnan($1) then 'NaN' when isinf($1) then replace(cast($1 as varchar), 'inf', 'Infinity') ` +
	`else regexp_replace(regexp_replace(regexp_replace(cast($1 as varchar), 'e.*|\.', '', 'g'), '^(-?)0*(\d)(\d*?)0*$', '\1\2.\3'), '\.$', '.0') || ` +
	`'E' || cast(regexp_extract(printf('%.14e', cast(cast($1 as varchar) as double)), 'e(.*)', 1) as integer) end`

// tinyText spells a decimal below 0.000001 as Java does, 1.20E-7, from its plain text.
const tinyText = `case when starts_with(ltrim($1, '-'), '0.000000') then invoke(lambda _d: if($1 like '-%', '-', '') || _d[1] || rtrim('.' || _d[2:], '.') || ` +
	`'E' || (length(_d) - length(ltrim($1, '-')) + 1), regexp_extract($1, '[1-9]\d*$|0$')) else $1 end`

// farYearText spells a year outside 1 to 9999 as ISO 8601 does, from DuckDB's text: 0002-01-31 (BC) is -0001-01-31.
const farYearText = `case when $1 like '____-__-__' or $1 like '____-__-__ __:%' or $1 like '%infinity' then $1 ` +
	`when not contains($1, 'BC') then '+' || $1 else invoke(lambda _y: if(_y > 0, '-', '') || printf('%04d', _y), cast(split_part($1, '-', 1) as integer) - 1) || ` +
	`regexp_replace($1, '^\d+| \(BC\)', '', 'g') end`

// text casts to a string.
func (b *Builder) text(e Expr) Expr {
	switch e.Kind() {
	case Floating:
		return b.Apply(floatText, e)
	case Fixed:
		return b.decimalText(e)
	case Date:
		return b.ScreenBy(farYearText, b.Plain(e, operator.String))
	case Binary:
		return b.Apply("decode($1, 'replace')", e)
	case Timestamp:
		return b.ScreenBy(farYearText, b.Apply("cast(cast($1 as timestamp) as varchar)", e).Typed(operator.String))
	case Interval:
		return b.intervalText(e)
	case Array:
		return b.enclose("[", b.Transform(e, b.member), "]")
	case Mapping:
		return b.enclose("{", b.Transform(b.Entries(e), func(entry Expr) Expr {
			return b.Apply("$1 || ' -> ' || $2", Map(b.Fields(entry), b.member)...).Typed(operator.String)
		}), "}")
	case Record:
		return b.Let([]Expr{e}, func(bound ...Expr) Expr {
			return b.Unless(bound[0], b.Apply("'{' || concat_ws(', ', $*) || '}'", Map(b.Fields(bound[0]), b.member)...).Typed(operator.String))
		})
	}
	return b.Plain(e, operator.String)
}

func (b *Builder) decimalText(e Expr) Expr {
	precision, scale := Digits(e.Type())
	text := b.Plain(e, operator.String)
	if precision == scale {
		text = b.Apply(`regexp_replace(cast($1 as varchar), '^(-?)\.', '\10.')`, e).Typed(operator.String)
	}
	if scale > 6 {
		return b.ScreenBy(tinyText, text)
	}
	return text
}

func (b *Builder) member(e Expr) Expr {
	return b.Apply("coalesce($1, 'null')", b.Cast(e, operator.String)).Typed(operator.String)
}

func (b *Builder) enclose(opener string, texts Expr, closer string) Expr {
	return b.Apply("$1 || $2 || $3", Text(opener), b.JoinTexts(texts, Text(", ")), Text(closer))
}

// JoinTexts joins the strings of an array that are not NULL.
func (b *Builder) JoinTexts(texts, separator Expr) Expr {
	if separator.isLiteral {
		return b.Apply("case when $1 is not null then coalesce(list_aggregate($1, 'string_agg', $2), '') end", texts, separator).Typed(operator.String)
	}
	return b.Apply("case when $1 is not null then substr(coalesce(list_aggregate(list_transform($1, lambda _x: $2 || _x), 'string_agg', ''), ''), length($2) + 1) end",
		texts, separator).Typed(operator.String)
}
