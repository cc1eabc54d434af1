package scripttest

import (
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/planning/planner"
	"github.com/tidemark/tidemark/internal/running/launch"
)

// inLockstep runs a flow with changing tables as one service. Its nth step then reads the nth dataset of each
// fixture, so its changes are the same in every run. Services of their own would each take whatever has piled up.
type inLockstep struct{ launch.Flows }

func (f inLockstep) Run(ctx context.Context, flow *catalog.Flow, compiler *catalog.Compiler) error {
	planned, err := planner.Planner{Env: f.Env, Registry: f.Registry, Compiler: compiler}.Build(ctx, flow, nil)
	if err != nil {
		return err
	}
	own := *flow
	own.Serial = own.Serial || slices.ContainsFunc(planned.Nodes, func(node *plan.Node) bool { return node.Output.Changing })
	return f.Flows.Run(ctx, &own, compiler)
}
