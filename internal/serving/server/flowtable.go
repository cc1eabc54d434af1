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

// storedTable goes by a flow's stored name. Its error may list everyone's flows; see [hideOthers].
func (u *user) storedTable(ctx context.Context, name, table, path string) (operator.Query, error) {
	if !u.SeesFlow(name) {
		return operator.Query{}, flowstore.ErrNoFlow
	}
	return u.server.editor().Table(ctx, name, table, path)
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
