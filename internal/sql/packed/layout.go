// Package packed is how rows are kept outside DuckDB: in a small batch, inside a commit, and in state by key.
//
// The format is stored, and so is ours and not DuckDB's. A row is its values in turn, with no header. The byte 0 is NULL, and otherwise:
//
//	whole number   zigzag coded. The first byte has a 1, six bits, and a bit that says that a varint of the rest follows.
//	               So are booleans, dates and times by their count since 1970, and decimals by their digits
//	128 bits       two whole numbers, the lower half first
//	interval       three whole numbers: months, days, microseconds
//	float, double  a 1, and the bits of IEEE 754, little-endian
//	text, bytes    a varint of the length plus one, and the bytes
//	array, map     a varint of the length plus one, and the elements. Those of a map are structs of key and value
//	struct         a 1, and the fields
//
// A value of any other type travels as its text; see [Carrier].
package packed

import (
	"fmt"
	"math"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

type kind byte

const (
	whole kind = iota
	wide
	interval
	float
	text
	binaryText
	list
	record
)

// shape is how the values of one type are packed, and how DuckDB holds them.
type shape struct {
	kind kind
	// width is the bytes of a whole number or a float in a vector.
	width int
	// least and most bound a whole number. One without negative values is unsigned in a vector.
	least, most int64
	// required is for the entries and keys of a map, which are never NULL.
	required bool
	// list numbers an array or a map among those of its layout.
	list     int
	children []shape
}

// Layout is the shapes of a row's columns.
type Layout struct {
	columns []shape
	lists   int
}

// LayoutOf gives the layout in which rows of some columns travel.
func LayoutOf(columns operator.Schema) *Layout {
	l := &Layout{}
	for _, column := range columns {
		s, _ := l.shapeOf(Carrier(column.Type))
		l.columns = append(l.columns, s)
	}
	return l
}

// Carrier is the type as which a value is packed: its own, or text.
func Carrier(t operator.Type) operator.Type {
	if _, ok := new(Layout).shapeOf(t); ok {
		return t
	}
	return operator.String
}

// Stored is the widest type whose values have the same bytes, and sort keys, as they do in this one.
func Stored(t operator.Type) operator.Type {
	const widestWhole = 18
	switch precision, scale, isDecimal := t.Decimal(); {
	case isDecimal && precision <= widestWhole:
		return operator.Type(fmt.Sprintf("DECIMAL(%d,%d)", widestWhole, scale))
	case t == operator.TinyInt || t == operator.SmallInt || t == operator.Integer:
		return operator.BigInt
	}
	return t
}

// Exact says whether all values of the columns come back as they went. A VARIANT does not:
// it travels as JSON, which has fewer types.
func Exact(columns operator.Schema) bool {
	for _, column := range columns {
		if withoutVariants(column.Type) != column.Type {
			return false
		}
	}
	return true
}

// Pack is SQL that makes a value of a type fit to be packed.
func Pack(value string, t operator.Type) string {
	if Carrier(t) == t {
		return value
	}
	return value + "::" + string(withoutVariants(t)) + "::varchar"
}

// Unpack is SQL that undoes Pack.
func Unpack(value string, t operator.Type) string {
	if Carrier(t) == t {
		return value
	}
	return value + "::" + string(withoutVariants(t)) + "::" + string(t)
}

func withoutVariants(t operator.Type) operator.Type {
	if !strings.Contains(string(t), "VARIANT") {
		return t
	}
	if element, ok := t.Element(); ok {
		return withoutVariants(element) + t[len(element):]
	}
	if key, value, ok := t.Entry(); ok {
		return "MAP(" + withoutVariants(key) + ", " + withoutVariants(value) + ")"
	}
	if fields, ok := t.Fields(); ok && !Exact(fields) {
		for i := range fields {
			fields[i].Type = withoutVariants(fields[i].Type)
		}
		return fields.Struct()
	}
	if t == "VARIANT" {
		return "JSON"
	}
	return t
}

func signed(width int) shape {
	most := int64(math.MaxInt64) >> (64 - 8*width)
	return shape{width: width, least: -most - 1, most: most}
}

func unsigned(width int) shape { return shape{width: width, most: 1<<(8*width) - 1} }

var plainShapes = map[operator.Type]shape{
	operator.Boolean: {width: 1, most: 1},
	operator.TinyInt: signed(1), operator.SmallInt: signed(2), operator.Integer: signed(4), operator.BigInt: signed(8),
	"UTINYINT": unsigned(1), "USMALLINT": unsigned(2), "UINTEGER": unsigned(4), "UBIGINT": signed(8),
	"HUGEINT": {kind: wide}, "UHUGEINT": {kind: wide}, "UUID": {kind: wide},
	operator.Float: {kind: float, width: 4}, operator.Double: {kind: float, width: 8},
	operator.String: {kind: text}, "JSON": {kind: text}, operator.Binary: {kind: binaryText},
	operator.Date: signed(4), "TIME": {width: 8, most: microsPerDay}, operator.Interval: {kind: interval},
	operator.Timestamp: signed(8), operator.LocalTimestamp: signed(8), "TIMESTAMP_S": signed(8), "TIMESTAMP_MS": signed(8), "TIMESTAMP_NS": signed(8),
}

const microsPerDay = 24 * 60 * 60 * 1_000_000

func (l *Layout) shapeOf(t operator.Type) (_ shape, ok bool) {
	if s, ok := plainShapes[t]; ok {
		return s, true
	}
	if element, ok := t.Element(); ok {
		child, ok := l.shapeOf(element)
		return l.listOf(child), ok && strings.HasSuffix(string(t), "[]")
	}
	if key, value, ok := t.Entry(); ok {
		entry, ok := l.recordOf(operator.Schema{{Type: key}, {Type: value}})
		entry.required, entry.children[0].required = true, true
		return l.listOf(entry), ok
	}
	if fields, ok := t.Fields(); ok && len(fields) > 0 {
		return l.recordOf(fields)
	}
	precision, _, ok := t.Decimal()
	for _, storage := range []struct{ digits, width int }{{4, 2}, {9, 4}, {18, 8}} {
		if precision <= storage.digits {
			return signed(storage.width), ok // not by its digits, which a cast from text can round past
		}
	}
	return shape{kind: wide}, ok
}

func (l *Layout) listOf(element shape) shape {
	l.lists++
	return shape{kind: list, list: l.lists - 1, children: []shape{element}}
}

func (l *Layout) recordOf(fields operator.Schema) (_ shape, all bool) {
	s, all := shape{kind: record}, true
	for _, field := range fields {
		child, ok := l.shapeOf(field.Type)
		s.children, all = append(s.children, child), all && ok
	}
	return s, all
}
