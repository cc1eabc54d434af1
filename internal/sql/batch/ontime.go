package batch

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/pkg/operator"
)

// RejectLate rejects the rows for which a condition holds as late, and returns a relation of the others.
func RejectLate(ctx context.Context, s *operator.Step, rows, isLate string, why error) (string, error) {
	inOrder := " order by " + operator.RowColumn
	return "(from " + rows + " where not " + isLate + inOrder + ")", s.RejectRows(ctx, "from "+rows+" where "+isLate+inOrder, operator.Late, why)
}

// OnTime rejects the input rows that an operator on event time cannot use, and returns a relation
// of the others: those without a time in that column, those from the future, and those for which
// the condition late holds. closed says what they came too late for.
func OnTime(ctx context.Context, s *operator.Step, rows, column, late, closed string) (string, error) {
	refusals := []struct {
		condition string
		reason    operator.Reason
		why       string
	}{
		{operator.Ident(column) + " is null", operator.WrongType, "the row has no time in " + column + "; filter such rows out, or give them one"},
		{operator.TimeColumn + " = 'infinity' or isinf(" + operator.Ident(column) + ")", operator.Future, column + " lies too far past the time the row was stored; maxAhead says how far it may"},
		{late, operator.Late, closed + " had closed when the row arrived; a longer delay waits for such rows"},
	}
	verdict := "case"
	for i, refusal := range refusals {
		verdict += fmt.Sprintf(" when %s then %d", refusal.condition, 1<<i)
	}
	verdict += " else 0 end"
	var found int64
	if err := EffectsOf(s).Each(ctx, "select coalesce(bit_or("+verdict+"), 0) from "+rows, []any{&found}, nil); err != nil || found == 0 {
		return rows, err
	}
	for i, refusal := range refusals {
		if found&(1<<i) == 0 {
			continue
		}
		if err := s.RejectRows(ctx, fmt.Sprintf("from %s where %s = %d", rows, verdict, 1<<i), refusal.reason, errors.New(refusal.why)); err != nil {
			return rows, err
		}
	}
	return "(" + OptimizerBarrier("from "+rows+" where "+verdict+" = 0") + ")", nil
}
