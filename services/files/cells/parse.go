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

// The SQL below respells what people and programs write in other ways, where that leaves no doubt.

const (
	// Full-width and Arabic digits, full-width signs, the minus sign, and what pads a cell. The last ones have no width.
	unusual = "０１２３４５６７８９٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹．，＋－／：\u2212\t\r\n\u00a0\u202f\u3000\u200b\u200e\u200f\ufeff"
	usual   = "012345678901234567890123456789.,+-/:-      "
)

// plain is text in ASCII's digits and signs, without padding.
func plain(text string) string {
	return fmt.Sprintf(`trim(case when regexp_matches(%[1]s, '[%[2]s]') then translate(%[1]s, '%[2]s', '%[3]s') else %[1]s end)`, text, unusual, usual)
}

// IsFilled is the condition that text has more than padding.
func IsFilled(text string) string { return plain(text) + " <> ''" }

const (
	weekday = `(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?`
	month   = `(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?`
	day     = `(\d\d?)(?:st|nd|rd|th|\.)?`
	// namedDay is 5 Jan 2026, Monday, January 5th, 2026 or 2026-Jan-05. Each has a group for day, month and year, in its order.
	namedDay = weekday + `(?:` + day + `[ /-]?` + month + `,?[ /-]?(\d{4})|` + month + `[ /-]` + day + `,?[ /-](\d{4})|(\d{4})[ /-]` + month + `[ /-](\d\d?))`
	// markedDay is 2026年1月5日, 2026. 1. 5. or 2026.01.05. With neither spaces nor zeros it would be a version.
	markedDay  = `(\d{4})(?:[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]|\. (\d\d?)\. (\d\d?)\.?|\.(\d\d)\.(\d\d))`
	writtenDay = `(?i:` + namedDay + `|` + markedDay + `)`
	// afterDay leads from a day to its time.
	afterDay   = `,? ?(?:at )?`
	twelveHour = `\d\d?:\d\d(:\d\d)? ?(?i:[AP]M)`
)

// asISO respells the day that a text starts with. It is NULL for a month's name with a day that the month lacks.
func asISO(text string) string {
	part := func(pattern, groups string) string {
		return fmt.Sprintf("regexp_replace(%s, %s, '%s', 'i')", text, operator.Literal("^"+pattern+".*"), groups)
	}
	named := fmt.Sprintf("try_strptime(%s, '%%d %%b %%Y')::date::varchar", part(namedDay, `\1\5\9 \2\4\8 \3\6\7`))
	time := fmt.Sprintf("regexp_replace(regexp_replace(%s, %s, ' '), ' GMT$', ' UTC')", text, operator.Literal("^"+writtenDay+afterDay))
	return fmt.Sprintf("case when regexp_matches(%s, %s) then rtrim(coalesce(%s, %s) || %s) else %[1]s end",
		text, operator.Literal("^"+writtenDay+`($|[, ]|\d\d?:)`), named, part(markedDay, `\1-\2\4\6-\3\5\7`), time)
}

// afternoon reads a day in ISO 8601 with a time such as 2:05 PM.
func afternoon(text string, t operator.Type) string {
	spaced := fmt.Sprintf("regexp_replace(replace(%s, '/', '-'), ' ?([AP]M)$', ' \\1', 'i')", text)
	return fmt.Sprintf("case when %s then try_strptime(%s, ['%%Y-%%m-%%d %%I:%%M %%p', '%%Y-%%m-%%d %%I:%%M:%%S %%p'])::%s end",
		matches(text, isoDay+" "+twelveHour), spaced, t)
}

var (
	patternToken = regexp.MustCompile(`'[^']*'|y+|u+|M+|d+|H+|h+|m+|s+|S+|E+|a+|X+|x+|Z+|(?s:.)`)
	directives   = map[string]string{
		"yyyy": "%Y", "uuuu": "%Y", "y": "%Y", "yy": "%y", "M": "%-m", "MM": "%m", "MMM": "%b", "MMMM": "%B",
		"d": "%-d", "dd": "%d", "E": "%a", "EEE": "%a", "EEEE": "%A", "H": "%-H", "HH": "%H", "h": "%-I", "hh": "%I",
		"m": "%-M", "mm": "%M", "s": "%-S", "ss": "%S", "SSS": "%g", "SSSSSS": "%f", "a": "%p",
		"X": "%z", "XX": "%z", "XXX": "%z", "x": "%z", "xx": "%z", "xxx": "%z", "Z": "%z", "''": "'", "%": "%%",
	}
)

// Layout turns one of Java's date patterns, such as "dd.MM.yyyy", into DuckDB's.
func Layout(pattern string) (string, error) {
	var layout strings.Builder
	for _, token := range patternToken.FindAllString(pattern, -1) {
		directive, known := directives[token]
		switch c := token[0]; {
		case known:
			layout.WriteString(directive)
		case c == '\'' && len(token) > 1:
			layout.WriteString(strings.ReplaceAll(token[1:len(token)-1], "%", "%%"))
		case 'a' <= c|0x20 && c|0x20 <= 'z' || strings.Contains("'[]", token):
			return "", fmt.Errorf(`cannot use %q in a pattern; write it like "dd.MM.yyyy HH:mm:ss.SSS XXX", with other letters in single quotes`, token)
		default:
			layout.WriteString(token)
		}
	}
	if strings.Contains(pattern, "mm") && !strings.ContainsAny(pattern, "MHh") {
		return "", fmt.Errorf("mm is the minute in %q; the month is MM", pattern)
	}
	return layout.String(), nil
}
