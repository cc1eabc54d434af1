package builtin

import (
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
