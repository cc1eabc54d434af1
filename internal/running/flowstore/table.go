package flowstore

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/handover"
	"github.com/tidemark/tidemark/pkg/operator"
)

// To read a table may run its lookups, which may be tables of flows in turn, even itself. Each takes a database,
// so a context counts them under the key tableDepth.
type tableDepth struct{}

const deepestTable = 4

// Table writes a changing table of a stored flow to a file, as of each service's last commit. It is a [replay.Tables].
func (e Editor) Table(ctx context.Context, flow, name, path string) (operator.Query, error) {
	depth, _ := ctx.Value(tableDepth{}).(int)
	if depth == deepestTable {
		return operator.Query{}, fmt.Errorf("table %s of the flow %s is looked up in a circle, or through more than %d tables of flows; "+
			"look up where it is saved instead", name, flow, deepestTable)
	}
	ctx = context.WithValue(ctx, tableDepth{}, depth+1)
	for before := ""; ; {
		stored, err := find(ctx, e.Conn, flow)
		if err != nil {
			return operator.Query{}, err
		}
		var query operator.Query
		err = e.inWorkshop(ctx, stored.Plan, func(w *handover.Workshop) (err error) {
			query, err = e.writeTable(ctx, w, stored, name, path)
			return err
		})
		if !errors.Is(err, bus.ErrNoLog) || before == stored.Incarnation { // else an edit may have just replaced the logs
			return query, err
		}
		before = stored.Incarnation
	}
}

func (e Editor) writeTable(ctx context.Context, w *handover.Workshop, stored *Record, name, path string) (operator.Query, error) {
	table, err := w.FindTable(ctx, stored.Plan, name)
	query := operator.Query{SQL: table.Schema.Empty(), Schema: table.Schema}
	if err != nil || path == "" {
		return query, err
	}
	states, remove, err := stored.Logs(e.Conn).Peek(ctx, table.Plan, table.Needs, w.DB.Scratch)
	defer remove()
	if err != nil {
		return query, err
	}
	file, err := w.Write(ctx, table, states)
	if err != nil || file == nil {
		return query, err
	}
	query.SQL = engine.ReadParquet(path, table.Schema)
	return query, copyFile(file.Path, path)
}

// copyFile is for a file that may be in shared memory, and so cannot be moved.
func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = target.ReadFrom(source)
	return errors.Join(err, target.Close())
}
