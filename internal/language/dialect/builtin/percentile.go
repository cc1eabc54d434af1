package builtin

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var percentileRules = []rule{
	{"median(interval!)", func(c *Call) value {
		c.Args = append(c.Args, expr.Number("0.5"))
		return c.ofIntervals(filling("quantile_cont{$1, $2}"))
	}},
	sql("median(double) double", "quantile_cont{$1, 0.5}"),
	{"percentile(interval!, any, long=1)", func(c *Call) value { return c.ofIntervals(percentile) }},
	{"percentile(double, any, long=1)", percentile},
	{"percentile_approx approx_percentile(any, any, int=10000)", func(c *Call) value {
		if c.Args[0].Is(loose) {
			c.Args[0] = c.Cast(c.Args[0], operator.Double)
		}
		return c.template("quantile_disc{$1, $2}").Spanning(c.Args[0].Span)
	}},
	{"percentile_cont percentile_disc(array!)", orderedPercentile},
	{"percentile_cont percentile_disc(number)", orderedPercentile},
	{"mode(key, any...)", mode},
}

func percentile(c *Call) value {
	if c.Args[1].Is(expr.String) {
		c.Args[1] = c.Cast(c.Args[1], operator.Double)
	}
	if frequency, _ := c.Args[2].Value(); frequency == "1" {
		return c.template("quantile_cont{$1, $2}")
	}
	return elementLimit.on(2, sized("$3"), filling("list_aggregate(flatten(list{list_transform(range($3), lambda _i: $1)}), 'quantile_cont', $2)"))(c)
}

// ofIntervals builds a percentile, or an array of them, of the months and the microseconds of
// intervals. Of an interval type one of the two is always zero.
func (c *Call) ofIntervals(build builder) value {
	span := c.Args[0].Span.Widest()
	of := func(count string) value {
		inner := *c
		inner.Args = slices.Clone(c.Args)
		inner.Args[0] = c.Apply("cast("+count+" as double)", c.Args[0]).Typed(operator.Double)
		return build(&inner)
	}
	const interval = "to_months(cast(trunc($1) as integer)) + to_microseconds(cast(trunc($2) as bigint))"
	months, micros := of(expr.IntervalMonths), of(expr.IntervalMicros)
	if !c.Args[1].Is(expr.Array) {
		return c.Apply(interval, months, micros).Typed(operator.Interval).Spanning(span)
	}
	return c.Apply("case when $1 is not null then list_transform(list_zip($1, $2), lambda _p: "+expr.Fill(interval, []string{"__tm_p[1]", "__tm_p[2]"})+") end", months, micros).
		Typed(operator.Interval + "[]").Spanning(span)
}

// withinGroup takes the one key of WITHIN GROUP as the first argument, and says whether it descends.
func (c *Call) withinGroup() (descending bool) {
	if len(c.Order) != 1 {
		c.Failf("%s needs within group (order by …) with one key", c.Name)
	}
	key := c.Order[0]
	c.Args, c.Order = append([]value{key.Key}, c.Args...), nil
	return strings.HasPrefix(key.Direction, "desc")
}

func orderedPercentile(c *Call) value {
	call, descending := "quantile_"+strings.TrimPrefix(c.Name, "percentile_"), c.withinGroup()
	template := call + "{$1, $2}"
	if descending && c.Args[1].Is(expr.Array) {
		template = "list_transform(" + call + "{-$1, $2}, lambda _q: 0 - _q)"
	} else if descending {
		template = "0 - " + call + "{-$1, $2}"
	}
	switch key := c.Args[0]; {
	case key.Is(expr.Interval):
		return c.ofIntervals(filling(template))
	case key.Is(expr.Date | expr.Time | expr.Nested):
		c.Failf("%s orders numbers or intervals, not %s; percentile_approx takes any type", c.Name, key.Type().Spark())
	}
	c.Args[0] = c.Cast(c.Args[0], operator.Double)
	return c.template(template)
}

// mode picks the least or the greatest of equally frequent values when asked to be deterministic.
func mode(c *Call) value {
	pick := "list_min"
	switch {
	case len(c.Order) > 0 && c.withinGroup():
		pick = "list_max"
	case len(c.Args) == 1:
		return c.template("mode{$1}").Like(c.Args[0])
	}
	return c.template("invoke(lambda _h: invoke(lambda _most: " + pick + "(list_transform(list_filter(map_entries(_h), lambda _e: _e.value = _most), lambda _e: _e.key)), " +
		"list_max(map_values(_h))), histogram{$1})").Like(c.Args[0])
}
