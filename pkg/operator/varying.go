package operator

import (
	"context"
	"database/sql"
	"strconv"

	"github.com/tidemark/tidemark/internal/varying"
)

// mostPrepared is the number of statements that a database keeps planned.
const mostPrepared = 256

// Varying is a literal whose value changes from step to step. Planning SQL takes far longer than running it on a
// small batch. [Effects], [DB.Exec] and [DB.Each] plan queries that differ only in such values once.
func Varying[T int64 | string](value T) string {
	if text, isText := any(value).(string); isText {
		return varying.Mark + Literal(text) + varying.Mark
	}
	return varying.Mark + strconv.FormatInt(any(value).(int64), 10) + varying.Mark
}

// borrow gives a query's statement and its arguments, or nil if it has no use for one.
func (db *DB) borrow(ctx context.Context, query string, args []any) (statement *sql.Stmt, values []any, giveBack func()) {
	shape, values := varying.Parameterise(query)
	if len(values) == 0 || len(args) > 0 {
		return nil, nil, nil
	}
	statement, ok := db.prepared.Take(shape)
	if !ok {
		if !varying.MayKeep(shape) {
			return nil, nil, nil
		}
		var err error
		if statement, err = db.PrepareContext(ctx, shape); err != nil {
			return nil, nil, nil // the query as it is will run, or say why not
		}
	}
	return statement, values, func() {
		if spare, ok := db.prepared.Put(shape, statement, mostPrepared); ok {
			_ = spare.Close()
		}
	}
}

// ExecContext is that of [sql.DB]. After a statement that changes a setting, a view or a macro, queries are planned afresh.
func (db *DB) ExecContext(ctx context.Context, statement string, args ...any) (sql.Result, error) {
	result, err := db.DB.ExecContext(ctx, statement, args...)
	if varying.Redefines(statement) {
		db.revision.Add(1)
		for _, stale := range db.prepared.Clear() {
			_ = stale.Close()
		}
	}
	return result, err
}

// Revision rises with each such statement.
func (db *DB) Revision() uint64 { return db.revision.Load() }
