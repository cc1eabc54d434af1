package batch

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Effects is what the engine can do in a step beyond [operator.Effects].
type Effects interface {
	// Lend gives a relation of rows in the format of package packed, with a RowColumn from 0. data must not change.
	Lend(columns operator.Schema, data []byte) (string, error)
	// Each is [operator.DB.Each] at half the cost, for an *int64, an *sql.NullInt64, a *string or a **string.
	// visit may be nil, and must not call the step.
	Each(ctx context.Context, query string, into []any, visit func() error) error
	// LookUp gives a relation in memory with the rows of a bounded table that a step needs, or "" if the table must be read as it is.
	LookUp(ctx context.Context, table Lookup) (string, error)
	// RejectEach rejects the listed rows of a relation over an input, each for its own reason, in one pass.
	RejectEach(ctx context.Context, rows string, refusals []operator.Refusal) error
	// RejectMarks is RejectMark for many marks of a relation, in one pass. Each refusal's Number is a mark's.
	RejectMarks(ctx context.Context, rows string, refusals []operator.Refusal) error
	// Failures lists the rows of a relation on which a query over it fails, without stopping at the first.
	// by is RowColumn, or MarkColumn to list their marks. It misses failures that it cannot trace to
	// a row, such as an aggregate's; Sift finds those too.
	Failures(ctx context.Context, rows, by string, query func(rows string) string) ([]operator.Refusal, error)
}

// Lookup is a table whose rows stay the same, unless it is one of the node's lookup tables and is refreshed.
type Lookup struct {
	// Whole is a query of its rows.
	Name, Whole string
	// Key, unless it is nil, has expressions over two queries: Rows has all of Whole too, and Wanted the keys that the step needs.
	Key          []string
	Rows, Wanted string
}

// EffectsOf gives those of a step, which is always the engine's.
func EffectsOf(s *operator.Step) Effects { return s.Effects.(Effects) }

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
	if err := EffectsOf(s).RejectEach(ctx, rows, ofRows); err != nil {
		return "", err
	}
	if err := EffectsOf(s).RejectMarks(ctx, rows, ofMarks); err != nil {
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
	err := EffectsOf(s).Each(ctx, query, []any{&row, &text}, func() error {
		refusals = append(refusals, operator.Refusal{Number: row, Reason: reason, Err: errors.New(text)})
		return nil
	})
	if err != nil {
		return "", err
	}
	return s.Refuse(ctx, rows, refusals)
}
