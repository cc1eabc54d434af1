package operator

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/varying"
)

// DB is a DuckDB database that all operators of a flow share. It is a pool, so calls may run on
// different connections: use [Effects.TempTable], not temporary tables or session settings.
type DB struct {
	*sql.DB
	prepared varying.Cache[*sql.Stmt]
	revision atomic.Uint64
}

// Exec runs a statement and returns the number of rows it wrote.
func (db *DB) Exec(ctx context.Context, statement string, args ...any) (int64, error) {
	var result sql.Result
	var err error
	if parsed, values, giveBack := db.borrow(ctx, statement, args); parsed != nil {
		defer giveBack()
		result, err = parsed.ExecContext(ctx, values...)
	} else {
		result, err = db.ExecContext(ctx, varying.Unmarked(statement), args...)
	}
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Each runs a query, and for each row scans into the given pointers and calls visit.
func (db *DB) Each(ctx context.Context, query string, into []any, visit func() error) (err error) {
	var rows *sql.Rows
	if parsed, values, giveBack := db.borrow(ctx, query, nil); parsed != nil {
		defer giveBack()
		rows, err = parsed.QueryContext(ctx, values...)
	} else {
		rows, err = db.QueryContext(ctx, varying.Unmarked(query))
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// Row runs a query that gives one row, and scans it.
func (db *DB) Row(ctx context.Context, query string, into ...any) error {
	return db.Each(ctx, query, into, func() error { return nil })
}

// Describe returns a query's columns without running it. Of two with one name, the second gets a suffix.
func (db *DB) Describe(ctx context.Context, query string) (Schema, error) {
	var schema Schema
	var column Column
	var rest any
	into := []any{&column.Name, &column.Type, &rest, &rest, &rest, &rest}
	err := db.Each(ctx, "describe from ("+query+"\n)", into, func() error {
		schema = append(schema, column)
		return nil
	})
	return schema, err
}

// Ident quotes a name for SQL.
func Ident(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Literal quotes text for SQL.
func Literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.ContainsRune(text, 0) {
		return "(" + strings.ReplaceAll(quoted, "\x00", "' || chr(0) || '") + ")"
	}
	return quoted
}
