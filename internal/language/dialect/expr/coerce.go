package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Kind is a set of families of types.
type Kind uint16

// The families. Other holds the types that DuckDB alone has.
const (
	Void Kind = 1 << iota
	Boolean
	Integral
	Fixed
	Floating
	String
	Binary
	Date
	Timestamp
	Time
	Interval
	Array
	Mapping
	Record
	Other

	Numeric = Integral | Fixed | Floating
	Instant = Date | Timestamp
	Nested  = Array | Mapping | Record
	Atomic  = Void | Boolean | Numeric | String | Binary | Instant | Time | Interval | Other
)

// TimeOfDay is the type of Spark's TIME.
const TimeOfDay operator.Type = "TIME"

// MaxPrecision is the most digits of a decimal.
const MaxPrecision = 38

var kinds = map[operator.Type]Kind{
	operator.Void: Void, operator.Boolean: Boolean, operator.Float: Floating, operator.Double: Floating,
	operator.String: String, "JSON": String, operator.Binary: Binary, operator.Date: Date, operator.Interval: Interval, TimeOfDay: Time,
	operator.Timestamp: Timestamp, operator.LocalTimestamp: Timestamp, "TIMESTAMP_NS": Timestamp, "TIMESTAMP_MS": Timestamp, "TIMESTAMP_S": Timestamp,
}

// KindOf is the family of a type.
func KindOf(t operator.Type) Kind {
	if kind, ok := kinds[t]; ok {
		return kind
	}
	switch name := string(t); {
	case t.IsInteger():
		return Integral
	case strings.HasSuffix(name, "]"):
		return Array
	case strings.HasPrefix(name, "DECIMAL("):
		return Fixed
	case strings.HasPrefix(name, "MAP("):
		return Mapping
	case strings.HasPrefix(name, "STRUCT("):
		return Record
	}
	return Other
}

// Is says whether e's type is of one of some families.
func (e Expr) Is(kinds Kind) bool { return e.Kind()&kinds != 0 }

// MapOf is the type of a map.
func MapOf(key, value operator.Type) operator.Type { return "MAP(" + key + ", " + value + ")" }

// Decimal is the type of a decimal, cut to the most digits there can be.
func Decimal(precision, scale int) operator.Type {
	return operator.Type(fmt.Sprintf("DECIMAL(%d,%d)", min(precision, MaxPrecision), min(scale, MaxPrecision)))
}

// Adjusted is the type of a result that needs so many digits: past the most, it gives up
// digits after the point, down to six.
func Adjusted(precision, scale int) operator.Type {
	if precision > MaxPrecision {
		scale = max(MaxPrecision-(precision-scale), min(scale, 6))
	}
	return Decimal(precision, scale)
}

var integerDigits = map[operator.Type]int{
	operator.TinyInt: 3, operator.SmallInt: 5, operator.Integer: 10, operator.BigInt: 20,
	"UTINYINT": 4, "USMALLINT": 6, "UINTEGER": 11, "UBIGINT": 21, "HUGEINT": MaxPrecision, "UHUGEINT": MaxPrecision,
}

// Digits is the precision and scale of the decimal that holds a whole or decimal type.
func Digits(t operator.Type) (precision, scale int) {
	if precision, ok := integerDigits[t]; ok {
		return precision, 0
	}
	precision, scale, _ = t.Decimal()
	return precision, scale
}

// Wider is the type that Spark gives to a mix of two, or "" if it has none.
func Wider(a, b operator.Type) operator.Type {
	x, y := KindOf(a), KindOf(b)
	if x > y {
		a, b, x, y = b, a, y, x
	}
	switch both := x | y; {
	case a == "" || b == "":
		return ""
	case a == b, x == Void:
		return b
	case both == Integral && (a[0] == 'U' || b[0] == 'U'):
		return "HUGEINT"
	case both == Integral:
		return slices.MaxFunc([]operator.Type{a, b}, func(a, b operator.Type) int { return integerDigits[a] - integerDigits[b] })
	case both&^(Integral|Fixed) == 0:
		p1, s1 := Digits(a)
		p2, s2 := Digits(b)
		whole := max(p1-s1, p2-s2)
		scale := min(max(s1, s2), MaxPrecision-whole)
		return Decimal(whole+scale, scale)
	case both == Integral|Floating:
		return b
	case both&^Numeric == 0:
		return operator.Double
	case both&String != 0 && both&^(String|Numeric|Instant|Time) == 0:
		return operator.String
	case both == Instant:
		return b
	case both == Timestamp:
		return operator.Timestamp
	case x == y:
		return widerNested(a, b)
	}
	return ""
}

func widerNested(a, b operator.Type) operator.Type {
	if x, ok := a.Element(); ok {
		y, _ := b.Element()
		if element := Wider(x, y); element != "" {
			return element + "[]"
		}
	} else if k1, v1, ok := a.Entry(); ok {
		k2, v2, _ := b.Entry()
		if key, value := Wider(k1, k2), Wider(v1, v2); key != "" && value != "" {
			return MapOf(key, value)
		}
	} else if fields, ok := a.Fields(); ok {
		others, _ := b.Fields()
		if len(fields) != len(others) {
			return ""
		}
		for i := range fields {
			fields[i].Type = Wider(fields[i].Type, others[i].Type)
			if fields[i].Type == "" {
				return ""
			}
		}
		return fields.Struct()
	}
	return ""
}

// Common is the type that Spark gives to a mix of expressions, or "" if it has none.
func Common(items []Expr) operator.Type {
	common := operator.Void
	if slices.ContainsFunc(items, func(e Expr) bool { return e.Type() == operator.String }) {
		common = operator.String // a date and a number have no common type without it
	}
	for _, item := range items {
		common = Wider(common, item.Type())
	}
	return common
}

// Unify casts expressions to their common type. If Spark has none, DuckDB is left to find one or to refuse.
func (b *Builder) Unify(items ...Expr) ([]Expr, operator.Type) {
	common := Common(items)
	if common == "" {
		return items, b.Apply("coalesce($*)", items...).Type()
	}
	span := CommonSpan(items...)
	return Map(items, func(e Expr) Expr { return b.Cast(e, common).Spanning(span) }), common
}

// Comparable casts the sides of a comparison as Spark does, but only where DuckDB would compare
// them in another way: a cast around a column keeps a filter from reaching the file.
func (b *Builder) Comparable(left, right Expr) (Expr, Expr) {
	var to operator.Type
	switch both := left.Kind() | right.Kind(); {
	case both == String|Fixed, both == Fixed|Floating:
		to = operator.Double
	case both == String|Interval:
		span := CommonSpan(left, right)
		return b.CastInterval(left, span), b.CastInterval(right, span)
	case both&String != 0 && both&(Numeric|Instant|Time|Boolean|Binary) != 0:
		to = left.Type()
		if left.Is(String) {
			to = right.Type()
		}
	case both == Boolean|Fixed, both == Boolean|Floating:
		to = operator.Double
	case both == Timestamp && (left.Type() == "TIMESTAMP_NS" || right.Type() == "TIMESTAMP_NS") &&
		(left.Type() == operator.Timestamp || right.Type() == operator.Timestamp):
		to = operator.Timestamp // DuckDB has no type for nanoseconds beside an instant
	case both == Array, both == Record, both == Mapping:
		to = Wider(left.Type(), right.Type())
	}
	if to == "" {
		return b.Key(left), b.Key(right)
	}
	return b.Key(b.Cast(left, to)), b.Key(b.Cast(right, to))
}
