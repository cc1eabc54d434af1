package java

import (
	"fmt"
	"regexp"
	"slices"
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

// DateParser is how to read the text of a date pattern.
type DateParser struct {
	// Regex matches the text that Java takes, and has a group for each of Fields.
	Regex  string
	Fields []DateField
	// Formats has a format of strptime for each choice of the optional sections, the fullest first.
	// It is empty if strptime, which is the faster, would read the fields in another way.
	Formats []string
	// Offset, Zone: the text has a zone as a number, or by name.
	Offset, Zone bool
	// Year, ShortYear: the text has a year in full, or as two digits.
	Year, ShortYear bool
	// Twelve, Half: the text has an hour from 1 to 12, and AM or PM.
	Twelve, Half bool
}

// DateField is a run of one letter of a pattern.
type DateField struct {
	Letter byte
	Count  int
}

// DateParse translates a date pattern for reading.
func DateParse(pattern string) (DateParser, error) {
	parts, err := splitDatePattern(pattern)
	parser, simple := DateParser{Formats: []string{""}}, true
	var skipping [][]string // for each open section, the formats that leave it out
	for i, part := range parts {
		switch part.letter {
		case '[':
			skipping, parser.Regex = append(skipping, parser.Formats), parser.Regex+"(?:"
		case ']':
			const most = 64
			if len(skipping) == 0 || len(parser.Formats) > most {
				return parser, fmt.Errorf("the date pattern %q has a ] without a [, or more than six optional sections", pattern)
			}
			parser.Formats, skipping = append(parser.Formats, skipping[len(skipping)-1]...), skipping[:len(skipping)-1]
			parser.Regex += ")?"
		case 0:
			parser.Regex += regexp.QuoteMeta(part.text)
			parser.extend(strings.ReplaceAll(part.text, "%", "%%"))
		default:
			field := DateField{part.letter, len(part.text)}
			beforeNumber := i+1 < len(parts) && strings.IndexByte(numberLetters, parts[i+1].letter) >= 0
			text := field.regex(beforeNumber)
			if text == "" {
				return parser, unknownLetters(pattern, part)
			}
			specifier := parser.specifier(part)
			simple = simple && specifier != "" && !field.confusesStrptime(beforeNumber) && (len(skipping) > 0 || !parser.has(field.Letter))
			parser.Regex, parser.Fields = parser.Regex+"("+text+")", append(parser.Fields, field)
			parser.extend(specifier)
		}
	}
	parser.Regex = "(?i)^" + parser.Regex + strings.Repeat(")?", len(skipping)) + "$"
	if !simple || len(skipping) > 0 || parser.Half && !parser.Twelve {
		parser.Formats = nil
	}
	return parser, err
}

// confusesStrptime says whether strptime would round a field, or take the next one's digits for it.
func (f DateField) confusesStrptime(beforeNumber bool) bool {
	return f.Letter == 'S' && (beforeNumber || f.Count > 6) || beforeNumber && f.Count == 1 && strings.IndexByte(numberLetters, f.Letter) >= 0
}

const numberLetters = "yMdDHhkKmsS"

func (p *DateParser) has(letter byte) bool {
	return slices.ContainsFunc(p.Fields, func(field DateField) bool { return field.Letter == letter })
}

func (p *DateParser) extend(format string) {
	longer := make([]string, len(p.Formats))
	for i, known := range p.Formats {
		longer[i] = known + format
	}
	p.Formats = longer
}

// specifier is a field in strptime's terms, or "".
func (p *DateParser) specifier(part datePart) string {
	switch part.letter {
	case 'y':
		p.Year, p.ShortYear = part.text != "yy", part.text == "yy"
	case 'S':
		return "%f"
	case 'h':
		p.Twelve = true
	case 'a':
		p.Half = true
	case 'D': // strptime lets a month win over it, and takes day 366 of any year
		return ""
	case 'X', 'x', 'Z', 'O':
		p.Offset = true
		if part.letter == 'O' || part.text == "ZZZZ" {
			return ""
		}
		return "%z"
	case 'z', 'V':
		p.Zone = true
		return "%Z"
	}
	return specifiers[part.text]
}

// MonthNames are those of the pattern MMMM, in lower case.
const MonthNames = "january|february|march|april|may|june|july|august|september|october|november|december"

// regex matches a field's text, or is "" for a letter that cannot be read.
func (f DateField) regex(beforeNumber bool) string {
	n := f.Count
	switch f.Letter {
	case 'y':
		return []string{`-?\d{1,6}`, `\d\d`, `-?\d{3,6}`, fmt.Sprintf(`-?\d{%d}|[+-]\d{%d,7}`, n, n+1)}[min(n, 4)-1]
	case 'M', 'L':
		return []string{`\d\d?`, `\d\d`, "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", MonthNames}[n-1]
	case 'd', 'H', 'h', 'k', 'K', 'm', 's':
		return []string{`\d\d?`, `\d\d`}[n-1]
	case 'D':
		return fmt.Sprintf(`\d{%d,3}`, n)
	case 'S':
		if beforeNumber { // it takes all the digits that it may
			return fmt.Sprintf(`\d{%d}`, n)
		}
		return fmt.Sprintf(`\d{1,%d}`, n)
	case 'E':
		return map[bool]string{false: "mon|tue|wed|thu|fri|sat|sun", true: "(?:mon|tues|wednes|thurs|fri|satur|sun)day"}[n == 4]
	case 'a':
		return "am|pm"
	case 'G':
		return map[bool]string{false: "ad|bc", true: "anno domini|before christ"}[n == 4]
	case 'z', 'V':
		return `[a-z][\w/+:-]*|[+-]\d\d:\d\d`
	case 'X', 'x', 'Z', 'O':
		return f.offsetRegex()
	}
	return ""
}

func (f DateField) offsetRegex() string {
	forms := []string{`[+-]\d\d(?:\d\d)?`, `[+-]\d{4}`, `[+-]\d\d:\d\d`, `[+-]\d{4}(?:\d\d)?`, `[+-]\d\d:\d\d(?::\d\d)?`}
	switch {
	case f.Letter == 'O', f.Letter == 'Z' && f.Count == 4:
		return `gmt(?:[+-]\d\d?(?::\d\d)?)?`
	case f.Letter == 'Z' && f.Count < 4:
		return forms[1]
	case f.Letter == 'x':
		return forms[f.Count-1]
	}
	return "z|" + forms[f.Count-1]
}
