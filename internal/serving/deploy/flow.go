package deploy

import (
	"context"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Flow is a script, and what a dry run of it has shown.
type Flow struct {
	Script string
	// Assignments are the NAME=VALUE of --set.
	Assignments []string
	Plan        *plan.Plan
	Registry    operator.Registry
	// Others are the nodes that submit itself runs, such as a bounded save.
	Others []operator.Node
}

// Add notes one of the script's plans. Submit runs all but the last itself.
func (f *Flow) Add(p *plan.Plan) {
	if p.Part == 0 {
		f.Plan = p
		return
	}
	for _, service := range p.Services {
		f.Others = append(f.Others, nodesOf(p, service)...)
	}
}

// Watching returns the same operators, which add to Others each bounded table and model that is read.
func (f *Flow) Watching(registry operator.Registry) (watched operator.Registry) {
	for _, original := range registry {
		spec := *original
		if spec.Query != nil {
			spec.Query = func(ctx context.Context, env *operator.Env, node *operator.Node, inputs []string) (operator.Query, error) {
				f.Others = append(f.Others, *node)
				return original.Query(ctx, env, node, inputs)
			}
		}
		if spec.Function != nil {
			spec.Function = func(ctx context.Context, env *operator.Env, node *operator.Node) (func([]string) (string, error), error) {
				f.Others = append(f.Others, *node)
				return original.Function(ctx, env, node)
			}
		}
		watched = append(watched, &spec)
	}
	return watched
}
