// Package cells turns text into typed values, as SQL. It never rounds a value and never guesses.
package cells

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	clock     = `\d\d?:\d\d(:\d\d(\.\d+)?)?`
	isoDay    = `\d{4}[-/]\d\d?[-/]\d\d?`
	midnight  = `([T ]00:00(:00(\.0+)?)?)?`
	isoTime   = isoDay + `([T ]` + clock + `)?`
	offset    = ` ?(Z|UTC|[+-]\d\d(:?\d\d)?)`
	localDay  = `\d\d?[-/.]\d\d?[-/.]\d{4}`
	exponent  = `([eE][+-]?\d+)?`
	notFinite = `(?i:nan|[+-]?inf(inity)?)`
)

// The names under which a cell's respellings are worked out once.
const numberName, plainName, isoName = operator.HiddenPrefix + "number", operator.HiddenPrefix + "plain", operator.HiddenPrefix + "iso"

// Style is how a file spells numbers and times. ISO 8601 is always understood.
type Style struct {
	// Decimal is "" for a point. Thousands is "" if digits are not grouped.
	Decimal, Thousands string
	// Dates and Timestamps are from [Layout].
	Dates, Timestamps []string
}

// Parse is an expression for text as a value of a type. It is NULL where the text does not fit.
func (s Style) Parse(text string, t operator.Type) string {
	switch {
	case t == operator.String:
		return text
	case IsTime(t):
		return s.time(text, t)
	case t.IsNumber():
		return scalar.Let(numberName, s.number(plain(text)), parseNumber(numberName, t))
	case t == operator.Boolean:
		return "try_cast(" + plain(text) + " as boolean)"
	}
	return rowjson.Value("trim("+text+")", t, "")
}

func parseNumber(number string, t operator.Type) string {
	if _, scale, ok := t.Decimal(); ok {
		return fmt.Sprintf("case when %s or %s and try_cast(%[3]s as %[4]s)::double = try_cast(%[3]s as double) then try_cast(%[3]s as %[4]s) end",
			matches(number, fmt.Sprintf(`[+-]?\d*(\.\d{0,%d}0*)?`, scale)), matches(number, `[+-]?[\d.]+[eE][+-]?\d+`), number, t)
	}
	if t.IsInteger() {
		return castIf(number, `[+-]?\d+(\.0*)?`, t)
	}
	return fmt.Sprintf("case when %s and isfinite(try_cast(%[2]s as %[3]s)) or %[4]s then try_cast(%[2]s as %[3]s) end",
		matches(number, `[+-]?[\d.]+`+exponent), number, t, matches(number, notFinite))
}

// time tries the patterns that were given, then ISO 8601, and only then what has to be respelled.
func (s Style) time(text string, t operator.Type) string {
	layouts := s.Dates
	if t != operator.Date {
		layouts = slices.Concat(s.Timestamps, s.Dates)
	}
	trimmed := "trim(" + text + ")"
	iso := scalar.Let(isoName, asISO(plainName), parseISO(isoName, t))
	respelled := scalar.Let(plainName, plain(text), either(strptime(plainName, layouts, t), iso))
	return either(strptime(trimmed, layouts, t), castIf(trimmed, usualISO[t], t), "case when "+text+" is not null then "+respelled+" end")
}

// usualISO is what DuckDB's cast reads without losing a part of it.
var usualISO = map[operator.Type]string{
	operator.Date: isoDay + midnight, operator.LocalTimestamp: isoTime, operator.Timestamp: isoTime + `(Z|[+-][\d:]+)?`,
}

func parseISO(text string, t operator.Type) string {
	pattern := strings.Replace(usualISO[t], `\d{4}`, rowjson.YearPattern, 1) + "|(?i:" + rowjson.EndlessPattern + ")"
	value := fmt.Sprintf("case when %s then %s end", matches(text, pattern), rowjson.CastTime(text, t))
	if t == operator.Date {
		return value
	}
	var spaced string
	if t == operator.Timestamp {
		spaced = fmt.Sprintf(`case when %s then try_cast(regexp_replace(%s, ' ([Z+-])', '\1') as %s) end`, matches(text, isoTime+offset), text, t)
	}
	return either(value, spaced, afternoon(text, t))
}

// IsTime says whether patterns of dates and timestamps apply to a type.
func IsTime(t operator.Type) bool {
	return t == operator.Date || t == operator.Timestamp || t == operator.LocalTimestamp
}

// number respells a number with a decimal point and no groups. A point that is not the decimal mark spoils it.
func (s Style) number(text string) string {
	if s.Thousands != "" {
		grouped := `[+-]?\d{1,3}(` + regexp.QuoteMeta(s.Thousands) + `\d{3})+(` + regexp.QuoteMeta(s.mark()) + `\d*)?`
		text = fmt.Sprintf("case when %s then replace(%[2]s, %[3]s, '') else %[2]s end", matches(text, grouped), text, operator.Literal(s.Thousands))
	}
	if s.mark() != "." {
		text = fmt.Sprintf("replace(replace(%s, '.', '?'), %s, '.')", text, operator.Literal(s.Decimal))
	}
	return text
}

func (s Style) mark() string { return cmp.Or(s.Decimal, ".") }

// strptime refuses a year below 100, which is what %Y makes of "26".
func strptime(text string, layouts []string, t operator.Type) string {
	var tries []string
	for _, layout := range layouts {
		spelled := text
		if strings.HasSuffix(layout, "%z") {
			spelled = fmt.Sprintf("regexp_replace(%s, 'Z$', '+00')", text)
		}
		parsed := fmt.Sprintf("try_strptime(%s, %s)", spelled, operator.Literal(layout))
		tries = append(tries, fmt.Sprintf("case when year(%[1]s) >= 100 then %[1]s::%[2]s end", parsed, t))
	}
	return strings.Join(tries, ", ")
}

func either(values ...string) string {
	return "coalesce(" + strings.Join(slices.DeleteFunc(values, func(value string) bool { return value == "" }), ", ") + ")"
}

func matches(text, pattern string) string {
	return "regexp_full_match(" + text + ", " + operator.Literal(pattern) + ")"
}

func castIf(text, pattern string, t operator.Type) string {
	return fmt.Sprintf("case when %s then try_cast(%s as %s) end", matches(text, pattern), text, t)
}

// Format is an expression for a value as text that [Style.Parse] reads back.
func (s Style) Format(value string, t operator.Type, zone *time.Location) string {
	text := rowjson.Text(value, t, zone)
	switch {
	case t == operator.Date && len(s.Dates) > 0:
		return fmt.Sprintf("strftime(%s, %s)", value, operator.Literal(s.Dates[0]))
	case (t == operator.Timestamp || t == operator.LocalTimestamp) && len(s.Timestamps) > 0:
		return fmt.Sprintf("strftime(%s, %s)", value, operator.Literal(s.Timestamps[0]))
	case t.IsNumber() && s.mark() != ".":
		return fmt.Sprintf("replace(%s, '.', %s)", text, operator.Literal(s.Decimal))
	}
	return text
}
