package engine

import (
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Pack makes a delivery of a batch whose Rows is a query, as a node upstream would have.
func (e *Engine) Pack(ctx context.Context, table operator.Table, batch operator.Batch) (Delivery, error) {
	const id = "packed"
	packer := &Engine{Config: e.Config}
	packer.Exported = map[string]bool{id: true}
	s := &step{
		Step: &operator.Step{DB: e.Env.DB, Out: batch.Progress},
		node: &instance{Node: &plan.Node{ID: id, Node: operator.Node{Output: table}}, engine: packer, state: &NodeState{}},
	}
	s.Out.Marks = slices.Clone(s.Out.Marks)
	if batch.Rows != "" {
		if _, err := s.Emit(ctx, batch.Rows); err != nil {
			return Delivery{}, err
		}
	}
	out, err := s.finish(ctx)
	if err != nil {
		return Delivery{}, err
	}
	return Delivery{Files: s.exported, Progress: out.Progress}, nil
}

// Relation is SQL for the rows of a delivery that has files.
func (d Delivery) Relation(schema operator.Schema) string {
	return readParquet(d.Files, withHidden(schema), 0)
}
