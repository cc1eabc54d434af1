package builtin

import (
	"cmp"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

// option is a constant entry of the map of options at an argument's place, if there is one.
func (c *Call) option(place int, key string) (string, bool) {
	if place >= len(c.Args) {
		return "", false
	}
	if c.Args[place].Traits != 0 {
		c.Failf("the options of %s must be a map of constants", c.Name)
	}
	return c.Evaluate(c.Apply("list_filter(map_entries($1), lambda _e: lower(_e.key) = lower($2))[1].value", c.Args[place], expr.Text(key)))
}

// declaredType reads a constant that spells a type, or the fields of a struct.
func (c *Call) declaredType(e value) operator.Type {
	text := c.Constant(e, "schema")
	if t, err := operator.ParseType(text); err == nil {
		return t
	}
	schema, err := operator.ParseSchema(text)
	c.Must(err)
	return schema.Struct()
}

// Options of Spark's that would change an answer and have no effect here, each with its default.
const (
	jsonReadOptions = "timeZone timestampNTZFormat allowComments=false allowUnquotedFieldNames=false allowNumericLeadingZeros=false " +
		"allowBackslashEscapingAnyCharacter=false allowUnquotedControlChars=false"
	jsonWriteOptions  = "timeZone timestampNTZFormat pretty=false"
	jsonSchemaOptions = "inferTimestamp=false dropFieldIfAllNull=false"
	csvReadOptions    = `timeZone timestampNTZFormat quote=" escape=\ ignoreLeadingWhiteSpace=false ignoreTrailingWhiteSpace=false`
	csvWriteOptions   = `timeZone timestampNTZFormat quote=" escape=\ quoteAll=false emptyValue`
)

// without refuses some options in the map at an argument's place, unless they have their defaults.
func without(place int, options string, build builder) builder {
	return func(c *Call) value {
		for option := range strings.FieldsSeq(options) {
			key, usual, _ := strings.Cut(option, "=")
			given, ok := c.option(place, key)
			if ok && key == "timeZone" {
				usual, _ = c.Evaluate(c.call("current_timezone"))
			}
			if ok && !strings.EqualFold(given, usual) {
				c.Failf("%s does not support the option %s with the value %q", c.Name, key, given)
			}
		}
		return build(c)
	}
}

// corruptName is the field in which from_json and from_csv keep a text that does not fit its schema.
func (c *Call) corruptName() string {
	name, _ := c.option(2, "columnNameOfCorruptRecord")
	return cmp.Or(name, "_corrupt_record")
}

// checkRecord fails on a text that does not fit under mode FAILFAST, or else keeps it in the record's field for that, if there is one.
func (c *Call) checkRecord(read value, fits func(text, record value) value) value {
	mode, _ := c.option(2, "mode")
	fields, _ := read.Type().Fields()
	kept, keeps := fields.Find(c.corruptName())
	mode = strings.ToUpper(mode)
	switch {
	case mode == "DROPMALFORMED":
		c.Failf("%s has no mode DROPMALFORMED; it has PERMISSIVE and FAILFAST", c.Name)
	case mode != "FAILFAST" && (!keeps || kept.Type != operator.String):
		return read
	}
	return c.Screen(read, func(v ...value) value {
		record, text := v[0], v[1]
		malformed := c.Apply("$1 is not null and not coalesce($2, false)", text, fits(text, record)).Typed(operator.Boolean)
		if mode == "FAILFAST" {
			return c.Apply("case when $1 then error($2 || left($3, 200)) else $4 end",
				malformed, expr.Text(c.Name+" has the mode FAILFAST, and this does not fit its schema: "), text, record)
		}
		return c.Unless(record, c.Struct(expr.Map(c.Fields(record), func(field value) value {
			if field.Name != kept.Name {
				return field
			}
			return c.Apply("case when $1 then $2 end", malformed, text).Like(field).Named(field.Name)
		})...))
	}, c.Args[0])
}

// outermost is a template for whether a text is the sort of JSON that a type is read from. Any other is read as a struct of NULLs.
func outermost(to operator.Type) string {
	if expr.KindOf(to) == expr.Record {
		return "try(json_type($1)) = 'OBJECT'"
	}
	return "$1 is not null"
}

// fitsJSON says whether all of a value can be read as a type. One that is missing or null can.
func (c *Call) fitsJSON(json value, to operator.Type) value {
	return c.Bind([]value{json}, func(j ...value) value {
		each := func(sort, path string, member operator.Type) value {
			members := c.Apply("cast(json_extract($1, $2) as json[])", j[0], expr.Text(path)).Typed(jsonType + "[]")
			return c.Apply("json_type($1) = $2 and not list_contains($3, false)", j[0], expr.Text(sort),
				c.Transform(members, func(x value) value { return c.fitsJSON(x, member) }))
		}
		var fits value
		if fields, ok := to.Fields(); ok {
			tests := []value{c.Apply("json_type($1) = 'OBJECT'", j[0])}
			for _, field := range fields {
				tests = append(tests, c.fitsJSON(c.Apply("json_extract($1, "+pointer("$2")+")", j[0], expr.Text(field.Name)).Typed(jsonType), field.Type))
			}
			fits = c.all(tests)
		} else if element, ok := to.Element(); ok {
			fits = each("ARRAY", "$[*]", element)
		} else if _, member, ok := to.Entry(); ok {
			fits = each("OBJECT", "$.*", member)
		} else {
			fits = c.Apply("$1 is not null", c.readJSON(j[0], to))
		}
		return c.Apply("$1 is null or coalesce(json_type($1) = 'NULL' or $2, false)", j[0], fits.Typed(operator.Boolean)).Typed(operator.Boolean)
	})
}

func (c *Call) all(tests []value) value {
	return c.Compose(func(sql []string) string { return "(" + strings.Join(sql, " and ") + ")" }, tests...).Typed(operator.Boolean)
}
