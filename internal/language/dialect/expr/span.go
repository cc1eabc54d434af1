package expr

import (
	"fmt"
	"slices"
	"strings"
)

// Unit is a field of an interval.
type Unit uint8

// The fields, from the largest.
const (
	Year Unit = iota + 1
	Month
	Day
	Hour
	Minute
	Second
)

// Span is the first and the last field of an interval type, which DuckDB's one type does not keep.
// The zero value is a mix of any. An array or a map has the span of its values.
type Span struct {
	From, To Unit
	members  *[]Span // of a struct, if any has a span
}

// The spans of results.
var (
	// Calendar is that of make_interval, which is known to be a mix. Added to a date it gives a date.
	Calendar    = Span{From: Year}
	YearToMonth = Span{From: Year, To: Month}
	DayToSecond = Span{From: Day, To: Second}
)

// ParseSpan reads such as "day to second".
func ParseSpan(fields string) (Span, error) {
	unit := func(name string) Unit { return Unit(max(slices.Index(unitNames, strings.TrimSuffix(name, "s")), 0)) }
	first, last, isRange := strings.Cut(strings.ToLower(fields), " to ")
	span := Span{From: unit(first), To: unit(first)}
	if isRange {
		span.To = unit(last)
	}
	if span.From == 0 || span.To < span.From || span.Monthly() != (span.From <= Month) {
		return span, fmt.Errorf("interval %s is not a type; its fields are from year to month, or from day to second", fields)
	}
	return span, nil
}

// Union is the span of a sum, or of a mix.
func (s Span) Union(other Span) Span {
	switch {
	case s == other:
		return s
	case s.members != nil && other.members != nil:
		members := slices.Clone(*s.members)
		for i := range members {
			members[i] = members[i].Union(other.member(i))
		}
		return structSpan(members...)
	case s.To == 0 || other.To == 0 || s.Monthly() != other.Monthly():
		return Span{}
	}
	return Span{From: min(s.From, other.From), To: max(s.To, other.To)}
}

// CommonSpan is the span of a mix of expressions. A bare NULL has no say.
func CommonSpan(items ...Expr) (common Span) {
	first := slices.IndexFunc(items, func(e Expr) bool { return e.Span != Span{} })
	if first < 0 {
		return common
	}
	common = items[first].Span
	for _, item := range items {
		if strings.Contains(string(item.Type()), "INTERVAL") {
			common = common.Union(item.Span)
		}
	}
	return common
}

func structSpan(members ...Span) Span {
	if !slices.ContainsFunc(members, func(s Span) bool { return s != Span{} }) {
		return Span{}
	}
	return Span{members: &members}
}

func (s Span) member(i int) Span {
	if s.members == nil || i < 0 || i >= len(*s.members) {
		return Span{}
	}
	return (*s.members)[i]
}

// Monthly says whether s is of years and months.
func (s Span) Monthly() bool { return s.To == Year || s.To == Month }

// Widest is the span of a product, or of a mean.
func (s Span) Widest() Span {
	switch {
	case s.Monthly():
		return YearToMonth
	case s.To != 0:
		return DayToSecond
	}
	return s
}

func (s Span) String() string {
	if s.From == s.To {
		return unitNames[s.From]
	}
	return unitNames[s.From] + " to " + unitNames[s.To]
}

// Spanning is e with a span.
func (e Expr) Spanning(span Span) Expr {
	e.Span = span
	return e
}
