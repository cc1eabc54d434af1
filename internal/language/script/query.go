package script

import (
	"slices"
	"strings"
)

func (p *parser) query(s start) *Select {
	all := p.tokens
	p.checkQuery()
	if p.err != nil {
		return nil
	}
	p.tokens = all[max(0, len(all)-2):]
	if len(all) < 3 || !p.take("as") {
		p.failAt(p.text.At(len(p.text.value)), "a select ends with the name of the table it makes: %s", forms["select"])
		return nil
	}
	return &Select{start: s, SQL: plainSQL(p.text, all[:len(all)-2]), As: p.name("a table's name")}
}

// checkQuery names two mistakes that would reach the user as a puzzling error of SQL.
func (p *parser) checkQuery() {
	plain := p.sees("select") // after from or with, a select may follow an alias
	for i, depth := 1, 0; i < len(p.tokens); i++ {
		switch word := strings.ToLower(p.peek(i)); {
		case word == "(":
			depth++
		case word == ")":
			depth--
		case word == "#" && slices.Contains([]string{"if", "set", "foreach"}, p.peek(i+1)):
			p.failAt(p.text.At(p.tokens[i].start), "Tidemark has no #%s templates; use !if, or a macro", p.peek(i+1))
		case plain && depth == 0 && i > 2 && forms[word] != "" && strings.EqualFold(p.peek(i-2), "as") && p.tokens[i-1].kind != symbol:
			p.failAt(p.text.At(p.tokens[i-1].end), `expected ";" before the next statement, %s`, word)
		}
	}
}

// AsSelect reads text as a select statement, if it ends like one.
func AsSelect(text Text) (*Select, bool) {
	p := newParser(text)
	statement := p.query(start{at: p.here()})
	return statement, p.err == nil
}

// plainSQL leaves out what only scripts have: their rules for comments, and verbatim strings.
func plainSQL(text Text, tokens []token) Text {
	var b textBuilder
	from := tokens[0].start
	for i, t := range tokens {
		if i > 0 && strings.Trim(text.value[tokens[i-1].end:t.start], " \t\n") != "" {
			b.add(text.slice(from, tokens[i-1].end).wrap("", " "))
			from = t.start
		}
		if t.kind == verbatim {
			b.add(text.slice(from, t.start))
			b.add(unquote(text, t).rewrite(quoteOrEscape, escaped.protect).wrap("'", "'"))
			from = t.end
		}
	}
	b.add(text.slice(from, tokens[len(tokens)-1].end))
	return b.text()
}

// SplitSQL cuts SQL at its semicolons.
func SplitSQL(text Text) ([]Text, error) {
	p := newParser(text)
	var pieces []Text
	for len(p.tokens) > 0 {
		if before := p.tokens; !p.take(";") {
			p.until(";")
			pieces = append(pieces, plainSQL(text, before[:len(before)-len(p.tokens)]))
		}
	}
	return pieces, p.err
}
