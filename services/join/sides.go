package join

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

const periodColumn = operator.HiddenPrefix + "period"

// EqualColumns lists the pairs of a left and a right column that a join's terms want equal, and that are spelled alike when they are.
func EqualColumns(terms []sqltree.Node, sides [2]operator.Schema) (pairs [][2]operator.Column) {
	for _, term := range terms {
		comparison, operands := term.Comparison()
		if comparison != "EQUAL" {
			continue
		}
		var pair [2]operator.Column
		for _, operand := range operands {
			if path := operand.Path(); len(path) == 2 && slices.Contains(Aliases[:], path[0]) {
				side := slices.Index(Aliases[:], path[0])
				pair[side], _ = sides[side].Find(path[1])
			}
		}
		if left, right := pair[0].Type, pair[1].Type; left != "" && left == right || left.IsInteger() && right.IsInteger() {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

// SideOf says which input's rows a part of a join's state has, by its name.
func SideOf(part string) int {
	if strings.HasPrefix(part, "right") {
		return 1
	}
	return 0
}

// time is SQL for the time of a side's row, in microseconds.
func (o *joiner) time(side int) string { return scalar.Micros(operator.Ident(o.Times[side])) }

// side is the stored rows of a side. Their key has the values that a match must share, and a period of time that is as
// long as the bound. So a row looks for its matches in two periods, however far ahead the other side is.
func (o *joiner) side(side int) operator.Keyed {
	period := fmt.Sprintf("%s // %d", o.time(side), o.state.Period)
	return operator.Keyed{Name: [2]string{"left", "right"}[side], Key: append(slices.Clip(o.equal[side]), period), Expires: o.time(side)}
}

// partners gives the other side's stored rows that some rows of a side may match, or "".
func (o *joiner) partners(ctx context.Context, s *operator.Step, side int, rows string) (string, error) {
	table := o.side(1 - side)
	table.Key = append(slices.Clip(o.equal[side]), periodColumn)
	return s.Get(ctx, table, o.withPeriodsOfMatches(side, rows))
}

// withPeriodsOfMatches is a query that has each row of a side once for each period in which it may have a match.
func (o *joiner) withPeriodsOfMatches(side int, rows string) string {
	least, most := o.Least, o.Most
	if side == 1 {
		least, most = -o.Most, -o.Least
	}
	return fmt.Sprintf("select *, unnest(generate_series((%[1]s + %[2]d) // %[4]d, (%[1]s + %[3]d) // %[4]d)) as %[5]s from %[6]s",
		o.time(side), least, most, o.state.Period, periodColumn, rows)
}

// store remembers the rows of a query of one side.
func (o *joiner) store(ctx context.Context, s *operator.Step, side int, query string) error {
	if o.Outer && side == 0 {
		if err := s.Schedule(ctx, unmatched, o.time(0), query); err != nil {
			return err
		}
	}
	return o.file(ctx, s, side, query)
}

// file stores rows where the other side finds them. Nothing finds one with a NULL where a match is equal.
func (o *joiner) file(ctx context.Context, s *operator.Step, side int, query string) error {
	findable := "true"
	for _, value := range o.equal[side] {
		findable += " and " + value + " is not null"
	}
	return s.Add(ctx, o.side(side), "from ("+query+") where "+findable)
}

// migrate takes over the rows that format 1 held. It had no timers, and went by the event time of its last step.
func (o *joiner) migrate(ctx context.Context, s *operator.Step) error {
	for side := range s.In {
		err := batch.Migrate(s, o.side(side).Name, func(held string) error {
			if !o.Outer || side == 1 || o.state.Reached == nil {
				return o.store(ctx, s, side, held)
			}
			open := fmt.Sprintf("from (%s) where %s >= %d", held, o.time(0), *o.state.Reached-o.wait())
			if err := s.Schedule(ctx, unmatched, o.time(0), open); err != nil {
				return err
			}
			return o.file(ctx, s, side, held)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
