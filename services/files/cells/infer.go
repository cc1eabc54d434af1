package cells

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// fits is the set of readings that a value allows. A column's is what all its values have in common.
type fits int

const (
	asInteger fits = 1 << iota
	asBigInt
	asDecimal
	asDouble
	// asNumeral is a number in a style that the script has not named, such as 1,50.
	asNumeral
	asBoolean
	asDate
	asTimestamp
	// asLocalDate and asLocalTime are times such as 01/02/2026, of which the other two tell the order.
	asLocalDate
	asLocalTime
	dayFirst
	monthFirst
)

// Guess is what a column's values say of it.
type Guess struct {
	Type operator.Type
	// Layouts is set where the values leave no doubt whether the day or the month comes first.
	Layouts []string
	// Unsettled says that the values cannot be read as Type until an option says how.
	Unsettled bool
	// Stray is one of the few values that keep a column of numbers from being one, or "".
	Stray string
}

// Infer reads every row of a relation to find the types of some of its text columns.
// Text that would change as a number, such as 007 or +4930, stays text.
func (s Style) Infer(ctx context.Context, db *operator.DB, relation string, columns []string) ([]Guess, error) {
	if len(columns) == 0 {
		return nil, nil
	}
	// Columns become rows so that the query does not grow with their number.
	query := fmt.Sprintf(`select i, bit_and(r), avg((r & %d <> 0)::integer), coalesce(min(v) filter (r = 0), '') from (
		select i, cell as v, %s as r from (select i, cell, %s as v from (select unnest(range(%d)) as i, unnest([%s]) as cell from %s)) where v <> '') group by i`,
		asDouble, s.readings("v"), plain("cell"), len(columns), strings.Join(columns, ", "), relation)
	guesses := make([]Guess, len(columns))
	for i := range guesses {
		guesses[i].Type = operator.String
	}
	var i int
	var common fits
	var numbers float64
	var stray string
	return guesses, db.Each(ctx, query, []any{&i, &common, &numbers, &stray}, func() error {
		// Digits alone, such as 007, are a code, and rightly text.
		guesses[i] = common.guess()
		if numbers > 0.5 && strings.Trim(stray, "+0123456789 ") != "" {
			guesses[i].Stray = stray
		}
		return nil
	})
}

// readings is what a cell allows, which is v once it is [plain].
func (s Style) readings(v string) string {
	const (
		whole   = `-?(0|[1-9]\d*)`
		numeral = `-?(0|[1-9]\d*),\d+|-?[1-9]\d{0,2}((,\d{3})+(\.\d+)?|([. ]\d{3})+,\d+)`
	)
	number, double := s.number(v), asDouble|asNumeral
	when := func(condition string, readings any) string {
		return fmt.Sprintf("when %s then %v ", condition, readings)
	}
	is := func(t operator.Type) string { return "(" + s.Parse("cell", t) + ") is not null" }
	size := fmt.Sprintf("case when try_cast(%[1]s as integer) is not null then %[2]d when length(%[1]s) <= 15 then %[3]d "+
		"when try_cast(%[1]s as bigint) is not null then %[4]d when length(%[1]s) <= 38 then %[5]d else 0 end",
		number, asInteger|asBigInt|asDecimal|double, asBigInt|asDecimal|double, asBigInt|asDecimal, asDecimal)
	part := func(n int) string { return fmt.Sprintf(`regexp_extract(%s, '(\d+)\D(\d+)', %d)::integer`, v, n) }
	local := fmt.Sprintf("if(%[1]s, %[2]d, %[3]d) | if(%[4]s <= 31 and %[5]s <= 12, %[6]d, 0) | if(%[4]s <= 12 and %[5]s <= 31, %[7]d, 0)",
		matches(v, localDay), asLocalDate|asLocalTime, asLocalTime, part(1), part(2), dayFirst, monthFirst)

	cases := when(v+" in ('infinity', '-infinity')", double|asDate|asTimestamp|asLocalDate|asLocalTime|dayFirst|monthFirst)
	if len(s.Dates)+len(s.Timestamps) > 0 {
		// A pattern such as yyyyMMdd wins over a number.
		cases += when(is(operator.Date), asDate|asTimestamp) + when(is(operator.Timestamp), asTimestamp)
	}
	days, times := fmt.Sprintf("if(%s, %d, 0)", is(operator.Date), asDate|asTimestamp), fmt.Sprintf("if(%s, %d, 0)", is(operator.Timestamp), asTimestamp)
	anyDay := "(" + rowjson.YearPattern + `[-/]\d\d?[-/]\d\d?|` + writtenDay + ")"
	return "case " + cases +
		when(matches(number, whole), size) +
		when(matches(number, `-?((0|[1-9]\d*)\.\d*|\.\d+)([eE][+-]?\d\d?\d?)?|-?[1-9][eE][+-]\d\d?\d?|`+notFinite), double) +
		when(matches(v, `(?i:true|false)`), asBoolean) +
		when(matches(v, anyDay), days) +
		when(matches(v, anyDay+"(T|"+afterDay+")("+clock+"("+offset+"| GMT)?|"+twelveHour+")"), times) +
		when(matches(v, localDay+`( \d\d?:\d\d(:\d\d)?( (?i:[AP]M))?)?`), local) +
		when(matches(v, numeral+`|-?\d+\.\d+`), asNumeral) + "else 0 end"
}

func (f fits) guess() Guess {
	for _, reading := range []struct {
		fits fits
		t    operator.Type
	}{
		{asInteger, operator.Integer}, {asBigInt, operator.BigInt}, {asDecimal, "DECIMAL(38,0)"}, {asDouble, operator.Double},
		{asBoolean, operator.Boolean}, {asDate, operator.Date}, {asTimestamp, operator.Timestamp},
	} {
		if f&reading.fits != 0 {
			return Guess{Type: reading.t}
		}
	}
	switch {
	case f&asNumeral != 0:
		return Guess{Type: operator.Double, Unsettled: true}
	case f&(dayFirst|monthFirst) == 0:
		return Guess{Type: operator.String}
	case f&asLocalDate != 0:
		return f.localGuess(operator.Date, "")
	}
	return f.localGuess(operator.Timestamp, "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
}

func (f fits) localGuess(t operator.Type, clocks ...string) Guess {
	day := "%d/%m/%Y"
	switch f & (dayFirst | monthFirst) {
	case dayFirst | monthFirst:
		return Guess{Type: t, Unsettled: true}
	case monthFirst:
		day = "%m/%d/%Y"
	}
	guess := Guess{Type: t}
	for _, separator := range []string{"/", ".", "-"} {
		for _, clock := range clocks {
			guess.Layouts = append(guess.Layouts, strings.ReplaceAll(day, "/", separator)+clock)
		}
	}
	return guess
}
