package subject_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/nats/subject"
)

// spellings lists every valid subject of up to that many tokens.
func spellings(length int, tokens ...string) []string {
	if length == 0 {
		return nil
	}
	all := slices.Clone(tokens)
	for _, rest := range spellings(length-1, tokens...) {
		for _, first := range tokens {
			if first != ">" {
				all = append(all, first+"."+rest)
			}
		}
	}
	return all
}

func TestComparisonsAgreeWithWhatPatternsMatch(t *testing.T) {
	patterns, literals := spellings(3, "a", "b*", "*", ">"), spellings(4, "a", "b*", "c")
	matched := map[string][]string{}
	for _, pattern := range patterns {
		expression := regexp.MustCompile("^" + subject.Regexp(pattern) + "$")
		matched[pattern] = slices.DeleteFunc(slices.Clone(literals), func(s string) bool { return !expression.MatchString(s) })
		if subject.HasWildcard(pattern) != (len(matched[pattern]) > 1) {
			t.Errorf("HasWildcard(%s) is wrong", pattern)
		}
	}
	for _, a := range patterns {
		for _, b := range patterns {
			shared := slices.DeleteFunc(slices.Clone(matched[a]), func(s string) bool { return !slices.Contains(matched[b], s) })
			if subject.Covers(a, b) != slices.Equal(shared, matched[b]) {
				t.Errorf("Covers(%s, %s) is wrong", a, b)
			}
			if subject.Overlap(a, b) != (len(shared) > 0) {
				t.Errorf("Overlap(%s, %s) is wrong", a, b)
			}
			if len(shared) > 0 && !slices.Equal(matched[subject.Intersect(a, b)], shared) {
				t.Errorf("Intersect(%s, %s) = %s", a, b, subject.Intersect(a, b))
			}
		}
	}
}

func TestParseListSaysWhatIsWrong(t *testing.T) {
	for list, want := range map[string]string{
		"a,":       "is empty",
		"a b":      "has a space",
		"a.>.":     "has an empty part",
		".a":       "has an empty part",
		"a.>.b":    "has > before its end",
		"a.*, *.b": "the subjects a.* and *.b overlap",
	} {
		if _, err := subject.ParseList(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", list, err, want)
		}
	}
}
