package respell

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

type kind int

const (
	nothing kind = iota // before the first token, or after the last
	word                // a keyword or a bare name
	quoted              // a name, whatever it spells
	text                // a string, with its escapes undone
	number
	symbol
	group // brackets or CASE … END, with the tokens between
)

type token struct {
	kind       kind
	text       string // of a group, its opener
	start, end int    // in the source
	inner      tokens
	closed     int  // where a group's closer stands
	star       bool // a * that stands for columns
}

type tokens []token

var closers = map[string]string{"(": ")", "[": "]", "{": "}", "case": "end"}

func (t token) sql() string {
	switch t.kind {
	case quoted:
		return operator.Ident(t.text)
	case text:
		return operator.Literal(t.text)
	default:
		return t.text
	}
}

// is says whether t is one of some keywords or symbols, given in lower case.
func (t token) is(spellings ...string) bool {
	return (t.kind == word || t.kind == symbol) &&
		slices.ContainsFunc(spellings, func(s string) bool { return strings.EqualFold(s, t.text) })
}

func (t token) in(set wordSet) bool { return t.kind == word && set[strings.ToLower(t.text)] }
func (t token) isName() bool        { return t.kind == word || t.kind == quoted }
func (t token) isParens() bool      { return t.kind == group && t.text == "(" }

// isQuery says whether t is a query in parentheses.
func (t token) isQuery() bool {
	first := t.inner.at(0)
	return t.isParens() && (first.is("select", "with", "from", "values", "table") && len(t.inner) > 1 && !t.inner[1].is(",") ||
		first.isQuery() && (len(t.inner) == 1 || t.inner[1].in(clauseWords)))
}

// endsOperand says whether an operator or an alias, and not an operand, comes after t.
func (t token) endsOperand() bool {
	return t.kind != nothing && (t.kind != symbol || t.star) && !t.in(beforeOperand)
}

// as makes a token at t's place.
func (t token) as(k kind, spelling string) token {
	return token{kind: k, text: spelling, start: t.start, end: t.end}
}

// words makes keywords at t's place.
func (t token) words(spelling string) (made tokens) {
	for _, field := range strings.Fields(spelling) {
		made = append(made, t.as(word, field))
	}
	return made
}

// parens makes a list in parentheses at t's place.
func (t token) parens(items ...tokens) token {
	made := t.as(group, "(")
	made.closed = t.start
	for i, item := range items {
		if i > 0 {
			made.inner = append(made.inner, t.as(symbol, ","))
		}
		made.inner = append(made.inner, item...)
	}
	return made
}

// call makes a call of a marked name at t's place.
func (t token) call(name string, arguments ...tokens) tokens {
	return tokens{t.as(quoted, Mark+name), t.parens(arguments...)}
}

// literal makes a string at t's place.
func (t token) literal(value string) tokens { return tokens{t.as(text, value)} }

func (s tokens) at(i int) token {
	if i < 0 || i >= len(s) {
		return token{}
	}
	return s[i]
}

// index finds the first of some keywords or symbols, or returns -1.
func (s tokens) index(spellings ...string) int {
	for i, t := range s {
		if t.is(spellings...) && !s.at(i-1).is(".") {
			return i
		}
	}
	return -1
}

// split cuts s at each of some keywords or symbols.
func (s tokens) split(spellings ...string) (parts []tokens) {
	for i := s.index(spellings...); i >= 0; i = s.index(spellings...) {
		parts, s = append(parts, s[:i]), s[i+1:]
	}
	return append(parts, s)
}

func usesScript(flat tokens) bool {
	i := flat.index("using", "from")
	return i >= 0 && flat[i].is("using")
}

// nest gathers the tokens between brackets, and between CASE and END, into groups.
func nest(flat tokens) (tokens, error) {
	open, pipes := tokens{{}}, 0
	for i, t := range flat {
		if t.is("|>") {
			pipes++
			if pipes > MaxDepth {
				return nil, errorAt(t.start, "the query has more than %d pipe operators; split it into several selects", MaxDepth)
			}
		}
		if t.is("transform") && flat.at(i-1).is("select") && usesScript(flat[i:]) {
			return nil, errorAt(t.start, "TRANSFORM … USING runs a program, which is not supported; write the step in SQL")
		}
		top := &open[len(open)-1]
		if t.is("+", "-") && addsToText(top.inner) {
			return nil, errorAt(t.start, "a || b %[1]s c is (a || b) %[1]s c in Spark, which is seldom meant; write that, or a || (b %[1]s c)", t.text)
		}
		previous := top.inner.at(len(top.inner) - 1)
		t.star = t.is("*") && !previous.endsOperand()
		switch {
		case t.kind == word && (previous.is(".") || flat.at(i+1).is(".") && !t.in(beforeOperand)):
			top.inner = append(top.inner, t.as(quoted, t.text))
		case t.is("(", "[", "{"), t.is("case") && !previous.is("as") && !flat.at(i+1).is(",", ")", "from", "as", "="):
			open = append(open, t.as(group, strings.ToLower(t.text)))
			if len(open) > MaxDepth+1 {
				return nil, errorAt(t.start, "the query nests more than %d deep; split it into several selects", MaxDepth)
			}
		case t.is(")", "]", "}"), t.is("end") && top.text == "case" && previous.endsOperand():
			if len(open) == 1 {
				return nil, errorAt(t.start, "syntax error: this %s closes nothing", t.text)
			}
			if !t.is(closers[top.text]) {
				return nil, errorAt(t.start, "syntax error: expected %s before this %s", closers[top.text], t.text)
			}
			top.closed, open = t.start, open[:len(open)-1]
			open[len(open)-1].inner = append(open[len(open)-1].inner, *top)
		default:
			top.inner = append(top.inner, t)
		}
	}
	if top := open[len(open)-1]; len(open) > 1 {
		return nil, errorAt(top.start, "syntax error: this %s has no %s", top.text, closers[top.text])
	}
	return open[0].inner, nil
}
