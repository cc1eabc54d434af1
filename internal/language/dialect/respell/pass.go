package respell

import "slices"

// pass goes once over the tokens of one group.
type pass struct {
	done, rest tokens
	// due are tokens to add once no more than dueAt are left.
	due   tokens
	dueAt int
	// listing is true inside a select list.
	listing bool
	// joining is true among the tables of a FROM clause.
	joining bool
}

// A rule that fits the next tokens replaces them, and says so.
type rule func(*pass) bool

var rules = []rule{
	joinStrings, typedLiteral, suffixedNumber, interval, simpleCase, cast, postfixCast, identifier,
	lateralView, values, commaJoin, joinKind, groupingSuffix, distribution, tableSample, setMinus, star, aliasList,
	quantifiedLike, infixOperator, complement, bitGroup, callSuffix, starArgument, starsInList, namedRow, call, bareAlias, quoteName,
}

func rewrite(sequence tokens) tokens {
	sequence = unpipe(sequence)
	p := pass{done: make(tokens, 0, len(sequence)), rest: sequence}
	for len(p.rest) > 0 {
		p.listing = p.last(0).is("select") || p.listing && (!p.last(0).endsList() || p.last(1).is("distinct", "within"))
		p.joining = p.last(0).is("from") && !p.last(1).is("distinct") || p.joining && !p.last(0).endsTables()
		if !slices.ContainsFunc(rules, func(r rule) bool { return r(&p) }) {
			p.replace(1, p.rest[0])
		}
	}
	return p.done
}

func (p *pass) peek(i int) token { return p.rest.at(i) }
func (p *pass) last(i int) token { return p.done.at(len(p.done) - 1 - i) }

// replace takes n tokens and puts others in their place.
func (p *pass) replace(n int, with ...token) bool {
	p.done, p.rest = append(p.done, with...), p.rest[n:]
	if len(p.rest) <= p.dueAt {
		p.done, p.due = append(p.done, p.due...), nil
	}
	return true
}

// expressionEnd is the index after the expression that begins at from.
func (p *pass) expressionEnd(from int) int {
	for i := from; ; i++ {
		t, previous := p.peek(i), p.peek(i-1)
		operand := i == from || !previous.endsOperand() || previous.is("is", "div", "interval") || t.in(units) || t.is("to")
		if t.kind == nothing || t.is(",") || t.isName() && !operand && !t.in(infixWords) {
			return i
		}
	}
}
