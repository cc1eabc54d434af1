package builtin

import (
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/java"
	"github.com/tidemark/tidemark/pkg/operator"
)

var timeTextRules = []rule{
	{"date_format(timestamp!, string#) string", formatTime},
	{"date_format(date!, string#) string", formatTime},
	{"date_format(timestamp, string#) string", formatTime},
	{"from_unixtime(long, string='yyyy-MM-dd HH:mm:ss') string", func(c *Call) value {
		return c.call("date_format", c.Cast(c.Args[0], operator.Timestamp), c.Args[1])
	}},
	{"to_date try_to_date(any, string#...) date", reading(operator.Date)},
	{"to_timestamp try_to_timestamp to_timestamp_ltz(any, string#...) timestamp", reading(operator.Timestamp)},
	{"to_timestamp_ntz(any, string#...) ntz", reading(operator.LocalTimestamp)},
	sql("unix_timestamp() long", "floor(epoch(now()))"),
	{"unix_timestamp to_unix_timestamp(any, string='yyyy-MM-dd HH:mm:ss')", func(c *Call) value {
		return c.Cast(c.call("to_timestamp", c.Args...), operator.BigInt)
	}},
}

func formatTime(c *Call) value {
	template, err := java.DateFormat(c.Constant(c.Args[1], "pattern"))
	c.Must(err)
	return c.Let(c.Args[:1], func(time ...value) value {
		return c.Apply(template, c.clock(time[0]), c.Cast(time[0], operator.Timestamp))
	})
}

// reading casts, or reads text by a pattern.
func reading(to operator.Type) builder {
	return func(c *Call) value {
		text := c.Args[0]
		if len(c.Args) == 1 && to == operator.Date && text.Is(expr.Numeric) {
			text = c.Cast(text, operator.String)
		}
		if len(c.Args) == 1 || text.Is(expr.Instant) {
			return c.Cast(text, to)
		}
		return c.Let([]value{c.Cast(text, operator.String)}, func(text ...value) value {
			return c.Cast(c.parseTime(text[0], c.Constant(c.Args[1], "pattern"), to), to)
		})
	}
}

// parseTime reads text by a pattern, for a result of a type. A timestamp_ntz ignores a zone in the text.
func (c *Call) parseTime(text value, pattern string, to operator.Type) value {
	parser, err := java.DateParse(pattern)
	c.Must(err)
	if len(parser.Formats) == 0 || to == operator.LocalTimestamp && (parser.Offset || parser.Zone) {
		return c.parseFields(text, parser, to)
	}
	// strptime takes more than Java does: fewer digits, other spaces, and words such as epoch.
	return c.Screen(c.strptime(text, parser, pattern), func(v ...value) value {
		if parser.Zone { // and less: no offset in a zone's place
			v[0] = c.Apply("coalesce($1, $2)", v[0], c.parseFields(v[1], parser, to))
		}
		return c.Apply("case when regexp_matches($2, $3) then $1 end", v[0], v[1], expr.Text(parser.Regex))
	}, text)
}

func (c *Call) strptime(text value, parser java.DateParser, pattern string) value {
	source, prefix, t := "$1", "", operator.LocalTimestamp
	if parser.Offset {
		source = `regexp_replace($1, 'Z$', '+00')`
	}
	if parser.Offset || parser.Zone {
		t = operator.Timestamp
	}
	if !parser.Year && !parser.ShortYear { // DuckDB's default is 1900
		source, prefix = "'1970 ' || "+source, "%Y "
	}
	if parser.Twelve && !parser.Half { // so that 12 is midnight
		source, prefix = "'AM ' || "+source, "%p "+prefix
	}
	attempts := expr.Map(parser.Formats, func(format string) string {
		return "cast(try_strptime(" + source + ", " + operator.Literal(prefix+format) + ") as " + string(t) + ")"
	})
	time := c.Apply("coalesce("+strings.Join(attempts, ", ")+")", text).Typed(t)
	switch {
	case parser.ShortYear:
		return c.Apply("case when year($1) < 2000 then $1 + to_years(100) else $1 end", time).Typed(t)
	case strings.Contains(pattern, "yyyy"): // DuckDB would take 26 for the year 26
		return c.Apply("invoke(lambda _t: case when year(_t) >= 1000 or contains($2, strftime(_t, '%Y')) then _t end, $1)", time, text).Typed(t)
	}
	return time
}

// parseFields works a time out from the texts of its fields. A field that is given twice, as a month
// is by its number and by a day of the year, must agree with itself.
func (c *Call) parseFields(text value, parser java.DateParser, to operator.Type) value {
	given, names := map[string][]string{}, "'whole'"
	for i, field := range parser.Fields {
		name, template := readField(field)
		given[name], names = append(given[name], expr.Fill(template, []string{fmt.Sprintf("nullif(__tm_f.f%d, '')", i)})), names+fmt.Sprintf(", 'f%d'", i)
	}
	first := func(name, otherwise string) string {
		return "coalesce(" + strings.Join(append(given[name], otherwise), ", ") + ")"
	}
	year := "if(" + first("before", "false") + ", 1 - " + first("year", "1970") + ", " + first("year", "1970") + ")"
	day := "make_date(" + year + ", " + first("month", "1") + ", " + first("day", "1") + ")"
	if len(given["dayofyear"]) > 0 {
		day = "coalesce(make_date(" + year + ", 1, 1) + (" + first("dayofyear", "null") + " - 1), " + day + ")"
	}
	hour := first("hour", first("hour12", "0")+" + 12 * "+first("half", "0"))
	wall := fmt.Sprintf("try(%s + to_microseconds(((%s * 60 + %s) * 60 + %s) * cast(1000000 as bigint) + %s))", day, hour, first("minute", "0"), first("second", "0"), first("micros", "0"))
	agrees := "_f.whole <> '' and year(_t) = " + year
	for _, check := range [][2]string{
		{"year", first("year", "0")}, {"month", "month(_t)"}, {"day", "day(_t)"}, {"dayofyear", "dayofyear(_t)"}, {"hour", "hour(_t)"}, {"hour12", "hour(_t) % 12"},
		{"half", "hour(_t) // 12"}, {"minute", "minute(_t)"}, {"second", "second(_t)"}, {"micros", "microsecond(_t) % 1000000"},
	} {
		for _, number := range given[check[0]] {
			agrees += " and coalesce(" + number + " = " + check[1] + ", true)"
		}
	}
	found := c.Apply("regexp_extract($1, $2, ["+names+"])", text, expr.Text("("+parser.Regex+")"))
	read := func(result string) value {
		return c.Apply("invoke(lambda _f: invoke(lambda _t: case when "+agrees+" then "+result+" end, "+wall+"), $1)", found)
	}
	if len(given["zone"]) == 0 || to == operator.LocalTimestamp {
		return read("_t").Typed(operator.LocalTimestamp)
	}
	return c.Cast(read("cast(_t as varchar) || "+first("zone", "''")).Typed(operator.String), operator.Timestamp)
}

// readField names what a field gives, and has a template for that, of its text. An hour outside its
// range becomes one that no time agrees with.
func readField(field java.DateField) (name, template string) {
	const number = "try_cast($1 as integer)"
	switch field.Letter {
	case 'y':
		if field.Count == 2 {
			return "year", "(2000 + " + number + ")"
		}
		return "year", number
	case 'M', 'L':
		if field.Count > 2 {
			return "month", "list_position(list_transform(string_split('" + java.MonthNames + "', '|'), lambda _m: _m[:3]), lower($1[:3]))"
		}
		return "month", number
	case 'k':
		return "hour", "if(" + number + " not between 1 and 24, -1, " + number + " % 24)"
	case 'h':
		return "hour12", "if(" + number + " not between 1 and 12, -1, " + number + " % 12)"
	case 'S':
		return "micros", "try_cast(rpad($1, 6, '0') as integer)"
	case 'a':
		return "half", "cast(lower($1) = 'pm' as integer)"
	case 'G':
		return "before", "starts_with(lower($1), 'b')"
	case 'E':
		return "weekday", "$1"
	case 'X', 'x', 'Z', 'O', 'z', 'V':
		return "zone", "(' ' || $1)"
	}
	return map[byte]string{'d': "day", 'D': "dayofyear", 'H': "hour", 'K': "hour12", 'm': "minute", 's': "second"}[field.Letter], number
}
