// Package handover works out the state with which a plan takes over from another, after an edit or a rebuild: it refits held rows,
// shares them out among other partitions, and finds what each sink is owed. It runs operators on states at rest, and knows nothing of NATS.
package handover

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// pieceRows is the most rows in a batch that a node is given.
const pieceRows = 50_000

// Workshop is a database that no flow is using, and the files that have been made or given up in it.
type Workshop struct {
	Env      *operator.Env
	DB       *duck.Database
	Registry operator.Registry

	zone *time.Location
	left []string
	// rejects has, by node, the rows of a table on which an edited plan has failed.
	rejects map[string][]engine.Reject
}

// Side is a plan with the state of its nodes.
type Side struct {
	*plan.Plan
	States *engine.Checkpoint
}

// Close removes the files of all states and rows that the workshop has given.
func (w *Workshop) Close() {
	for _, path := range w.left {
		_ = os.Remove(path) // many were never made
	}
	w.left = nil
}

// env is that of a plan's operators.
func (w *Workshop) env(ctx context.Context, p *plan.Plan) (_ *operator.Env, err error) {
	if w.zone == nil || w.zone.String() != p.Zone {
		if w.zone, err = time.LoadLocation(p.Zone); err == nil {
			err = duck.SetZone(ctx, w.DB.DB, w.zone)
		}
	}
	env := *w.Env
	env.Zone, env.Log, env.Instance = w.zone, zerolog.Nop(), operator.Instance{Flow: p.Name, ID: rand.Text()}
	return &env, err
}

// with runs an engine of one node, or of none if that is nil. The node has a state in the end, if it had none.
func (w *Workshop) with(ctx context.Context, side Side, node *plan.Node, rebuild *engine.Rebuild, use func(*engine.Engine) error) error {
	env, err := w.env(ctx, side.Plan)
	if err != nil {
		return err
	}
	config := engine.Config{Env: env, DB: w.DB, Registry: w.Registry, Now: time.Now, Rebuild: rebuild, Leave: func(path string) { w.left = append(w.left, path) }}
	checkpoint := &engine.Checkpoint{Nodes: map[string]*engine.NodeState{}}
	if node != nil {
		lenient := new(*node)
		lenient.Strict = false // a row that fails here has failed before
		config.Nodes, config.Exported = []*plan.Node{lenient}, map[string]bool{node.ID: true}
		if state := side.States.Nodes[node.ID]; state != nil {
			checkpoint.Nodes[node.ID] = state
		}
	}
	e, err := engine.Start(ctx, config, checkpoint)
	if err != nil {
		return err
	}
	maps.Copy(side.States.Nodes, checkpoint.Nodes)
	return errors.Join(use(e), e.Close())
}

// step is one that needs no storing.
func step(ctx context.Context, e *engine.Engine, in engine.Input) (*engine.Result, error) {
	result, err := e.Step(ctx, in)
	if err != nil {
		return nil, err
	}
	return result, e.Committed(ctx)
}

// dump gives all rows of a node's table, as the node would to a reader that has none. See [edit.CanDump].
func (w *Workshop) dump(ctx context.Context, side Side, node *plan.Node) (rows []*segment.File, err error) {
	if edit.HasItsTable(node) {
		if side.States.Nodes[node.ID] == nil {
			return nil, nil
		}
		err = w.with(ctx, side, node, nil, func(e *engine.Engine) error {
			result, err := step(ctx, e, engine.Input{Instead: func(worker any, s *operator.Step) error { return worker.(zset.Dumper).Dump(ctx, s) }})
			if err == nil {
				rows, err = w.inPieces(ctx, e, node.Output, result.Ports[node.ID].Files)
			}
			return err
		})
		return rows, err
	}
	inputs := make([]int, len(node.From))
	for i := range inputs {
		inputs[i] = i
	}
	// The node's own state is left alone: it only says where the node is in its input.
	return w.feed(ctx, side, Side{side.Plan, engine.Merge(nil)}, node, inputs)
}

// feed gives a node the tables of some of its inputs, the last first, and returns its output. Its state is in own.
func (w *Workshop) feed(ctx context.Context, side, own Side, node *plan.Node, inputs []int) (rows []*segment.File, _ error) {
	delete(w.rejects, node.ID) // of an earlier dump
	for _, i := range slices.Backward(inputs) {
		pieces, err := w.dump(ctx, side, side.Node(node.From[i]))
		if err != nil {
			return nil, err
		}
		err = w.with(ctx, own, node, nil, func(e *engine.Engine) error {
			for _, piece := range pieces {
				result, err := step(ctx, e, engine.Input{Given: &engine.Given{Node: node.ID, Input: i, Files: []*segment.File{piece}}})
				if err != nil {
					return err
				}
				rows = append(rows, result.Ports[node.ID].Files...)
				w.noteRejects(node, result.Rejects)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// inPieces cuts rows up, unless they are few.
func (w *Workshop) inPieces(ctx context.Context, e *engine.Engine, table operator.Table, files []*segment.File) ([]*segment.File, error) {
	if !slices.ContainsFunc(files, func(f *segment.File) bool { return f.Rows > pieceRows }) {
		return files, nil
	}
	rows, err := e.Relation(engine.Delivery{Files: files}, batch.Columns(table))
	if err != nil {
		return nil, err
	}
	return w.pieces(ctx, e, table, "select * exclude ("+operator.RowColumn+") from "+rows)
}

// pieces gives the rows of a query as batches of a table, in their order.
func (w *Workshop) pieces(ctx context.Context, e *engine.Engine, table operator.Table, query string) (pieces []*segment.File, err error) {
	all := operator.Ident(operator.HiddenPrefix + rand.Text())
	count, err := w.DB.Exec(ctx, "create table "+all+" as "+query)
	if err != nil {
		return nil, err
	}
	table.Marks = ""
	for first := int64(0); first < count && err == nil; first += pieceRows {
		var piece engine.Delivery
		piece, err = e.Pack(ctx, table, operator.Batch{Rows: fmt.Sprintf("from %s where rowid between %d and %d", all, first, first+pieceRows-1)})
		for _, file := range piece.Files {
			pieces, w.left = append(pieces, file), append(w.left, file.Path)
		}
	}
	_, dropped := w.DB.Exec(ctx, "drop table "+all)
	return pieces, errors.Join(err, dropped)
}
