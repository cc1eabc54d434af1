package script

import (
	"fmt"
	"strings"
)

// parser keeps its first error, and has no tokens left after it.
type parser struct {
	text   Text
	tokens []token
	// form shows, in errors, how the statement is written.
	form string
	err  error
}

func newParser(text Text) *parser {
	tokens, err := lex(text)
	if err != nil {
		tokens = nil
	}
	return &parser{text: text, tokens: tokens, err: err}
}

func (p *parser) here() Position {
	if len(p.tokens) == 0 {
		return p.text.At(len(p.text.value))
	}
	return p.text.At(p.tokens[0].start)
}

func (p *parser) fail(format string, args ...any) { p.failAt(p.here(), format, args...) }

func (p *parser) failAt(at Position, format string, args ...any) {
	if p.err == nil {
		p.err, p.tokens = at.Errorf(format, args...), nil
	}
}

func (p *parser) expected(what string) {
	found := "the end of the statement"
	if len(p.tokens) > 0 {
		found = fmt.Sprintf("%.40q", p.here().quote(p.peek(0)))
	}
	if p.form != "" {
		found += "; write: " + p.form
	}
	p.fail("expected %s, found %s", what, found)
}

// peek is a token as it was written, or "".
func (p *parser) peek(ahead int) string {
	if ahead < 0 || ahead >= len(p.tokens) {
		return ""
	}
	return p.text.value[p.tokens[ahead].start:p.tokens[ahead].end]
}

func (p *parser) next() token {
	t := p.tokens[0]
	p.tokens = p.tokens[1:]
	return t
}

func (p *parser) sees(words ...string) bool {
	for i, w := range words {
		if !strings.EqualFold(p.peek(i), w) {
			return false
		}
	}
	return true
}

func (p *parser) take(words ...string) bool {
	found := p.sees(words...)
	if found {
		p.tokens = p.tokens[len(words):]
	}
	return found
}

func (p *parser) expect(words ...string) {
	if !p.take(words...) {
		p.expected(`"` + strings.Join(words, "") + `"`)
	}
}

func (p *parser) endOfStatement() {
	if len(p.tokens) > 0 {
		p.expect(";")
	}
}

// atom is a word or a string.
func (p *parser) atom(what string) Text {
	if len(p.tokens) == 0 || p.tokens[0].kind == symbol {
		p.expected(what)
		return Text{}
	}
	return unquote(p.text, p.next())
}

// name is a word, or one in backquotes.
func (p *parser) name(what string) Text {
	if len(p.tokens) == 0 || p.tokens[0].kind != word && p.tokens[0].kind != backquoted || p.sees("``") {
		p.expected(what)
	}
	return p.atom(what)
}

// key is names with dots or dashes between them.
func (p *parser) key(what string) Text {
	parts := []Text{p.atom(what)}
	for p.sees(".") || p.sees("-") {
		parts = append(parts, unquote(p.text, p.next()), p.name(what))
	}
	return concat(parts...)
}

// value is a string, or anything without spaces, such as -0.5.
func (p *parser) value() Text {
	if len(p.tokens) == 0 || p.tokens[0].kind != word && !p.sees("-") {
		return p.atom("a value in quotes")
	}
	first := p.next()
	end := first.end
	for len(p.tokens) > 0 && p.tokens[0].start == end && !p.tokens[0].quoted() && !p.sees(";") {
		end = p.next().end
	}
	return p.text.slice(first.start, end)
}

// options adds to a list. Of two with one name, the later wins.
func (p *parser) options(list Options) Options {
	for more := p.take("where") || p.take("options"); more; more = p.take("and") || p.take("where") {
		key := p.key("an option's name")
		p.expect("=")
		list = list.With(Option{Name: key.value, At: key.At(0), Value: p.value()})
		if len(list) > mostOptions {
			p.fail("a statement has at most %d options", mostOptions)
		}
	}
	if len(list) > 0 && (p.sees(",") || p.peek(1) == "=") {
		p.expected(`"and" between options`)
	}
	return list
}
