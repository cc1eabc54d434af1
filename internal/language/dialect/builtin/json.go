package builtin

import (
	"regexp"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

const jsonType operator.Type = "JSON"

var jsonRules = []rule{
	{"get_json_object(string, string) string", lenient(jsonAt)},
	{"json_array_length(string) int", ofJSON("case when try(json_type($1)) = 'ARRAY' then json_array_length($1) end")},
	{"json_object_keys(string) strings", ofJSON("case when try(json_type($1)) = 'OBJECT' then json_keys($1) end")},
	{"from_json(string, string, map...)", without(2, jsonReadOptions, lenient(fromJSON))},
	{"to_json(any, map...) string", without(1, jsonWriteOptions, func(c *Call) value { return c.writeJSON(c.Args[0]) })},
	{"schema_of_json(string, map...) string", without(1, jsonSchemaOptions, schemaOfJSON)},
	sql("parse_json(string)", "json($1)"),
	sql("try_parse_json(string)", "try(json($1))"),
	sql("is_variant_null(string) boolean", "coalesce(json_type($1) = 'NULL', false)"),
	{"variant_get try_variant_get(string, string, string)", func(c *Call) value {
		to, text := c.declaredType(c.Args[2]), c.call("get_json_object", c.Args[:2]...)
		if expr.KindOf(to)&expr.Nested != 0 {
			return c.call("from_json", text, c.Args[2])
		}
		return c.Cast(text, to)
	}},
}

// lenient lets the first argument have its strings in single quotes, as Spark does, if none is in double quotes.
func lenient(build builder) builder {
	return func(c *Call) value {
		c.Args[0] = c.Apply(requoted, c.Args[0]).Typed(operator.String)
		return build(c)
	}
}

const requoted = `case when contains($1, '"') then $1 else replace($1, '''', '"') end`

// ofJSON fills in a template with a text that may have single quotes.
func ofJSON(template string) builder {
	return func(c *Call) value { return c.Apply(template, c.ScreenBy(requoted, c.Args[0])) }
}

// pointer is a template for the JSON pointer to a key.
func pointer(key string) string {
	return "'/' || replace(replace(" + key + ", '~', '~0'), '/', '~1')"
}

var pathStep = regexp.MustCompile(`^(?:\[(\d+|\*)\]|\['([^']*)'\]|\.([^.\[]+))`)

// jsonPath spells a path as DuckDB does, if Spark can read it.
func jsonPath(path string) (string, bool) {
	rest, ok := strings.CutPrefix(path, "$")
	for path = "$"; ok && rest != ""; {
		m := pathStep.FindStringSubmatch(rest)
		switch {
		case m == nil, m[2]+m[3] == "*": // Spark takes any element, but not any field
			return "", false
		case m[1] != "":
			path += m[0]
		default:
			path += `."` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(m[2]+m[3]) + `"`
		}
		rest = rest[len(m[0]):]
	}
	return path, ok
}

func jsonAt(c *Call) value {
	text, isLiteral := c.Args[1].Value()
	if !isLiteral {
		return c.template(`case when $2 like '$%' then try(json_extract_string($1, regexp_replace($2, '\[''([^'']*)''\]', '."\1"', 'g'))) end`)
	}
	path, ok := jsonPath(text)
	switch {
	case !ok:
		return c.Cast(expr.Null(), operator.String)
	case strings.Contains(path, "[*]"):
		return c.Apply("invoke(lambda _all: cast(case when len(_all) = 1 then _all[1] when len(_all) > 1 then to_json(_all) end as varchar), try(json_extract($1, $2)))", c.Args[0], expr.Text(path))
	}
	return c.Apply("try(json_extract_string($1, $2))", c.Args[0], expr.Text(path))
}

// fromJSON gives a struct of NULLs for text that is not JSON, and takes one object for an array of one.
func fromJSON(c *Call) value {
	to := c.declaredType(c.Args[1])
	template := "try_cast($1 as json)"
	if element, _ := to.Element(); expr.KindOf(element) == expr.Record {
		template = "try_cast(case when ltrim($1) like '{%' then '[' || $1 || ']' else $1 end as json)"
	} else if expr.KindOf(to) == expr.Record {
		template = "case when try(json_type($1)) = 'OBJECT' then cast($1 as json) when trim($1) <> '' then cast('{}' as json) end"
	}
	return c.checkRecord(c.readJSON(c.Apply(template, c.Args[0]).Typed(jsonType), to), func(text, _ value) value {
		whole := c.ScreenBy("case when json_valid($2) then $1 end", c.Apply(template, text).Typed(jsonType), text)
		return c.Apply("trim($1) = '' or $2 is not null and $3 and $4", text, whole, c.fitsJSON(whole, to), c.Apply(outermost(to), text))
	})
}

// readJSON is NULL where a value is of another sort than its type: Spark reads neither "1" nor 1.5 as an int.
func (c *Call) readJSON(json value, to operator.Type) value {
	where := func(sorts string, read func(json value) value) value {
		return c.Let([]value{json}, func(j ...value) value {
			return c.Apply("case when json_type($1) in ("+sorts+") then $2 end", j[0], read(j[0])).Typed(to)
		})
	}
	text := func(j value) value { return c.Apply("json_extract_string($1, '$')", j).Typed(operator.String) }
	plain := func(j value) value { return c.Apply("try_cast($1 as "+string(to)+")", text(j)) }
	switch expr.KindOf(to) {
	case expr.Record:
		return where("'OBJECT'", func(j value) value { return c.readObject(j, to) })
	case expr.Array:
		element, _ := to.Element()
		return where("'ARRAY'", func(j value) value {
			return c.readArray(j, element)
		})
	case expr.Mapping:
		key, member, _ := to.Entry()
		return where("'OBJECT'", func(j value) value {
			read := c.TransformMap(c.Plain(j, expr.MapOf(operator.String, jsonType)), func(k, v value) (value, value) { return c.Cast(k, key), c.readJSON(v, member) })
			if member == operator.String { // any value fits
				return read
			}
			return c.ScreenBy(`case when list_count(map_values($1)) = cardinality($1) or list_count(map_values($1)) = `+
				`len(list_filter(json_type($2, '$.*'), lambda _t: _t <> 'NULL')) then $1 end`, read, j)
		})
	case expr.Integral:
		return where("'BIGINT', 'UBIGINT'", plain)
	case expr.Floating:
		return c.ScreenBy(`coalesce($1, case when json_type($2) = 'VARCHAR' then try_cast(regexp_extract(json_extract_string($2, '$'), '^(NaN|[+-]?Infinity|[+-]INF)$') as `+string(to)+") end)",
			where("'BIGINT', 'UBIGINT', 'DOUBLE'", plain), json)
	case expr.Boolean:
		return where("'BOOLEAN'", plain)
	case expr.Binary:
		return c.Apply("try(from_base64($1))", text(json)).Typed(to)
	case expr.Timestamp:
		return c.Let([]value{json}, func(j ...value) value {
			return c.call("coalesce", c.Cast(c.readJSON(j[0], operator.BigInt), to), c.readText(text(j[0]), to))
		})
	default:
		return c.readText(text(json), to)
	}
}

// readArray is NULL as a whole if an element does not fit.
func (c *Call) readArray(json value, element operator.Type) value {
	return c.Bind([]value{c.Apply("cast(json_extract($1, '$[*]') as json[])", json).Typed(jsonType + "[]")}, func(all ...value) value {
		read := c.Transform(all[0], func(x value) value { return c.readJSON(x, element) })
		return c.Apply("case when list_count($1) = len(list_filter($2, lambda _x: json_type(_x) <> 'NULL')) then $1 end", read, all[0]).Like(read)
	})
}

// readObject finds all fields in one reading of the text.
func (c *Call) readObject(json value, to operator.Type) value {
	wanted, _ := to.Fields()
	paths := expr.Map(wanted, func(field operator.Column) value {
		return expr.Text("/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(field.Name))
	})
	found := c.Apply("json_extract($1, $2)", json, c.call("array", paths...)).Typed(jsonType + "[]")
	return c.Bind([]value{found}, func(all ...value) value {
		members := make([]value, len(wanted))
		for i, field := range wanted {
			members[i] = c.readJSON(c.Apply("$1[$2]", all[0], expr.Int(i+1)).Typed(jsonType), field.Type).Named(field.Name)
		}
		return c.Struct(members...)
	})
}

var timeOptions = map[expr.Kind]string{expr.Date: "dateFormat", expr.Timestamp: "timestampFormat"}

// readText casts a field's text, by the pattern in the options if there is one for its type.
func (c *Call) readText(text value, to operator.Type) value {
	if key, ok := timeOptions[expr.KindOf(to)]; ok {
		if pattern, ok := c.option(2, key); ok {
			return c.Cast(c.call("to_timestamp", text, expr.Text(pattern)), to)
		}
	}
	return c.TryCast(text, to)
}

// writeText is a value's text in JSON or CSV.
func (c *Call) writeText(e value) value {
	if !e.Is(expr.Instant) {
		return c.Cast(e, operator.String)
	}
	pattern, ok := c.option(1, timeOptions[e.Kind()])
	if !ok {
		pattern = "yyyy-MM-dd" + map[operator.Type]string{operator.Timestamp: "'T'HH:mm:ss.SSSXXX", operator.LocalTimestamp: "'T'HH:mm:ss.SSS"}[e.Type()]
	}
	return c.call("date_format", e, expr.Text(pattern))
}

// writeJSON is NULL for NULL, which a struct leaves out.
func (c *Call) writeJSON(e value) value {
	text := func(template string, parts ...value) value { return c.Apply(template, parts...).Typed(operator.String) }
	quoted := func(e value) value { return text("cast(to_json($1) as varchar)", e) }
	member := func(e value) value { return text("coalesce($1, 'null')", c.writeJSON(e)) }
	switch e.Kind() {
	case expr.Record:
		write := c.writeJSON
		if ignore, _ := c.option(1, "ignoreNullFields"); strings.EqualFold(ignore, "false") {
			write = member
		}
		return c.Let([]value{e}, func(v ...value) value {
			members := expr.Map(c.Fields(v[0]), func(field value) value { return text("$1 || ':' || $2", quoted(expr.Text(field.Name)), write(field)) })
			return c.Unless(v[0], text("'{' || concat_ws(',', $*) || '}'", members...))
		})
	case expr.Array:
		return text("'[' || $1 || ']'", c.JoinTexts(c.Transform(e, member), expr.Text(",")))
	case expr.Mapping:
		return text("'{' || $1 || '}'", c.JoinTexts(c.Transform(c.Entries(e), func(entry value) value {
			pair := c.Fields(entry)
			key := c.writeText(pair[0])
			if pair[0].Is(expr.Record) {
				key = text("'[' || concat_ws(',', $*) || ']'", expr.Map(c.Fields(pair[0]), func(e value) value { return text("coalesce($1, 'null')", c.writeText(e)) })...)
			}
			return text("$1 || ':' || $2", quoted(key), member(pair[1]))
		}), expr.Text(",")))
	case expr.Floating:
		return text(`regexp_replace($1, '.*[Ny]$', '"\0"')`, c.writeText(e))
	case expr.Binary:
		return quoted(text("to_base64($1)", e))
	case expr.Integral, expr.Fixed, expr.Boolean, expr.Void:
		return c.writeText(e)
	}
	if e.Type() == jsonType {
		return c.writeText(e)
	}
	return quoted(c.writeText(e))
}
