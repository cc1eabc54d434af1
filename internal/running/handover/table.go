package handover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Table is how one of a plan's changing tables is had from its state.
type Table struct {
	// Plan has the table's node last, and only what that needs.
	*plan.Plan
	Schema operator.Schema
}

// FindTable looks a table up by the name that the script gives it.
func (w *Workshop) FindTable(ctx context.Context, p *plan.Plan, name string) (Table, error) {
	node := lastNodeOf(p, name)
	if node == nil {
		return Table{}, fmt.Errorf("the flow %s has no table %s; of changing tables %s", p.Name, name, operator.Suggest(name, ChangingTables(p)))
	}
	if !edit.Changes(p, node) {
		return Table{}, fmt.Errorf("table %s of the flow %s is append-only, so the flow does not keep its rows; load them from where it saves them", name, p.Name)
	}
	if !edit.CanDump(p, node) {
		return Table{}, fmt.Errorf("table %s of the flow %s has rows that can no longer change, and that the flow does not keep; load it from where it is saved", name, p.Name)
	}
	if _, err := w.env(ctx, p); err != nil {
		return Table{}, err
	}
	if !strings.EqualFold(node.Name, name) {
		var err error
		if node, err = edit.Unfused(ctx, w.DB.DB, node, name); err != nil {
			return Table{}, err
		}
	}
	t := Table{Plan: new(*p), Schema: slices.DeleteFunc(slices.Clone(node.Output.Schema), func(c operator.Column) bool { return strings.HasPrefix(c.Name, operator.HiddenPrefix) })}
	at := slices.IndexFunc(p.Nodes, func(n *plan.Node) bool { return n.ID == node.ID })
	t.Nodes = append(slices.Clone(p.Nodes[:at]), node)
	t.Services = nil
	for _, service := range p.Services {
		t.Services = append(t.Services, &plan.Service{Name: service.Name, Nodes: slices.DeleteFunc(slices.Clone(service.Nodes), func(id string) bool { return t.Node(id) == nil })})
	}
	return t, nil
}

// ChangingTables names those that can be looked at.
func ChangingTables(p *plan.Plan) (names []string) {
	for _, node := range p.Nodes {
		for _, name := range append(slices.Clip(node.Tables), node.Name) {
			if last := lastNodeOf(p, name); last == node && edit.Changes(p, node) && edit.CanDump(p, node) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// lastNodeOf finds the node that gives a table's rows, or that has the table among its selects. It is nil for a save.
func lastNodeOf(p *plan.Plan, name string) *plan.Node {
	for _, node := range slices.Backward(p.Nodes) {
		switch isNamed := strings.EqualFold(node.Name, name); {
		case isNamed && node.IsSink():
			return nil
		case isNamed || sqltree.HasName(node.Tables, name):
			return node
		}
	}
	return nil
}

// Needs says whether the table's rows depend on a node's state.
func (t Table) Needs(node *plan.Node) bool {
	return edit.DumpReads(t.Plan, t.Nodes[len(t.Nodes)-1], node)
}

// Write saves the table's rows as a Parquet file.
func (w *Workshop) Write(ctx context.Context, t Table, states *engine.Checkpoint) (file *segment.File, err error) {
	side, node := Side{t.Plan, states}, t.Nodes[len(t.Nodes)-1]
	files, err := w.dump(ctx, side, node)
	if err != nil {
		return nil, err
	}
	err = w.with(ctx, side, nil, nil, func(e *engine.Engine) error {
		rows, err := e.Relation(engine.Delivery{Files: files}, batch.Columns(node.Output))
		if node.Output.Changing {
			rows = "(select *, unnest(range(" + operator.WeightColumn + ")) from " + rows + ")"
		}
		if err == nil {
			file, err = e.WriteParquet(ctx, rows, t.Schema)
		}
		return err
	})
	if file != nil {
		w.left = append(w.left, file.Path)
	}
	return file, err
}
