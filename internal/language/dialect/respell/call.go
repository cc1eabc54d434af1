package respell

import (
	"slices"
	"strings"
)

// callSuffix moves IGNORE NULLS and WITHIN GROUP into a call, the first as a last argument.
func callSuffix(p *pass) bool {
	if len(p.rest) < 2 || !p.peek(0).isName() || !p.peek(1).isParens() {
		return false
	}
	t, arguments, n := p.peek(0), p.peek(1), 2
	var nulls token
	switch size := len(arguments.inner); {
	case p.peek(2).is("within") && p.peek(3).is("group") && p.peek(4).isParens():
		if size == 0 {
			arguments.inner = t.words("null")
		}
		arguments.inner = slices.Concat(arguments.inner, p.peek(4).inner)
		return p.replace(5, t.as(quoted, Mark+t.text), arguments)
	case p.peek(2).is("ignore", "respect") && p.peek(3).is("nulls"):
		nulls, n = p.peek(2), 4
	case arguments.inner.at(size-2).is("ignore", "respect") && arguments.inner.at(size-1).is("nulls"):
		nulls, arguments.inner = arguments.inner[size-2], arguments.inner[:size-2]
	default:
		return false
	}
	if nulls.is("ignore") {
		return p.replace(n, t.call(t.text, arguments.inner, t.call("ignore nulls"))...)
	}
	return p.replace(n, t.call(t.text, arguments.inner)...)
}

// call marks a function that DuckDB's parser would not leave alone, and puts commas between its arguments.
func call(p *pass) bool {
	t, arguments, previous := p.peek(0), p.peek(1), p.last(0)
	if t.kind != word || !arguments.isParens() || previous.is("as") || previous.endsOperand() && !previous.is("all") {
		return false
	}
	name, inner := strings.ToLower(t.text), arguments.inner
	switch {
	case t.in(unitCalls) && inner.at(0).in(units) && len(inner.split(",")) == 3:
		inner = slices.Concat(t.literal(inner[0].text), inner[1:])
	case !t.in(ownCalls), p.peek(2).is("as") && p.peek(3).isQuery(),
		t.is("exists", "array", "any", "some") && arguments.isQuery(),
		t.is("any", "some") && previous.is("=", "==", "<", ">", "<=", ">=", "<>", "!="),
		t.is("like", "ilike") && previous.is("not") && p.last(1).endsOperand():
		return false
	case name == "extract" && inner.at(1).is("from"):
		return p.replace(2, t.call(name, t.literal(inner[0].text), inner[2:])...)
	case name == "position":
		return p.replace(2, t.call(name, inner.split("in")...)...)
	case name == "substr", name == "substring", name == "overlay":
		return p.replace(2, t.call(name, inner.split("placing", "from", "for")...)...)
	case name == "trim" && inner.index("from") >= 0:
		return p.replace(2, trim(t, inner)...)
	case name == "struct":
		return p.replace(2, t.call(name, fields(inner)...)...)
	}
	return p.replace(2, t.call(name, inner)...)
}

// trim: trim(leading a from b) becomes ltrim(a, b).
func trim(t token, inner tokens) tokens {
	name := "trim"
	if side, ok := map[string]string{"both": "trim", "leading": "ltrim", "trailing": "rtrim"}[strings.ToLower(inner[0].text)]; ok && inner[0].kind == word {
		name, inner = side, inner[1:]
	}
	if inner.at(0).is("from") {
		inner = inner[1:]
	}
	return t.call(name, inner.split("from")...)
}

// fields: the arguments 1 as a, 2 b become as(1, 'a'), as(2, 'b').
func fields(inner tokens) []tokens {
	items := inner.split(",")
	for i, item := range items {
		last := len(item) - 1
		end := (&pass{rest: item}).expressionEnd(0)
		if name := item.at(last); name.isName() && end > 0 && (end == last || end == last-1 && item[end].is("as")) {
			items[i] = name.call("as", item[:end], name.literal(name.text))
		}
	}
	return items
}

// namedRow: (1 as a, 2 as b) becomes a call of struct.
func namedRow(p *pass) bool {
	t, previous := p.peek(0), p.last(0)
	if !t.isParens() || t.isQuery() || previous.endsOperand() || previous.is("in", "from", "join", "lateral") || t.inner.index("as") < 0 {
		return false
	}
	items := t.inner.split(",")
	named := slices.ContainsFunc(items, func(item tokens) bool { return item.at(len(item) - 2).is("as") })
	return named && len(items) > 1 && t.inner.index("join") < 0 && p.replace(1, t.call("struct", fields(t.inner)...)...)
}

// aliasList: explode(m) as (k, v) gets one alias, in which a mark begins each name.
func aliasList(p *pass) bool {
	names := p.peek(1)
	if !p.peek(0).is("as") || !p.last(0).isParens() || !names.isParens() || names.isQuery() {
		return false
	}
	var alias strings.Builder
	for _, name := range names.inner.split(",") {
		if len(name) != 1 || !name[0].isName() {
			return false
		}
		alias.WriteString(Mark + name[0].text)
	}
	return p.replace(2, p.peek(0), names.as(quoted, alias.String()))
}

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
