package respell

import (
	"slices"
	"strconv"
	"strings"
)

// lateralView: lateral view outer f(x) t as a, b becomes , view(f(x), true) as t(a, b).
func lateralView(p *pass) bool {
	t, n, outer := p.peek(0), 2, "false"
	if !t.is("lateral") || !p.peek(1).is("view") {
		return false
	}
	if p.peek(n).is("outer") {
		n, outer = n+1, "true"
	}
	if !p.peek(n + 1).isParens() {
		return false
	}
	view := append(tokens{t.as(symbol, ",")}, t.call("view", p.rest[n:n+2], t.words(outer))...)
	n += 2
	table := t.as(quoted, Mark)
	if isAlias(p.peek(n)) {
		table, n = p.peek(n).as(quoted, p.peek(n).text), n+1
	}
	var columns []tokens
	if isAlias(p.peek(n)) {
		columns, n = append(columns, tokens{p.peek(n).as(quoted, p.peek(n).text)}), n+1
	}
	for ; p.peek(n+1).isName() && (p.peek(n).is("as") || len(columns) > 0 && p.peek(n).is(",")); n += 2 {
		columns = append(columns, tokens{p.peek(n+1).as(quoted, p.peek(n+1).text)})
	}
	view = append(view, table)
	if len(columns) > 0 {
		view = append(view, t.parens(columns...))
	}
	return p.replace(n, view...)
}

func isAlias(t token) bool { return t.isName() && !t.in(clauseWords) && !t.is("as") }

// values puts each row of an inline table in parentheses, and the table in a FROM clause.
func values(p *pass) bool {
	t, previous, next := p.peek(0), p.last(0), p.peek(1)
	if !t.is("values") || next.kind == nothing || next.kind == symbol && !next.is("-") || next.in(clauseWords) || next.in(infixWords) || next.is("as", "from") {
		return false
	}
	var table tokens
	switch {
	case previous.is("from", "join"), previous.is(",") && next.isParens():
	case next.kind == group && !next.isParens():
		return false
	case previous.kind == nothing, previous.is("union", "all", "intersect", "except"), previous.isQuery():
		table = append(t.words("select"), t.as(symbol, "*"), t.as(word, "from"))
	default:
		return false
	}
	table = append(table, t)
	for n := 1; ; n++ {
		end := p.expressionEnd(n)
		table, n = append(table, t.parens(cells(p.rest[n:end])...)), end
		if !p.peek(n).is(",") || n+1 == len(p.rest) {
			return p.replace(n, table...)
		}
		table = append(table, p.peek(n))
	}
}

// cells is the values of an inline table's row, which is one value, or a struct with or without names.
func cells(row tokens) []tokens {
	for len(row) == 1 && row[0].isParens() && !row[0].isQuery() {
		row = row[0].inner
	}
	if len(row) == 2 && row[0].is("struct") && row[1].isParens() {
		row = row[1].inner
	}
	items := row.split(",")
	for i, item := range items {
		if end := len(item) - 2; end > 0 && item[end].is("as") {
			items[i] = item[:end]
		}
	}
	return items
}

// commaJoin makes a cross join of a comma between tables, where that matters: Spark joins from left to
// right, so the left side of a, b right join c is both a and b.
func commaJoin(p *pass) bool {
	if !p.peek(0).is(",") || !p.joining {
		return false
	}
	for i, t := range p.rest {
		switch {
		case t.endsTables():
			return false
		case t.is("using", "natural"), t.is("right", "full") && p.peek(i+1).is("join", "outer"):
			return p.replace(1, p.peek(0).words("cross join")...)
		}
	}
	return false
}

func (t token) endsTables() bool {
	return t.is("select", "where", "group", "having", "order", "limit", "union", "intersect", "except", "minus", "window", "qualify", "sort", "cluster", "distribute")
}

// joinKind spells a join as DuckDB does: a cross join has no condition, and every other has one.
func joinKind(p *pass) bool {
	t := p.peek(0)
	if t.is("left") && p.peek(1).is("semi", "anti") && p.peek(2).is("join") {
		return p.replace(1)
	}
	if !t.is("join") || !p.last(0).endsOperand() {
		return false
	}
	end := 2
	betweenRows := func(i int) bool { return p.peek(1).is("values") && p.peek(i+1).isParens() && !p.peek(i+1).isQuery() }
	for end < len(p.rest) && (!p.rest[end].is(",") || betweenRows(end)) && (!p.rest[end].in(clauseWords) || p.rest[end].is("tablesample")) {
		end++
	}
	conditioned := p.peek(end).is("on", "using")
	switch {
	case p.last(0).is("cross") && conditioned:
		p.done = p.done[:len(p.done)-1]
	case conditioned, end > len(p.rest), p.last(0).is("cross", "positional"),
		p.last(0).is("natural"), p.last(1).is("natural"), p.last(2).is("natural"):
	default:
		p.due, p.dueAt = t.words("on true"), len(p.rest)-end
	}
	return p.replace(1, t)
}

// groupingSuffix: group by a with rollup becomes group by rollup(a), and the list before grouping sets a first set, (listed(), a).
func groupingSuffix(p *pass) bool {
	t := p.peek(0)
	rollup := t.is("with") && p.peek(1).is("rollup", "cube")
	if !p.last(0).endsOperand() || !rollup && (!t.is("grouping") || !p.peek(1).is("sets")) {
		return false
	}
	start := len(p.done)
	for start > 0 && !p.done[start-1].is("by") {
		start--
	}
	keys := slices.Clone(p.done[start:])
	p.done = p.done[:start]
	if rollup {
		return p.replace(2, p.peek(1), t.parens(keys))
	}
	if sets := p.peek(2); sets.isParens() {
		return p.replace(3, t, p.peek(1), sets.parens(tokens{t.parens(t.call("listed"), keys)}, sets.inner))
	}
	return p.replace(2, t, p.peek(1))
}

// distribution: with one partition, sort by and cluster by are order by, and distribute by is nothing.
// Inside over (…), distribute by is partition by.
func distribution(p *pass) bool {
	t := p.peek(0)
	switch {
	case !p.peek(1).is("by") || !t.is("sort", "cluster", "distribute"):
		return false
	case len(p.done) == 0 && !t.is("sort"):
		return p.replace(1, t.as(word, "partition"))
	case !t.is("distribute"):
		return p.replace(1, t.as(word, "order"))
	}
	n := p.expressionEnd(2)
	for p.peek(n).is(",") {
		n = p.expressionEnd(n + 1)
	}
	return p.replace(n)
}

// tableSample moves a sample behind the table's alias, and samples rows where DuckDB would sample blocks.
func tableSample(p *pass) bool {
	t, size := p.peek(0), p.peek(1)
	if !t.is("tablesample") || !size.isParens() {
		return false
	}
	method, n := "bernoulli", 2
	switch inner := size.inner; {
	case inner.at(1).is("rows"):
		method = "reservoir"
	case inner.at(0).is("bucket") && len(inner) == 5:
		taken, _ := strconv.ParseFloat(inner[1].text, 64)
		buckets, _ := strconv.ParseFloat(inner[4].text, 64)
		size.inner = tokens{t.as(number, strconv.FormatFloat(100*taken/buckets, 'f', -1, 64)), t.as(word, "percent")}
	}
	sample := tokens{t, t.as(word, method), size}
	if p.peek(n).is("repeatable") && p.peek(n+1).isParens() {
		sample, n = append(sample, p.rest[n:n+2]...), n+2
	}
	start := n
	if p.peek(n).is("as") {
		n++
	}
	if isAlias(p.peek(n)) {
		n++
	}
	return p.replace(n, slices.Concat(p.rest[start:n], sample)...)
}

func setMinus(p *pass) bool {
	t, next := p.peek(0), p.peek(1)
	return t.is("minus") && (next.is("select", "all", "distinct", "values") || next.isQuery()) && p.replace(1, t.as(word, "except"))
}

// AsOfNow begins the alias of a table that is joined for system_time as of now().
const AsOfNow = Mark + "now "

// asOfNow makes that phrase part of its table's alias, which may stand before it, after it, or nowhere.
func asOfNow(p *pass) bool {
	t, alias := p.peek(0), p.last(0)
	if !t.is("for") || !p.peek(1).is("system_time") || !p.peek(2).is("as") || !p.peek(3).is("of") || !p.peek(4).is("now", "current_timestamp") {
		return false
	}
	end := 5
	if p.peek(end).isParens() {
		end++
	}
	switch {
	case p.peek(end).is("as") && p.peek(end+1).isName():
		alias, end = p.peek(end+1), end+2
	case isAlias(p.peek(end)):
		alias, end = p.peek(end), end+1
	case p.last(1).is("as"):
		p.done = p.done[:len(p.done)-2]
	case alias.isName() && !p.last(1).is("join", "from", ",", "."):
		p.done = p.done[:len(p.done)-1]
	}
	return p.replace(end, t.as(word, "as"), alias.as(quoted, AsOfNow+strings.TrimPrefix(alias.text, Mark)))
}
