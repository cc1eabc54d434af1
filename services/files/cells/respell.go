package cells

import (
	"fmt"

	"github.com/tidemark/tidemark/pkg/operator"
)

// The SQL here respells what people and programs write in other ways, where that leaves no doubt.

const (
	// Full-width and Arabic digits, full-width signs, the minus sign, and what pads a cell. The last ones have no width.
	unusual = "０１２３４５６７８９٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹．，＋－／：\u2212\t\r\n\u00a0\u202f\u3000\u200b\u200e\u200f\ufeff"
	usual   = "012345678901234567890123456789.,+-/:-      "
)

// plain is text in ASCII's digits and signs, without padding.
func plain(text string) string {
	return fmt.Sprintf(`trim(case when regexp_matches(%[1]s, '[%[2]s]') then translate(%[1]s, '%[2]s', '%[3]s') else %[1]s end)`, text, unusual, usual)
}

// IsFilled is the condition that text has more than padding.
func IsFilled(text string) string { return plain(text) + " <> ''" }

const (
	weekday = `(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?`
	month   = `(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?`
	day     = `(\d\d?)(?:st|nd|rd|th|\.)?`
	// namedDay is 5 Jan 2026, Monday, January 5th, 2026 or 2026-Jan-05. Each has a group for day, month and year, in its order.
	namedDay = weekday + `(?:` + day + `[ /-]?` + month + `,?[ /-]?(\d{4})|` + month + `[ /-]` + day + `,?[ /-](\d{4})|(\d{4})[ /-]` + month + `[ /-](\d\d?))`
	// markedDay is 2026年1月5日, 2026. 1. 5. or 2026.01.05. With neither spaces nor zeros it would be a version.
	markedDay  = `(\d{4})(?:[年년] ?(\d\d?)[月월] ?(\d\d?)[日일]|\. (\d\d?)\. (\d\d?)\.?|\.(\d\d)\.(\d\d))`
	writtenDay = `(?i:` + namedDay + `|` + markedDay + `)`
	// afterDay leads from a day to its time.
	afterDay   = `,? ?(?:at )?`
	twelveHour = `\d\d?:\d\d(:\d\d)? ?(?i:[AP]M)`
)

// asISO respells the day that a text starts with. It is NULL for a month's name with a day that the month lacks.
func asISO(text string) string {
	part := func(pattern, groups string) string {
		return fmt.Sprintf("regexp_replace(%s, %s, '%s', 'i')", text, operator.Literal("^"+pattern+".*"), groups)
	}
	named := fmt.Sprintf("try_strptime(%s, '%%d %%b %%Y')::date::varchar", part(namedDay, `\1\5\9 \2\4\8 \3\6\7`))
	time := fmt.Sprintf("regexp_replace(regexp_replace(%s, %s, ' '), ' GMT$', ' UTC')", text, operator.Literal("^"+writtenDay+afterDay))
	return fmt.Sprintf("case when regexp_matches(%s, %s) then rtrim(coalesce(%s, %s) || %s) else %[1]s end",
		text, operator.Literal("^"+writtenDay+`($|[, ]|\d\d?:)`), named, part(markedDay, `\1-\2\4\6-\3\5\7`), time)
}

// afternoon reads a day in ISO 8601 with a time such as 2:05 PM.
func afternoon(text string, t operator.Type) string {
	spaced := fmt.Sprintf("regexp_replace(replace(%s, '/', '-'), ' ?([AP]M)$', ' \\1', 'i')", text)
	return fmt.Sprintf("case when %s then try_strptime(%s, ['%%Y-%%m-%%d %%I:%%M %%p', '%%Y-%%m-%%d %%I:%%M:%%S %%p'])::%s end",
		matches(text, isoDay+" "+twelveHour), spaced, t)
}
