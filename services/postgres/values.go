package postgres

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	maxDigits = 38
	// defaultScale is what Spark gives a numeric that declares none.
	defaultScale = 18
)

// loadedTypes has the types that are not read as strings, by format_type's name for them.
var loadedTypes = map[string]operator.Type{
	"boolean": operator.Boolean, "smallint": operator.SmallInt, "integer": operator.Integer, "bigint": operator.BigInt, "oid": operator.BigInt,
	"real": operator.Float, "double precision": operator.Double, "bytea": operator.Binary, "date": operator.Date, "interval": operator.Interval,
	"timestamp with time zone": operator.Timestamp, "timestamp without time zone": operator.LocalTimestamp,
}

// field is a column of a query's result.
type field struct {
	name string
	// base is the type without its modifiers, of the elements if isArray. full has the modifiers.
	base, full string
	isArray    bool
}

// scalarType is the type of the field, or of its elements. It is not fixed for a numeric that no decimal covers.
func (f field) scalarType() (t operator.Type, fixed bool) {
	if t, ok := loadedTypes[f.base]; ok {
		return t, true
	}
	if f.base != "numeric" {
		return operator.String, true
	}
	var precision, scale int
	_, err := fmt.Sscanf(f.full, "numeric(%d,%d)", &precision, &scale)
	if err != nil || precision > maxDigits || scale < 0 || scale > precision {
		return decimal(maxDigits, defaultScale), false
	}
	return decimal(precision, scale), true
}

func (f field) holding(scalar operator.Type) operator.Type {
	if f.isArray {
		return scalar + "[]"
	}
	return scalar
}

func decimal(precision, scale int) operator.Type {
	return operator.Type(fmt.Sprintf("DECIMAL(%d,%d)", precision, scale))
}

// sent is PostgreSQL's expression for the field. An array crosses as a JSON array of strings.
func (f field) sent(column string) string {
	if f.isArray {
		return "to_json(" + column + "::text[])"
	}
	return column
}

// elements is DuckDB's expression for the texts in what was sent of an array.
func elements(text string) string { return `from_json(` + text + `, '["VARCHAR"]')` }

// decode is DuckDB's expression for the value that was sent as text. One that does not fit is an error.
func (f field) decode(text string, t operator.Type) string {
	element, wantsArray := t.Element()
	if !f.isArray || !wantsArray {
		return f.decodeScalar(text, t)
	}
	const item = operator.HiddenPrefix + "item"
	tooDeep := operator.Literal(fmt.Sprintf("column %s holds an array of several dimensions; read it through to_json in a directQuery", f.name))
	return fmt.Sprintf("case when starts_with(%s, '[[') then error(%s) else list_transform(%s, lambda %s: %s) end",
		text, tooDeep, elements(text), item, f.decodeScalar(item, element))
}

func (f field) decodeScalar(text string, t operator.Type) string {
	own, fixed := f.scalarType()
	if t == operator.String && own != operator.Binary {
		return text
	}
	value := "try_cast(" + text + " as " + string(t) + ")"
	switch {
	case t == operator.String:
		value = "try(decode(unhex(substr(" + text + ", 3))))"
	case t == operator.Binary && own == operator.String:
		value = "encode(" + text + ")"
	case isTemporal(own) && (t == own || t == operator.Timestamp || t == operator.LocalTimestamp && own == operator.Date):
		value = fmt.Sprintf(`try_cast(if(ends_with(%[1]s, ' BC'), regexp_replace(%[1]s, '^(\S+)(.*) BC$', '\1 (BC)\2'), %[1]s) as %[2]s)`, text, t)
	case t == own && t == operator.Binary:
		value = "unhex(substr(" + text + ", 3))"
	case t == own && t == operator.Interval:
		value = "try_cast(replace(" + text + ", '+', '') as interval)"
	case t != own || !fixed: // a cast would round
		value = rowjson.Value(text, t, "")
	}
	before := operator.Literal(fmt.Sprintf("column %s holds ", f.name))
	after := operator.Literal(fmt.Sprintf(`, which does not fit %s; give it another type with schema="…", or cast it in a directQuery`, t.Spark()))
	return fmt.Sprintf("case when %[1]s is not null then coalesce(%[2]s, error(%[3]s || left(%[1]s, 100) || %[4]s)) end", text, value, before, after)
}

// createdTypes has the column that is created for each type, beside decimals and nested types.
var createdTypes = map[operator.Type]string{
	operator.Boolean: "boolean", operator.TinyInt: "smallint", operator.SmallInt: "smallint", operator.Integer: "integer", operator.BigInt: "bigint",
	"UTINYINT": "smallint", "USMALLINT": "integer", "UINTEGER": "bigint", "UBIGINT": "numeric(20,0)", "HUGEINT": "numeric(39,0)", "UHUGEINT": "numeric(39,0)",
	operator.Float: "real", operator.Double: "double precision", operator.Binary: "bytea", operator.Date: "date", operator.Interval: "interval",
	operator.Timestamp: "timestamptz", operator.LocalTimestamp: "timestamp", "TIMESTAMP_S": "timestamp", "TIMESTAMP_MS": "timestamp",
	"TIMESTAMP_NS": "timestamp", "TIME": "time", "UUID": "uuid",
}

func createdType(t operator.Type) string {
	if element, ok := t.Element(); ok && !element.IsNested() {
		return createdType(element) + "[]"
	}
	if precision, scale, ok := t.Decimal(); ok {
		return fmt.Sprintf("numeric(%d,%d)", precision, scale)
	}
	if name, ok := createdTypes[t]; ok {
		return name
	}
	if t.IsNested() {
		return "jsonb"
	}
	return "text"
}

// line is DuckDB's expression for a row in COPY's text format, which has no line break inside a value.
func line(schema operator.Schema, targets []field, zone *time.Location) string {
	cells := make([]string, len(schema))
	for i, column := range schema {
		text := encode(operator.Ident(column.Name), column.Type, targets[i], zone)
		if created := createdType(column.Type); created == "text" || created == "bytea" || column.Type.IsNested() {
			text = `replace(replace(replace(replace(` + text + `, '\', '\\'), chr(9), '\t'), chr(10), '\n'), chr(13), '\r')`
		}
		cells[i] = "coalesce(" + text + `, '\N')`
	}
	joined := "concat_ws(chr(9), " + strings.Join(cells, ", ") + ")"
	if why := encodingError(schema, targets); why != "" {
		return fmt.Sprintf("case when %[1]s is null then %[2]s else error(%[1]s) end", why, joined)
	}
	return joined
}

// encodingError is DuckDB's expression for why a row has no line, or NULL if it has one. It is "" if every row has.
func encodingError(schema operator.Schema, targets []field) string {
	var cases string
	for i, column := range schema {
		if condition := isNotText(operator.Ident(column.Name), column.Type, targets[i], 0); condition != "" {
			cases += " when " + condition + " then " + operator.Literal(fmt.Sprintf("column %s holds bytes that are not UTF-8, which %s cannot take; "+
				"save them to a column of type bytea, or as base64(%[1]s)", column.Name, targets[i].full))
		}
	}
	if cases == "" {
		return ""
	}
	return "(case" + cases + " end)"
}

// isNotText is the condition that binary, which is to be sent as text, is none. It is "" for other values.
func isNotText(value string, t operator.Type, target field, depth int) string {
	if element, ok := t.Element(); ok && target.isArray {
		item := fmt.Sprintf("%selement%d", operator.HiddenPrefix, depth)
		if inner := isNotText(item, element, target, depth+1); inner != "" {
			return fmt.Sprintf("len(list_filter(%s, lambda %s: %s)) > 0", value, item, inner)
		}
	}
	if t != operator.Binary || target.base == "bytea" {
		return ""
	}
	return fmt.Sprintf("(%[1]s is not null and try(decode(%[1]s)) is null)", value)
}

// encode spells a value as the column that it goes to reads it.
func encode(value string, t operator.Type, target field, zone *time.Location) string {
	if element, ok := t.Element(); ok && target.isArray {
		return encodeArray(value, element, target, zone, 0)
	}
	_, _, isDecimal := t.Decimal()
	switch into := loadedTypes[target.base]; {
	case t == operator.Binary && into == operator.Binary:
		return `'\x' || hex(` + value + ")"
	case t == operator.Binary:
		return "try(decode(" + value + "))"
	case t == operator.String && into == operator.Binary: // bytea's input would take any backslash for an escape
		return fmt.Sprintf(`if(regexp_full_match(%[1]s, '\\x([0-9a-fA-F]{2})*'), %[1]s, '\x' || hex(%[1]s))`, value)
	case t == operator.Timestamp && into == operator.Timestamp:
		return fmt.Sprintf("case when isfinite(%[1]s) then make_timestamp(epoch_us(%[1]s))::varchar || ' +00' else %[1]s::varchar end", value)
	case t == operator.Date && isTemporal(into): // PostgreSQL reads DuckDB's "(BC)", and not ISO 8601's years below 1
		return value + "::varchar"
	case isTemporal(t) && isTemporal(into):
		return value + "::timestamp::varchar"
	case into.IsInteger() && isDecimal: // 5.0 fits, and 5.5 is refused
		return "regexp_replace(" + rowjson.Text(value, t, zone) + `, '\.0+$', '')`
	case into.IsInteger() && (t == operator.Double || t == operator.Float): // as does 1e16
		return fmt.Sprintf("coalesce(if(%[1]s = trunc(%[1]s), try_cast(%[1]s as bigint)::varchar, null), %s)", value, rowjson.Text(value, t, zone))
	}
	return rowjson.Text(value, t, zone)
}

func isTemporal(t operator.Type) bool {
	return t == operator.Date || t == operator.Timestamp || t == operator.LocalTimestamp
}

func encodeArray(value string, element operator.Type, target field, zone *time.Location, depth int) string {
	item := fmt.Sprintf("%selement%d", operator.HiddenPrefix, depth)
	var text string
	if inner, ok := element.Element(); ok {
		text = encodeArray(item, inner, target, zone, depth+1)
	} else {
		text = `'"' || replace(replace(` + encode(item, element, field{base: target.base}, zone) + `, '\', '\\'), '"', '\"') || '"'`
	}
	return fmt.Sprintf("('{' || array_to_string(list_transform(%s, lambda %s: coalesce(%s, 'NULL')), ',') || '}')", value, item, text)
}
