// Package subject checks and compares NATS subjects, with the server's own matcher.
//
// A pattern is a subject that may have the wildcards * and >.
package subject

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// MaxLength leaves room in the server's control line of 4 KB; it hangs up on a longer one.
	MaxLength = 2048
	// OwnPrefix starts the subjects that Tidemark keeps for itself.
	OwnPrefix = "tidemark."
)

// Check says what is wrong with a pattern.
func Check(pattern string) error {
	switch {
	case pattern == "":
		return errors.New("the subject is empty")
	case len(pattern) > MaxLength:
		return fmt.Errorf("the subject is longer than %d bytes", MaxLength)
	case strings.ContainsFunc(pattern, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }):
		return fmt.Errorf("the subject %q has a space or a control character", pattern)
	case server.IsValidSubject(pattern):
		return nil
	case strings.Contains("."+pattern+".", ".."):
		return fmt.Errorf("the subject %q has an empty part; write it as in orders.eu or orders.>", pattern)
	}
	return fmt.Errorf("the subject %q has > before its end; * stands for one part", pattern)
}

// CheckTarget says why a script may not publish on a subject.
func CheckTarget(pattern string) error {
	if err := Check(pattern); err != nil {
		return err
	}
	if strings.HasPrefix(pattern, OwnPrefix) || pattern[0] == '$' || strings.HasPrefix(pattern, "_INBOX.") {
		return fmt.Errorf("cannot publish on %s: subjects that start with %s, $ or _INBOX. belong to Tidemark and NATS", pattern, OwnPrefix)
	}
	return nil
}

// ParseList reads patterns with commas between them. It drops those that another covers, and refuses any that overlap in part.
func ParseList(list string) ([]string, error) {
	var patterns []string
	for pattern := range strings.SplitSeq(list, ",") {
		pattern = strings.TrimSpace(pattern)
		if err := Check(pattern); err != nil {
			return nil, err
		}
		patterns = Add(patterns, pattern)
		if shared := Overlapping(patterns, pattern); len(shared) > 1 {
			return nil, fmt.Errorf("the subjects %s and %s overlap; list subjects that share no message", shared[0], pattern)
		}
	}
	return patterns, nil
}

// Add appends a pattern in place of those that it covers, unless it is covered itself.
func Add(patterns []string, pattern string) []string {
	if AnyCovers(patterns, pattern) {
		return patterns
	}
	return append(slices.DeleteFunc(patterns, func(other string) bool { return Covers(pattern, other) }), pattern)
}

// HasWildcard says whether a valid pattern matches more than itself.
func HasWildcard(pattern string) bool { return !server.IsValidLiteralSubject(pattern) }

// Covers says whether pattern matches every subject that other does.
func Covers(pattern, other string) bool {
	return pattern == other || server.SubjectMatchesFilter(other, pattern)
}

// AnyCovers says whether one of the patterns covers other.
func AnyCovers(patterns []string, other string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Covers(pattern, other) })
}

// Overlap says whether some subject matches both patterns.
func Overlap(a, b string) bool { return server.SubjectsCollide(a, b) }

// Overlapping gives those of the patterns that overlap other.
func Overlapping(patterns []string, other string) []string {
	return slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool { return !Overlap(pattern, other) })
}

// Intersect is the pattern of the subjects that match both a and b, which must overlap.
func Intersect(a, b string) string {
	tokenA, restA, more := strings.Cut(a, ".")
	tokenB, restB, _ := strings.Cut(b, ".")
	switch {
	case tokenA == ">":
		return b
	case tokenB == ">":
		return a
	case tokenA == "*":
		tokenA = tokenB
	}
	if !more {
		return tokenA
	}
	return tokenA + "." + Intersect(restA, restB)
}

// Regexp is a pattern as a regular expression without anchors, for matching subjects in SQL.
func Regexp(pattern string) string {
	tokens := strings.Split(pattern, ".")
	for i, token := range tokens {
		switch token {
		case "*":
			tokens[i] = "[^.]+"
		case ">":
			tokens[i] = ".+"
		default:
			tokens[i] = regexp.QuoteMeta(token)
		}
	}
	return strings.Join(tokens, `\.`)
}
