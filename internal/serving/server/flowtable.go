package server

import (
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/pkg/operator"
)

// flowTable is what load flow reads through. A name is that of the user's own flow, or else of one that they are granted.
func (u *user) flowTable(ctx context.Context, flow, table, path string) (operator.Query, error) {
	query, err := u.storedTable(ctx, u.Flow(flow), table, path)
	if errors.Is(err, flowstore.ErrNoFlow) {
		query, err = u.storedTable(ctx, flow, table, path)
	}
	if errors.Is(err, flowstore.ErrNoFlow) {
		err = fmt.Errorf("you have no flow %s", flow) // without a status, as it is the script that fails
	}
	return query, err
}

// To read a table may run its lookups, which may be tables of flows in turn, even itself. Each takes a database, in
// the process that all users share. So a context counts them under the key tableDepth.
type tableDepth struct{}

const deepestTable = 4

// storedTable goes by a flow's stored name. Its error may list everyone's flows; see [hideOthers].
func (u *user) storedTable(ctx context.Context, name, table, path string) (operator.Query, error) {
	if !u.SeesFlow(name) {
		return operator.Query{}, flowstore.ErrNoFlow
	}
	depth, _ := ctx.Value(tableDepth{}).(int)
	if depth == deepestTable {
		return operator.Query{}, fmt.Errorf("table %s of the flow %s is looked up in a circle, or through more than %d tables of flows; "+
			"look up where it is saved instead", table, name, deepestTable)
	}
	return u.server.editor().Table(context.WithValue(ctx, tableDepth{}, depth+1), name, table, path)
}

// showTable sends the first rows of a flow's changing table, and counts the others, as events like a cell's.
// It writes no load statement, in which not every name can stand, and which would prefer the user's own flow of that name.
func showTable(r *request, name string) error {
	table := r.text("table")
	j := &job{script: "-- a look at a flow's table", alone: true}
	j.instead = func(ctx context.Context, w *workspace) error {
		query, err := w.user.storedTable(ctx, name, table, w.tempFile())
		if err != nil {
			return hideOthers(err, name)
		}
		j.printer.mostRows = pagePreviewRows
		t := w.begin(w.env, operator.Table{Schema: query.Schema, Whole: true})
		t.send(t.header)
		return t.sendWhole(ctx, "("+query.SQL+"\n)", 0)
	}
	return r.stream(j)
}
