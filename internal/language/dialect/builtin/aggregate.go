package builtin

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Clauses are the parts of an aggregate or window function beside its arguments.
type Clauses struct {
	Distinct, IgnoreNulls bool
	// Windowed says that the call has OVER.
	Windowed bool
	Order    []Order
	// Filter is a condition, and Over what stands between the parentheses; both are DuckDB's SQL.
	Filter, Over string
}

// Order is a key to sort by. Direction is such as "asc nulls first".
type Order struct {
	Key       value
	Direction string
}

// In the templates of aggregates, name{arguments} is a call that takes the clauses of the user's,
// and name{arguments; condition} one that also has a filter of its own.
var aggregateRules = []rule{
	sql("count_star count() long", "count{*}"),
	{"count(any) long", func(c *Call) value { return c.keyedIfDistinct().template("count{$1}") }},
	{"count(any, any...) long", func(c *Call) value {
		c.keyedIfDistinct()
		present := c.Compose(func(sql []string) string { return "(" + strings.Join(sql, " is not null and ") + " is not null)" }, c.Args...)
		c.Args = []value{c.Apply("case when $1 then $2 end", present, c.Apply("row($*)", c.Args...))}
		return c.template("count{$1}")
	}},
	{"approx_count_distinct(key, any...) long", func(c *Call) value { c.Distinct = true; return c.template("count{$1}") }},
	sql("count_if(boolean) long", "count{case when $1 then 1 end}"),
	sql("sum(integral!) long", "sum{$1}"),
	sql("try_sum(integral!)", "try_cast(sum{$1} as bigint)"),
	{"sum try_sum(decimal)", decimalSum},
	sql("sum try_sum(double) double", "sum{$1}"),
	{"avg mean try_avg(decimal)", func(c *Call) value {
		precision, scale := expr.Digits(c.Args[0].Type())
		return c.quotient(decimalSum(c), c.template("count{$1}").Typed(operator.BigInt), expr.Decimal(precision+4, scale+4))
	}},
	sql("avg mean try_avg(number) double", "avg{$1}"),
	{"sum avg mean try_sum try_avg(timestamp!)", func(c *Call) value { // Spark counts their seconds
		seconds := *c
		seconds.Args = []value{c.Cast(c.Cast(c.Args[0], operator.Timestamp), operator.Double)}
		made, _ := seconds.Build()
		return made
	}},
	{"min max(any) $1", func(c *Call) value {
		if c.Args[0].Is(expr.Array | expr.Record) {
			c.Args = append(c.Args, c.SortKey(c.Args[0]))
			return c.template("arg_" + c.Name + "{$1, $2}")
		}
		return sameAggregate(c)
	}},
	{"bit_and bit_or bit_xor(integral) $1", sameAggregate},
	sql("max_by(any, any) $1", "arg_max_null{$1, $2}"),
	sql("min_by(any, any) $1", "arg_min_null{$1, $2}"),
	{"first first_value any_value(any) $1", edge("first")},
	{"first first_value any_value(any, boolean) $1", edge("first")},
	{"last last_value(any) $1", edge("last")},
	{"last last_value(any, boolean) $1", edge("last")},
	sql("bool_and every(boolean) boolean", "bool_and{$1}"),
	sql("bool_or any some(boolean) boolean", "bool_or{$1}"),
	{"collect_list array_agg(any)", collecting("coalesce(list_filter(list{$1}, lambda _x: _x is not null), [])")},
	{"collect_set(any)", func(c *Call) value {
		c.Distinct = true
		return collecting("coalesce(list_sort(list_filter(list{$1}, lambda _x: _x is not null)), [])")(c)
	}},
	sql("listagg string_agg(binary!, binary=NULL) binary", "from_hex(string_agg{hex($1), coalesce(hex($2), '')})"),
	sql("listagg string_agg(string, string=NULL) string", "string_agg{$1, coalesce($2, '')}"),
	sql("stddev std stddev_samp(double) double", "stddev_samp{$1}"),
	sql("variance var_samp(double) double", "var_samp{$1}"),
	{"stddev_pop var_pop(double) double", sameAggregate},
	{"covar_pop covar_samp regr_avgx regr_avgy regr_sxx regr_sxy regr_syy(double, double) double", sameAggregate},
	{"corr regr_slope regr_intercept regr_r2(double, double) double", func(c *Call) value {
		return c.Apply("case when not isnan($1) then $1 end", sameAggregate(c))
	}},
	{"regr_count(double, double) long", sameAggregate},
	sql("skewness(double) double", "case when var_pop{$1} > 0 then coalesce(skewness{$1} * (count{$1} - 2) / sqrt(count{$1} * (count{$1} - 1.0)), 0) end"),
	sql("kurtosis(double) double", "case when var_pop{$1} > 0 then kurtosis_pop{$1} end"),
	sql("approx_top_k(key, int=5, int=10000)", "list_transform(list_sort(list_transform(coalesce(map_entries(histogram{$1}), []), "+
		"lambda _e: struct_pack(n := -cast(_e.value as bigint), item := _e.key)))[:$2], lambda _e: struct_pack(item := _e.item, count := -_e.n))"),
}

var rankRules = []rule{
	{"row_number rank dense_rank(any...) int", func(c *Call) value { return c.template(c.Name + "{}") }},
	{"percent_rank cume_dist() double", sameAggregate},
	{"ntile(int) int", sameAggregate},
	{"lag lead(any, int=1, any=NULL) $1", func(c *Call) value {
		c.Args[2] = c.Cast(c.Args[2], c.Args[0].Type())
		return sameAggregate(c)
	}},
	{"nth_value(any, int) $1", sameAggregate},
}

var aggregateCall = regexp.MustCompile(`'[^']*'|"[^"]*"|(\w+)\{([^;}]*)(?:; ([^}]*))?\}`)

// template fills in a rule's template with the call's arguments.
func (c *Call) template(template string) value {
	arguments := c.Args
	if strings.Contains(template, "{") {
		template = aggregateCall.ReplaceAllStringFunc(template, func(text string) string {
			m := aggregateCall.FindStringSubmatch(text)
			if m[1] == "" {
				return text
			}
			arguments = append(slices.Clip(arguments), c.Aggregate(m[1], m[2], m[3]))
			return "$" + strconv.Itoa(len(arguments))
		})
	}
	return c.Apply(template, arguments...)
}

// Aggregate calls one of DuckDB's functions with the user's clauses. The arguments, and a further
// condition if any, are templates.
func (c *Call) Aggregate(name, arguments, condition string) value {
	inputs := slices.Concat(c.Args, expr.Map(c.Order, func(o Order) value { return o.Key }))
	spell := func(sql []string, filter, over string) string {
		text := name + "("
		if c.Distinct {
			text += "distinct "
		}
		text += expr.Fill(arguments, sql[:len(c.Args)])
		for i, o := range c.Order {
			text += map[bool]string{true: " order by ", false: ", "}[i == 0] + sql[len(c.Args)+i] + " " + o.Direction
		}
		if c.IgnoreNulls && c.Windowed {
			text += " ignore nulls"
		}
		conditions := slices.DeleteFunc([]string{filter, expr.Fill(condition, sql)}, func(s string) bool { return s == "" })
		text += ")"
		if len(conditions) > 0 {
			text += " filter (where " + strings.Join(conditions, " and ") + ")"
		}
		if c.Windowed {
			return "(" + text + " over (" + over + "))"
		}
		return text
	}
	made := c.Compose(func(sql []string) string { return spell(sql, "", "") }, inputs...)
	made.Traits = expr.Variable | expr.Aggregate
	return made.Respelled(func(sql []string) string { return spell(sql, c.Filter, c.Over) }, inputs...)
}

// keyedIfDistinct makes maps with the same entries one value to DISTINCT.
func (c *Call) keyedIfDistinct() *Call {
	if c.Distinct {
		c.Args = expr.Map(c.Args, c.Key)
	}
	return c
}

func sameAggregate(c *Call) value { return c.template(c.Name + "{$*}") }

func decimalSum(c *Call) value {
	precision, scale := expr.Digits(c.Args[0].Type())
	return c.Plain(c.template("sum{$1}"), expr.Decimal(precision+10, scale))
}

func collecting(template string) builder {
	return func(c *Call) value {
		return c.keyedIfDistinct().template(template).Spanning(c.Args[0].Span).Lazily(func() operator.Type { return c.Args[0].Type() + "[]" })
	}
}

// edge builds first or last.
func edge(name string) builder {
	return func(c *Call) value {
		c.IgnoreNulls = c.IgnoreNulls || len(c.Args) == 2 && c.Constant(c.Args[1], "second argument") == "true"
		if c.IgnoreNulls && !c.Windowed {
			return c.template(name + "{$1; $1 is not null}")
		}
		return c.template(name + "{$1}")
	}
}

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
