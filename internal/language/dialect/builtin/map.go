package builtin

import (
	"cmp"
	"strconv"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var mapRules = []rule{
	{"map(any...)", makeMap},
	sql("map_from_arrays(array, array)", "map($1, $2)"),
	{"map_from_entries(array)", func(c *Call) value {
		return c.Apply("map_from_entries($1)", c.ScreenBy("case when list_count($1) = len($1) then $1 end", c.Args[0]))
	}},
	{"map_keys(map)", same},
	{"map_values(map)", func(c *Call) value { return same(c).Spanning(c.Args[0].Span) }},
	{"map_entries(map)", func(c *Call) value { return c.Entries(c.Args[0]) }},
	{"[] element_at try_element_at(map!, any)", func(c *Call) value {
		_, member, _ := c.Args[0].Type().Entry()
		return c.byKey("map_extract_value($1, $2)").Typed(member).Spanning(c.Args[0].Span)
	}},
	{"map_contains_key(map, any) boolean", func(c *Call) value { return c.byKey("map_contains($1, $2)") }},
	sql("map_concat()", "map()"),
	{"map_concat(T, T...) T", func(c *Call) value {
		return c.Apply("map_from_entries($1)", c.Compose(balanced, expr.Map(c.Args, c.Entries)...))
	}},
	{"[](struct, string!)", func(c *Call) value { return c.Member(c.Args[0], c.Constant(c.Args[1], "field")) }},
	{"struct(any...)", func(c *Call) value {
		for i := range c.Args {
			c.Args[i].Name = cmp.Or(c.Args[i].Name, "col"+strconv.Itoa(i+1))
		}
		return c.Struct(c.Args...)
	}},
	{"named_struct(any...)", func(c *Call) value {
		names, members := c.pairs()
		for i, name := range names {
			members[i].Name = c.Constant(name, "field's name")
		}
		return c.Struct(members...)
	}},
}

func (c *Call) pairs() (keys, values []value) {
	if len(c.Args)%2 != 0 {
		c.Failf("%s takes keys and values in turn, and its last key has no value", c.Name)
	}
	for i := 0; i < len(c.Args); i += 2 {
		keys, values = append(keys, c.Args[i]), append(values, c.Args[i+1])
	}
	return keys, values
}

func makeMap(c *Call) value {
	keys, values := c.pairs()
	k, v := c.call("array", keys...), c.call("array", values...)
	return c.Apply("map($1, $2)", k, v).Spanning(v.Span).Lazily(func() operator.Type { return expr.MapOf(k.Element().Type(), v.Element().Type()) })
}

func (c *Call) byKey(template string) value {
	key, _, _ := c.Args[0].Type().Entry()
	if expr.KindOf(key) != expr.Void && (expr.KindOf(key)|c.Args[1].Kind())&^expr.Numeric != 0 {
		c.Args[1] = c.Cast(c.Args[1], key)
	}
	return c.template(template)
}

// Member is e.name: a field of a struct, that field of each struct of an array, or an entry of a map.
func (c *Call) Member(e value, name string) value {
	switch e.Kind() {
	case expr.Record:
		known, _ := e.Type().Fields()
		field, ok := known.Find(name)
		if !ok {
			c.Failf("unknown field %s; %s", name, operator.Suggest(name, known.Names()))
		}
		return c.Field(e, field).Named(name)
	case expr.Array:
		return c.Transform(e, func(x value) value { return c.Member(x, name) }).Named(name)
	case expr.Mapping:
		return c.call("[]", e, expr.Text(name)).Named(name)
	}
	if e.Type() != "JSON" && !e.Is(expr.Other) {
		c.Failf("%s has no field %s; only a struct, a map or an array of structs has", e.Type().Spark(), name)
	}
	return c.Apply("($1)."+operator.Ident(name), e).Named(name)
}
