package builtin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var dateRules = []rule{
	sql("current_date curdate() date", "current_date"),
	sql("current_timestamp now() timestamp", "now()"),
	sql("localtimestamp() ntz", "cast(now() as timestamp)"),
	sql("current_timezone() string", "current_setting('TimeZone')"),
	{"year quarter month day dayofmonth dayofyear weekofyear(date) int", same},
	{"hour minute second(string!) int", func(c *Call) value {
		dated := c.template(`regexp_replace($1, '^\s*T?(\d\d?:)', '1970-01-01 \1')`).Typed(operator.String)
		return c.call(c.Name, c.clock(dated))
	}},
	{"hour minute second(clock) int", same},
	sql("dayofweek(date) int", "dayofweek($1) + 1"),
	sql("weekday(date) int", "isodow($1) - 1"),
	sql("dayname(date) string", "strftime($1, '%a')"),
	sql("monthname(date) string", "strftime($1, '%b')"),
	{"extract date_part datepart(string#, clock)", dateField},
	sql("date_add dateadd(date, int) date", "$1 + $2"),
	sql("date_sub(date, int) date", "$1 - $2"),
	sql("datediff date_diff(date, date) int", "$1 - $2"),
	{"timestampadd dateadd date_add(string, long, timestamp!) $3", addUnits},
	{"timestampadd dateadd date_add(string, long, timestamp) $3", addUnits},
	{"timestampdiff datediff date_diff timediff(string, clock, clock) long", countUnits},
	sql("add_months(date, int) date", "cast($1 + to_months($2) as date)"),
	sql("last_day(date) date", "last_day($1)"),
	sql("next_day(date, string) date", `$1 + cast((list_position(['MONDAY', 'TUESDAY', 'WEDNESDAY', 'THURSDAY', 'FRIDAY', 'SATURDAY', 'SUNDAY', 'MON', 'TUE', 'WED', `+
		`'THU', 'FRI', 'SAT', 'SUN', 'MO', 'TU', 'WE', 'TH', 'FR', 'SA', 'SU'], upper($2)) + 6 - isodow($1)) % 7 + 1 as integer)`),
	sql("months_between(clock, clock, boolean=true) double", `invoke(lambda _m: case when $3 then round(_m, 8) when not $3 then _m end, date_diff('month', $2, $1) + `+
		`case when day($1) = day($2) or day($1) = day(last_day($1)) and day($2) = day(last_day($2)) then 0 `+
		`else (floor(epoch($1)) - epoch(date_trunc('month', $1)) - floor(epoch($2)) + epoch(date_trunc('month', $2))) / 2678400 end)`),
	{"trunc(date, string!) date", truncateDate},
	{"trunc(date!, string) date", truncateDate},
	{"date_trunc(string, timestamp) timestamp", func(c *Call) value { return truncate(c, c.Args[1], c.Args[0], len(truncations)) }},
	sql("make_date(int, int, int) date", "try(make_date($1, $2, $3))"),
	sql("make_timestamp try_make_timestamp make_timestamp_ltz try_make_timestamp_ltz(int, int, int, int, int, double) timestamp", "cast("+makeTime+" as timestamptz)"),
	{"make_timestamp try_make_timestamp make_timestamp_ltz try_make_timestamp_ltz(int, int, int, int, int, double, string) timestamp", zoned("timezone($7, "+makeTime+")", 6)},
	sql("make_timestamp_ntz try_make_timestamp_ntz(int, int, int, int, int, double) ntz", makeTime),
	{"make_timestamp try_make_timestamp make_timestamp_ltz try_make_timestamp_ltz(date)", func(c *Call) value { return c.Cast(c.Args[0], operator.Timestamp) }},
	sql("unix_date(date) int", "$1 - date '1970-01-01'"),
	sql("date_from_unix_date(int) date", "date '1970-01-01' + $1"),
	{"unix_seconds(timestamp) long", func(c *Call) value { return c.Apply("floor(epoch($1))", c.WholeSeconds(c.Args[0])) }},
	sql("unix_millis(timestamp) long", "floor(epoch_us($1) * 0.001)"),
	sql("unix_micros(timestamp) long", "epoch_us($1)"),
	{"timestamp_seconds(number)", func(c *Call) value { return c.Cast(c.Args[0], operator.Timestamp) }},
	sql("timestamp_millis(long) timestamp", "make_timestamptz($1 * 1000)"),
	sql("timestamp_micros(long) timestamp", "make_timestamptz($1)"),
	{"from_utc_timestamp(timestamp, string) timestamp", zoned("timezone('UTC', timezone($2, $1))", 1)},
	{"to_utc_timestamp(timestamp, string) timestamp", zoned("timezone($2, timezone('UTC', $1))", 1)},
	{"convert_timezone(string, ntz) ntz", zoned("timezone($1, cast($2 as timestamptz))", 0)},
	{"convert_timezone(string, string, ntz) ntz", zoned("timezone($2, timezone($1, $3))", 0, 1)},
	sql("window_time(struct)", "struct_extract($1, 'end') - to_microseconds(1)"),
}

const makeTime = "case when $4 between 0 and 23 and $5 between 0 and 59 and $6 between 0 and 60 then " +
	"try(make_date($1, $2, $3)) + to_microseconds(cast((($4 * 60 + $5) * 60 + $6) * 1e6 as bigint)) end"

// zoned spells the zones at some places as DuckDB does: +08:00 is GMT+08:00.
func zoned(template string, places ...int) builder {
	return func(c *Call) value {
		for _, i := range places {
			c.Args[i] = c.Apply(`regexp_replace(regexp_replace($1, '^Z$', 'UTC'), '^(UTC?)?([+-])', 'GMT\2')`, c.Args[i])
			if c.Args[i].Traits != 0 { // TRY does not catch DuckDB's own error, so a flow would look for such rows one by one
				c.Args[i] = c.ScreenBy(`case when $1 is not null and try_cast('2000-01-01 00:00:00 ' || $1 as timestamptz) is null `+
					`then error('unknown time zone ' || $1 || '; write it like Europe/Paris or +01:00') else $1 end`, c.Args[i].Typed(operator.String))
			}
		}
		return c.template(template)
	}
}

// fields are the spellings of each field that extract takes.
var fields = map[string]string{
	"year": "year y years yr yrs", "isoyear": "yearofweek", "quarter": "quarter qtr", "month": "month mon mons months",
	"week": "week w weeks", "day": "day d days", "dayofweek": "dayofweek dow", "isodow": "dayofweek_iso dow_iso", "dayofyear": "doy",
	"hour": "hour h hours hr hrs", "minute": "minute m min mins minutes", "second": "second s sec seconds secs",
}

func (c *Call) field() string {
	name := strings.ToLower(c.Constant(c.Args[0], "field"))
	for field, spellings := range fields {
		if slices.Contains(strings.Fields(spellings), name) {
			return field
		}
	}
	return ""
}

const seconds = "cast(microsecond($2) * 0.000001 as DECIMAL(8,6))"

func dateField(c *Call) value {
	switch field := c.field(); field {
	case "":
		return c.template("date_part($1, $2)")
	case "second":
		return c.template(seconds).Typed(expr.Decimal(8, 6))
	case "dayofweek":
		return c.call(field, c.Args[1])
	default:
		return c.Plain(c.template(field+"($2)"), operator.Integer)
	}
}

// steps are the units of timestampadd and timestampdiff.
var steps = map[string]string{
	"year": "years", "quarter": "quarters", "month": "months", "week": "weeks", "day": "days", "dayofyear": "days",
	"hour": "hours", "minute": "minutes", "second": "seconds", "millisecond": "milliseconds", "microsecond": "microseconds",
}

func (c *Call) step() string {
	name := strings.TrimSuffix(strings.ToLower(c.Constant(c.Args[0], "unit")), "s")
	step, ok := steps[name]
	if !ok {
		c.Failf("%s has no unit %s; %s", c.Name, name, operator.Suggest(name, slices.Sorted(maps.Keys(steps))))
	}
	return step
}

func addUnits(c *Call) value { return c.template("$3 + to_" + c.step() + "($2)") }

// countUnits counts whole units. A month is whole once its day and time are reached, also in a shorter month.
func countUnits(c *Call) value {
	step := c.step()
	months, ok := map[string]int{"months": 1, "quarters": 3, "years": 12}[step]
	if !ok {
		return c.template("date_sub('" + step + "', $2, $3)")
	}
	const from, to = "($2 - date_trunc('month', $2))", "($3 - date_trunc('month', $3))"
	return c.template(fmt.Sprintf("(date_diff('month', $2, $3) + case when $3 > $2 and %[2]s < %[1]s then -1 when $3 < $2 and %[2]s > %[1]s then 1 else 0 end) // %[3]d", from, to, months))
}

// truncations are the spellings of each unit, DuckDB's first. A date has the first four.
var truncations = [][]string{
	{"year", "yyyy", "yy"}, {"quarter"}, {"month", "mon", "mm"}, {"week"},
	{"day", "dd"}, {"hour"}, {"minute"}, {"second"}, {"millisecond"}, {"microsecond"},
}

func truncateDate(c *Call) value { return c.Plain(truncate(c, c.Args[0], c.Args[1], 4), operator.Date) }

// truncate is NULL for an unknown unit.
func truncate(c *Call, time, unit value, units int) value {
	name, isLiteral := unit.Value()
	template := "case"
	for _, spellings := range truncations[:units] {
		cut := "date_trunc('" + spellings[0] + "', $1)"
		if isLiteral && slices.Contains(spellings, strings.ToLower(name)) {
			return c.Apply(cut, time)
		}
		template += " when lower($2) in ('" + strings.Join(spellings, "', '") + "') then " + cut
	}
	return c.Apply(template+" end", time, unit)
}
