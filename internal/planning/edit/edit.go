// Package edit compares a stored plan with the one that is to replace it: whose state goes where, and what is refused.
package edit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/join"
)

// sameRole says whether the state of one node can serve another. A source's position, for one, belongs to its path and server.
func sameRole(a, b *plan.Node) bool {
	return a.Verb == b.Verb && a.Operator == b.Operator && a.Path == b.Path && a.Server() == b.Server() &&
		a.StateIdentity.Equal(b.StateIdentity) && a.Partitions == b.Partitions
}

// Inherit says which node of an edited plan takes over each old node's state, by the old ID.
// State goes with a table's name, or else to a new node that does the same to the same rows: a renamed table.
func Inherit(old, edited *plan.Plan) (map[string]*plan.Node, error) {
	heirs, taken := map[string]*plan.Node{}, map[*plan.Node]bool{}
	for _, before := range old.Nodes {
		if after := edited.Node(before.ID); after != nil && sameRole(after, before) {
			heirs[before.ID], taken[after] = after, true
		}
	}
	for _, before := range old.Nodes {
		isEnd := before.IsSource() || before.IsSink()
		if heirs[before.ID] != nil || before.StateIdentity.IsZero() && !isEnd {
			continue
		}
		i := slices.IndexFunc(edited.Nodes, func(n *plan.Node) bool {
			return !taken[n] && sameRole(n, before) && (isEnd || feed(edited, n) == feed(old, before))
		})
		if i >= 0 {
			heirs[before.ID], taken[edited.Nodes[i]] = edited.Nodes[i], true
		} else if err := refuseLoss(edited, before); err != nil {
			return nil, err
		}
	}
	return heirs, nil
}

// Admit is [Inherit] for an edit that has yet to be accepted. It also refuses one that would read messages again.
func Admit(old, edited *plan.Plan, registry operator.Registry) (map[string]*plan.Node, error) {
	heirs, err := Inherit(old, edited)
	if err != nil {
		return nil, err
	}
	footprint := func(n *plan.Node) operator.Footprint {
		spec, _ := registry.Find(n.Verb, n.Operator) // one that this program lacks touches nothing here
		return spec.Footprint(&n.Node)
	}
	inheriting := slices.Collect(maps.Values(heirs))
	for _, before := range old.Nodes {
		if !before.IsSource() || before.Output.StreamSet || heirs[before.ID] != nil {
			continue
		}
		for _, after := range edited.Nodes {
			if after.IsSource() && !slices.Contains(inheriting, after) && ShareMessages(footprint(before), footprint(after)) {
				return nil, Misfit(edited, after, fmt.Sprintf("its place was kept for `%s`, and those messages would be read again; further subjects can have a load of their own",
					cmp.Or(before.Listed, before.Path)))
			}
		}
	}
	if !slices.ContainsFunc(old.Nodes, func(n *plan.Node) bool { return n.IsSource() && heirs[n.ID] != nil }) {
		return nil, fmt.Errorf("a flow named %[1]s is stored, and reads none of this script's sources, so it may be someone else's; "+
			`pick another name with set flowName = "…". If it is yours you can delete it, after which its script would read its sources `+
			"from the start and repeat the rows that it has saved: tidemark reset %[1]s", edited.Name)
	}
	if err := cmp.Or(checkFeeds(old, edited, heirs), checkNewReaders(old, edited, inheriting)); err != nil {
		return nil, err
	}
	return heirs, nil
}

// ShareMessages says whether two nodes touch some of the same messages on NATS.
func ShareMessages(a, b operator.Footprint) bool {
	return a.NATSServers == b.NATSServers && slices.ContainsFunc(a.Subjects, func(pattern string) bool { return len(subject.Overlapping(b.Subjects, pattern)) > 0 })
}

// refuseLoss is the error for a table that is still there, and cannot use what an old node kept for it.
func refuseLoss(p *plan.Plan, before *plan.Node) error {
	var namesake *plan.Node
	for _, after := range p.Nodes {
		hasTable := strings.EqualFold(after.Name, before.Name) || sqltree.HasName(after.Tables, before.Name)
		if !hasTable || !slices.EqualFunc(after.Processes, before.Processes, func(a, b plan.Process) bool { return a.Call == b.Call }) {
			continue
		}
		if namesake == nil || namesake.Operator != before.Operator {
			namesake = after
		}
		sameWork := after.Operator == before.Operator && after.StateIdentity.Equal(before.StateIdentity) && cmp.Or(after.Listed, after.Path) == cmp.Or(before.Listed, before.Path)
		if sameWork && after.Partitions != before.Partitions && (before.IsSource() || !before.StateIdentity.IsZero()) {
			return Misfit(p, after, fmt.Sprintf("it was kept with parallelism %d", max(before.Partitions, 1)))
		}
	}
	if namesake == nil || before.StateIdentity.IsZero() || before.IsSource() || before.IsSink() {
		return nil
	}
	if before.StateIdentity.Kind == plan.ChangingTable {
		return Misfit(p, namesake, "it is a changing table, and the edit alters it or a select that its rows pass, so deletes would miss the rows that it has")
	}
	now := ""
	if !namesake.StateIdentity.IsZero() {
		now = "; now it would be for " + namesake.StateIdentity.String()
	}
	return Misfit(p, namesake, "it was kept for "+before.StateIdentity.String()+now)
}

// feed spells which rows a node is given, without the name of its own table.
func feed(p *plan.Plan, node *plan.Node) (text string) {
	for _, id := range node.From {
		if input := p.Node(id); input.Name == node.Name {
			id = string(input.Settings) + feed(p, input)
		}
		text += "(" + id + ")"
	}
	return text
}

// Misfit is the error for a node whose stored state an edit cannot keep.
func Misfit(edited *plan.Plan, node *plan.Node, why string) error {
	return fmt.Errorf("%s: the stored state of table %s does not fit the edited script: %s. "+
		"Undo that edit. Or start afresh, %s", node.At, node.Name, why, ResetAdvice(edited.Name))
}

// ResetAdvice completes "start afresh, …" with what that costs, and the command.
func ResetAdvice(flow string) string {
	return "which reads again all that the sources still hold, and so repeats the rows that the sinks have already: tidemark reset " + flow
}

// SameRows says whether the rows that one node holds have every column that its heir needs.
func SameRows(old, heir *plan.Node) bool {
	holdsOnlyKeys := old.Operator == join.Deduplicate
	return holdsOnlyKeys || slices.EqualFunc(old.Inputs, heir.Inputs, func(held, needed operator.Table) bool {
		return slices.Equal(held.Variables, needed.Variables) &&
			!slices.ContainsFunc(needed.Schema, func(c operator.Column) bool { return !slices.Contains(held.Schema, c) })
	})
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
	return x.ID == y.ID && sameRole(x, y) && slices.Equal(x.From, y.From) && x.TriggerFrom == y.TriggerFrom && sameInputs(x, y) &&
		slices.Equal(x.Output.Unused, y.Output.Unused)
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
