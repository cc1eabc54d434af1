package expr

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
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

// Length is the value of an interval.
type Length struct {
	Months, Micros int64
	Span           Span
}

// DayMicros is the length of a day without a change of the clocks.
const DayMicros = 86400e6

var (
	unitNames = []string{"", "year", "month", "day", "hour", "minute", "second"}
	// unitSizes are in months up to Month, and in microseconds from Day on.
	unitSizes  = []int64{0, 12, 1, DayMicros, 3600e6, 60e6, 1e6}
	otherUnits = map[string]struct {
		field Unit
		size  int64
	}{"quarter": {Month, 3}, "week": {Day, 7 * DayMicros}, "millisecond": {Second, 1000}, "microsecond": {Second, 1}}
	unitRange = regexp.MustCompile(`^([+-]?) ?([+-]?)([\d.: -]+) ([a-z]+?)s? to ([a-z]+?)s?$`)
	unitCount = regexp.MustCompile(`^\s*([+-]?)\s*([+-]?)(\d+\.?\d*|\.\d+)\s*([a-z]+?)s?\b`)
)

// ParseLength reads "1 day 2 hours", or "1-6 year to month".
func ParseLength(text string) (length Length, err error) {
	rest := strings.TrimSpace(strings.TrimPrefix(strings.Join(strings.Fields(strings.ToLower(text)), " "), "interval"))
	err = fmt.Errorf("%q is not an interval; write it like \"1 day 2 hours\", with years, months, weeks, days, hours, minutes, seconds, milliseconds or microseconds", text)
	if m := unitRange.FindStringSubmatch(rest); m != nil {
		from, to := slices.Index(unitNames, m[4]), slices.Index(unitNames, m[5])
		counts := strings.FieldsFunc(m[3], func(r rune) bool { return r == ' ' || r == ':' || r == '-' })
		if from < 1 || len(counts) != to-from+1 {
			return length, err
		}
		rest = ""
		for i, count := range counts {
			rest += m[1] + m[2] + count + unitNames[from+i] + " "
		}
	}
	for first := true; first || strings.TrimSpace(rest) != ""; first = false {
		m := unitCount.FindStringSubmatch(rest)
		if m == nil || !length.add((m[1] == "-") != (m[2] == "-"), m[3], m[4], first) {
			return length, err
		}
		rest = rest[len(m[0]):]
	}
	return length, nil
}

func (l *Length) add(negative bool, count, name string, first bool) bool {
	unit, ok := otherUnits[name]
	if i := slices.Index(unitNames, name); i > 0 {
		unit.field, unit.size, ok = Unit(i), unitSizes[i], true
	}
	exact, _ := new(big.Rat).SetString(count)
	if !ok || exact == nil {
		return false
	}
	span, sum := Span{From: unit.field, To: unit.field}, &l.Micros
	if span.Monthly() {
		sum = &l.Months
	}
	exact.Mul(exact, big.NewRat(unit.size, 1))
	if negative {
		exact.Neg(exact)
	}
	total := new(big.Int).Quo(exact.Num(), exact.Denom())
	if first {
		l.Span = span
	}
	l.Span, *sum = l.Span.Union(span), total.Add(total, big.NewInt(*sum)).Int64()
	return total.IsInt64()
}

// Expr is the length as a constant.
func (l Length) Expr() Expr {
	text := fmt.Sprintf("%d months %d days %d microseconds", l.Months, l.Micros/DayMicros, l.Micros%DayMicros)
	made := Literal("cast('"+text+"' as interval)", text, operator.Interval)
	made.Span = l.Span
	return made
}
