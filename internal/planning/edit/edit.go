// Package edit compares a stored plan with the one that is to replace it: whose state goes where, what must be worked out
// anew, and what is refused. It also makes the plans that a rebuild runs, and finds the way of a reject that is tried again.
package edit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Succession says with which state each node of an edited plan goes on.
type Succession struct {
	Old, New *plan.Plan
	// From has, by a new node's ID, the old ones whose state it gets.
	From map[string][]*plan.Node
	// Dealt has the operators whose rows are shared out among other partitions. Each of their new nodes is From all old ones.
	Dealt []Deal

	registry operator.Registry
}

// Deal is the partitions of one operator, before and after.
type Deal struct{ Old, New []*plan.Node }

// Inherit matches the nodes. State goes with a table's name, or else to a new node that does the same to the same rows: a renamed table.
// The error is for a table that is still there and cannot use its state, nor have it worked out anew.
func Inherit(old, edited *plan.Plan, registry operator.Registry) (*Succession, error) {
	s := match(old, edited, registry)
	for _, before := range old.Nodes {
		if len(s.Heirs(before)) == 0 {
			if err := s.refuseLoss(before); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

// Admit is [Inherit] for an edit that has yet to be accepted. It also refuses one that would give wrong rows.
func Admit(old, edited *plan.Plan, registry operator.Registry) (*Succession, error) {
	s, err := Inherit(old, edited, registry)
	if err != nil {
		return nil, err
	}
	for _, after := range edited.Nodes {
		if err := cmp.Or(s.checkSource(after), s.checkNewReader(after), s.checkSides(after), s.checkTotals(after)); err != nil {
			return nil, err
		}
	}
	return s, cmp.Or(s.checkOwner(), s.checkZone())
}

// Heirs lists the new nodes that get an old one's state.
func (s *Succession) Heirs(old *plan.Node) (heirs []*plan.Node) {
	for _, after := range s.New.Nodes {
		if slices.Contains(s.From[after.ID], old) {
			heirs = append(heirs, after)
		}
	}
	return heirs
}

// Inherits says whether a new node goes on with any state.
func (s *Succession) Inherits(node *plan.Node) bool { return s.From[node.ID] != nil }

func footprint(registry operator.Registry, n *plan.Node) operator.Footprint {
	spec, _ := registry.Find(n.Verb, n.Operator) // one that this program lacks touches nothing here
	return spec.Footprint(&n.Node)
}

// ShareMessages says whether two nodes touch some of the same messages on NATS.
func ShareMessages(a, b operator.Footprint) bool {
	return a.NATSServers == b.NATSServers && slices.ContainsFunc(a.Subjects, func(pattern string) bool { return len(subject.Overlapping(b.Subjects, pattern)) > 0 })
}

// readSame says whether two sources read any of the same.
func readSame(registry operator.Registry, a, b *plan.Node) bool {
	return a.IsSource() && b.IsSource() && a.Operator == b.Operator && a.Output.Unbounded == b.Output.Unbounded &&
		(sameRole(a, b) || a.Server() == b.Server() && ShareMessages(footprint(registry, a), footprint(registry, b)))
}

// Misfit is the error for a node whose stored state an edit cannot keep.
func Misfit(node *plan.Node, why string) error {
	return fmt.Errorf("%s: the stored state of table %s does not fit the edited script: %s. Undo that edit. Or %s", node.At, node.Name, why, RebuildAdvice)
}

// RebuildAdvice completes "Or …".
const RebuildAdvice = "submit or run the script with --rebuild, which works the state out again from the sources' history, and sends no row twice"

// ResetAdvice completes "start afresh, …" with what that costs, and the command. It is for a flow whose position is lost.
func ResetAdvice(flow string) string {
	return "which reads again all that the sources still hold, and so repeats the rows that the sinks have already, unless the loads are given a start=\"…\": tidemark reset " + flow
}

func sameInputs(a, b *plan.Node) bool {
	return slices.EqualFunc(a.Inputs, b.Inputs, func(x, y operator.Table) bool {
		return slices.Equal(x.Schema, y.Schema) && x.Changing == y.Changing && slices.Equal(x.Variables, y.Variables)
	})
}

// SameShape says whether one plan can go on with the logs of another, rows on their way included.
func SameShape(a, b *plan.Plan) bool {
	return reflect.DeepEqual(a.Services, b.Services) && slices.EqualFunc(a.Nodes, b.Nodes, sameNode)
}

func sameNode(x, y *plan.Node) bool {
	return x.ID == y.ID && sameRole(x, y) && x.StateIdentity.Equal(y.StateIdentity) && slices.Equal(x.From, y.From) && x.TriggerFrom == y.TriggerFrom &&
		sameInputs(x, y) && slices.Equal(x.Output.Unused, y.Output.Unused)
}

// SameWork says whether two plans differ only in where their statements stand in the script.
func SameWork(a, b *plan.Plan) bool {
	encode := func(p plan.Plan) []byte {
		p.Nodes = slices.Clone(p.Nodes)
		for i, node := range p.Nodes {
			p.Nodes[i] = new(*node)
			p.Nodes[i].At = ""
		}
		encoded, _ := json.Marshal(p) // it is stored as JSON
		return encoded
	}
	return bytes.Equal(encode(*a), encode(*b))
}
