package edit

import (
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/pkg/operator"
)

// checkFeeds refuses an edit after which a changing table would get its rows from elsewhere than those that it has.
// Its identity cannot tell, as that leaves out names, so that a table can be renamed.
func checkFeeds(old, edited *plan.Plan, heirs map[string]*plan.Node) error {
	for _, before := range old.Nodes {
		heir := heirs[before.ID]
		if heir == nil || before.StateIdentity.Kind != plan.ChangingTable {
			continue
		}
		for i, id := range before.From[:min(len(before.From), len(heir.From))] {
			now := feeders(edited, heir.From[i], map[string]bool{})
			for _, feeder := range feeders(old, id, map[string]bool{}) {
				if !slices.Contains(now, heirs[feeder.ID]) {
					return Misfit(edited, heir, "it is a changing table with rows that came from "+feeder.Name+", and the edit feeds it from elsewhere")
				}
			}
		}
	}
	return nil
}

// feeders lists the nearest sources and changing tables at or before a node.
func feeders(p *plan.Plan, id string, seen map[string]bool) (found []*plan.Node) {
	if seen[id] {
		return nil
	}
	seen[id] = true
	node := p.Node(id)
	if node.IsSource() || node.StateIdentity.Kind == plan.ChangingTable {
		return []*plan.Node{node}
	}
	for _, input := range node.From {
		found = append(found, feeders(p, input, seen)...)
	}
	return found
}

// checkNewReaders refuses a new node that would have to know rows which have gone by.
func checkNewReaders(old, edited *plan.Plan, inheriting []*plan.Node) error {
	for _, after := range edited.Nodes {
		isOwnLoad := func(n *plan.Node) bool {
			return n.IsSource() && n.Name == after.Name && n.At == after.At && slices.Contains(after.From, n.ID)
		}
		switch held := heldChanges(edited, after, inheriting); {
		case slices.Contains(inheriting, after):
		case held != nil && !after.StateIdentity.IsZero():
			return Misfit(edited, after, "it is new, and would get only the changes of table "+held.Name+" from now on, without the rows that this has")
		case held != nil && after.IsSink() && !onlyReaddressed(old, after):
			return Misfit(edited, after, "it would start afresh at `"+secret.Mask(after.Path)+"`, and write only the keys of table "+after.Inputs[0].Name+" that change from now on")
		case after.StateIdentity.Kind == plan.ChangingTable && slices.ContainsFunc(inheriting, isOwnLoad):
			return Misfit(edited, after, "its rows were not kept, so those that it has read could not be replaced or deleted")
		}
	}
	return nil
}

// heldChanges finds a node with stored state from which changes come to a node, or gives nil.
func heldChanges(p *plan.Plan, node *plan.Node, inheriting []*plan.Node) *plan.Node {
	for _, id := range node.From {
		input := p.Node(id)
		if !input.Output.Changing {
			continue
		}
		if !input.StateIdentity.IsZero() {
			if slices.Contains(inheriting, input) {
				return input
			}
		} else if held := heldChanges(p, input, inheriting); held != nil {
			return held
		}
	}
	return nil
}

// onlyReaddressed says that a save which starts afresh may well find its rows: only its server has another address, and it empties nothing.
func onlyReaddressed(old *plan.Plan, save *plan.Node) bool {
	before := old.Node(save.ID)
	return before != nil && before.Operator == save.Operator && before.Path == save.Path && save.Mode != operator.Overwrite
}
