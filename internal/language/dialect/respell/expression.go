package respell

import (
	"slices"
	"strings"
)

// joinStrings makes one string of adjacent ones.
func joinStrings(p *pass) bool {
	if p.peek(0).kind != text || p.peek(1).kind != text {
		return false
	}
	var joined strings.Builder
	n := 0
	for ; p.peek(n).kind == text; n++ {
		joined.WriteString(p.peek(n).text)
	}
	return p.replace(n, p.peek(0).as(text, joined.String()))
}

// typedLiteral: date'…' becomes literal('date', '…').
func typedLiteral(p *pass) bool {
	t, value := p.peek(0), p.peek(1)
	if value.kind != text || !t.is("date", "time", "timestamp", "timestamp_ntz", "timestamp_ltz") && (!t.is("x") || t.end != value.start) {
		return false
	}
	return p.replace(2, t.call("literal", t.literal(strings.ToLower(t.text)), tokens{value})...)
}

// suffixedNumber: 1L becomes literal('l', '1').
func suffixedNumber(p *pass) bool {
	t := p.peek(0)
	if t.kind != number {
		return false
	}
	digits := strings.TrimRight(t.text, "lsydfbLSYDFB")
	if digits == t.text {
		return false
	}
	suffix := strings.ToLower(t.text[len(digits):])
	if p.last(0).is("-") && !p.last(1).endsOperand() {
		p.done, digits = p.done[:len(p.done)-1], "-"+digits
	}
	return p.replace(1, t.call("literal", t.literal(suffix), t.literal(digits))...)
}

// interval: interval 1 day '2' hours becomes literal('interval', '1 day 2 hours').
func interval(p *pass) bool {
	t := p.peek(0)
	if !t.is("interval") {
		return false
	}
	var parts []string
	n := 1
	for {
		sign, i := "", n
		if p.peek(i).is("-", "+") {
			sign, i = p.peek(i).text, i+1
		}
		if value := p.peek(i); value.kind != number && value.kind != text || !p.peek(i+1).in(units) {
			break
		}
		parts, n = append(parts, sign+p.peek(i).text, p.peek(i+1).text), i+2
	}
	switch {
	case n > 1 && p.peek(n).is("to") && p.peek(n+1).in(units):
		parts, n = append(parts, "to", p.peek(n+1).text), n+2
	case n == 1 && p.peek(1).kind == text:
		parts, n = []string{p.peek(1).text}, 2
	case n == 1:
		return false
	}
	return p.replace(n, t.call("literal", t.literal("interval"), t.literal(strings.Join(parts, " ")))...)
}

// simpleCase: case x when a then b else c end becomes case(x, a, b, c). DuckDB would copy x into each branch.
func simpleCase(p *pass) bool {
	t := p.peek(0)
	if t.kind != group || t.text != "case" || t.inner.index("when") <= 0 {
		return false
	}
	var order strings.Builder
	for _, inner := range t.inner {
		if inner.is("when", "then", "else") {
			order.WriteString(strings.ToLower(inner.text[:1]))
		}
	}
	if strings.ReplaceAll(strings.TrimSuffix(order.String(), "e"), "wt", "") != "" {
		return false
	}
	return p.replace(1, t.call("case", t.inner.split("when", "then", "else")...)...)
}

// typeName packs a type into one marked name.
func typeName(spelling tokens) token {
	var spell func(tokens) string
	spell = func(s tokens) string {
		parts := make([]string, len(s))
		for i, t := range s {
			parts[i] = t.sql()
			switch t.kind {
			case group:
				parts[i] += spell(t.inner) + closers[t.text]
			case quoted:
				parts[i] = "`" + strings.ReplaceAll(t.text, "`", "``") + "`"
			}
		}
		return strings.Join(parts, " ")
	}
	return spelling[0].as(quoted, Mark+spell(spelling))
}

func cast(p *pass) bool {
	t, arguments := p.peek(0), p.peek(1)
	if !t.is("cast", "try_cast") || !arguments.isParens() {
		return false
	}
	if i := arguments.inner.index("as"); i >= 0 && i+1 < len(arguments.inner) {
		arguments.inner = append(slices.Clone(arguments.inner[:i+1]), typeName(arguments.inner[i+1:]))
	}
	return p.replace(2, t, arguments)
}

func postfixCast(p *pass) bool {
	if !p.peek(0).is("::") || !p.peek(1).isName() {
		return false
	}
	n := 2
	if p.peek(1).is("array", "map", "struct") && p.peek(2).is("<") {
		for depth := 0; n < len(p.rest) && (n == 2 || depth > 0); n++ {
			if t := p.peek(n); t.kind == symbol {
				depth += strings.Count(t.text, "<") - strings.Count(t.text, ">")
			}
		}
	}
	if p.peek(1).is("interval") && p.peek(n).in(units) {
		n++
		if p.peek(n).is("to") && p.peek(n+1).in(units) {
			n += 2
		}
	}
	if p.peek(1).is("time") && p.peek(n).isParens() {
		n++
	}
	if p.peek(n).is("with", "without") && p.peek(n+1).is("time") && p.peek(n+2).is("zone") {
		n += 3
	}
	for p.peek(n).kind == group && p.peek(n).text != "case" || p.peek(n).is("precision") {
		n++
	}
	return p.replace(n, p.peek(0), typeName(p.rest[1:n]))
}

// identifier: identifier('t.a') becomes t.a.
func identifier(p *pass) bool {
	t, arguments := p.peek(0), p.peek(1)
	if !t.is("identifier") || !arguments.isParens() || len(arguments.inner) != 1 || arguments.inner[0].kind != text {
		return false
	}
	name, err := lex(arguments.inner[0].text)
	if err != nil || len(name) == 0 || slices.ContainsFunc(name, func(part token) bool { return !part.isName() && !part.is(".") }) {
		return false
	}
	for i, part := range name {
		name[i] = t.as(quoted, part.text)
		if part.is(".") {
			name[i].kind = symbol
		}
	}
	return p.replace(2, name...)
}

// quantifiedLike: like any (a, b) becomes like quantified('any', a, b).
func quantifiedLike(p *pass) bool {
	t := p.peek(0)
	if !t.is("any", "some", "all") || !p.last(0).is("like", "ilike") || !p.peek(1).isParens() {
		return false
	}
	return p.replace(2, t.call("quantified", t.literal(strings.ToLower(t.text)), p.peek(1).inner)...)
}

// infixOperator borrows an operator of DuckDB's that binds as tightly as Spark's.
func infixOperator(p *pass) bool {
	t, next := p.peek(0), p.peek(1)
	infix := p.last(0).endsOperand() && next.kind != nothing && !next.is(",", "from")
	switch {
	case t.is("div") && infix:
		return p.replace(1, t.as(symbol, "//"))
	case t.is("rlike", "regexp") && (infix || p.last(0).is("not") && p.last(1).endsOperand()):
		return p.replace(1, t.words("similar")[0], t.as(symbol, "to"))
	case t.is("<=>"):
		return p.replace(1, t.words("is not distinct from")...)
	case t.is("!"):
		return p.replace(1, t.words("not")...)
	case t.is("^"):
		return p.replace(1, t.as(symbol, "^^"))
	case t.is("!>"):
		return p.replace(1, t.as(symbol, "<="))
	case t.is("!<"):
		return p.replace(1, t.as(symbol, ">="))
	}
	return false
}

// complement: ~a + 1 becomes (~a) + 1. DuckDB would add first.
func complement(p *pass) bool {
	if !p.peek(0).is("~") || p.last(0).endsOperand() {
		return false
	}
	n := 1
	for p.peek(n).is("~", "-", "+") {
		n++
	}
	for n++; p.peek(n).kind == group || p.peek(n).is(".", "::") || p.peek(n-1).is(".", "::"); {
		n++
	}
	return p.peek(n).is("+", "-", "*", "/", "%", "div") && p.replace(n, p.peek(0).parens(p.rest[:n]))
}

// addsToText says whether the next + or - would come after a || in one chain of operators. Spark takes that from
// left to right, so it would add to the text and nearly always give NULL; other dialects add first.
func addsToText(before tokens) bool {
	if last := before.at(len(before) - 1); !last.endsOperand() || last.is("interval") {
		return false
	}
	for i, t := range slices.Backward(before) {
		switch {
		case t.is("||"):
			return true
		case t.is("+", "-") && !before.at(i-1).endsOperand(), t.is("*", "/", "%", "div", ".", "::", "~"):
		case t.kind == symbol, t.in(beforeOperand), t.in(infixWords), t.in(clauseWords) && !before.at(i+1).isParens(), t.is("placing", "for"):
			return false
		}
	}
	return false
}

// bitGroup keeps the parentheses before a bit operator in the tree, as group(…): DuckDB gives all
// these operators one precedence, so the reader of the tree must sort them again.
func bitGroup(p *pass) bool {
	t := p.peek(0)
	if !t.isParens() || t.isQuery() || p.last(0).endsOperand() || !p.peek(1).is("&", "^", "<<", ">>", ">>>") {
		return false
	}
	return p.replace(1, t.call("group", t.inner)...)
}
