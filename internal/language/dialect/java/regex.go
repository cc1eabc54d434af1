// Package java translates the patterns that Spark takes from Java: regular expressions, date
// patterns and format strings.
package java

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

var (
	regexPart = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\u[[:xdigit:]]{4}|\\0[0-7]{1,3}|\\[pP]\{[^}]*\}|\\.|\[\^?\]?|\(\?(?:<?[=!]|>|<|[a-zA-Z-]+[:)])?|(?:[*+?]|\{\d+,?\d*\})\+?|&&|.`)
	// classes are Java's named classes, as the inside of a class of RE2's.
	classes = map[string]string{
		"Lower": "a-z", "Upper": "A-Z", "ASCII": "[:ascii:]", "Alpha": "[:alpha:]", "Digit": "0-9", "Alnum": "[:alnum:]",
		"Punct": "[:punct:]", "Graph": "[:graph:]", "Print": "[:print:]", "Blank": "[:blank:]", "Cntrl": "[:cntrl:]",
		"XDigit": "[:xdigit:]", "Space": "[:space:]", "IsAlphabetic": `\p{L}`, "IsLetter": `\p{L}`, "IsDigit": `\p{Nd}`,
		"javaLowerCase": `\p{Ll}`, "javaUpperCase": `\p{Lu}`, "InCJKUnifiedIdeographs": `\x{4E00}-\x{9FFF}`,
	}
	regexEscapes = map[string]string{`\R`: `(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])`, `\Z`: `\z`, `\e`: `\x1B`}
)

// LooksAround says whether a pattern looks ahead or behind.
func LooksAround(pattern string) bool {
	return slices.ContainsFunc(regexPart.FindAllString(pattern, -1), isLook)
}

func isLook(part string) bool {
	return part == "(?=" || part == "(?!" || part == "(?<=" || part == "(?<!"
}

// Regex translates a regular expression into RE2's syntax, but for its looks ahead and behind, which
// stay as they are. It names the groups, from the zeroth on.
func Regex(pattern string) (translated string, groups []string, err error) {
	var out, withoutLooks strings.Builder
	depth := 0 // of classes; Java's nest, which means their union
	for _, part := range regexPart.FindAllString(pattern, -1) {
		switch {
		case part[0] == '\\' && len(part) > 1:
			part, err = regexEscape(part, depth > 0)
		case part[0] == '[' && depth > 0 && part != "[", part == "&&" && depth > 0:
			err = errors.New("a class within a class can only be added to it")
		case part[0] == '[':
			depth++
			if depth > 1 {
				part = ""
			}
		case part == "]" && depth > 0:
			depth--
			if depth > 0 {
				part = ""
			}
		case depth > 0:
		default:
			part = regexOperator(part)
		}
		if err != nil {
			return "", nil, fmt.Errorf("the regular expression %q is not supported: %w", pattern, err)
		}
		out.WriteString(part)
		if isLook(part) {
			part = "(?:"
		}
		withoutLooks.WriteString(part)
	}
	parsed, err := syntax.Parse(withoutLooks.String(), syntax.Perl)
	if err != nil {
		return "", nil, fmt.Errorf("the regular expression %q is not valid: %s", pattern, strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	return out.String(), parsed.CapNames(), nil
}

func regexOperator(part string) string {
	switch {
	case part == "(?>":
		return "(?:"
	case part == "(?<":
		return "(?P<"
	case len(part) > 3 && part[:2] == "(?":
		return strings.Replace(strings.NewReplacer("u", "", "U", "", "d", "").Replace(part), "(?)", "", 1)
	case len(part) > 1 && part[len(part)-1] == '+':
		return part[:len(part)-1]
	}
	return part
}

func regexEscape(part string, inClass bool) (string, error) {
	class := func(members string, negated bool) (string, error) {
		switch {
		case inClass && negated:
			return "", fmt.Errorf("%s cannot stand within a class", part)
		case inClass:
			return members, nil
		case negated:
			return "[^" + members + "]", nil
		}
		return "[" + members + "]", nil
	}
	switch letter := part[1]; {
	case letter >= '1' && letter <= '9', letter == 'k':
		return "", fmt.Errorf("%s refers back to a group", part)
	case letter == 'u' && len(part) > 2:
		return `\x{` + part[2:] + `}`, nil
	case letter == '0' && len(part) > 2:
		return fmt.Sprintf(`\%03s`, part[2:]), nil
	case letter == 'h', letter == 'H':
		return class(`\t\p{Zs}`, letter == 'H')
	case (letter == 'p' || letter == 'P') && len(part) > 3:
		name := part[3 : len(part)-1]
		if members, ok := classes[name]; ok {
			return class(members, letter == 'P')
		}
		return part[:3] + strings.TrimPrefix(strings.TrimPrefix(name, "Is"), "script=") + "}", nil
	case letter >= 0x80:
		return part[1:], nil
	}
	if known, ok := regexEscapes[part]; ok {
		return known, nil
	}
	return part, nil
}

var replacementPart = regexp.MustCompile(`(?s)\\.|\$\d|\$\{\w+\}|.`)

// Replacement translates the replacement of a regular expression with some groups: $1 becomes \1.
func Replacement(replacement string, groups []string) (string, error) {
	var out strings.Builder
	for _, part := range replacementPart.FindAllString(replacement, -1) {
		if part[0] != '$' {
			if len(part) > 1 && part[0] == '\\' {
				part = part[1:]
			}
			out.WriteString(strings.ReplaceAll(part, `\`, `\\`))
			continue
		}
		group := -1
		for i, name := range groups[:min(len(groups), 10)] {
			if part == fmt.Sprintf("$%d", i) || part == "${"+name+"}" {
				group = i
			}
		}
		if group < 0 {
			return "", fmt.Errorf("%s in the replacement %q names no group of the pattern; write \\\\$ for a dollar sign", part, replacement)
		}
		fmt.Fprintf(&out, `\%d`, group)
	}
	return out.String(), nil
}
