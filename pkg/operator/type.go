package operator

import (
	"fmt"
	"strings"
)

// Type is a DuckDB type, as DuckDB spells it.
type Type string

// The types that scripts can name, beside decimals, arrays, maps and structs.
const (
	Boolean   Type = "BOOLEAN"
	TinyInt   Type = "TINYINT"
	SmallInt  Type = "SMALLINT"
	Integer   Type = "INTEGER"
	BigInt    Type = "BIGINT"
	Float     Type = "FLOAT"
	Double    Type = "DOUBLE"
	String    Type = "VARCHAR"
	Binary    Type = "BLOB"
	Date      Type = "DATE"
	Timestamp Type = "TIMESTAMP WITH TIME ZONE"
	// LocalTimestamp is a date and a time of day without a zone: Spark's timestamp_ntz.
	LocalTimestamp Type = "TIMESTAMP"
	Interval       Type = "INTERVAL"
	// Void is the type of a bare NULL.
	Void Type = `"NULL"`
)

var sparkNames = map[Type]string{
	Integer: "int", String: "string", Binary: "binary", Timestamp: "timestamp", LocalTimestamp: "timestamp_ntz",
	Void: "void", "HUGEINT": "bigint", "UBIGINT": "decimal(20,0)", "UINTEGER": "bigint", "USMALLINT": "int", "UTINYINT": "smallint",
	"JSON": "string", "UUID": "string",
}

// Element is the type of an array's elements, if t is an array.
func (t Type) Element() (Type, bool) {
	if !t.isArray() {
		return "", false
	}
	return t[:strings.LastIndexByte(string(t), '[')], true
}

// Entry is the types of a map's keys and values, if t is a map.
func (t Type) Entry() (key, value Type, ok bool) {
	parts, ok := t.arguments("MAP")
	if !ok || len(parts) != 2 {
		return "", "", false
	}
	return Type(parts[0]), Type(parts[1]), true
}

// Fields is the fields of a struct, if t is one.
func (t Type) Fields() (Schema, bool) {
	parts, ok := t.arguments("STRUCT")
	fields := make(Schema, len(parts))
	for i, part := range parts {
		pieces := splitOutside(part, ' ')
		name := pieces[0]
		if strings.HasPrefix(name, `"`) {
			name = strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
		}
		fields[i] = Column{name, Type(strings.Join(pieces[1:], " "))}
	}
	return fields, ok
}

// Decimal is the precision and scale of a decimal, if t is one.
func (t Type) Decimal() (precision, scale int, ok bool) {
	if _, ok := t.arguments("DECIMAL"); !ok {
		return 0, 0, false
	}
	_, err := fmt.Sscanf(string(t), "DECIMAL(%d,%d)", &precision, &scale)
	return precision, scale, err == nil
}

// IsInteger says whether t holds whole numbers.
func (t Type) IsInteger() bool {
	switch Type(strings.TrimPrefix(string(t), "U")) {
	case TinyInt, SmallInt, Integer, BigInt, "HUGEINT":
		return true
	}
	return false
}

// IsNumber says whether t holds whole numbers, decimals, floats or doubles.
func (t Type) IsNumber() bool {
	return t.IsInteger() || t == Float || t == Double || strings.HasPrefix(string(t), "DECIMAL(") && !t.isArray()
}

// IsNested says whether t is an array, a map or a struct.
func (t Type) IsNested() bool {
	return t.isArray() || strings.HasPrefix(string(t), "MAP(") || strings.HasPrefix(string(t), "STRUCT(")
}

func (t Type) isArray() bool { return strings.HasSuffix(string(t), "]") }

// Spark is the type as a script spells it.
func (t Type) Spark() string {
	if element, ok := t.Element(); ok {
		return "array<" + element.Spark() + ">"
	}
	if key, value, ok := t.Entry(); ok {
		return "map<" + key.Spark() + "," + value.Spark() + ">"
	}
	if fields, ok := t.Fields(); ok {
		parts := make([]string, len(fields))
		for i, field := range fields {
			parts[i] = field.Name + ":" + field.Type.Spark()
		}
		return "struct<" + strings.Join(parts, ",") + ">"
	}
	if name, ok := sparkNames[t]; ok {
		return name
	}
	return strings.ToLower(string(t))
}

func (t Type) arguments(constructor string) ([]string, bool) {
	inner, ok := strings.CutPrefix(string(t), constructor+"(")
	if !ok || !strings.HasSuffix(inner, ")") {
		return nil, false
	}
	return splitOutside(inner[:len(inner)-1], ','), true
}

// splitOutside cuts text at each separator that is outside quotes and parentheses.
func splitOutside(text string, separator byte) []string {
	var parts []string
	var quote byte
	depth, start := 0, 0
	for i := range len(text) {
		switch c := text[i]; {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == separator && depth == 0:
			parts = append(parts, strings.TrimSpace(text[start:i]))
			start = i + 1
		}
	}
	if last := strings.TrimSpace(text[start:]); last != "" {
		parts = append(parts, last)
	}
	return parts
}
