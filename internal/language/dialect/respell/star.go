package respell

import (
	"slices"
	"strings"
)

// star: * except (a, s.b) becomes * exclude (a, "s.b"), and a.b.* becomes "a.b".*, with a mark for each dot.
func star(p *pass) bool {
	t := p.peek(0)
	if !t.star {
		return false
	}
	n := 0
	for p.last(n).is(".") && p.last(n+1).isName() {
		n += 2
	}
	if start := len(p.done) - n; n > 2 {
		path := joined(p.done[start : len(p.done)-1])
		p.done = append(append(p.done[:start], path...), t.as(symbol, "."))
	}
	if list := p.peek(2); p.peek(1).is("except", "exclude") && list.isParens() && !list.isQuery() {
		paths := list.inner.split(",")
		for i, path := range paths {
			paths[i] = joined(path)
		}
		return p.replace(3, t, p.peek(1).as(word, "exclude"), list.parens(paths...))
	}
	return false
}

// joined makes one name of a dotted one, and leaves anything else for the parser to refuse.
func joined(path tokens) tokens {
	var names []string
	for _, part := range path.split(".") {
		if len(part) != 1 || !part[0].isName() {
			return path
		}
		names = append(names, part[0].text)
	}
	return tokens{path[0].as(quoted, strings.Join(names, Mark))}
}

// starArgument: f(*) becomes f(star()), as DuckDB would read it as f().
func starArgument(p *pass) bool {
	t, arguments := p.peek(0), p.peek(1)
	if t.kind != word || t.is("count", "columns", "view", "in") || !arguments.isParens() || len(arguments.inner) != 1 || !arguments.inner[0].star {
		return false
	}
	return p.replace(2, t.call(t.text, arguments.inner[0].call("star"))...)
}

// starsInList: x in (*) becomes x in (members(null, *)).
func starsInList(p *pass) bool {
	list := p.peek(0)
	if !p.last(0).is("in") || !list.isParens() || list.isQuery() || !slices.ContainsFunc(list.inner, func(t token) bool { return t.star }) {
		return false
	}
	return p.replace(1, list.parens(list.call("members", list.words("null"), list.inner)))
}
