package rowjson

import (
	"fmt"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Times are ISO 8601. Its year 0 is 1 BC, and a year below 0 or above 9999 has a sign. It has no
// word for PostgreSQL's infinity and -infinity, which keep those names.

const (
	// YearPattern matches the year of a time that can be read.
	YearPattern = `(?:\d{4}|[+-]\d{4,7})`
	// EndlessPattern matches the two times that lie beyond all others.
	EndlessPattern = `-?infinity`
)

// CastTime is DuckDB's try_cast of ISO 8601 text, which by itself would not take a plus before the year.
func CastTime(text string, t operator.Type) string {
	return fmt.Sprintf("try_cast(ltrim(%s, '+') as %s)", text, t)
}

// elseRareTime is the branch of a CASE that reads a year with a sign, followed by rest, or an infinity.
func elseRareTime(text, rest string, t operator.Type) string {
	return fmt.Sprintf(`when regexp_full_match(%s, '[+-]\d{4,7}-%s|(?i:%s)') then %s`, text, rest, EndlessPattern, CastTime(text, t))
}

// isoYear respells the year in DuckDB's text of a date or a clock time, where that is 0001-… (BC) or has five digits.
func isoYear(value, text string) string {
	year := fmt.Sprintf("printf(if(year(%[1]s) = 0, '%%04d', '%%+05d'), year(%[1]s))", value)
	return fmt.Sprintf(`(case when year(%s) not between 1 and 9999 then %s || regexp_replace(%[3]s, '^\d+|.\(BC\)', '', 'g') else %[3]s end)`, value, year, text)
}

func calendarDay(date string) string { return isoYear(date, date+"::varchar") }

func wallClock(timestamp string) string {
	return isoYear(timestamp, "replace("+timestamp+"::varchar, ' ', 'T')")
}

func instant(value string, zone *time.Location) string {
	text := wallClock("make_timestamp(epoch_us("+value+"))") + " || 'Z'"
	if zone != nil && zone.String() != "UTC" {
		// RFC 3339 has no seconds in an offset, as local mean times had: the clock takes them.
		minutes := fmt.Sprintf("((epoch_us(timezone(%s, %[2]s)) - epoch_us(%[2]s)) // 60000000)", operator.Literal(zone.String()), value)
		text = wallClock(fmt.Sprintf("make_timestamp(epoch_us(%s) + %s * 60000000)", value, minutes)) + fmt.Sprintf(
			" || if(%[1]s = 0, 'Z', printf('%%s%%02d:%%02d', if(%[1]s < 0, '-', '+'), abs(%[1]s) // 60, abs(%[1]s) %% 60))", minutes)
	}
	return fmt.Sprintf("(case when isfinite(%[1]s) then %[2]s else %[1]s::varchar end)", value, text)
}
