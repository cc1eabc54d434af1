package files

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	mostDigits = 38

	nanoLocalTimestamp operator.Type = "TIMESTAMP_NS"
	nanoTimestamp      operator.Type = "TIMESTAMPTZ_NS"
)

// integerDigits is how many digits the values of each integer type may have.
var integerDigits = map[operator.Type]int{operator.TinyInt: 3, operator.SmallInt: 5, operator.Integer: 10, operator.BigInt: 19}

// clocks lists types of time, each before those that it widens to. A clock time and an instant have none in common.
var clocks = [][]operator.Type{
	{operator.Date, operator.LocalTimestamp, nanoLocalTimestamp},
	{operator.Date, operator.Timestamp},
	{"TIME", "TIME_NS"},
}

// widen is the type for the values of both, if there is one. A few values may still not fit it, such as
// a long id beside doubles, and [converter] finds those.
func widen(a, b operator.Type) (operator.Type, bool) {
	switch {
	case a == b || b == operator.Void:
		return a, true
	case a == operator.Void:
		return b, true
	case a.IsNested() || b.IsNested():
		return widenNested(a, b)
	case a == operator.String || b == operator.String:
		return operator.String, true
	case isNumber(a) && isNumber(b):
		return widenNumber(a, b), true
	}
	for _, order := range clocks {
		if i, j := slices.Index(order, a), slices.Index(order, b); i >= 0 && j >= 0 {
			return order[max(i, j)], true
		}
	}
	return "", false
}

func widenNested(a, b operator.Type) (operator.Type, bool) {
	if x, ok := a.Element(); ok {
		y, ok := b.Element()
		element, fits := widen(x, y)
		return element + "[]", ok && fits
	}
	if xKey, xValue, ok := a.Entry(); ok {
		yKey, yValue, ok := b.Entry()
		key, keysFit := widen(xKey, yKey)
		value, valuesFit := widen(xValue, yValue)
		return mapOf(key, value), ok && keysFit && valuesFit
	}
	fields, isStruct := a.Fields()
	others, ok := b.Fields()
	for _, other := range others {
		if i := indexOf(fields, other.Name); i < 0 {
			fields = append(fields, other)
		} else if fields[i].Type, ok = widen(fields[i].Type, other.Type); !ok {
			break
		}
	}
	return fields.Struct(), isStruct && ok
}

func widenNumber(a, b operator.Type) operator.Type {
	aWhole, aScale, aExact := digits(a)
	bWhole, bScale, bExact := digits(b)
	switch {
	case !aExact || !bExact:
		return operator.Double
	case a.IsInteger() && b.IsInteger() && aWhole > bWhole:
		return a
	case a.IsInteger() && b.IsInteger():
		return b
	}
	scale := max(aScale, bScale)
	return operator.Type(fmt.Sprintf("DECIMAL(%d,%d)", min(max(aWhole, bWhole)+scale, mostDigits), scale))
}

// holds says whether a cast changes no value at all.
func holds(to, from operator.Type) bool {
	fromWhole, fromScale, fromExact := digits(from)
	toWhole, toScale, toExact := digits(to)
	switch {
	case from == operator.Void:
		return true
	case to == operator.Double:
		return from == operator.Float || from.IsInteger() && fromExact && from != operator.BigInt
	case to.IsInteger() && !from.IsInteger():
		return false
	case fromExact && toExact:
		return toWhole >= fromWhole && toScale >= fromScale
	}
	return from == "TIME" && to == "TIME_NS"
}

// digits counts those before and after the point, for an integer or a decimal.
func digits(t operator.Type) (whole, scale int, ok bool) {
	if precision, scale, ok := t.Decimal(); ok {
		return precision - scale, scale, true
	}
	whole, ok = integerDigits[t]
	return whole, 0, ok
}

func isNumber(t operator.Type) bool {
	_, _, exact := digits(t)
	return exact || t == operator.Float || t == operator.Double
}

// members is the types directly inside an array, a map or a struct.
func members(t operator.Type) operator.Schema {
	if element, ok := t.Element(); ok {
		return operator.Schema{{Type: element}}
	}
	if key, value, ok := t.Entry(); ok {
		return operator.Schema{{Name: "key", Type: key}, {Name: "value", Type: value}}
	}
	if fields, ok := t.Fields(); ok {
		return fields
	}
	return nil
}

// mapLeaves replaces the types in t that are not nested, in order. It keeps t's spelling if none changes.
func mapLeaves(t operator.Type, replace func(operator.Type) operator.Type) operator.Type {
	inner := members(t)
	if inner == nil {
		return replace(t)
	}
	for i := range inner {
		inner[i].Type = mapLeaves(inner[i].Type, replace)
	}
	_, isArray := t.Element()
	switch _, _, isMap := t.Entry(); {
	case slices.Equal(inner, members(t)):
		return t
	case isArray:
		return inner[0].Type + "[]"
	case isMap:
		return mapOf(inner[0].Type, inner[1].Type)
	}
	return inner.Struct()
}

func mapOf(key, value operator.Type) operator.Type { return "MAP(" + key + ", " + value + ")" }

// indexOf finds a column by name, ignoring case, or gives -1.
func indexOf(columns operator.Schema, name string) int {
	return slices.IndexFunc(columns, func(c operator.Column) bool { return strings.EqualFold(c.Name, name) })
}
