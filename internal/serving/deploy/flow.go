package deploy

import (
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/serving/intercept"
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

// Watching returns the same operators, which add to Others each node that they are called for.
func (f *Flow) Watching(registry operator.Registry) (watched operator.Registry) {
	for _, spec := range registry {
		watched = append(watched, intercept.Spec(spec, func(node *operator.Node) (*operator.Node, error) {
			f.Others = append(f.Others, *node)
			return node, nil
		}))
	}
	return watched
}
