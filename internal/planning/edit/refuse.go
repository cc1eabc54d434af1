package edit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// refuseLoss is the error for a table that is still there, and cannot use what an old node kept for it.
func (s *Succession) refuseLoss(before *plan.Node) error {
	var namesakes []*plan.Node
	for _, after := range s.New.Nodes {
		if fused := new(*before); sameTable(before, after) {
			namesakes = append(namesakes, after)
		} else if fused.Name = after.Name; sqltree.HasName(after.Tables, before.Name) && sameTable(fused, after) {
			namesakes = append(namesakes, after)
		}
	}
	if namesakes == nil || before.StateIdentity.IsZero() || before.IsSource() || before.IsSink() {
		return nil
	}
	namesake := namesakes[max(slices.IndexFunc(namesakes, func(n *plan.Node) bool { return n.Operator == before.Operator }), 0)]
	switch {
	case before.StateIdentity.Kind == plan.ChangingTable:
		return s.refuseChanges(before, namesake, namesakes)
	case sameWork(before, namesake) && namesake.Partitions != before.Partitions:
		return Misfit(namesake, fmt.Sprintf("it was kept with parallelism %d", max(before.Partitions, 1)))
	case before.StateIdentity.Equal(namesake.StateIdentity):
		return Misfit(namesake, "it has filed its rows by a column whose type would change")
	case namesake.StateIdentity.IsZero():
		return Misfit(namesake, "it was kept for "+before.StateIdentity.String())
	}
	return Misfit(namesake, "it was kept for "+before.StateIdentity.String()+"; now it would be for "+namesake.StateIdentity.String())
}

// refuseChanges lets a changing table lose its state if it can be worked out anew from the tables that it reads.
func (s *Succession) refuseChanges(before, namesake *plan.Node, namesakes []*plan.Node) error {
	if slices.ContainsFunc(namesakes, (*plan.Node).IsSink) { // the save is judged by its table
		return nil
	}
	if SpellsChanges(before) {
		return Misfit(namesake, "it has given the changes of a table that the edit alters, so later deletes would not match the inserts")
	}
	last := namesakes[len(namesakes)-1]
	if s.misses(last) != nil || !Changes(s.New, last) && Changes(s.Old, before) || !s.hasPast(last) {
		return Misfit(namesake, "it is a changing table, and the edit alters it, the type of a column or a select that its rows pass, while the flow has not kept all the rows that it is made of")
	}
	return nil
}

// checkSource refuses a source that would read again what another has.
func (s *Succession) checkSource(after *plan.Node) error {
	for _, before := range s.Old.Nodes {
		if after.IsSource() && before.IsSource() && !before.Output.StreamSet && s.isFree(before, after) && ShareMessages(footprint(s.registry, before), footprint(s.registry, after)) {
			return Misfit(after, fmt.Sprintf("its place was kept for `%s`, and those messages would be read again", cmp.Or(before.Listed, before.Path)))
		}
	}
	return nil
}

// checkSides refuses to swap the inputs of a node that keeps their rows apart. Its identity cannot tell, if their columns are alike.
func (s *Succession) checkSides(after *plan.Node) error {
	if !s.Inherits(after) || after.StateIdentity.IsZero() || len(after.From) != 2 || len(s.From[after.ID][0].From) != 2 {
		return nil
	}
	was, now := s.Old.InputsOf(s.From[after.ID][0]), s.New.InputsOf(after)
	feeds := func(old, side int) bool {
		return slices.ContainsFunc(s.Old.Ancestors(was[old]), func(n *plan.Node) bool {
			return n.IsSource() && slices.ContainsFunc(s.Heirs(n), func(heir *plan.Node) bool { return slices.Contains(s.New.Ancestors(now[side]), heir) })
		})
	}
	if !feeds(0, 0) && feeds(0, 1) || !feeds(1, 1) && feeds(1, 0) {
		return Misfit(after, "the rows that it holds for one side would be taken for the other's")
	}
	return nil
}

// checkZone refuses another time zone where a bucket's keys spell times. No delete could name the old ones.
func (s *Succession) checkZone() error {
	for _, node := range s.New.Nodes {
		if s.Old.Zone == s.New.Zone || !node.IsSink() || !s.Inherits(node) || footprint(s.registry, node).Bucket == "" {
			continue
		}
		before := SaveOf(s.Old, s.From[node.ID][0], s.registry)
		for _, name := range before.Key {
			if column, _ := before.Inputs[0].Column(name); column.Type == operator.Timestamp {
				return fmt.Errorf("%s: the keys of `%s` spell %s in the time zone %s, and would stay beside those of %s; save to another bucket, with --rebuild to fill it",
					node.At, node.Path, name, s.Old.Zone, s.New.Zone)
			}
		}
	}
	return nil
}

// checkOwner refuses a script that has nothing in common with the flow but its name.
func (s *Succession) checkOwner() error {
	for _, before := range s.Old.Nodes {
		if slices.ContainsFunc(s.New.Nodes, func(after *plan.Node) bool { return readSame(s.registry, before, after) }) {
			return nil
		}
	}
	return fmt.Errorf("a flow named %[1]s is stored, and reads none of this script's sources, so it may be someone else's; "+
		`pick another name with set flowName = "…". If it is yours you can delete it, after which its script would read its sources `+
		"from the start and repeat the rows that it has saved: tidemark reset %[1]s", s.New.Name)
}

// checkNewReader refuses a new node that would have to know rows which have gone by.
func (s *Succession) checkNewReader(after *plan.Node) error {
	const forgets = ", as that has rows which the flow no longer keeps"
	if s.Inherits(after) {
		return nil
	}
	if after.IsSink() {
		if save := SaveOf(s.New, after, s.registry); save.Changes && !save.CanDump && !save.Complete && s.hasPast(after) {
			return Misfit(after, "it is new, and could not be given all of table "+after.Inputs[0].Name+forgets)
		}
		return nil
	}
	for i, input := range s.New.InputsOf(after) {
		switch {
		case after.StateIdentity.IsZero() || !s.hasPast(input) || slices.Contains(s.Fills(after), i):
		case input.Output.Changing:
			return Misfit(after, "it is new, and could not be given all of table "+input.Name+forgets)
		case IsLoad(after):
			return Misfit(after, "its rows were not kept, so those that it has read could not be replaced or deleted")
		}
	}
	return nil
}

// checkTotals refuses to start a total again from zero, into a sink that has it.
func (s *Succession) checkTotals(sink *plan.Node) error {
	if !sink.IsSink() || !s.Inherits(sink) {
		return nil
	}
	isTotal := func(n *plan.Node) bool { return isRunningAggregate(n) || n.Output.Changing && HasItsTable(n) }
	lost := slices.ContainsFunc(s.Old.Ancestors(s.From[sink.ID][0]), func(n *plan.Node) bool { return isTotal(n) && len(s.Heirs(n)) == 0 })
	for _, node := range s.New.Ancestors(sink) {
		if lost && isTotal(node) && !s.Inherits(node) && (s.misses(node) != nil || !s.hasPast(node)) {
			return fmt.Errorf("%s: table %s would start again from zero, and be saved to `%s`, which has the flow's totals so far. Undo that edit, or save elsewhere. Or %s",
				node.At, node.Name, secret.Mask(sink.Path), RebuildAdvice)
		}
	}
	return nil
}
