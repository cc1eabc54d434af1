package query

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (o *selection) rowByRow(ctx context.Context, s *operator.Step, batches []operator.Batch) error {
	var streams []int
	var count int64
	for i, input := range o.Inputs {
		if !input.Whole {
			streams, count = append(streams, i), count+batches[i].Count
		}
	}
	run := rowRun{selection: o, step: s, batches: batches, united: len(streams) > 1}
	if top := batches[streams[0]]; !run.united {
		s.Out.Datasets, s.Out.Marks = top.Datasets, top.Marks
	} else if count > 0 {
		s.NewDataset(0)
	}
	if count == 0 {
		return nil
	}
	emit := func(query string) error {
		_, err := s.Emit(ctx, query)
		return err
	}
	if run.united {
		if err := emit(run.query(func(i int) string { return "from " + batches[i].Rows })); !batch.Divisible(err) {
			return err
		}
	}
	for _, i := range streams {
		work := operator.Work{Query: func(rows string) string { return run.query(run.only(i, "from "+rows)) }, Run: emit}
		var err error
		if len(s.Out.Marks) > 0 {
			err = batch.SiftMarks(ctx, s, batches[i].Rows, work)
		} else {
			_, err = s.Sift(ctx, batches[i].Rows, work)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rowRun is RowByRow SQL in one step.
type rowRun struct {
	*selection
	step    *operator.Step
	batches []operator.Batch
	// united says that several streams make one dataset.
	united bool
}

// query is the SQL over the rows that read gives for each stream.
func (r rowRun) query(read func(stream int) string) string {
	var marks []string
	if strings.Contains(r.SQL, MarksTable) {
		marks = append(marks, MarksTable+" as "+marksRelation(r.step.Out.Marks, r.node.Output.Variables))
	}
	sql := r.with(r.SQL, func(i int) string {
		if r.Inputs[i].Whole {
			return "select " + r.node.Inputs[i].Schema.List() + " from " + r.batches[i].Rows
		}
		return read(i)
	}, marks...)
	if r.Reorders {
		// The second term keeps the rows that one row turns into as they came.
		sql = "from (" + sql + ") order by " + operator.RowColumn + ", row_number() over ()"
	}
	if r.united {
		sql = "select * exclude (" + operator.DatasetColumn + ") from (" + sql + ")"
	}
	return sql
}

// only reads one stream as the query given, and the others as empty.
func (r rowRun) only(stream int, query string) func(int) string {
	return func(i int) string {
		if i == stream {
			return query
		}
		return "from " + r.batches[i].Rows + " where false"
	}
}

func marksBetween(relation string, first, last int64) string {
	return fmt.Sprintf("from %s where %s between %d and %d", relation, operator.MarkColumn, first, last)
}
