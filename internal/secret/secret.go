// Package secret finds the passwords and tokens that are spelled out in options and URLs.
package secret

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// Stars is shown in place of a secret.
	Stars = "***"
	// Withheld is stored in place of one. No script can spell it, as it would be a variable that is not set.
	Withheld = "${withheld}"
)

// Span is the bytes of a text from Start up to End.
type Span struct{ Start, End int }

var (
	// secretName allows for the usual misspellings, since those are what an error is about.
	secretName = regexp.MustCompile(`(?i:pas+w[a-z]{0,2}d|passphrase|pwd|secret|token|(?:api|access|secret|private)[_.-]?key)\d*$|` +
		`(?:(?:^|[_.-])(?i:pass|pw)|[a-z](?:Pass|Pw))\d*$`)
	scheme = regexp.MustCompile(`[a-zA-Z][a-zA-Z0-9+.-]{0,30}://`)
	// tokenSchemes are those where a user without a password is a token. NATS needs no scheme.
	tokenSchemes = []string{"", "nats://", "tls://", "ws://", "wss://", "http://", "https://"}
	parameter    = regexp.MustCompile(`[?&]([\w.-]+)=([^&]*)`)
	// hostAndPort matches an address without a user, whatever @ its path holds.
	hostAndPort = regexp.MustCompile(`^(?:\[[^\]]*\]|[^:@/]*)(?::\d+)?(?:,[^:@/]*(?::\d+)?)*[/?]`)
	environment = regexp.MustCompile(`^(?::?\$\{env\.\w+\})*$`)
)

// IsName says whether an option, a variable or a URL's parameter of this name holds a secret.
func IsName(name string) bool { return secretName.MatchString(name) }

// InOption finds the places for secrets in an option's value: all of it, or parts of a URL.
func InOption(name, value string) []Span {
	first := scheme.FindStringIndex(value)
	switch {
	case value == "":
		return nil
	case IsName(name):
		return []Span{{0, len(value)}}
	case strings.HasSuffix(strings.ToLower(name), "url"), first != nil && strings.TrimPrefix(value[:first[0]], "jdbc:") == "":
		return inURLs(value, 0)
	}
	return nil
}

// InText finds the places for secrets in the URLs that a text mentions.
func InText(text string) (spans []Span) {
	done := 0
	for _, match := range scheme.FindAllStringIndex(text, -1) {
		if start := match[0]; start >= done {
			done = len(text)
			if n := strings.IndexAny(text[start:], " \t\r\n\"`"); n >= 0 {
				done = start + n
			}
			spans = append(spans, inURLs(strings.TrimRight(text[start:done], `';\`), start)...)
		}
	}
	return spans
}

// inURLs looks at a URL, or a list of them with commas, that begins at an offset.
func inURLs(list string, offset int) (spans []Span) {
	start := 0
	for _, match := range scheme.FindAllStringIndex(list, -1) {
		if before := strings.TrimRight(list[start:match[0]], " "); strings.HasSuffix(before, ",") {
			spans, start = append(spans, inURL(before[:len(before)-1], offset+start)...), match[0]
		}
	}
	return append(spans, inURL(list[start:], offset+start)...)
}

// inURL does not parse the URL: one whose password has a bare / or # is malformed, and so the likeliest to be shown.
func inURL(url string, offset int) (spans []Span) {
	prefix := ""
	if match := scheme.FindStringIndex(url); match != nil {
		prefix, url, offset = strings.ToLower(url[match[0]:match[1]]), url[match[1]:], offset+match[1]
	}
	parameters := parameter.FindAllStringSubmatchIndex(url, -1)
	address := url
	if query := slices.IndexFunc(parameters, func(p []int) bool { return url[p[0]] == '?' }); query >= 0 {
		address = url[:parameters[query][0]]
	}
	at := strings.LastIndexByte(address, '@')
	if at > 0 && !hostAndPort.MatchString(address) {
		if colon := strings.IndexByte(address[:at], ':'); colon >= 0 {
			spans = append(spans, Span{offset + colon + 1, offset + at})
		} else if slices.Contains(tokenSchemes, prefix) {
			spans = append(spans, Span{offset, offset + at})
		}
	}
	for _, p := range parameters {
		if p[0] > at && IsName(url[p[2]:p[3]]) {
			spans = append(spans, Span{offset + p[4], offset + p[5]})
		}
	}
	return spans
}

// Spelled keeps the spans that hold a secret itself, and not a ${env.NAME} for it.
func Spelled(text string, spans []Span) []Span {
	return slices.DeleteFunc(spans, func(s Span) bool { return environment.MatchString(text[s.Start:s.End]) })
}

// Replace puts something in place of each span. They are in order, and do not overlap.
func Replace(text string, spans []Span, with string) string {
	var replaced strings.Builder
	done := 0
	for _, s := range spans {
		replaced.WriteString(text[done:s.Start] + with)
		done = s.End
	}
	return replaced.String() + text[done:]
}

// Mask is a text with stars for the secrets of its URLs.
func Mask(text string) string { return Replace(text, Spelled(text, InText(text)), Stars) }

// Withhold is an option's value without the secrets that it spells out.
func Withhold(name, value string) string {
	return Replace(value, Spelled(value, InOption(name, value)), Withheld)
}

// Address is a URL as it stays when its password changes.
func Address(url string) string { return Replace(url, InOption("url", url), Stars) }

var reference = regexp.MustCompile(`\$\{env\.(\w+)\}`)

// Variables lists the NAME of each ${env.NAME} in a text.
func Variables(text string) (names []string) {
	for _, match := range reference.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}

// MaskOptions is a message with stars for the passwords that a node's options spell out.
func MaskOptions(message string, options operator.Options) string {
	var known Known
	var public []string
	for name, value := range options {
		known.AddOption(name, value)
		public = append(public, Withhold(name, value))
	}
	return known.Mask(message, strings.Join(public, " "))
}

// CheckOptions checks the options whose values are not stored: those that read the environment, and
// those with a password that was withheld. Call it in the process that will use them.
func CheckOptions(spec *operator.Spec, options operator.Options) error {
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if strings.Contains(options[name], Withheld) {
			return operator.BadOption(name, "the stored flow lacks the password in its option %s, since tidemark run stores none. "+
				"Run or submit the script that spells it out; to edit that server out of the script, first run the old one and stop it in good order", name)
		}
		variables := Variables(options[name])
		for _, variable := range variables {
			if _, ok := os.LookupEnv(variable); !ok {
				return operator.BadOption(name, "%s needs the environment variable %s, which is not set", name, variable)
			}
		}
		if option, declared := spec.Option(name); declared && variables != nil {
			// The cause is left out: it would show the value.
			alone := operator.Spec{Options: []operator.Option{option}}
			if _, err := alone.Check(map[string]string{name: options.Text(name)}); err != nil {
				return operator.BadOption(name, "%s=%q: the environment's value is not valid here", name, Mask(options[name]))
			}
		}
	}
	return nil
}
