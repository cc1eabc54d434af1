package files

import (
	"context"
	"fmt"
	"os"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// screen rejects the rows of a relation that cannot be stored, each with its mark. It gives the others, and whether that is all.
func (s *sink) screen(ctx context.Context, step *operator.Step, rows string) (rest string, all bool, err error) {
	refusals, err := s.refusals(ctx, rows)
	if err != nil {
		return "", false, err
	}
	rest, err = s.refuse(ctx, step, rows, refusals)
	return rest, len(refusals) == 0, err
}

func (s *sink) refuse(ctx context.Context, step *operator.Step, rows string, refusals []operator.Refusal) (string, error) {
	if s.writesOnce() && len(refusals) > 0 {
		// These marks leave in a later step, which will not know that they failed in this one.
		var number int64
		failed := map[int64]bool{}
		query := fmt.Sprintf("select distinct %s from %s where %s", operator.MarkColumn, rows, batch.RowIn(batch.Numbers(refusals)))
		if err := s.DB.Each(ctx, query, []any{&number}, func() error { failed[number] = true; return nil }); err != nil {
			return "", err
		}
		for i, mark := range step.Out.Marks {
			if failed[mark.Number] {
				step.Out.Marks[i].Status, step.Out.Marks[i].Rows = watermark.Failed, 0
			}
		}
	}
	return step.Refuse(ctx, rows, refusals)
}

// screenInput is the step's input without the rows that cannot be stored.
func (s *sink) screenInput(ctx context.Context, step *operator.Step) (in operator.Batch, err error) {
	if in = step.In[0]; in.Count == 0 {
		return in, nil
	}
	var all bool
	if in.Rows, all, err = s.screen(ctx, step, in.Rows); err != nil || all {
		return in, err
	}
	return in, s.DB.Each(ctx, "select count(*) from "+in.Rows, []any{&in.Count}, func() error { return nil })
}

// pending is a relation of the held rows and then the input, with a MarkColumn and a RowColumn.
func (s *sink) pending(ctx context.Context, step *operator.Step, input string) (rows string, err error) {
	held := step.Held(rowsBuffer, operator.All)
	if held == "" {
		return input, nil
	}
	const hidden = ", " + operator.RowColumn + ", "
	held = "(select " + s.table.Schema.List() + hidden + "0::bigint as " + operator.MarkColumn + " from " + held + ")"
	if s.inherited {
		// An earlier instance held these, perhaps before an edit of the encoding or the partitions.
		if held, _, err = s.screen(ctx, step, held); err != nil {
			return "", err
		}
	}
	return "(from " + held + " union all select " + s.table.Schema.List() + hidden + operator.MarkColumn + " from " + input + ")", nil
}

// sift is for rows that broke no limit, and on which the writer failed all the same. It finds them by trial, and gives the others.
func (s *sink) sift(ctx context.Context, step *operator.Step, rows string) (string, error) {
	table := step.TempTable()
	count, err := s.DB.Exec(ctx, fmt.Sprintf("create table %s as select * replace (row_number() over () - 1 as %s) from %s", table, operator.RowColumn, rows))
	if err != nil || count == 0 {
		return table, err
	}
	trial := s.TempFile()
	defer func() { _ = os.Remove(trial) }()
	var refusals []operator.Refusal
	err = batch.Bisect(0, int(count), func(first, end int) error {
		part := fmt.Sprintf("%s where %s between %d and %d", s.rowsOf(table), operator.RowColumn, first, end-1)
		_, err := s.write(ctx, batch.OptimizerBarrier(part), destination{path: trial})
		return err
	}, func(row int, why error) error {
		refusals = append(refusals, operator.Refusal{Number: int64(row), Reason: operator.WrongType, Err: why})
		return nil
	})
	if err != nil {
		return "", err
	}
	return s.refuse(ctx, step, table, refusals)
}
