package respell

import "slices"

// pipeline is the query so far of a chain such as t |> where … |> select …. The filter is kept apart
// for as long as it can be, since the tables' aliases last only until a subquery encloses them.
type pipeline struct {
	at          token
	from, where tokens
	alias       tokens
}

// unpipe writes a chain of pipe operators as nested selects.
func unpipe(sequence tokens) tokens {
	if sequence.index("|>") < 0 {
		return sequence
	}
	steps := sequence.split("|>")
	head := steps[0]
	start := max(head.index("select", "from", "table", "values"), 0)
	if !head.at(0).is("with") {
		start = 0
	}
	p := pipeline{at: sequence[0]}
	if first := head[start:]; first.at(0).is("from", "table") && first.index("select", "where") < 0 {
		p.from = first[1:]
		if last := p.from.at(len(p.from) - 1); last.isName() && (len(p.from) <= 2 || len(p.from) == 3 && p.from[1].is("as")) {
			p.alias = tokens{last.as(word, "as"), last}
		}
	} else {
		p.become(first)
	}
	for _, step := range steps[1:] {
		if len(step) < 2 || !p.apply(step) {
			return sequence // for the parser to refuse
		}
	}
	return slices.Concat(head[:start], p.selecting(p.star()))
}

func (p *pipeline) star() tokens {
	star := p.at.as(symbol, "*")
	star.star = true
	return tokens{star}
}

func (p *pipeline) selecting(list tokens, clauses ...token) tokens {
	query := slices.Concat(p.at.words("select"), list, p.at.words("from"), p.from)
	if p.where != nil {
		query = slices.Concat(query, p.at.words("where"), p.where)
	}
	return append(query, clauses...)
}

func (p *pipeline) become(query tokens) {
	p.from, p.where = append(tokens{p.at.parens(query)}, p.alias...), nil
}

func (p *pipeline) apply(step tokens) bool {
	t, rest := step[0], step[1:]
	p.at = t
	switch {
	case t.is("where") && p.where == nil:
		p.where = tokens{t.parens(rest)}
	case t.is("where"):
		p.where = append(p.where, t.as(word, "and"), t.parens(rest))
	case t.is("select"):
		p.become(p.selecting(rest))
	case t.is("extend"):
		p.become(p.selecting(t.parens(p.star(), rest).inner))
	case t.is("drop"):
		p.become(p.selecting(append(p.star(), t.as(word, "exclude"), t.parens(rest))))
	case t.is("set"):
		for _, item := range rest.split(",") {
			if !item.at(1).is("=") {
				return false
			}
			p.become(p.selecting(append(p.star(), t.as(word, "replace"), t.parens(slices.Concat(item[2:], t.words("as"), item[:1])))))
		}
	case t.is("as"):
		p.alias = step
		p.become(p.selecting(p.star()))
	case t.is("aggregate"):
		p.aggregate(rest)
	case t.is("order", "sort", "cluster", "distribute", "limit", "offset", "union", "intersect", "except", "minus"):
		p.become(p.selecting(p.star(), step...))
	case t.in(clauseWords): // a join, a pivot or a sample
		if p.where != nil {
			p.become(p.selecting(p.star()))
		}
		p.from = slices.Concat(p.from, step)
	default:
		return false
	}
	return true
}

// aggregate gives the keys, and then the aggregates.
func (p *pipeline) aggregate(list tokens) {
	i := 0
	for i < len(list) && (!list[i].is("group") || list.at(i-1).is("within", ".")) {
		i++
	}
	if list.at(i + 1).is("by") {
		keys := list[i+2:].split(",")
		for n, key := range keys {
			if len(key) == 1 && key[0].kind == number { // counts the input's columns
				keys[n] = tokens{key[0].as(symbol, "#"), key[0]}
			}
		}
		items := slices.DeleteFunc(append(keys, list[:i]), func(item tokens) bool { return len(item) == 0 })
		p.become(p.selecting(p.at.parens(items...).inner, p.at.words("group by all")...))
	} else {
		p.become(p.selecting(list))
	}
}
