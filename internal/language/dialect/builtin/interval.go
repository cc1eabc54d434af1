package builtin

import (
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

// timeOperatorRules come before those for numbers, which take a string or a bare NULL too.
var timeOperatorRules = []rule{
	{"+ -(date!, interval!)", dateShift},
	{"+(interval!, date!)", swapped},
	{"+(interval!, timestamp!)", swapped},
	{"+(interval!, time!)", swapped},
	{"+(interval!, string!)", swapped},
	{"+(integral!, date!)", swapped},
	{"+(null, time!)", swapped},
	{"+ -(timestamp!, interval) $1", infix},
	{"-(time!, time) interval", timesApart},
	{"-(time, time!) interval", timesApart},
	{"+ -(time!, interval) time", timeShift},
	{"+ -(string!, interval!) string", func(c *Call) value {
		return c.Cast(c.call(c.Name, c.Cast(c.Args[0], operator.Timestamp), c.Args[1]), operator.String)
	}},
	sql("+ -(interval!, null) $1", "cast(null as interval)"),
	sql("+ -(null, interval!) $2", "cast(null as interval)"),
	{"+ -(interval!, interval!) interval", func(c *Call) value { return infix(c).Spanning(expr.CommonSpan(c.Args...)) }},
	{"-(date!, date!) interval", daysApart},
	{"-(string!, date!) interval", func(c *Call) value { return c.call("-", c.Cast(c.Args[0], operator.Date), c.Args[1]) }},
	sql("+(date!, integral) date", "$1 + cast($2 as integer)"),
	sql("-(date!, integral) date", "$1 - cast($2 as integer)"),
	{"-(clock!, clock) interval", instantsApart},
	{"-(clock, clock!) interval", instantsApart},
	{"-(date!, clock) interval", func(c *Call) value { return c.call("-", c.clock(c.Args[0]), c.Args[1]) }},
	{"-(null, date!) interval", func(c *Call) value { return c.call("-", c.Cast(c.Args[0], operator.Date), c.Args[1]) }},
	sql("- negative(interval!) $1", "-$1"),
	sql("+ positive(interval!) $1", "$1"),
	{"* /(interval!, double) interval", scaleInterval},
	{"*(double, interval!)", swapped},
	sql("/(interval!, interval!) double", "epoch_us($1) / nullif(epoch_us($2), 0)"),
	sql("div(interval!, interval) long", "epoch_us($1) // nullif(epoch_us($2), 0)"),
	sql("div(interval, interval!) long", "epoch_us($1) // nullif(epoch_us($2), 0)"),
}

var intervalRules = []rule{
	{"extract date_part datepart(string#, interval!)", intervalField},
	{"make_interval try_make_interval(int=0, int=0, int=0, int=0, int=0, int=0, double=0) interval", func(c *Call) value {
		const template = "to_months($1 * 12 + $2) + to_days($3 * 7 + $4) + to_hours($5) + to_minutes($6) + to_microseconds(cast($7 * 1e6 as bigint))"
		if c.Name == "try_make_interval" {
			return c.Bind(c.Args, func(v ...value) value { return c.Apply("try("+template+")", v...) }).Spanning(expr.Calendar)
		}
		return c.template(template).Spanning(expr.Calendar)
	}},
	{"make_dt_interval(int=0, int=0, int=0, double=0) interval", func(c *Call) value {
		return c.template("to_days($1) + to_hours($2) + to_minutes($3) + to_microseconds(cast($4 * 1e6 as bigint))").Spanning(expr.DayToSecond)
	}},
	{"make_ym_interval(int=0, int=0) interval", func(c *Call) value { return c.template("to_months($1 * 12 + $2)").Spanning(expr.YearToMonth) }},
}

var intervalAggregateRules = []rule{
	{"sum try_sum(interval!) $1", sumIntervals},
	{"avg mean try_avg(interval!) interval", func(c *Call) value {
		mean := c.template("avg{$1}")
		if c.Args[0].Span.Monthly() {
			mean = c.template("to_months(cast(round(avg{" + expr.IntervalMonths + "}) as integer))")
		}
		if c.Name == "try_avg" {
			mean = c.Unless(sumIntervals(c), mean)
		}
		return mean.Spanning(c.Args[0].Span.Widest())
	}},
}

func sumIntervals(c *Call) value {
	template := "to_months(cast(sum{" + expr.IntervalMonths + "} as integer))"
	if !c.Args[0].Span.Monthly() {
		template += " + to_microseconds(cast(sum{" + expr.IntervalMicros + "} as bigint))"
	}
	if strings.HasPrefix(c.Name, "try_") {
		template = "try(" + template + ")"
	}
	return c.template(template)
}

func daysApart(c *Call) value {
	return c.template("to_days(cast($1 - $2 as integer))").Spanning(expr.Span{From: expr.Day, To: expr.Day})
}

func instantsApart(c *Call) value { return infix(c).Spanning(expr.DayToSecond) }

// dateShift gives a date, unless the interval may hold a time of day.
func dateShift(c *Call) value {
	span := c.Args[1].Span
	if _, isLiteral := c.Args[1].Value(); span.To > expr.Day || span == (expr.Span{}) && !isLiteral {
		return c.call(c.Name, c.Cast(c.Args[0], operator.Timestamp), c.Args[1])
	}
	return c.Plain(infix(c), operator.Date)
}

func scaleInterval(c *Call) value {
	factor := "$2"
	if c.Name == "/" {
		factor = "nullif($2, 0)"
	}
	span, template := c.Args[0].Span, "$1 "+c.Name+factor
	if span.Monthly() {
		template = "to_months(cast(round(" + expr.IntervalMonths + c.Name + factor + ") as integer))"
	} else if span == expr.Calendar { // a part of a month is dropped, where DuckDB would make days of it
		template = "to_months(cast(trunc(" + expr.IntervalMonths + c.Name + factor + ") as integer)) + ($1 - to_months(cast(" + expr.IntervalMonths + " as integer))) " + c.Name + factor
	} else if span.To != 0 {
		template = "to_microseconds(cast(round(epoch_us($1) " + c.Name + factor + ") as bigint))"
	}
	return c.template(template).Spanning(span.Widest())
}

func intervalField(c *Call) value {
	templates := map[string]string{"day": "day($2) + hour($2) // 24", "hour": "hour($2) % 24", "year": "year($2)", "month": "month($2)", "minute": "minute($2)"}
	_, isLiteral := c.Args[1].Value()
	switch span := c.Args[1].Span; {
	case span == expr.Calendar: // its days and hours are apart
		templates["day"], templates["hour"] = "day($2)", "hour($2)"
	case span.To >= expr.Day && !isLiteral: // DuckDB keeps a day less a minute as those two
		c.Args[1] = c.Screen(c.Args[1], func(v ...value) value { return c.Counted(c.Count(v[0]), span) })
	}
	template, ok := templates[c.field()]
	if !ok {
		return dateField(c)
	}
	return c.Plain(c.template(template), operator.Integer)
}
