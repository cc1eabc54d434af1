package builtin

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

var csvRules = []rule{
	{"from_csv(string, string, map...)", without(2, csvReadOptions, fromCSV)},
	{"to_csv(struct, map...) string", without(1, csvWriteOptions, toCSV)},
	{"schema_of_csv(string, map...) string", schemaOfCSV},
}

func (c *Call) separator(place int) string {
	separator, _ := c.option(place, "sep")
	delimiter, _ := c.option(place, "delimiter")
	return cmp.Or(separator, delimiter, ",")
}

func fromCSV(c *Call) value {
	wanted, ok := c.declaredType(c.Args[1]).Fields()
	if !ok {
		c.Failf("the schema of from_csv lists columns, as in \"a int, b string\"")
	}
	separator := c.separator(2)
	cell := expr.Text(`(?s)("(?:[^"\\]|\\.)*"|.*?)` + regexp.QuoteMeta(separator))
	split := func(text value) value {
		return c.Apply(`list_transform(regexp_extract_all($1 || $2, $3, 1), lambda _c: case when _c like '"%"' `+
			`then regexp_replace(_c[2:-2], '\\(["\\])', '\1', 'g') when _c <> '' then _c end)`, text, expr.Text(separator), cell).Typed(operator.String + "[]")
	}
	at := func(cells value, i int) value {
		text := c.call("get", cells, expr.Int(i))
		if null, ok := c.option(2, "nullValue"); ok {
			return c.ScreenBy("nullif($1, $2)", text, expr.Text(null))
		}
		return text
	}
	read := c.Bind([]value{split(c.Args[0])}, func(all ...value) value {
		members := make([]value, len(wanted))
		for i, field := range wanted {
			members[i] = c.readText(at(all[0], i), field.Type).Named(field.Name)
		}
		return c.Unless(all[0], c.Struct(members...))
	})
	return c.checkRecord(read, func(text, record value) value {
		return c.Bind([]value{split(text)}, func(all ...value) value {
			fields := slices.DeleteFunc(c.Fields(record), func(field value) bool { return field.Name == c.corruptName() })
			tests := []value{c.Apply("len($1) = $2", all[0], expr.Int(len(fields)))}
			for i, field := range fields {
				tests = append(tests, c.Apply("$1 is null or $2 is not null", at(all[0], i), field))
			}
			return c.all(tests)
		})
	})
}

func toCSV(c *Call) value {
	separator := expr.Text(c.separator(1))
	null, _ := c.option(1, "nullValue")
	return c.Let(c.Args[:1], func(v ...value) value {
		cells := expr.Map(c.Fields(v[0]), func(field value) value {
			text := c.writeText(field)
			for _, side := range [][2]string{{"ignoreLeadingWhiteSpace", "ltrim"}, {"ignoreTrailingWhiteSpace", "rtrim"}} {
				if ignore, _ := c.option(1, side[0]); field.Is(expr.String) && !strings.EqualFold(ignore, "false") {
					text = c.ScreenBy(side[1]+"($1, $2)", text, expr.Text(" \t\r\n"))
				}
			}
			return c.Apply(`case when contains($1, $2) or regexp_matches($1, '^$|["\r\n]') then '"' || replace($1, '"', '\"') || '"' else coalesce($1, $3) end`,
				text, separator, expr.Text(null)).Typed(operator.String)
		})
		return c.Unless(v[0], c.call("concat_ws", append([]value{separator}, cells...)...))
	})
}
