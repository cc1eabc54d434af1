// Package launch takes each flow of a script from the session, through the planner, to whoever runs or submits it.
package launch

import (
	"context"

	"github.com/tidemark/tidemark/internal/language/catalog"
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
	// Planned is given each plan, and the connection if the flow is one that is stored.
	Planned func(context.Context, *bus.Conn, *plan.Plan) error
}

// Run plans a flow as the successor of the stored one of its name.
func (f Flows) Run(ctx context.Context, flow *catalog.Flow, compiler *catalog.Compiler) (err error) {
	var conn *bus.Conn
	var previous *plan.Plan
	if planner.Stores(flow) {
		if conn, err = operator.Connection[*bus.Conn](ctx, f.Env, "nats"); err != nil {
			return err
		}
		if previous, err = flowstore.StoredPlan(ctx, conn, flow.Name, flow.Part); err != nil {
			return err
		}
	}
	planned, err := f.planner(compiler).Build(ctx, flow, previous)
	if err != nil {
		return err
	}
	for _, note := range explain.Costs(planned) {
		f.Env.Log.Info().Msg(note)
	}
	return f.Planned(ctx, conn, planned)
}

// Describe gives the columns of a table in a flow.
func (f Flows) Describe(ctx context.Context, table *catalog.Definition, compiler *catalog.Compiler) (operator.Schema, error) {
	return f.planner(compiler).Describe(ctx, table)
}

func (f Flows) planner(compiler *catalog.Compiler) planner.Planner {
	return planner.Planner{Env: f.Env, Registry: f.Registry, Compiler: compiler}
}
