package secret

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Known is secrets that have been met, so that they can be found where nothing gives them away. A nil one is empty.
type Known struct{ values sync.Map }

// Add notes a secret.
func (k *Known) Add(value string) {
	if value != "" {
		k.values.Store(value, true)
	}
}

// AddOption notes the secrets that an option spells out.
func (k *Known) AddOption(name, value string) {
	for _, s := range Spelled(value, InOption(name, value)) {
		k.Add(value[s.Start:s.End])
	}
}

// Values lists the secrets, the longest first.
func (k *Known) Values() (values []string) {
	if k == nil {
		return nil
	}
	for value := range k.values.Range {
		values = append(values, value.(string))
	}
	return slices.SortedFunc(slices.Values(values), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
}

// Mask is a message with stars for the known secrets, and for those of its URLs. It leaves a secret that is
// too short to be told from a word, or that public shows anyway: stars for a user's name would tell the password.
func (k *Known) Mask(message, public string) string {
	const shortest = 4
	message = Mask(message)
	for _, value := range k.Values() {
		if found := Occurrences(message, value); found != nil && len(value) >= shortest && Occurrences(public, value) == nil {
			message = Replace(message, found, Stars)
		}
	}
	return message
}

// Occurrences finds a value where it is not part of a longer word.
func Occurrences(text, value string) (spans []Span) {
	joined := func(left, right string) bool {
		l, _ := utf8.DecodeLastRuneInString(left)
		r, _ := utf8.DecodeRuneInString(right)
		return isInWord(l) && isInWord(r)
	}
	for done := 0; ; {
		n := strings.Index(text[done:], value)
		if n < 0 {
			return spans
		}
		start := done + n
		if done = start + len(value); !joined(text[:start], value) && !joined(value, text[done:]) {
			spans = append(spans, Span{start, done})
		}
	}
}

func isInWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
