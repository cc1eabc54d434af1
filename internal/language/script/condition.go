package script

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

func (r reader) readBranches(branches []branch) error {
	taken := false
	for _, b := range branches {
		condition, err := b.condition(r)
		if err != nil {
			return err
		}
		holds := !taken
		if holds && condition != nil {
			if *condition, err = r.fillCode(*condition, filling{}); err != nil {
				return err
			}
			if holds, err = r.holds(*condition, nil); err != nil {
				return err
			}
		}
		if holds {
			taken, r.inBranch = true, true
			err = r.readBlock(b.body)
		} else {
			err = r.checkForm(b.body)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// condition is nil for !else.
func (b branch) condition(r reader) (*Text, error) {
	p := newParser(b.head)
	c := p.command(start{p.here(), r})
	switch {
	case p.err != nil:
		return nil, p.err
	case c.Name.Is("else") && len(c.Arguments) == 0:
		return nil, nil
	case c.Name.Is("else"):
		return nil, c.Arguments[0].Errorf(`expected ";" after !else; a further condition is written !elif '''…''';`)
	case len(c.Arguments) != 1:
		return nil, c.at.Errorf("expected one condition and a semicolon: !%s ''':n > 3''';", c.Name)
	}
	return &c.Arguments[0], nil
}

// Holds evaluates a condition over a table of one row. :name is its column, or else a variable.
func (c *Command) Holds(condition Text, row operator.Table) (bool, error) {
	return c.in.holds(condition, &row)
}

// holds evaluates a condition. Each select before it sets the variables that it names.
func (r reader) holds(condition Text, row *operator.Table) (bool, error) {
	steps, err := SplitSQL(condition)
	if err != nil {
		return false, err
	}
	if len(steps) == 0 {
		return false, condition.Errorf("the condition is empty")
	}
	var cells []Cell
	for i, step := range steps {
		sql, err := r.bind(step, row)
		if err != nil {
			return false, err
		}
		last := i == len(steps)-1
		if last {
			sql = sql.wrap("select cast((", ") as boolean)")
		}
		if row != nil {
			sql = sql.wrap("", " from "+Backquote(row.Name))
		}
		if cells, err = r.runner.FirstRow(sql); err != nil {
			return false, err
		}
		for _, cell := range cells {
			if text := Computed(cell.Text, step.At(0)); !last {
				r.variables.set(cell.Name, value{text: text, written: text}, false)
			}
		}
	}
	return len(cells) > 0 && cells[0].Text == "true", nil
}

var number = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

// bind replaces each :name by its value, and the one after "as" by a column's name.
func (r reader) bind(sql Text, row *operator.Table) (Text, error) {
	tokens, err := lex(sql)
	if err != nil {
		return sql, err
	}
	e := expression{&parser{text: sql, tokens: tokens}, r}
	var parts []Text
	done := 0
	for i, t := range tokens {
		if !e.isName(i) {
			continue
		}
		name, at := unquote(sql, t), sql.At(t.start-1)
		spelled := Backquote(name.value)
		if isColumn := row != nil && slices.ContainsFunc(row.Schema.Names(), name.Is); !isColumn && !e.is(i-2, "as") {
			spelled, err = e.literal(i)
		}
		if err != nil && row != nil && !errors.Is(err, ErrLater) {
			err = name.Errorf("there is no column or variable %s; %s", name, operator.Suggest(name.value, row.Schema.Names()))
		}
		if err != nil {
			return sql, err
		}
		parts = append(parts, sql.slice(done, t.start-1), Computed(spelled, at))
		done = t.end
	}
	return concat(append(parts, sql.slice(done, len(sql.value)))...), nil
}

// expression is the tokens of a condition.
type expression struct {
	*parser
	in reader
}

func (e expression) is(i int, text string) bool { return strings.EqualFold(e.peek(i), text) }

// isName tells the name in :name from those in x::int and struct<a:int>.
func (e expression) isName(i int) bool {
	if e.peek(i) == "" || e.tokens[i].kind != word && e.tokens[i].kind != backquoted || !e.is(i-1, ":") || e.tokens[i-1].end != e.tokens[i].start {
		return false
	}
	return i < 2 || e.tokens[i-2].end < e.tokens[i-1].start || e.tokens[i-2].kind == symbol && !e.is(i-2, ":")
}

func (e expression) variable(i int) (string, error) {
	return start{in: e.in}.Variable(unquote(e.text, e.tokens[i]))
}

// literal spells a variable as text, but as a number where it meets one: :a > :b must not compare digits as letters.
func (e expression) literal(i int) (string, error) {
	text, err := e.variable(i)
	if number.MatchString(text) && (e.meetsNumber(i-2, -1) || e.meetsNumber(i+1, 1)) {
		return "(" + text + ")", err
	}
	return Quote(text), err
}

func (e expression) meetsNumber(from, direction int) bool {
	i := from
	for len(e.peek(i)) == 1 && strings.Contains("<>=!+-*/%:", e.peek(i)) {
		i += direction
	}
	if i == from || e.peek(i) == "" {
		return false
	}
	if e.isName(i) {
		text, _ := e.variable(i)
		return number.MatchString(text)
	}
	return number.MatchString(e.peek(i))
}
