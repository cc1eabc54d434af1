package batch

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Refuse is how a sink turns away rows of its input that it can never take. It rejects each, or its
// whole mark if it has one, and returns a relation of the rows that are left.
func Refuse(ctx context.Context, s *operator.Step, rows string, refusals []operator.Refusal) (string, error) {
	if len(refusals) == 0 {
		return rows, nil
	}
	markOf := map[int64]int64{}
	var row, mark int64
	marked := fmt.Sprintf("select %s, %s from %s where %[2]s != 0 and %[4]s", operator.RowColumn, operator.MarkColumn, rows, RowIn(Numbers(refusals)))
	if err := s.DB.Each(ctx, marked, []any{&row, &mark}, func() error { markOf[row] = mark; return nil }); err != nil {
		return "", err
	}
	var ofRows, ofMarks []operator.Refusal
	failed := map[int64]bool{}
	for _, refusal := range refusals {
		if mark := markOf[refusal.Number]; mark == 0 {
			ofRows = append(ofRows, refusal)
		} else if !failed[mark] {
			refusal.Number, failed[mark] = mark, true
			ofMarks = append(ofMarks, refusal)
		}
	}
	if err := s.RejectEach(ctx, rows, ofRows); err != nil {
		return "", err
	}
	if err := s.RejectMarks(ctx, rows, ofMarks); err != nil {
		return "", err
	}
	rest := fmt.Sprintf("from %s where not %s and not %s", rows, RowIn(Numbers(ofRows)), MarkIn(Numbers(ofMarks)))
	return "(" + OptimizerBarrier(rest+" order by "+operator.RowColumn) + ")", nil
}

// Screen is [Refuse] by a rule in SQL: why is an expression over a row that gives the error
// as text, or NULL for a row that is taken.
func Screen(ctx context.Context, s *operator.Step, rows string, reason operator.Reason, why string) (string, error) {
	var refusals []operator.Refusal
	var row int64
	var text string
	query := fmt.Sprintf("from (select %s, %s as why from %s) where why is not null", operator.RowColumn, why, rows)
	err := s.DB.Each(ctx, query, []any{&row, &text}, func() error {
		refusals = append(refusals, operator.Refusal{Number: row, Reason: reason, Err: errors.New(text)})
		return nil
	})
	if err != nil {
		return "", err
	}
	return s.Refuse(ctx, rows, refusals)
}
