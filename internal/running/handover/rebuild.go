package handover

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Rebuild gives the states with which a rebuilt plan takes over. All three sides have read the same: old is the stored flow,
// shadow the [edit.Rebuild.Shadow], and echo the [edit.Rebuild.Echo], whose plan may be nil.
func (w *Workshop) Rebuild(ctx context.Context, r edit.Rebuild, old, shadow, echo Side) (*engine.Checkpoint, error) {
	for _, node := range r.Old.Nodes {
		if node.IsSource() && !node.Output.Unbounded && !old.States.Ports[node.ID].End {
			return nil, operator.Fatal(fmt.Errorf("the flow has not read all of table %s yet, so a rebuild cannot tell which of its rows were sent; let it run until it has", node.Name))
		}
	}
	heir := Side{r.New, engine.Merge(nil)}
	for _, node := range r.New.Nodes {
		spec, _ := w.Registry.Find(node.Verb, node.Operator)
		from, id := shadow, node.ID
		if node.IsSink() || node.IsSource() && node.Output.Unbounded && spec != nil && !spec.Replays {
			if !r.Inherits(node) {
				continue
			}
			from, id = old, r.From[node.ID][0].ID
		}
		if state := from.States.Nodes[id]; state != nil {
			heir.States.Nodes[node.ID] = new(*state)
		}
		if !node.IsSink() {
			heir.States.Ports[node.ID] = from.States.Ports[id]
		}
	}
	for _, node := range r.New.Nodes {
		if node.IsSink() {
			if err := w.settle(ctx, r, old, shadow, echo, heir, node); err != nil {
				return nil, err
			}
		}
	}
	return heir.States, nil
}

// settle finds what one sink is owed.
func (w *Workshop) settle(ctx context.Context, r edit.Rebuild, old, shadow, echo, heir Side, node *plan.Node) (err error) {
	s := sink{Save: edit.SaveOf(r.New, node, w.Registry)}
	var has []*segment.File
	if r.Inherits(node) && s.TakesDifferences() {
		switch before := edit.SaveOf(r.Old, r.From[node.ID][0], w.Registry); {
		case !before.TakesDifferences():
		case before.CanDump:
			s.before, s.isUnsure = &before, slices.Contains(r.Rejecting, before.Name)
			has, err = w.dump(ctx, old, old.Node(before.From[0]))
		default:
			s.before, s.isUnsure = &before, true
			has, err = w.dump(ctx, echo, echo.Node(before.ID))
		}
	}
	if err != nil {
		return err
	}
	source := shadow.Node(node.ID)
	if r.Dumps(node) {
		source = shadow.Node(node.From[0])
	}
	wanted, err := w.dump(ctx, shadow, source)
	if err != nil {
		return err
	}
	return w.owe(ctx, heir, s, has, wanted)
}

// Probe takes the first step of a source in a rebuild, whose error says if its history is gone.
func (w *Workshop) Probe(ctx context.Context, p *plan.Plan, source *plan.Node, rebuild *engine.Rebuild) error {
	return w.with(ctx, Side{p, engine.Merge(nil)}, source, rebuild, func(e *engine.Engine) error {
		_, err := e.Step(ctx, engine.Input{Read: true})
		return err
	})
}
