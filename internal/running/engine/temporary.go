package engine

import (
	"context"
	"os"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/tidemark/tidemark/pkg/operator"
)

// smallBatch is the rows whose tables can wait until the step is committed, where dropping them delays no row.
const smallBatch = 1000

// TempFile is a path that is removed once the step is committed.
func (e *Engine) TempFile(size int64) string {
	path := e.Scratch.File(size)
	e.files = append(e.files, path)
	return path
}

var tableSerial atomic.Uint64

func newTableName() string {
	return operator.Ident(operator.HiddenPrefix + "step_" + strconv.FormatUint(tableSerial.Add(1), 10))
}

func (e *Engine) tempTable() string {
	name := newTableName()
	e.tables = append(e.tables, name)
	return name
}

func (e *Engine) tidy(ctx context.Context) error {
	for _, path := range e.files {
		_ = os.Remove(path) // many were never made
	}
	e.files = nil
	return e.dropTables(ctx, "")
}

// dropTables drops the step's tables so far, but for one.
func (e *Engine) dropTables(ctx context.Context, except string) error {
	var statements string
	e.tables = slices.DeleteFunc(e.tables, func(table string) bool {
		if table != except {
			statements += "drop table if exists " + table + ";"
		}
		return table != except
	})
	if statements == "" {
		return nil
	}
	_, err := e.Env.DB.Exec(ctx, statements)
	return err
}
