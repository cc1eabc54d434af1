// Package script turns the text of a script into statements. It fills in variables, follows includes
// and macros, and remembers where the user wrote each byte.
package script

import (
	"fmt"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/tidemark/tidemark/internal/secret"
)

type file struct {
	name, text string
	// known has the secrets of the session that reads the file.
	known    atomic.Pointer[secret.Known]
	searched atomic.Pointer[search]
}

// Position is a place in text that the user wrote. The zero Position is nowhere.
type Position struct {
	file   *file
	offset int
	caller *call
}

// call is an include, a macro or a process that led to a position.
type call struct {
	what  string
	at    Position
	depth int
}

// String is file:line:column.
func (p Position) String() string {
	if p.file == nil {
		return "-"
	}
	before, _ := p.line()
	line := strings.Count(p.file.text[:p.offset], "\n") + 1
	return fmt.Sprintf("%s:%d:%d", p.file.name, line, utf8.RuneCountInString(before)+1)
}

// line is the text on either side of the position.
func (p Position) line() (before, after string) {
	before = p.file.text[:p.offset]
	after, _, _ = strings.Cut(p.file.text[p.offset:], "\n")
	return before[strings.LastIndexByte(before, '\n')+1:], after
}

// excerpt shows the line, with a caret under the position.
func (p Position) excerpt() string {
	const reach = 200
	before, after := p.line()
	if len(before) > reach {
		before = "…" + strings.ToValidUTF8(before[len(before)-reach:], "")
	}
	if len(after) > reach {
		after = strings.ToValidUTF8(after[:reach], "") + "…"
	}
	indent := strings.Map(blank, before)
	return "\n  " + before + after + "\n  " + indent + "^"
}

// Errorf makes an [*Error] at this position. It wraps what is given to %w.
func (p Position) Errorf(format string, args ...any) error {
	return &Error{At: p, Err: fmt.Errorf(format, args...)}
}

// Error is an error at a place in a script.
type Error struct {
	At  Position
	Err error
}

func (e *Error) Unwrap() error { return e.Err }

// Error gives the place and the cause, then the line, then the calls that led there. It shows no password.
func (e *Error) Error() string {
	if e.At.file == nil {
		return e.Err.Error()
	}
	const innermostCalls = 5
	shown, mask := e.At.masked()
	message := fmt.Sprintf("%s: %s%s", e.At, mask(e.Err.Error()), shown.excerpt())
	for shown, c := 0, e.At.caller; c != nil; shown, c = shown+1, c.at.caller {
		if shown < innermostCalls || c.at.caller == nil {
			message += fmt.Sprintf("\n  in %s, from %s", c.what, c.at)
		}
	}
	return message
}

// blank is a space that takes as much room on a terminal as r.
func blank(r rune) rune {
	switch kind := width.LookupRune(r).Kind(); {
	case r == '\t':
		return r
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return '\u3000'
	}
	return ' '
}
