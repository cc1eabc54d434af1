package java

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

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
