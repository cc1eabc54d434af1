package engine

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

// refreshPerRow is how long a table must last for each of its rows to be worth an index: twenty times what making one takes.
const refreshPerRow = 20 * time.Microsecond

// index is a bounded table as small steps read it: whole if it is small, and otherwise by key, if it has one.
// It is made again after each start and each refresh, and so is not logged.
type index struct {
	columns operator.Schema
	whole   *segment.File
	byKey   *Table
}

func (s *step) LookUp(ctx context.Context, table batch.Lookup) (rows string, err error) {
	n := s.node
	x := n.indexes[table.Name]
	if x == nil {
		if x, err = s.newIndex(ctx, table); err != nil {
			return "", err
		}
		n.indexes[table.Name] = x
	}
	switch {
	case x.whole != nil:
		rows, err = n.engine.lend(x.columns, x.whole.Data, 0)
	case x.byKey != nil:
		if rows, err = s.get(ctx, x.byKey, operator.Keyed{Key: table.Key}, table.Wanted); batch.IsDataError(err) {
			return "", nil // the select itself finds the row to blame, if its filters let that through
		} else if err == nil && rows == "" {
			rows, err = n.engine.lend(x.byKey.Columns, nil, 0)
		}
	default:
		return "", nil
	}
	return "(select " + x.columns.List() + " from " + rows + ")", err
}

func (s *step) newIndex(ctx context.Context, table batch.Lookup) (_ *index, err error) {
	e, x := s.node.engine, &index{}
	if x.columns, err = e.describe(ctx, table.Whole); err != nil || !packed.Exact(x.columns) {
		return x, err
	}
	var count int64
	if err := s.DB.Row(ctx, "select count(*) from ("+table.Whole+")", &count); err != nil {
		return nil, err
	}
	if count <= smallBatch {
		c, err := e.collect(ctx, fitted(table.Whole, x.columns, x.columns))
		if err != nil || c.table == "" && len(c.data) <= segment.LargestInline {
			x.whole = inMemory(c.data, count)
			return x, err
		}
	}
	if refresh := s.node.refreshOf(table.Name); table.Key == nil || refresh > 0 && refresh < time.Duration(count)*refreshPerRow {
		return x, nil
	}
	changed := s.changed
	x.byKey, err = s.changeTable(ctx, nil, operator.Keyed{Key: table.Key}, table.Rows, addRows)
	s.changed = changed
	if batch.IsDataError(err) { // a row has no key, and may never be asked for it
		return x, nil
	}
	if err == nil && x.byKey != nil {
		if err = x.byKey.Rows.Compact(storage{e}); err != nil {
			err = errors.Join(err, x.close(e))
		}
	}
	return x, err
}

func (x *index) close(e *Engine) error {
	if x == nil || x.byKey == nil {
		return nil
	}
	for _, file := range x.byKey.Rows.Files() {
		e.discard(file)
	}
	return x.byKey.Rows.Close()
}
