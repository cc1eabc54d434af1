package builtin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var conditionRules = []rule{
	sql("coalesce ifnull nvl(T, T...) T", "coalesce($*)"),
	sql("if iff(any, T, T) T", "case when $1 then $2 else $3 end"),
	sql("nvl2(any, T, T) T", "case when $1 is not null then $2 else $3 end"),
	{"nullif(any, any) $1", func(c *Call) value {
		return c.Let(c.Args, func(v ...value) value {
			return c.Apply("case when $1 then null else $2 end", c.call("=", v...), v[0])
		})
	}},
	{"nullifzero(string!)", func(c *Call) value { return c.call("nullif", c.Args[0].Declared(), expr.Int(0)) }},
	sql("nullifzero(number) $1", "case when $1 <> 0 then $1 end"),
	{"zeroifnull(any)", func(c *Call) value { return c.call("coalesce", c.Args[0], expr.Int(0)) }},
	sql("nanvl(double, double) double", "case when isnan($1) then $2 else $1 end"),
	sql("isnan(double) boolean", "coalesce(isnan($1), false)"),
	sql("isnull(any) boolean", "$1 is null"),
	sql("isnotnull(any) boolean", "$1 is not null"),
	{"greatest least(T, T...) T", func(c *Call) value {
		if c.Args[0].Is(expr.Array | expr.Record) {
			return c.call(map[string]string{"greatest": "array_max", "least": "array_min"}[c.Name], c.call("array", c.Args...))
		}
		return same(c)
	}},
	{"when(any, any, any...)", func(c *Call) value { return c.choose(c.Args) }},
	{"case(any, any, any, any...)", matching("=")},
	{"decode(any, any, any, any...)", matching("<=>")},
	sql("raise_error(string)", "error($1)"),
	sql("assert_true(boolean, string='assert_true failed')", "case when $1 then null else error($2) end"),
	{"boolean tinyint smallint int bigint float double decimal string binary date timestamp(any)", func(c *Call) value {
		t, err := operator.ParseType(c.Name)
		c.Must(err)
		return c.Cast(c.Args[0], t)
	}},
	{"typeof(any) string", func(c *Call) value {
		switch e := c.Args[0]; {
		case e.Span.To != 0:
			return expr.Text(strings.Replace(e.Type().Spark(), "interval", "interval "+e.Span.String(), 1))
		case e.Is(expr.Time):
			return expr.Text("time(6)")
		}
		return expr.Text(c.Args[0].Type().Spark())
	}},
	{"uuid() string", volatile("cast(uuid() as varchar)")},
	sql("current_database current_schema() string", "'default'"),
	sql("current_catalog() string", "'spark_catalog'"),
	sql("spark_partition_id() int", "0"),
	{"monotonically_increasing_id() long", volatile("row_number() over () - 1")},
}

func volatile(template string) builder {
	return func(c *Call) value {
		made := c.template(template)
		made.Traits |= expr.Once
		return made
	}
}

// choose builds a CASE of conditions and results in turn, and perhaps a last result.
func (c *Call) choose(items []value) value {
	items = slices.Clone(items)
	if len(items)%2 == 0 {
		items = append(items, expr.Null())
	}
	var results []value
	for i := 1; i <= len(items); i += 2 {
		results = append(results, items[min(i, len(items)-1)])
	}
	results, common := c.Unify(results...)
	var template strings.Builder
	for i, result := range results[:len(results)-1] {
		items[2*i+1] = result
		fmt.Fprintf(&template, " when $%d then $%d", 2*i+1, 2*i+2)
	}
	items[len(items)-1] = results[len(results)-1]
	return c.Apply(fmt.Sprintf("case%s else $%d end", &template, len(items)), items...).Typed(common).Spanning(results[0].Span)
}

// matching builds a CASE that compares its first argument with every second one after it.
func matching(comparison string) builder {
	return func(c *Call) value {
		build := func(subject ...value) value {
			items := slices.Clone(c.Args[1:])
			for i := 0; i+1 < len(items); i += 2 {
				items[i] = c.call(comparison, subject[0], items[i])
			}
			return c.choose(items)
		}
		// The branches stay unevaluated until chosen, so only the subject can be bound, and only if they can enter a lambda.
		if slices.ContainsFunc(c.Args[1:], func(e value) bool { return e.Traits&expr.Once != 0 }) {
			return build(c.Args[0])
		}
		return c.Let(c.Args[:1], build)
	}
}
