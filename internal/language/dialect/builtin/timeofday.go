package builtin

import (
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var timeOfDayRules = []rule{
	{"current_time(int=6) time", func(c *Call) value {
		return CutTime(c.Builder, c.template("cast(cast(now() as timestamp) as time)"), c.ConstantInt(c.Args[0], "precision"))
	}},
	{"time(any) time", func(c *Call) value { return c.Cast(c.Args[0], expr.TimeOfDay) }},
	{"to_time try_to_time(string, string#...) time", toTime},
	sql("make_time(int, int, double) time?", "case when $1 between 0 and 23 and $2 between 0 and 59 and $3 >= 0 and $3 < 60 then "+
		"time '00:00' + to_microseconds(least(cast((($1 * 60 + $2) * 60 + $3) * 1e6 as bigint), 86399999999)) "+
		"else error('make_time takes hours from 0 to 23, minutes from 0 to 59 and seconds below 60, not ' || concat_ws(', ', $1, $2, $3)) end"),
	sql("time_trunc(string, time) time?", "time '00:00' + to_microseconds(epoch_us($2) - epoch_us($2) % "+unitMicros("time_trunc")+")"),
	sql("time_diff(string, time, time) long?", "(epoch_us($3) - epoch_us($2)) // "+unitMicros("time_diff")),
	{"hour minute second(time!) int", same},
	{"extract date_part datepart(string#, time!)", func(c *Call) value {
		if field := c.field(); field != "" && !strings.Contains("hour minute second", field) {
			c.Failf("a time has no %s; it has hour, minute and second", field)
		}
		return dateField(c)
	}},
	{"date_format(time!, string#) string", func(c *Call) value {
		return c.call("date_format", c.template("date '1970-01-01' + $1").Typed(operator.LocalTimestamp), c.Args[1])
	}},
	sql("make_timestamp try_make_timestamp make_timestamp_ltz try_make_timestamp_ltz(date, time) timestamp", "cast($1 + $2 as timestamptz)"),
	{"make_timestamp try_make_timestamp make_timestamp_ltz try_make_timestamp_ltz(date, time, string) timestamp", zoned("timezone($3, $1 + $2)", 2)},
	sql("make_timestamp_ntz try_make_timestamp_ntz(date, time) ntz", "$1 + $2"),
}

// unitMicros is a template for the length of the unit that $1 names.
func unitMicros(function string) string {
	return "(case lower($1) when 'hour' then 3600000000 when 'minute' then 60000000 when 'second' then 1000000 when 'millisecond' then 1000 when 'microsecond' then 1 " +
		"else error('" + function + " has no unit ' || $1 || '; there are: hour, minute, second, millisecond, microsecond') end)"
}

// CutTime keeps so many digits of a time's fraction of a second.
func CutTime(b *expr.Builder, time value, digits int) value {
	if digits < 0 || digits > 6 {
		b.Failf("a time has 0 to 6 digits after the point")
	}
	if digits == 6 {
		return time
	}
	return b.Apply(fmt.Sprintf("$1 - to_microseconds(epoch_us($1) %% 1%s)", strings.Repeat("0", 6-digits)), time).Typed(expr.TimeOfDay)
}

func toTime(c *Call) value {
	if len(c.Args) > 2 {
		c.Failf("%s takes a text and one pattern", c.Name)
	}
	return c.Let(c.Args[:1], func(text ...value) value {
		time := c.Cast(text[0], expr.TimeOfDay)
		if len(c.Args) == 2 {
			time = c.Plain(c.parseTime(text[0], c.Constant(c.Args[1], "pattern"), operator.LocalTimestamp), expr.TimeOfDay)
		}
		if c.Name == "try_to_time" {
			return time
		}
		return c.Apply("coalesce($1, case when $2 is not null then error('to_time cannot read ' || $2 || '; try_to_time gives NULL for such text') end)", time, text[0])
	})
}

func timesApart(c *Call) value {
	return c.template("to_microseconds(epoch_us($1) - epoch_us($2))").Spanning(expr.Span{From: expr.Hour, To: expr.Second})
}

// timeShift fails past midnight, where DuckDB would go round.
func timeShift(c *Call) value {
	if c.Args[1].Span.Monthly() {
		c.Failf("an interval of months cannot be added to a time, or taken from it")
	}
	return c.template("case when epoch_us($1) " + c.Name + " epoch_us($2) not between 0 and 86399999999 then error('the time ' || $1 || ' " + c.Name +
		" ' || $2 || ' is outside the day; try_add and try_subtract give NULL for that') else $1 " + c.Name + " $2 end")
}
