package udf

import (
	"cmp"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/duckdb/duckdb-go/v2"
)

// RegexPrefix begins the names of the regular expression functions. They take a text and a pattern in
// RE2's syntax, which may also look ahead and behind. The engine backtracks, so a row may fail on a limit.
const RegexPrefix = Prefix + "regexp_"

// Limits for one value.
const (
	timeLimit      = time.Second
	backtrackLimit = 4 << 20 // words of the engine's stack
	outputLimit    = 64 << 20
)

var regexFunctions = []*Function{
	regexFunction("like", Boolean, func(s *search, _ []driver.Value) any {
		position, _ := s.first(0)
		return position > 0
	}),
	regexFunction("count", BigInt, func(s *search, _ []driver.Value) any {
		var count int64
		s.each(0, func(regexp2.MatchView) bool { count++; return true })
		return count
	}),
	regexFunction("instr", BigInt, func(s *search, _ []driver.Value) any {
		position, _ := s.first(0)
		return position
	}),
	regexFunction("substr", Text, func(s *search, _ []driver.Value) any {
		if _, text := s.first(0); text != "" {
			return text
		}
		return nil
	}),
	regexFunction("extract", Text, func(s *search, group []driver.Value) any {
		_, text := s.first(int(as[int64](group[0])))
		return text
	}, BigInt),
	regexFunction("extract_all", Texts, extractAll, BigInt),
	regexFunction("replace", Text, replace, Text, BigInt),
	regexFunction("split", Texts, split, BigInt),
}

// regexFunction makes a function of a text, a pattern and the other parameters, whose arguments result is given.
func regexFunction(name string, t duckdb.TypeInfo, result func(*search, []driver.Value) any, others ...duckdb.TypeInfo) *Function {
	return &Function{Name: RegexPrefix + name, Parameters: append(takes(Text, Text), others...), Result: t, Row: func(arguments []driver.Value) (any, error) {
		pattern, err := Compile(as[string](arguments[1]))
		if err != nil {
			return nil, err
		}
		s := &search{pattern: pattern, text: []rune(as[string](arguments[0]))}
		value := result(s, arguments[2:])
		return value, s.explain(as[string](arguments[1]))
	}}
}

// patterns caches compiled patterns by their text.
var patterns struct {
	sync.Mutex
	compiled map[string]*regexp2.Regexp
}

// Compile is a pattern as the regular expression functions run it.
func Compile(pattern string) (*regexp2.Regexp, error) {
	const most = 1024
	patterns.Lock()
	defer patterns.Unlock()
	if compiled := patterns.compiled[pattern]; compiled != nil {
		return compiled, nil
	}
	compiled, err := regexp2.Compile(escape.ReplaceAllStringFunc(pattern, asciiBoundary),
		regexp2.RE2, regexp2.OptionMaintainCaptureOrder(), regexp2.OptionMaxBacktrackingStackSize(backtrackLimit))
	if err != nil {
		return nil, err
	}
	compiled.MatchTimeout = timeLimit
	if patterns.compiled == nil || len(patterns.compiled) >= most {
		patterns.compiled = map[string]*regexp2.Regexp{}
	}
	patterns.compiled[pattern] = compiled
	return compiled, nil
}

var escape = regexp.MustCompile(`(?s)\\Q.*?(?:\\E|$)|\\.`)

// asciiBoundary spells out \b and \B. The engine's own take any letter as part of a word, unlike those of RE2 and Java.
func asciiBoundary(escape string) string {
	switch escape {
	case `\b`:
		return `(?-i:(?<=\w)(?!\w)|(?<!\w)(?=\w))`
	case `\B`:
		return `(?-i:(?<=\w)(?=\w)|(?<!\w)(?!\w))`
	}
	return escape
}

// search runs a pattern over one value. After an error it finds no more matches.
type search struct {
	pattern *regexp2.Regexp
	text    []rune
	// output counts the bytes of the groups that were read. Those in a look ahead can overlap, and add up to far more than the text.
	output int
	err    error
}

var errOutputLimit = errors.New("output limit")

// each visits the matches from a position on, while visit returns true.
func (s *search) each(from int, visit func(regexp2.MatchView) bool) {
	// The pattern's own timeout is for the search of one match.
	began := time.Now()
	err := s.pattern.FindRunesMatches(s.text, from, func(match regexp2.MatchView) bool {
		if time.Since(began) > timeLimit {
			s.err = regexp2.ErrMatchTimeout
		}
		return s.err == nil && visit(match)
	})
	s.err = cmp.Or(s.err, err)
}

// group is the text of a match's group, or "" if that took no part in it.
func (s *search) group(match regexp2.MatchView, number int) string {
	start, length, _ := match.GroupRange(number)
	text := string(s.text[start : start+length])
	if s.output += len(text); s.output > outputLimit {
		s.err = errOutputLimit
		return ""
	}
	return text
}

// first is the position of the first match, counted from 1, and the text of one of its groups. Without a match they are 0 and "".
func (s *search) first(group int) (position int64, text string) {
	s.each(0, func(match regexp2.MatchView) bool {
		start, _, _ := match.GroupRange(0)
		position, text = int64(start+1), s.group(match, group)
		return false
	})
	return position, text
}

func (s *search) explain(pattern string) error {
	switch {
	case s.err == nil:
		return nil
	case errors.Is(s.err, errOutputLimit):
		return fmt.Errorf("the regular expression '%s' would make more than %d MB of one value", pattern, outputLimit>>20)
	case errors.Is(s.err, regexp2.ErrMatchTimeout):
		s.err = fmt.Errorf("took more than %v", timeLimit)
	case errors.Is(s.err, regexp2.ErrBacktrackingStackLimit):
		s.err = errors.New("ran out of room to backtrack")
	}
	return fmt.Errorf("the regular expression '%s' %w on a text of %d characters; avoid a repetition within a repetition, as in (a+)+, or shorten the text",
		pattern, s.err, len(s.text))
}

func extractAll(s *search, arguments []driver.Value) any {
	group, texts := int(as[int64](arguments[0])), []any{}
	s.each(0, func(match regexp2.MatchView) bool {
		if group < 0 || group >= match.GroupCount() {
			texts = append(texts, nil)
		} else {
			texts = append(texts, s.group(match, group))
		}
		return true
	})
	return texts
}

// replace takes a replacement, in which \1 is a group and \\ a backslash, and the position of the first character to search.
func replace(s *search, arguments []driver.Value) any {
	replacement, from := as[string](arguments[0]), max(as[int64](arguments[1]), 1)-1
	if from > int64(len(s.text)) {
		return string(s.text)
	}
	var out strings.Builder
	done := 0
	s.each(int(from), func(match regexp2.MatchView) bool {
		start, length, _ := match.GroupRange(0)
		out.WriteString(string(s.text[done:start]))
		for rest := replacement; rest != ""; {
			var plain string
			plain, rest, _ = strings.Cut(rest, `\`)
			out.WriteString(plain)
			if rest == "" {
				break
			}
			if rest[0] == '\\' {
				out.WriteByte('\\')
			} else {
				out.WriteString(s.group(match, int(rest[0]-'0')))
			}
			rest = rest[1:]
		}
		done = start + length
		return true
	})
	return out.String() + string(s.text[done:])
}

// split takes the most parts to make, if that is above 0. As in Java, an empty match at the start makes no part.
func split(s *search, arguments []driver.Value) any {
	limit, parts, done := as[int64](arguments[0]), []any{}, 0
	s.each(0, func(match regexp2.MatchView) bool {
		if int64(len(parts)+1) == limit {
			return false
		}
		if start, length, _ := match.GroupRange(0); start+length > 0 {
			parts, done = append(parts, string(s.text[done:start])), start+length
		}
		return true
	})
	return append(parts, string(s.text[done:]))
}
