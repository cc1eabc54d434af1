// Package launch takes each flow of a script from the session, through the planner, to whoever runs or submits it.
package launch

import (
	"context"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/explain"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/planning/planner"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Flows plans each flow of a script, and hands the plan on.
type Flows struct {
	Env      *operator.Env
	Registry operator.Registry
	// Rebuilds says that the script's last flow need not fit any stored state.
	Rebuilds bool
	// Planned is given each plan, and the connection if the flow is one that is stored.
	Planned func(context.Context, *bus.Conn, *plan.Plan) error
}

// Run plans a flow as the successor of the stored one of its name.
func (f Flows) Run(ctx context.Context, flow *catalog.Flow, compiler *catalog.Compiler) (err error) {
	var conn *bus.Conn
	var stored *flowstore.Record
	if planner.Stores(flow) {
		if conn, err = operator.Connection[*bus.Conn](ctx, f.Env, "nats"); err != nil {
			return err
		}
		if stored, err = flowstore.Read(ctx, conn, flowstore.Name(&plan.Plan{Name: flow.Name, Part: flow.Part})); err != nil {
			return err
		}
	}
	planned, err := f.successor(ctx, flow, f.planner(compiler), stored)
	if err != nil {
		return err
	}
	for _, note := range explain.Costs(planned) {
		f.Env.Log.Info().Msg(note)
	}
	return f.Planned(ctx, conn, planned)
}

// successor plans a flow to follow a record, which may be nil. While a rebuild is going on, the script may be that of either plan.
func (f Flows) successor(ctx context.Context, flow *catalog.Flow, p planner.Planner, stored *flowstore.Record) (*plan.Plan, error) {
	var previous *plan.Plan
	if stored != nil && (!f.Rebuilds || flow.Part > 0) {
		previous = stored.Plan
	}
	planned, err := p.Build(ctx, flow, previous)
	if stored == nil || stored.Rebuild == nil || err == nil && previous != nil && repeats(planned, previous) {
		return planned, err
	}
	if again, err := p.Build(ctx, flow, stored.Rebuild.Plan); err == nil && repeats(again, stored.Rebuild.Plan) {
		return again, nil
	}
	return planned, err
}

func repeats(planned, stored *plan.Plan) bool {
	stored.TakePasswords(planned)
	return edit.SameWork(stored, planned)
}

// Describe gives the columns of a table in a flow.
func (f Flows) Describe(ctx context.Context, table *catalog.Definition, compiler *catalog.Compiler) (operator.Schema, error) {
	return f.planner(compiler).Describe(ctx, table)
}

func (f Flows) planner(compiler *catalog.Compiler) planner.Planner {
	return planner.Planner{Env: f.Env, Registry: f.Registry, Compiler: compiler}
}
