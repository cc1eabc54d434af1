package java

import (
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// datePart is a run of one letter, a bracket, or literal text (letter 0).
type datePart struct {
	letter byte
	text   string
}

// mostLetters is the longest run of each letter.
var mostLetters = map[byte]int{
	'G': 4, 'y': 6, 'M': 4, 'L': 4, 'd': 2, 'D': 3, 'Q': 4, 'q': 4, 'E': 4, 'F': 1, 'a': 1, 'h': 2, 'H': 2, 'k': 2, 'K': 2,
	'm': 2, 's': 2, 'S': 9, 'V': 2, 'z': 4, 'O': 4, 'X': 5, 'x': 5, 'Z': 5,
}

func splitDatePattern(pattern string) (parts []datePart, err error) {
	for rest := pattern; rest != ""; {
		c, length := rest[0], 1
		switch {
		case strings.HasPrefix(rest, "''"):
			parts, length = append(parts, datePart{0, "'"}), 2
		case c == '\'':
			end := strings.IndexByte(strings.ReplaceAll(rest[1:], "''", "  "), '\'')
			if end < 0 {
				return nil, fmt.Errorf("the date pattern %q has a quote that is never closed", pattern)
			}
			parts, length = append(parts, datePart{0, strings.ReplaceAll(rest[1:end+1], "''", "'")}), end+2
		case c == '[', c == ']':
			parts = append(parts, datePart{c, rest[:1]})
		case 'a' <= c|0x20 && c|0x20 <= 'z':
			length = len(rest) - len(strings.TrimLeft(rest, rest[:1]))
			if most, ok := mostLetters[c]; ok && (length > most || c == 'V' && length == 1 || c == 'O' && length%3 != 1) {
				return nil, fmt.Errorf("the date pattern %q has %s, which is no form of the letter %c", pattern, rest[:length], c)
			}
			parts = append(parts, datePart{c, rest[:length]})
		default:
			parts = append(parts, datePart{0, rest[:1]})
		}
		rest = rest[length:]
	}
	return parts, nil
}

// specifiers are the letters that strftime and strptime both have.
var specifiers = map[string]string{
	"y": "%Y", "yy": "%y", "yyy": "%Y", "yyyy": "%Y", "M": "%-m", "MM": "%m", "MMM": "%b", "MMMM": "%B",
	"L": "%-m", "LL": "%m", "LLL": "%b", "LLLL": "%B", "d": "%-d", "dd": "%d", "D": "%-j", "DDD": "%j",
	"E": "%a", "EE": "%a", "EEE": "%a", "EEEE": "%A", "a": "%p", "H": "%-H", "HH": "%H", "h": "%-I", "hh": "%I",
	"m": "%-M", "mm": "%M", "s": "%-S", "ss": "%S", "SSS": "%g", "SSSSSS": "%f",
}

func unknownLetters(pattern string, part datePart) error {
	hint := "put text in single quotes; the letters are y, M, d, D, E, Q, H, h, k, K, m, s, S, a, X, x, Z, z and V"
	if strings.ContainsRune("YWwuec", rune(part.letter)) {
		hint = "Spark has no week-based letters; use y for the year, or extract(week from …)"
	}
	return fmt.Errorf("the date pattern %q has %s: %s", pattern, part.text, hint)
}

// DateFormat translates a date pattern into an expression for the text of $1, a time on the wall
// clock. $2 is the same time as an instant, for patterns with a zone.
func DateFormat(pattern string) (string, error) {
	parts, err := splitDatePattern(pattern)
	if err != nil {
		return "", err
	}
	var pieces []string
	format := ""
	flush := func() {
		if format != "" {
			pieces, format = append(pieces, "strftime($1, "+operator.Literal(format)+")"), ""
		}
	}
	for _, part := range parts {
		switch specifier, ok := specifiers[part.text]; {
		case part.letter == 0:
			format += strings.ReplaceAll(part.text, "%", "%%")
		case ok:
			format += specifier
		case part.letter != '[' && part.letter != ']':
			piece := computedField(part)
			if piece == "" {
				return "", unknownLetters(pattern, part)
			}
			flush()
			pieces = append(pieces, piece)
		}
	}
	flush()
	if len(pieces) == 0 {
		return "case when $1 is not null then '' end", nil
	}
	return strings.Join(pieces, " || "), nil
}

func computedField(part datePart) string {
	n := len(part.text)
	padded := func(number string) string { return fmt.Sprintf("printf('%%0%dd', %s)", n, number) }
	switch part.letter {
	case 'y':
		return padded("year($1)")
	case 'D':
		return padded("dayofyear($1)")
	case 'k':
		return padded("(hour($1) + 23) % 24 + 1")
	case 'K':
		return padded("hour($1) % 12")
	case 'F':
		return padded("(day($1) - 1) % 7 + 1")
	case 'S':
		return fmt.Sprintf("rpad(strftime($1, '%%f'), %d, '0')", n)
	case 'G':
		if n == 4 {
			return "['Before Christ', 'Anno Domini'][era($1) + 1]"
		}
		return "['BC', 'AD'][era($1) + 1]"
	case 'Q', 'q':
		return []string{padded("quarter($1)"), padded("quarter($1)"), "'Q' || quarter($1)", "['1st', '2nd', '3rd', '4th'][quarter($1)] || ' quarter'"}[min(n, 4)-1]
	case 'V':
		return "case when $1 is not null then current_setting('TimeZone') end"
	case 'z':
		name := map[bool]string{true: "Coordinated Universal Time", false: "UTC"}[n == 4]
		return "case when current_setting('TimeZone') = 'UTC' and $1 is not null then '" + name + "' else " + offsetField('O', 4) + " end"
	case 'X', 'x', 'Z', 'O':
		return offsetField(part.letter, n)
	}
	return ""
}

func offsetField(letter byte, n int) string {
	const offset = "printf('%s%02d:%02d', case when timezone($2) < 0 then '-' else '+' end, abs(timezone($2)) // 3600, abs(timezone($2)) // 60 % 60)"
	spelled := offset
	switch {
	case letter == 'O' && n == 1:
		return `'GMT' || regexp_replace(replace(replace(` + offset + `, '+00:00', ''), ':00', ''), '^(.)0', '\1')`
	case letter == 'O', letter == 'Z' && n == 4:
		return "'GMT' || replace(" + offset + ", '+00:00', '')"
	case n == 1 && letter != 'Z':
		spelled = "replace(replace(" + offset + ", ':00', ''), ':', '')"
	case n%2 == 0, letter == 'Z' && n < 4:
		spelled = "replace(" + offset + ", ':', '')"
	}
	if letter == 'X' || letter == 'Z' && n == 5 {
		return "case when timezone($2) = 0 then 'Z' else " + spelled + " end"
	}
	return spelled
}
