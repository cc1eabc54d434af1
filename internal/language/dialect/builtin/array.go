package builtin

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var arrayRules = []rule{
	{"array(T...)", func(c *Call) value {
		made := c.template("list_value($*)")
		if common := expr.Common(c.Args); common != "" {
			return made.Typed(common + "[]").Spanning(expr.CommonSpan(c.Args...))
		}
		return made
	}},
	sql("size cardinality(map!) int", "coalesce(cast(cardinality($1) as bigint), -1)"),
	sql("size cardinality(array) int", "coalesce(len($1), -1)"),
	sql("array_size(array) int", "len($1)"),
	{"[] get(array, long)", element("$1[case when $2 >= 0 then $2 + 1 end]")},
	{"element_at try_element_at(array, long)", element("$1[case when $2 = 0 then error('element_at counts from 1, or from -1 at the end') else $2 end]")},
	{"array_min array_max(array)", extreme},
	comparing("array_contains(T[], T) boolean", "case when list_contains($1, $2) then true when list_count($1) = len($1) and $2 is not null then false end"),
	comparing("array_position(T[], T) long?", "coalesce(list_position($1, $2), 0)"),
	comparing("arrays_overlap(T[], T[]) boolean?", `case when list_has_any($1, $2) then true `+
		`when len($1) = 0 or len($2) = 0 or list_count($1) + list_count($2) = len($1) + len($2) then false end`),
	comparing("array_distinct(array) $1", distinct("$1", "true")),
	comparing("array_union(T[], T[]) $1", "invoke(lambda _all: "+distinct("_all", "true")+", $1 || $2)"),
	comparing("array_intersect(T[], T[]) $1?", distinct("$1", "list_position($2, _x) is not null")),
	comparing("array_except(T[], T[]) $1?", distinct("$1", "list_position($2, _x) is null")),
	comparing("array_remove(T[], T) $1?", "list_filter($1, lambda _x: _x is distinct from $2)"),
	sql("array_compact(array) $1", "list_filter($1, lambda _x: _x is not null)"),
	sql("array_append(T[], T) $1", "$1 || [$2]"),
	sql("array_prepend(T[], T) $1", "[$2] || $1"),
	{"array_insert(T[], int, T) $1", elementLimit.on(1, sized("abs(cast($2 as bigint))"), filling(`case when $1 is null then null when $2 = 0 then error('array_insert counts from 1, or from -1 at the end') `+
		`when $2 > 0 then list_resize($1, $2 - 1) || [$3] || $1[$2:] when -$2 > len($1) then list_resize([$3], -$2 - len($1)) || $1 `+
		`else $1[:len($1) + $2 + 1] || [$3] || $1[len($1) + $2 + 2:] end`))},
	{"array_repeat(any, int)", elementLimit.on(1, sized("$2"), byteLimit.on(1, copies, filling("list_transform(range($2), lambda _i: $1)")))},
	{"array_join(strings, string) string", joinArray},
	{"array_join(strings, string, string) string?", repeating(2, "len($1) - list_count($1)", func(c *Call) value {
		c.Args = []value{c.template("list_transform($1, lambda _x: coalesce(_x, $3))").Like(c.Args[0]), c.Args[1]}
		return joinArray(c)
	})},
	{"concat ||(T[], T[]...) $1", chain},
	sql("flatten(array)", "case when list_count($1) = len($1) then flatten($1) end"),
	sql("reverse(array) $1", "$1[:-:-1]"),
	sql("slice(array, int, int) $1?", `case when $2 = 0 or $3 < 0 then error('slice counts from 1, or from -1 at the end, and takes no negative length') `+
		`when -$2 > len($1) then $1[:0] else $1[$2:][:$3] end`),
	{"sort_array(array, boolean#=true) $1", func(c *Call) value {
		if c.Constant(c.Args[1], "direction") == "true" {
			return c.sorted("'asc', 'nulls first'")
		}
		return c.sorted("'desc', 'nulls last'")
	}},
	{"array_sort(array) $1", func(c *Call) value { return c.sorted("'asc', 'nulls last'") }},
	{"shuffle(array, any...) $1", volatile("list_select($1, list_grade_up(list_transform($1, lambda _x: random())))")},
	{"arrays_zip(array, array...)?", zip},
	// Byzer's vectors are arrays of doubles.
	{"vec_dense vec_array(array)", func(c *Call) value { return c.Cast(c.Args[0], operator.Double+"[]") }},
	sql("vec_argmax(array) int", "list_position($1, list_max($1)) - 1"),
	{"sequence(T, T)", elementLimit.on(0, seriesLength, sequence)},
	{"sequence(T, T, any)", elementLimit.on(0, seriesLength, sequence)},
}

// comparing is a rule that tells elements apart.
func comparing(signature, template string) rule {
	return rule{signature, func(c *Call) value { return c.Apply(template, expr.Map(c.Args, c.Key)...) }}
}

var joinArray = repeating(1, "len($1)", func(c *Call) value { return c.JoinTexts(c.Args[0], c.Args[1]) })

// distinct keeps the first of equal elements _x, where they meet a condition.
func distinct(array, condition string) string {
	return "list_filter(" + array + ", lambda _x, _i: list_position(" + array + ", _x) = _i and " + condition + ")"
}

func element(template string) builder {
	return func(c *Call) value { return c.template(template).Like(c.Args[0].Element()) }
}

func (c *Call) sorted(order string) value {
	if !c.Args[0].Element().Is(expr.Nested) {
		return c.template("list_sort($1, " + order + ")")
	}
	return c.Let(c.Args[:1], func(array ...value) value {
		return c.Apply("list_select($1, list_grade_up($2, "+order+"))", array[0], c.Transform(array[0], c.SortKey))
	})
}

func extreme(c *Call) value {
	kind, order := "min", "'asc', 'nulls last'"
	if c.Name == "array_max" {
		kind, order = "max", "'desc', 'nulls last'"
	}
	if t := c.Args[0].Element().Type(); expr.KindOf(t)&expr.Nested != 0 {
		return c.Apply("$1[1]", c.sorted(order)).Typed(t)
	}
	return element("list_" + kind + "($1)")(c)
}

func zip(c *Call) value {
	return c.Transform(c.Apply("range(1, greatest("+lengths(len(c.Args))+") + 1)", c.Args...).Typed(operator.BigInt+"[]"), func(i value) value {
		members := make([]value, len(c.Args))
		for n, array := range c.Args {
			members[n] = c.Apply("$1[$2]", array, i).Like(array.Element()).Named(cmp.Or(array.Name, strconv.Itoa(n)))
		}
		return c.Struct(members...)
	})
}

func lengths(n int) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = "len($" + strconv.Itoa(i+1) + ")"
	}
	return strings.Join(parts, ", ")
}

// sequence adds multiples of the step to the start, so that months keep their day.
func sequence(c *Call) value {
	start, step := c.Args[0], "$3"
	if len(c.Args) == 2 {
		step = "case when $1 <= $2 then 1 else -1 end"
		if start.Is(expr.Instant) {
			step = "to_days(" + step + ")"
		}
	}
	series := "generate_series($1, $2, " + step + ")"
	if start.Is(expr.Instant) {
		series = "list_filter(list_transform(range(len(" + series + ")), lambda _i: $1 + " + step + " * _i), lambda _t: _t between least($1, $2) and greatest($1, $2))"
	}
	return c.Plain(c.template(series), start.Type()+"[]")
}
