package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// renderer turns the rows of a step into the messages of an intent, and rejects those that cannot be sent.
type renderer struct {
	env    *operator.Env
	schema operator.Schema
	// address is the SQL for the text that subject turns into a row's subject.
	address     string
	subject     func(address *string) (string, error)
	newestFirst bool
	packer      packer
}

// render writes the step's input, and counts the messages.
func (r *renderer) render(ctx context.Context, step *operator.Step, h heading, room room) (operator.Intent, uint64, error) {
	for rows := step.In[0].Rows; ; {
		w := newIntentWriter(h, step.TempFile)
		r.packer.start(w, room)
		refusals, err := r.write(ctx, step.DB, rows)
		intent, failure := w.Finish()
		if err := cmp.Or(err, failure); err != nil || len(refusals) == 0 {
			return intent, w.count, err
		}
		// A mark is all or nothing, and its first rows were written by the time a bad one was met.
		if rows, err = step.Refuse(ctx, rows, refusals); err != nil {
			return operator.Intent{}, 0, err
		}
	}
}

func (r *renderer) write(ctx context.Context, db *operator.DB, rows string) (refusals []operator.Refusal, err error) {
	var row int64
	var address *string
	var object string
	query := fmt.Sprintf("select %s, %s, %s from %s", operator.RowColumn, r.address, rowjson.Object(r.schema, r.env.Zone), rows)
	if r.newestFirst {
		query += " order by 1 desc"
	}
	err = db.Each(ctx, query, []any{&row, &address, &object}, func() error {
		subject, err := r.subject(address)
		if err == nil {
			err = r.packer.add(subject, object)
		}
		if errors.As(err, new(sizeError)) {
			refusals = append(refusals, operator.Refusal{Number: row, Reason: operator.TooLarge, Err: err})
		} else if err != nil {
			refusals = append(refusals, operator.Refusal{Number: row, Reason: operator.FailedSQL, Err: err})
		}
		return nil
	})
	r.packer.flush()
	return refusals, err
}
