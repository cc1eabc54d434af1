package builtin

import (
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A generator gives an array with an element for each row. If the array has a name, its elements
// are the one column of that name; otherwise they are structs, with a field for each column.
var generatorRules = []rule{
	{"explode explode_outer(map!) rows", generating(func(c *Call) value { return c.Entries(c.Args[0]) })},
	{"explode explode_outer(array) rows", generating(func(c *Call) value { return c.Args[0].Named("col") })},
	{"posexplode posexplode_outer(map!) rows", generating(func(c *Call) value { return c.numbered(c.Entries(c.Args[0]), c.Fields) })},
	{"posexplode posexplode_outer(array) rows", generating(func(c *Call) value {
		return c.numbered(c.Args[0], func(x value) []value { return []value{x.Named("col")} })
	})},
	{"inline inline_outer(array) rows", generating(func(c *Call) value {
		if !c.Args[0].Element().Is(expr.Record) {
			c.Failf("%s takes an array of structs, not %s; use explode", c.Name, c.Args[0].Type().Spark())
		}
		return c.Args[0].Named("")
	})},
	{"json_tuple(string, string, string...) rows", lenient(jsonTuple)},
	{"stack(int, any, any...) rows", stack},
}

func generating(rows builder) builder {
	return func(c *Call) value {
		if strings.HasSuffix(c.Name, "_outer") {
			return Outer(c.Builder, rows(c))
		}
		return rows(c)
	}
}

// Outer gives a generator one row of NULLs where it has none.
func Outer(b *expr.Builder, rows value) value {
	return b.Apply("case when len($1) > 0 then $1 else [null] end", rows).Like(rows).Named(rows.Name)
}

func (c *Call) numbered(array value, columns func(value) []value) value {
	each := c.LambdaLike([]value{array.Element(), expr.Null().Typed(operator.BigInt)}, func(p ...value) value {
		position := c.Plain(c.Apply("$1 - 1", p[1]), operator.Integer).Named("pos")
		return c.Struct(append([]value{position}, columns(p[0])...)...)
	})
	return c.Apply("list_transform($1, $2)", array, each).Typed(each.Type() + "[]").Spanning(each.Span)
}

func jsonTuple(c *Call) value {
	return c.Let(c.Args, func(v ...value) value {
		members := make([]value, len(v)-1)
		for i, key := range v[1:] {
			members[i] = c.Apply("try(json_extract_string($1, "+pointer("$2")+"))", v[0], key).Typed(operator.String).Named("c" + strconv.Itoa(i))
		}
		return c.call("array", c.Struct(members...))
	})
}

func stack(c *Call) value {
	const most = 10000
	cells, height := c.Args[1:], c.ConstantInt(c.Args[0], "number of rows")
	if height < 1 || height > most {
		c.Failf("stack makes 1 to %d rows", most)
	}
	width := (len(cells) + height - 1) / height
	rows := make([]value, height)
	for y := range rows {
		row := make([]value, width)
		for x := range row {
			row[x] = expr.Null()
			if y*width+x < len(cells) {
				row[x] = cells[y*width+x]
			}
			row[x].Name = "col" + strconv.Itoa(x)
		}
		rows[y] = c.Struct(row...)
	}
	return c.call("array", rows...)
}
