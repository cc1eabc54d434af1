package postgres

import (
	"fmt"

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
