// Package rowjson turns rows into JSON, and JSON into rows, inside DuckDB.
package rowjson

import (
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Object is a SQL expression over the schema's columns that gives the row as one line of JSON text.
// Numbers keep all their digits, NaN and infinities are strings, timestamps are RFC 3339 in the zone,
// and binary is base64.
func Object(schema operator.Schema, zone *time.Location) string {
	return "json_object(" + schema.Join(func(c operator.Column) string {
		return operator.Literal(c.Name) + ", " + printable(operator.Ident(c.Name), c.Type, zone, 0)
	}) + ")::varchar"
}

// Text is a SQL expression that spells one value as [Object] does, but without quotes around a string.
// NULL stays NULL.
func Text(value string, t operator.Type, zone *time.Location) string {
	switch {
	case t.IsNested():
		return "to_json(" + printable(value, t, zone, 0) + ")::varchar"
	case t == operator.Float || t == operator.Double:
		return fmt.Sprintf("case when isfinite(%[1]s) then %[1]s::varchar else %[2]s end", value, nonFinite(value))
	}
	return printable(value, t, zone, 0) + "::varchar"
}

// printable converts the values that DuckDB's to_json spells in its own way, and leaves the others be.
func printable(value string, t operator.Type, zone *time.Location, depth int) string {
	if t.IsNested() {
		return printableNested(value, t, zone, depth)
	}
	if precision, scale, ok := t.Decimal(); ok && precision == scale { // DuckDB would write .5
		return fmt.Sprintf("%s::decimal(38,%d)", value, min(scale, 37))
	}
	switch t {
	case operator.Binary:
		return "to_base64(" + value + ")"
	case operator.Double:
		return fmt.Sprintf("(case when isfinite(%[1]s) then to_json(%[1]s) else to_json(%[2]s) end)", value, nonFinite(value))
	case operator.Float: // through text, or 0.1 would gain the digits of its rounding error
		return printable(value+"::varchar::double", operator.Double, zone, depth)
	case operator.Date:
		return calendarDay(value)
	case operator.Timestamp:
		return instant(value, zone)
	case operator.LocalTimestamp, "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS":
		return wallClock(value)
	case "JSON": // to a script this is a string
		return value + "::varchar"
	}
	return value
}

func printableNested(value string, t operator.Type, zone *time.Location, depth int) string {
	item := fmt.Sprintf("%sitem%d", operator.HiddenPrefix, depth)
	each := func(list, converted string) string {
		if converted == item {
			return list
		}
		return scalar.Transform(list, item, converted)
	}
	if element, ok := t.Element(); ok {
		return each(value, printable(item, element, zone, depth+1))
	}
	if key, element, ok := t.Entry(); ok {
		return fmt.Sprintf("map(%s, %s)",
			each("map_keys("+value+")", Text(item, key, zone)),
			each("map_values("+value+")", printable(item, element, zone, depth+1)))
	}
	fields, _ := t.Fields()
	changed := false
	packed := fields.Join(func(c operator.Column) string {
		field := scalar.Field(value, c.Name)
		converted := printable(field, c.Type, zone, depth)
		changed = changed || converted != field
		return operator.Ident(c.Name) + " := " + converted
	})
	if !changed {
		return value
	}
	return fmt.Sprintf("(case when %s is not null then struct_pack(%s) end)", value, packed)
}

func nonFinite(number string) string {
	return fmt.Sprintf("case when isnan(%[1]s) then 'NaN' when %[1]s > 0 then 'Infinity' when %[1]s < 0 then '-Infinity' end", number)
}

// isoYear respells the year in DuckDB's text of a date or a clock time, where that is 0001-… (BC) or has five digits.
// It does without year(), which fills a table of 80 years' days at each execution: that would be a third of a small step.
func isoYear(value, text string) string {
	year := fmt.Sprintf("printf(if(%[1]s = 0, '%%04d', '%%+05d'), %[1]s)", "(date_part(['year'], "+value+")).year")
	return fmt.Sprintf(`(case when (%[1]s < '0001-01-01' or %[1]s >= '10000-01-01') and isfinite(%[1]s) then %s || regexp_replace(%[3]s, '^\d+|.\(BC\)', '', 'g') else %[3]s end)`, value, year, text)
}

func calendarDay(date string) string { return isoYear(date, date+"::varchar") }

func wallClock(timestamp string) string {
	return isoYear(timestamp, "replace("+timestamp+"::varchar, ' ', 'T')")
}

func instant(value string, zone *time.Location) string {
	text := wallClock("make_timestamp(epoch_us("+value+"))") + " || 'Z'"
	if zone != nil && zone.String() != "UTC" {
		// RFC 3339 has no seconds in an offset, as local mean times had: the clock takes them.
		minutes := fmt.Sprintf("((epoch_us(timezone(%s, %[2]s)) - epoch_us(%[2]s)) // 60000000)", operator.Literal(zone.String()), value)
		text = wallClock(fmt.Sprintf("make_timestamp(epoch_us(%s) + %s * 60000000)", value, minutes)) + fmt.Sprintf(
			" || if(%[1]s = 0, 'Z', printf('%%s%%02d:%%02d', if(%[1]s < 0, '-', '+'), abs(%[1]s) // 60, abs(%[1]s) %% 60))", minutes)
	}
	return fmt.Sprintf("(case when isfinite(%[1]s) then %[2]s else %[1]s::varchar end)", value, text)
}
