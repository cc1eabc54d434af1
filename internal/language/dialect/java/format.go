package java

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Directive is literal text, and after it a conversion of String.format such as %2$-8.3f.
type Directive struct {
	Text string
	// Verb is 0 if nothing follows the text.
	Verb  byte
	Flags string
	// Argument counts from 0. Precision is -1 if there is none.
	Argument, Width, Precision int
}

var directive = regexp.MustCompile(`^%(?:([1-9]\d{0,3})\$)?([-#+ 0,(<]*)(\d{0,12})(?:\.(\d{1,12}))?([sSdfeEgGxXocbBn%])`)

// Format splits a format string into its directives.
func Format(format string) ([]Directive, error) {
	var found []Directive
	text, next, last := "", 0, 0
	for rest := format; ; {
		i := strings.IndexByte(rest, '%')
		if i < 0 {
			return append(found, Directive{Text: text + rest}), nil
		}
		m := directive.FindStringSubmatch(rest[i:])
		if m == nil {
			return nil, fmt.Errorf("the format %q has a %% that none of s, d, f, e, g, x, o, c, b, n or %% follows", format)
		}
		text, rest = text+rest[:i], rest[i+len(m[0]):]
		if literal, ok := map[string]string{"%": "%", "n": "\n"}[m[5]]; ok {
			text += literal
			continue
		}
		if position, err := strconv.Atoi(m[1]); err == nil {
			last = position - 1
		} else if !strings.Contains(m[2], "<") {
			last, next = next, next+1
		}
		d := Directive{Text: text, Verb: m[5][0], Flags: strings.ReplaceAll(m[2], "<", ""), Argument: last, Precision: -1}
		d.Width, _ = strconv.Atoi(m[3])
		if m[4] != "" {
			d.Precision, _ = strconv.Atoi(m[4])
		}
		found, text = append(found, d), ""
	}
}
