package edit

import (
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Mend gives a plan that goes on with the logs of an old one, some of whose nodes keep it from draining, or nil if the
// edit does nothing for them. That is the edited plan itself if it has the same shape. Otherwise it is the old plan
// with the edit's changes to those nodes, which is to be drained in its turn. dropped names the saves that it lacks.
func Mend(old, edited *plan.Plan, registry operator.Registry, stuck []string) (mended *plan.Plan, dropped []string) {
	if SameShape(old, edited) {
		return edited, nil
	}
	e, err := Inherit(old, edited, registry)
	if err != nil {
		return nil, nil
	}
	mended = new(*old)
	mended.Nodes, mended.Services = slices.Clone(old.Nodes), nil
	for _, service := range old.Services {
		kept := &plan.Service{Name: service.Name}
		for _, id := range service.Nodes {
			i := slices.IndexFunc(mended.Nodes, func(n *plan.Node) bool { return n.ID == id })
			switch node := mended.Nodes[i]; {
			case !slices.Contains(stuck, id):
			case e.removes(node):
				mended.Nodes, dropped = slices.Delete(mended.Nodes, i, i+1), append(dropped, node.Name)
				continue
			default:
				mended.Nodes[i] = e.mend(node)
			}
			kept.Nodes = append(kept.Nodes, id)
		}
		if len(kept.Nodes) > 0 {
			mended.Services = append(mended.Services, kept)
		}
	}
	if SameWork(old, mended) {
		return nil, nil
	}
	return mended, dropped
}

// newSinks lists the saves of the edited plan that take over no old one's state.
func (e *Succession) newSinks() []*plan.Node {
	return slices.DeleteFunc(slices.Clone(e.New.Nodes), func(after *plan.Node) bool {
		return !after.IsSink() || e.Inherits(after)
	})
}

// removes says whether a node is a save that is gone, with nothing that might be meant to take its rows.
func (e *Succession) removes(node *plan.Node) bool {
	return node.IsSink() && e.Heirs(node) == nil && len(e.newSinks()) == 0 &&
		!slices.ContainsFunc(e.Old.Nodes, func(n *plan.Node) bool { return n.TriggerFrom == node.ID || slices.Contains(n.From, node.ID) })
}

// mend gives what the edit makes of a node, in that node's place and for its rows; or else the node.
func (e *Succession) mend(before *plan.Node) *plan.Node {
	after := append(e.Heirs(before), nil)[0]
	if before.IsSink() && after == nil {
		candidates := slices.DeleteFunc(e.newSinks(), func(n *plan.Node) bool { return n.ID != before.ID && !slices.Equal(n.From, before.From) })
		if i := slices.IndexFunc(candidates, func(n *plan.Node) bool { return n.ID == before.ID }); i >= 0 || len(candidates) == 1 {
			after = candidates[max(i, 0)]
		}
	}
	// A save writes whatever columns it is given. Any other node was planned for its inputs and its readers.
	if after == nil || !before.IsSink() && (!sameNode(before, after) || !slices.Equal(before.Output.Schema, after.Output.Schema)) {
		return before
	}
	mended := new(*after)
	mended.ID, mended.Name, mended.From, mended.TriggerFrom = before.ID, before.Name, before.From, before.TriggerFrom
	mended.Inputs, mended.Trigger, mended.Output = before.Inputs, before.Trigger, before.Output
	mended.Announces, mended.Processes = before.Announces, before.Processes
	return mended
}
