package builtin

import (
	"slices"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var lambdaRules = []rule{
	{"transform(array, lambda)", func(c *Call) value {
		each := c.overElements()
		c.Args[1] = each
		return mapping(filling("list_transform($1, $2)"))(c).Spanning(each.Span).Lazily(func() operator.Type { return each.Type() + "[]" })
	}},
	{"filter(array, lambda) $1", func(c *Call) value { return c.Apply("list_filter($1, $2)", c.Args[0], c.overElements()) }},
	{"exists(array, lambda) boolean", func(c *Call) value { return c.call("array_contains", c.call("transform", c.Args...), expr.Bool(true)) }},
	{"forall(array, lambda) boolean", func(c *Call) value {
		return c.Apply("not $1", c.call("array_contains", c.call("transform", c.Args...), expr.Bool(false)))
	}},
	{"aggregate reduce(array, any, lambda)", fold},
	{"aggregate reduce(array, any, lambda, lambda)", func(c *Call) value {
		return c.Let(c.Args[:1], func(array ...value) value {
			folded := c.call(c.Name, array[0], c.Args[1], c.Args[2])
			return c.Unless(array[0], c.Bind([]value{folded}, func(v ...value) value { return c.invoke(3, v...) }))
		})
	}},
	{"zip_with(array, array, lambda)", func(c *Call) value {
		return c.Transform(c.call("arrays_zip", c.Args[0].Named(""), c.Args[1].Named("")), func(pair value) value { return c.invoke(2, c.Fields(pair)...) })
	}},
	{"array_sort(array, lambda) $1", sortBy},
	{"map_filter(map, lambda) $1", func(c *Call) value {
		entries := c.Entries(c.Args[0])
		keep := c.LambdaLike([]value{entries.Element()}, func(p ...value) value { return c.invoke(1, c.Fields(p[0])...) })
		return c.Apply("map_from_entries(list_filter($1, $2))", entries, keep)
	}},
	{"transform_keys(map, lambda)", func(c *Call) value {
		return c.TransformMap(c.Args[0], func(k, v value) (value, value) { return c.invoke(1, k, v), v })
	}},
	{"transform_values(map, lambda)", func(c *Call) value {
		return c.TransformMap(c.Args[0], func(k, v value) (value, value) { return k, c.invoke(1, k, v) })
	}},
	{"map_zip_with(map, map, lambda)", func(c *Call) value {
		return c.Let(c.Args[:2], func(m ...value) value {
			m = c.withCommonKeys(m)
			keys := c.call("array_union", c.call("map_keys", m[0]), c.call("map_keys", m[1]))
			return c.Apply("map_from_entries($1)", c.Transform(keys, func(key value) value {
				return c.Struct(key.Named("key"), c.invoke(2, key, c.call("[]", m[0], key), c.call("[]", m[1], key)).Named("value"))
			}))
		})
	}},
}

// withCommonKeys makes the keys of two maps text, if those of one are.
func (c *Call) withCommonKeys(maps []value) []value {
	first, _, _ := maps[0].Type().Entry()
	second, _, _ := maps[1].Type().Entry()
	if expr.Wider(first, second) != operator.String {
		return maps
	}
	return expr.Map(maps, func(m value) value {
		_, member, _ := m.Type().Entry()
		return c.Cast(m, expr.MapOf(operator.String, member))
	})
}

// invoke is the body of the lambda at an argument's place, for some parameters.
func (c *Call) invoke(place int, parameters ...value) value {
	f := c.Args[place].Function
	if f.Arity != len(parameters) && f.Arity != 0 {
		c.Failf("the lambda of %s takes %d parameters, and this one has %d", c.Name, len(parameters), f.Arity)
	}
	return f.Body(parameters...)
}

// overElements is the second argument as a lambda over each element, and perhaps its index from 0.
func (c *Call) overElements() value {
	like := []value{c.Args[0].Element(), expr.Null().Typed(operator.BigInt)}
	return c.LambdaLike(like[:min(max(c.Args[1].Function.Arity, 1), 2)], func(p ...value) value {
		if len(p) == 2 {
			return c.invoke(1, p[0], c.Plain(c.Apply("$1 - 1", p[1]), operator.Integer))
		}
		return c.invoke(1, p...)
	})
}

// fold puts the start and each element in a struct of one type, as DuckDB wants them alike.
func fold(c *Call) value {
	start := c.Args[1]
	slot := func(sum, next value) value { return c.Struct(sum.Named("sum"), next.Named("next")) }
	noSum, noNext := c.Cast(expr.Null(), start.Type()), c.Cast(expr.Null(), c.Args[0].Element().Type())
	first := slot(start, noNext)
	step := c.Lambda([]operator.Type{first.Type(), first.Type()}, func(p ...value) value {
		sum := c.invoke(2, c.Fields(p[0])[0], c.Fields(p[1])[1])
		if expr.Wider(start.Type(), sum.Type()) != start.Type() && sum.Kind()|start.Kind() != expr.Fixed {
			c.Failf("the lambda of %s gives %s, and the start is %s; cast the start to that type", c.Name, sum.Type().Spark(), start.Type().Spark())
		}
		if sum.Is(expr.Record) && !sameNames(sum, start) { // DuckDB casts by name, and Spark by position
			sum = c.Cast(sum, start.Type())
		}
		return slot(c.Accumulated(c.Plain(sum, start.Type())), noNext)
	})
	slots := c.Transform(c.Args[0], func(x value) value { return slot(noSum, x) })
	return c.Apply("struct_extract(list_reduce($1, $2, $3), 'sum')", slots, step, first).Like(start)
}

func sameNames(a, b value) bool {
	x, _ := a.Type().Fields()
	y, _ := b.Type().Fields()
	return slices.Equal(x.Names(), y.Names())
}

// sortBy ranks each element by how many the comparator puts before it.
func sortBy(c *Call) value {
	return c.Let(c.Args[:1], func(array ...value) value {
		ranks := c.Transform(array[0], func(x value) value {
			return c.Apply("list_sum($1)", c.Transform(array[0], func(y value) value { return c.Apply("cast($1 < 0 as integer)", c.invoke(1, y, x)) }))
		})
		return c.Apply("list_select($1, list_grade_up($2))", array[0], ranks)
	})
}
