package files

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
)

// A workbook, a Parquet file or a JSON array is written anew when rows are added, so it is known by its rows
// and not by its text. Their [prefix] counts rows, and its digest starts with rowsDigest.
const rowsDigest = "rows"

// rowHash is SQL for the hash of a row. Their sum tells a set of rows from another.
func (t *table) rowHash() string {
	values := make([]string, len(t.cells))
	for i, c := range t.cells {
		values[i] = c.value
	}
	return "hash(" + strings.Join(values, ", ") + ")"
}

// rowsTaken counts the rows at the start of a part that an earlier step took, or gives 0 if they are not those any more.
func (in ingester) rowsTaken(ctx context.Context, p part) (int64, error) {
	if p.rows == nil || !strings.HasPrefix(p.rows.digest, rowsDigest) {
		return 0, nil
	}
	var now prefix
	t, err := in.newTable(ctx, []part{p}, in.shape)
	if err == nil {
		query := fmt.Sprintf("select count(*), concat('%s', sum(h)) from (select %s as h from %s limit %d)", rowsDigest, t.rowHash(), t.from, p.rows.length)
		err = in.DB.QueryRowContext(ctx, query).Scan(&now.length, &now.digest)
	}
	switch {
	case ctx.Err() != nil || batch.IsOutOfMemory(err):
		return 0, err
	case err != nil || now != *p.rows: // reading the file will say what is wrong with it
		return 0, nil
	}
	return now.length, nil
}

// noteRows updates what is known of the rows of the parts that were emitted.
func (t *table) noteRows(ctx context.Context) error {
	wanted := false
	for _, p := range t.parts {
		if p.rows != nil {
			*p.rows, wanted = prefix{}, true
		}
	}
	if !wanted {
		return nil
	}
	var index int
	var now prefix
	query := fmt.Sprintf("select %s, count(*), concat('%s', sum(%s)) from %s group by 1", partColumn, rowsDigest, t.rowHash(), t.from)
	err := t.DB.Each(ctx, query, []any{&index, &now.length, &now.digest}, func() error {
		if rows := t.parts[index].rows; rows != nil {
			*rows = now
		}
		return nil
	})
	if err != nil && ctx.Err() == nil && !isOutOfResources(err) {
		return nil // a column that the flow does not use cannot be read, so the file's rows stay unknown
	}
	return err
}
