package builtin

import (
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
