package builtin

import (
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

// nativeLimits are for DuckDB's own functions, by their names and their least number of arguments.
var nativeLimits = []struct {
	names     string
	arguments int
	limited   func(builder) builder
}{
	{"range generate_series", 1, func(b builder) builder { return elementLimit.on(0, seriesLength, b) }},
	{"repeat", 2, func(b builder) builder { return byteLimit.on(0, copies, b) }},
	{"list_resize array_resize", 2, func(b builder) builder {
		filled := func(c *Call, v ...value) value {
			if len(v) < 3 {
				return expr.Int(0)
			}
			return copies(c, v[2], v[1])
		}
		return elementLimit.on(1, sized("try_cast($2 as double)"), byteLimit.on(1, filled, b))
	}},
	{"list_select array_select", 2, func(b builder) builder {
		return byteLimit.on(1, func(c *Call, v ...value) value {
			return c.Apply("list_sum(list_select($1, $2))", c.Transform(v[0], c.bytesOf), v[1])
		}, b)
	}},
	{"bitstring", 2, func(b builder) builder { return byteLimit.on(0, sized("try_cast($2 as double)"), b) }},
	{"lpad rpad", 3, func(b builder) builder { return byteLimit.on(0, padding, b) }},
	{"regexp_replace", 3, replacingMatches},
	{"array_to_string", 2, func(b builder) builder { return repeating(1, "len($1)", b) }},
	{"list_aggregate list_aggr array_aggregate array_aggr aggregate", 3, func(b builder) builder {
		return func(c *Call) value {
			if !c.Args[2].Is(expr.String) {
				return b(c)
			}
			return repeating(2, "len($1)", b)(c)
		}
	}},
	{"list_transform array_transform list_apply array_apply apply", 2, mapping},
	{"format", 1, func(b builder) builder { return byteLimit.on(0, formatSize, b) }},
}

// LimitNative builds a call of one of DuckDB's functions, within the limits on one value.
func (c *Call) LimitNative(named bool, build func(*Call) value) value {
	for _, known := range nativeLimits {
		if !strings.Contains(" "+known.names+" ", " "+c.Name+" ") || len(c.Args) < known.arguments {
			continue
		}
		if named {
			c.Failf("%s takes its arguments by position", c.Name)
		}
		return known.limited(build)(c)
	}
	return build(c)
}

// formatSize adds up the widths of a format of DuckDB's, those that arguments give too, and the
// longest text for each field.
func formatSize(c *Call, v ...value) value {
	widths, texts := []value{expr.Int(0)}, []value{expr.Int(0)}
	format, isLiteral := v[0].Value()
	for _, argument := range v[1:] {
		if argument.Is(expr.Integral) && (!isLiteral || strings.Contains(format, ":")) {
			widths = append(widths, c.Plain(argument, operator.Double))
		} else if argument.Is(expr.String) && (!isLiteral || strings.Count(format, "{") >= len(v)) {
			texts = append(texts, c.bytesOf(argument))
		}
	}
	return c.Apply(`coalesce(list_sum(list_transform(regexp_extract_all(array_to_string(regexp_extract_all($1, '\{[^{}]*'), ' '), '\d+'), lambda _d: cast(_d as double))), 0) + `+
		`len(regexp_extract_all($1, '\{[^{}]*:[^{}]*\{')) * $2 + len(regexp_extract_all($1, '\{')) * $3`, v[0], c.Apply("greatest($*)", widths...), c.Apply("greatest($*)", texts...))
}
