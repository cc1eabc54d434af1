package expr

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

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
