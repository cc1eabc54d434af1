package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// deleteStage is the stage of the keys to delete.
const deleteStage = "pg_temp.tidemark_delete"

// part is a stretch of a transaction's file: rows to put, or keys to delete.
type part struct {
	Size    int64 `msgpack:"size"`
	Deletes bool  `msgpack:"deletes,omitempty"`
}

// deleter is the open table as a target that takes only keys, and deletes their rows.
func (t *target) deleter() *target {
	d := &target{conn: t.conn, env: t.env, node: t.node, name: t.name, stage: deleteStage}
	for i, key := range t.keys {
		d.keys, d.schema, d.columns = append(d.keys, i), append(d.schema, t.schema[key]), append(d.columns, t.columns[key])
	}
	return d
}

func (t *target) deletes() bool { return t.stage == deleteStage }

// delete is the statement that deletes the rows of the staged keys of a span.
func (t *target) delete(lines span) string {
	var matches []string
	for _, column := range t.columns {
		matches = append(matches, fmt.Sprintf("stored.%[1]s = gone.%[1]s", operator.Ident(column.name)))
	}
	return fmt.Sprintf("delete from %s stored using (select * from %s) gone where %s", t.name, t.staged(lines), strings.Join(matches, " and "))
}

// changeWriter applies a step's changes in parts, and joins what the table took of each into one file.
type changeWriter struct {
	step  *operator.Step
	file  *os.File
	parts []part
}

// writeChanges is write for a changing table. Of one key's rows only the last is offered.
func (s *sink) writeChanges(ctx context.Context, step *operator.Step) (path string, parts []part, err error) {
	deleter, weight, own := s.deleter(), "1", "*"
	if s.node.Inputs[0].Changing {
		// Without its weight a delete can be rejected as any row is.
		weight, own = operator.WeightColumn, "* exclude ("+operator.WeightColumn+")"
	}
	const isDelete = operator.HiddenPrefix + "is_delete"
	rows, _, err := step.Materialize(ctx, fmt.Sprintf("select %s, %s < 0 as %s from %s qualify %[6]s = max(%[6]s) over (partition by %[5]s) order by %[6]s",
		own, weight, isDelete, step.In[0].Rows, deleter.schema.List(), operator.RowColumn))
	if err != nil {
		return "", nil, err
	}
	path = step.TempFile(step.In[0].Count * rowSize)
	w := changeWriter{step: step}
	if w.file, err = os.Create(path); err != nil {
		return "", nil, err
	}
	refusals, err := w.write(ctx, s.target, deleter, rows, isDelete)
	if err = cmp.Or(err, w.file.Close()); err == nil {
		_, err = step.Refuse(ctx, rows, refusals)
	}
	if w.parts == nil {
		path = ""
	}
	return path, w.parts, err
}

// write gives the refusals that stand. What is refused only for the order within the step gets a second try: a delete after
// the rows that referred to it have moved on, and a row after the others that were refused have freed their unique values.
func (w *changeWriter) write(ctx context.Context, table, deleter *target, rows, isDelete string) (refusals []operator.Refusal, err error) {
	where := func(condition string) string { return "(from " + rows + " where " + condition + ")" }
	only := func(listed []operator.Refusal) string { return where(batch.RowIn(batch.Numbers(listed))) }
	var undeleted, refused, clashing []operator.Refusal
	if table.node.Inputs[0].Changing {
		if undeleted, err = w.offer(ctx, deleter, where(isDelete)); err != nil {
			return nil, err
		}
	}
	if refused, err = w.offer(ctx, table, where("not "+isDelete)); err != nil || refused == nil && undeleted == nil || !table.mayDelete {
		return refused, err
	}
	wasRefused := map[int64]bool{}
	for _, r := range refused {
		wasRefused[r.Number] = true
		if code := codeOf(r.Err); code == uniqueViolation || code == exclusionViolation {
			clashing = append(clashing, r)
		} else {
			refusals = append(refusals, r)
		}
	}
	if undeleted, err = w.offer(ctx, deleter, only(slices.Concat(undeleted, refused))); err != nil {
		return nil, err
	}
	for _, r := range undeleted {
		if !wasRefused[r.Number] {
			r.Err = fmt.Errorf("the row cannot be deleted, and stays in table %s: %w", table.name, r.Err)
			refusals = append(refusals, r)
		}
	}
	if clashing != nil {
		clashing, err = w.offer(ctx, table, only(clashing))
	}
	return append(refusals, clashing...), err
}

// offer writes one part, and says which of its rows were refused. A key that its columns cannot hold has no row to delete.
func (w *changeWriter) offer(ctx context.Context, t *target, rows string) (refusals []operator.Refusal, err error) {
	if why := encodingError(t.schema, t.columns); why != "" {
		var row int64
		var text string
		query := fmt.Sprintf("select %s, %s from %s where %[2]s is not null", operator.RowColumn, why, rows)
		err := batch.EffectsOf(w.step).Each(ctx, query, []any{&row, &text}, func() error {
			if !t.deletes() {
				refusals = append(refusals, operator.Refusal{Number: row, Reason: operator.WrongType, Err: errors.New(text)})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		rows = "(from " + rows + " where " + why + " is null)"
	}
	path, refused, err := t.offer(ctx, w.step, rows)
	for _, r := range refused {
		if said, _ := errors.AsType[serverError](r.Err); !t.deletes() || !said.inValue() {
			refusals = append(refusals, r)
		}
	}
	if err != nil || path == "" {
		return refusals, err
	}
	taken, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(w.file, taken)
	w.parts = append(w.parts, part{size, t.deletes()})
	return refusals, cmp.Or(err, taken.Close())
}

// putPartsAgain writes a transaction's file as it was written at first. Without parts it is all rows to put.
func (t *target) putPartsAgain(ctx context.Context, path string, parts []part) (refused, err error) {
	file, whole, err := openLines(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if parts == nil {
		return t.putAgain(ctx, file, whole)
	}
	var lines span
	targets := map[bool]*target{false: t, true: t.deleter()}
	for _, p := range parts {
		lines = span{lines.end, lines.end + p.Size}
		if refused, err = targets[p.Deletes].putAgain(ctx, file, lines); refused != nil || err != nil {
			break
		}
	}
	return refused, err
}
