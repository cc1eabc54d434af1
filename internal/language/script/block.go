package script

import (
	"slices"
	"strings"
)

// block is statements as they were written.
type block []unit

// unit is one statement without its semicolon. That of an !if holds its branches, and that of a
// process is the head and holds the body.
type unit struct {
	text     Text
	branches []branch
	body     *Text
}

// branch is an !if, !elif or !else, and the statements after it.
type branch struct {
	head Text
	body block
}

// split cuts text into statements. The last needs no semicolon.
func split(text Text) (block, error) {
	p := newParser(text)
	units := p.block(0)
	if closer := p.closer(); closer == "end" {
		p.fail("this end closes no process")
	} else if closer != "" {
		p.fail("this %s belongs to no !if", closer)
	}
	return units, p.err
}

// closer is the next statement's name, if that statement ends a block.
func (p *parser) closer() string {
	name := strings.ToLower(p.peek(0))
	if name == "!" {
		name += strings.ToLower(p.peek(1))
	}
	if slices.Contains([]string{"end", "!elif", "!else", "!fi"}, name) {
		return name
	}
	return ""
}

func (p *parser) block(depth int) block {
	if depth > deepestNesting {
		p.fail("branches and processes nest more than %d deep", deepestNesting)
	}
	var units block
	for len(p.tokens) > 0 && p.closer() == "" {
		switch {
		case p.take(";"):
		case p.sees("!", "if"):
			units = append(units, p.branches(depth))
		case p.sees("process"):
			units = append(units, p.processBlock(depth))
		default:
			units = append(units, unit{text: p.until(";")})
		}
	}
	return units
}

// until takes the text up to a word, or up to the end of the statement.
func (p *parser) until(stop string) Text {
	first := p.tokens[0]
	last := p.next()
	for len(p.tokens) > 0 && !p.sees(";") && !p.sees(stop) {
		last = p.next()
	}
	return p.text.slice(first.start, last.end)
}

func (p *parser) branches(depth int) unit {
	var u unit
	for name := "!if"; name != "!fi"; {
		head := p.until(";")
		p.take(";")
		if p.sees("!", "then") {
			p.until(";")
		}
		u.branches = append(u.branches, branch{head, p.block(depth + 1)})
		next := p.closer()
		if next == "" || next == "end" {
			p.failAt(u.branches[0].head.At(0), "this !if is never closed with !fi;")
			return u
		}
		if name == "!else" && next != "!fi" {
			p.fail("%s cannot follow !else; close the branches with !fi;", next)
			return u
		}
		name = next
	}
	p.expect("!", "fi")
	p.endOfStatement()
	u.text = u.branches[0].head
	return u
}

func (p *parser) processBlock(depth int) unit {
	head := p.until("begin")
	if !p.sees("begin") {
		p.failAt(head.At(0), "expected begin after the head of the process: %s", forms["process"])
		return unit{}
	}
	from := p.next().end
	p.block(depth + 1)
	if !p.sees("end") {
		p.failAt(head.At(0), "this process is never closed with end; (the statement before it needs its semicolon too)")
		return unit{}
	}
	body := p.text.slice(from, p.next().start)
	p.endOfStatement()
	return unit{text: head, body: &body}
}
