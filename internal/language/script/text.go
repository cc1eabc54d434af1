package script

import (
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a script. Each is far above what people write, and stops one that expands for ever.
const (
	deepestNesting = 100
	longestText    = 64 << 20
	mostStatements = 200_000
	mostOptions    = 1000
)

// Text is a string that knows where each of its bytes was written.
type Text struct {
	value string
	spans []span
}

// span places the bytes from start to the next span.
type span struct {
	start int
	at    Position
	// computed says that the bytes were not written there, but stand for what was.
	computed bool
}

// NewText is the content of a script file, as any editor saves it.
func NewText(name, content string) (Text, error) {
	content, _, err := transform.String(unicode.BOMOverride(transform.Nop), content)
	content = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content)
	text := Text{content, []span{{at: Position{file: &file{name: name, text: content}}}}}
	if err != nil || len(content) > longestText {
		return Text{}, text.At(0).Errorf("a script is text of at most %d MB; load data from a file of its own", longestText>>20)
	}
	for i, r := range content {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(content[i:], string(r)) {
			return Text{}, text.At(i).Errorf("this is not UTF-8 text; save the script with the encoding UTF-8")
		}
	}
	return text, nil
}

// Computed is a string that stands for what was written at a position.
func Computed(value string, at Position) Text {
	return Text{value, []span{{at: at, computed: true}}}
}

func (t Text) String() string { return t.value }

// Is compares the text with a word, ignoring case.
func (t Text) Is(word string) bool { return strings.EqualFold(t.value, word) }

// Errorf makes an error at the start of the text.
func (t Text) Errorf(format string, args ...any) error { return t.At(0).Errorf(format, args...) }

// At is where the byte at an offset was written.
func (t Text) At(offset int) Position {
	if len(t.spans) == 0 {
		return Position{}
	}
	offset = max(0, min(offset, len(t.value)))
	s := t.spans[t.spanAt(offset)]
	if !s.computed {
		s.at.offset += offset - s.start
	}
	return s.at
}

func (t Text) spanAt(offset int) int {
	return sort.Search(len(t.spans), func(i int) bool { return t.spans[i].start > offset }) - 1
}

func (t Text) slice(start, end int) Text {
	if len(t.spans) == 0 {
		return t
	}
	first := t.spanAt(start)
	spans := slices.Clone(t.spans[first : max(first, t.spanAt(end-1))+1])
	spans[0].at = t.At(start)
	for i := range spans {
		spans[i].start = max(0, spans[i].start-start)
	}
	return Text{t.value[start:end], spans}
}

// calledFrom notes, for errors, the include, macro or process that brought the text in.
func (t Text) calledFrom(what string, at Position) (Text, error) {
	caller := &call{what: what, at: at, depth: 1}
	if at.caller != nil {
		caller.depth += at.caller.depth
	}
	if caller.depth > deepestNesting {
		return t, at.Errorf("%s: includes, macros and processes nest more than %d deep; does it call itself?", what, deepestNesting)
	}
	t.spans = slices.Clone(t.spans)
	for i := range t.spans {
		t.spans[i].at.caller = caller
	}
	return t, nil
}

// concat joins texts.
func concat(texts ...Text) Text {
	var value strings.Builder
	var spans []span
	for _, t := range texts {
		for _, s := range t.spans {
			s.start += value.Len()
			spans = append(spans, s)
		}
		value.WriteString(t.value)
	}
	return Text{value.String(), spans}
}

// replace puts what with returns in place of each match.
func (t Text) replace(pattern *regexp.Regexp, with func(match Text, offset int) (Text, error)) (Text, error) {
	matches := pattern.FindAllStringIndex(t.value, -1)
	if matches == nil {
		return t, nil
	}
	var parts []Text
	done, size := 0, 0
	for _, match := range matches {
		value, err := with(t.slice(match[0], match[1]), match[0])
		if err != nil {
			return t, err
		}
		parts = append(parts, t.slice(done, match[0]), value)
		size += match[0] - done + len(value.value)
		done = match[1]
		if size > longestText {
			return t, t.At(match[0]).Errorf("the text grows past %d MB here", longestText>>20)
		}
	}
	return concat(append(parts, t.slice(done, len(t.value)))...), nil
}

// rewrite respells each match.
func (t Text) rewrite(pattern *regexp.Regexp, spell func(string) string) Text {
	var parts []Text
	done := 0
	for _, match := range pattern.FindAllStringIndex(t.value, -1) {
		parts = append(parts, t.slice(done, match[0]), Computed(spell(t.value[match[0]:match[1]]), t.At(match[0])))
		done = match[1]
	}
	return concat(append(parts, t.slice(done, len(t.value)))...)
}

// wrap puts text that nobody wrote around t.
func (t Text) wrap(before, after string) Text {
	return concat(Computed(before, t.At(0)), t, Computed(after, t.At(len(t.value))))
}
