// Package respell writes Spark SQL again, token by token, so that DuckDB's parser accepts it and
// loses nothing of it. Syntax that DuckDB lacks, or would read in its own way, becomes a name that
// begins with [Mark]. The result is for parsing only.
package respell

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

const (
	// Mark begins each name that this package makes. A script cannot spell it.
	Mark = "\x01"
	// MaxBytes limits the length of a query.
	MaxBytes = 4 << 20
	// MaxDepth limits how deep brackets and CASE expressions nest.
	MaxDepth = 100
)

func errorAt(offset int, format string, args ...any) error {
	return &sqltree.SyntaxError{Offset: offset, Message: fmt.Sprintf(format, args...)}
}

// Text is a respelled query.
type Text struct {
	SQL    string
	source string
	places []place
}

// place ties a token of the output to the source.
type place struct{ output, start, end int }

// Query respells one query. It fails with a [sqltree.SyntaxError] at an offset of the source.
func Query(source string) (*Text, error) {
	if len(source) > MaxBytes {
		return nil, errorAt(0, "the query is longer than %d MB; split it into several selects", MaxBytes>>20)
	}
	flat, err := lex(source)
	if err != nil {
		return nil, err
	}
	tree, err := nest(flat)
	if err != nil {
		return nil, err
	}
	text := &Text{source: source}
	var out strings.Builder
	text.write(&out, tree)
	text.SQL = out.String()
	return text, nil
}

func (t *Text) write(out *strings.Builder, sequence tokens) {
	for _, next := range rewrite(sequence) {
		t.places = append(t.places, place{out.Len(), next.start, next.end})
		out.WriteString(next.sql())
		out.WriteByte(' ')
		if next.kind == group {
			t.write(out, next.inner)
			t.places = append(t.places, place{out.Len(), next.closed, min(next.closed+1, len(t.source))})
			out.WriteString(closers[next.text] + " ")
		}
	}
}

// Origin is the offset and the text of the user's token behind an offset of the SQL.
// Past the last token it is the end of the source.
func (t *Text) Origin(offset int) (int, string) {
	i := sort.Search(len(t.places), func(i int) bool { return t.places[i].output > offset }) - 1
	if i < 0 || offset >= len(t.SQL)-1 {
		return len(t.source), ""
	}
	return t.places[i].start, t.source[t.places[i].start:t.places[i].end]
}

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
	asOfNow, lateralView, values, commaJoin, joinKind, groupingSuffix, distribution, tableSample, setMinus, star, aliasList,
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
