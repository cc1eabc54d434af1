package operator

import "slices"

// wholeDigits has the decimal digits that each type of whole numbers may need.
var wholeDigits = map[Type]int{TinyInt: 3, SmallInt: 5, Integer: 10, BigInt: 19, "HUGEINT": 39}

// WidensTo says whether another type is t, or a wider one for the same values: more digits, a double for any number,
// or more fields. An edit that does no more to a column keeps the state.
func (t Type) WidensTo(other Type) bool {
	if t == other || t == Void {
		return true
	}
	if element, ok := t.Element(); ok {
		wider, ok := other.Element()
		return ok && element.WidensTo(wider)
	}
	if key, value, ok := t.Entry(); ok {
		widerKey, widerValue, ok := other.Entry()
		return ok && key.WidensTo(widerKey) && value.WidensTo(widerValue)
	}
	if fields, ok := t.Fields(); ok {
		more, ok := other.Fields()
		return ok && !slices.ContainsFunc(fields, func(f Column) bool {
			wider, found := more.Find(f.Name)
			return !found || !f.Type.WidensTo(wider.Type)
		})
	}
	if other == Double {
		return t.IsNumber()
	}
	before, after, isExact := t.digits()
	widerBefore, widerAfter, staysExact := other.digits()
	_, _, isDecimal := t.Decimal()
	return isExact && staysExact && before <= widerBefore && after <= widerAfter && (!isDecimal || !other.IsInteger() || other == "HUGEINT")
}

// digits counts those of a whole number or a decimal, before and after its point.
func (t Type) digits() (before, after int, ok bool) {
	if precision, scale, ok := t.Decimal(); ok {
		return precision - scale, scale, true
	}
	before, ok = wholeDigits[t]
	return before, 0, ok
}
