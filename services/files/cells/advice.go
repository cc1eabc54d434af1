package cells

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

var (
	looksLikeDay     = regexp.MustCompile(`^\d\d?([-/.])\d\d?[-/.](\d\d(?:\d\d)?)( \d\d?:\d\d(:\d\d)?( [AP]M)?)?`)
	looksLikeISO     = regexp.MustCompile(`^` + isoTime + `$`)
	looksLikeGrouped = regexp.MustCompile(`^[+-]?\d[\d.,' ]*[.,' ]\d+$`)
)

// Advice names the option that would let a value be read as a type, or is "".
func Advice(value string, t operator.Type) string {
	value = strings.Join(strings.Fields(value), " ")
	_, _, decimal := t.Decimal()
	switch {
	case IsTime(t):
		return timeAdvice(value, t)
	case t.IsNumber() && looksLikeGrouped.MatchString(value) && strings.Contains(value, " "):
		return `if spaces group the digits, set thousands=" ", and decimal="," for 1 234,5`
	case t.IsNumber() && looksLikeGrouped.MatchString(value) && strings.Contains(value, "'"):
		return `if apostrophes group the digits, set thousands="'"`
	case t.IsNumber() && looksLikeGrouped.MatchString(value) && strings.Contains(value, ","):
		return `say how numbers are written, as in decimal="," and thousands="." for 1.234,5, or thousands="," for 1,234.5`
	case (t == operator.Double || t == operator.Float) && looksLikeGrouped.MatchString(value):
		return `if the point groups digits, set thousands="." and decimal=","`
	case (decimal || t.IsInteger()) && looksLikeGrouped.MatchString(value):
		return `it is never rounded; declare a wider type with schema="…", or if the point groups digits, set thousands="." and decimal=","`
	}
	return ""
}

func timeAdvice(value string, t operator.Type) string {
	option, time := "dateFormat", ""
	parts := looksLikeDay.FindStringSubmatch(value)
	if t != operator.Date && (parts == nil || parts[3] != "") {
		option, time = "timestampFormat", " HH:mm"
	}
	switch {
	case looksLikeISO.MatchString(value) && t == operator.Date && strings.Contains(value, ":"):
		return "it has a time of day; declare the column as timestamp"
	case looksLikeISO.MatchString(value):
		return "there is no such day or time; mend it, or declare the column as string"
	case parts == nil:
		return fmt.Sprintf(`give its pattern, as in %s="d MMM yyyy%s"`, option, time)
	}
	if time != "" && parts[4] != "" {
		time += ":ss"
	}
	if time != "" && parts[5] != "" {
		time = strings.Replace(time, "HH", "h", 1) + " a"
	}
	rest := parts[1] + strings.Repeat("y", len(parts[2])) + time
	return fmt.Sprintf(`say which comes first: %[1]s="dd%[2]sMM%[3]s" or %[1]s="MM%[2]sdd%[3]s"`, option, parts[1], rest)
}
