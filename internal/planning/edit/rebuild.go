package edit

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/replay"
	"github.com/tidemark/tidemark/services/window"
)

// Rebuild is a plan that takes over from a stored one with a state of its own, and so with nothing but its sinks' states.
type Rebuild struct {
	*Succession
	// IDs is [Succession.Moved] for all nodes, as rejects go by them.
	IDs map[string]string
	// Resends says that the sinks which take no differences are to get the rows of this round.
	Resends bool
	// Rejecting names the old sinks that may lack rows of their tables.
	Rejecting []string
}

// NewRebuild matches the sinks.
func NewRebuild(old, edited *plan.Plan, registry operator.Registry) Rebuild {
	s := match(old, edited, registry)
	moved := s.Moved()
	maps.DeleteFunc(s.From, func(id string, _ []*plan.Node) bool { return !edited.Node(id).IsSink() && !edited.Node(id).IsSource() })
	s.Dealt = nil
	return Rebuild{Succession: s, IDs: moved}
}

// Admit refuses what no rebuild can do.
func (r Rebuild) Admit() error {
	if r.New.Bounded() || r.Old.Bounded() {
		return fmt.Errorf("the flow %[1]s reads only bounded input, so it has no history to go on from; to run it from its start: tidemark reset %[1]s", r.New.Name)
	}
	if r.New.ReadsCache() {
		return errors.New("a rebuild runs in a database of its own, so it cannot read a cached table or the result of train; leave out !cache, or save the table and load the files")
	}
	if slices.ContainsFunc(r.New.Nodes, func(n *plan.Node) bool { return r.Sources(n) != nil }) {
		return r.checkZone()
	}
	return r.checkOwner()
}

// Sources lists the old sources that read any of the same as a node of either plan.
func (r Rebuild) Sources(node *plan.Node) (sources []*plan.Node) {
	for _, before := range r.Old.Nodes {
		// A folder's files are known by their own paths, whatever the load's.
		isFolder := before.IsSource() && before.Output.Unbounded && sameTable(before, node) && sameWork(before, node) && footprint(r.registry, node).Files
		if node.Output.Unbounded && (isFolder || readSame(r.registry, before, node)) {
			sources = append(sources, before)
		}
	}
	// Two loads of the same messages may be at two positions, and a load goes by its own.
	if own := slices.DeleteFunc(slices.Clone(sources), func(n *plan.Node) bool { return !sameTable(n, node) }); len(own) > 0 {
		return own
	}
	return sources
}

// Clocks lists the old nodes whose event time a node of a plan must keep to: those that go by the same column of the same messages.
func (r Rebuild) Clocks(p *plan.Plan, node *plan.Node) (clocks []*plan.Node) {
	if node.Operator != window.EventTime {
		return nil
	}
	var sources []*plan.Node
	for _, ancestor := range p.Ancestors(node) {
		sources = append(sources, r.Sources(ancestor)...)
	}
	for _, before := range r.Old.Nodes {
		if before.Operator == window.EventTime && clockOf(before).Column == clockOf(node).Column &&
			slices.ContainsFunc(r.Old.Ancestors(before), func(n *plan.Node) bool { return slices.Contains(sources, n) }) {
			clocks = append(clocks, before)
		}
	}
	return clocks
}

// Shadow is the new plan as it reads history. Each sink only collects what it is owed, where the state will not have that.
func (r Rebuild) Shadow() *plan.Plan {
	return collecting(r.New, r.New.Nodes, func(node *plan.Node) replay.Collection {
		switch save := SaveOf(r.New, node, r.registry); {
		case save.Complete || r.Dumps(node):
			return replay.Collection{}
		case save.TakesDifferences():
			return collection(save)
		}
		return replay.Collection{All: r.Resends || !r.Inherits(node)}
	})
}

// Dumps says whether a new sink is owed its table as the new state has it.
func (r Rebuild) Dumps(sink *plan.Node) bool {
	save := SaveOf(r.New, sink, r.registry)
	return save.CanDump && !save.Complete && (save.TakesDifferences() || !r.Inherits(sink))
}

// Needs says whether the takeover needs the state of an old node.
func (r Rebuild) Needs(node *plan.Node) bool {
	return node.IsSource() || node.IsSink() || slices.ContainsFunc(r.Old.Nodes, func(sink *plan.Node) bool {
		return sink.IsSink() && SaveOf(r.Old, sink, r.registry).TakesDifferences() && DumpReads(r.Old, r.Old.Node(sink.From[0]), node)
	})
}

// forgotten lists the old sinks that take differences, and whose rows the old state does not have.
func (r Rebuild) forgotten() (sinks []*plan.Node) {
	for _, node := range r.Old.Nodes {
		if heirs := r.Heirs(node); node.IsSink() && heirs != nil {
			if save := SaveOf(r.Old, node, r.registry); save.TakesDifferences() && !save.CanDump && SaveOf(r.New, heirs[0], r.registry).TakesDifferences() {
				sinks = append(sinks, node)
			}
		}
	}
	return sinks
}

// Uncertain lists the new sinks of which the Echo may tell wrongly what they have: its lookup tables may have changed, or it is not the only plan that has written them.
func (r Rebuild) Uncertain(wasEdited bool) (sinks []*plan.Node) {
	for _, sink := range r.forgotten() {
		if wasEdited || slices.ContainsFunc(r.Old.Ancestors(sink), func(n *plan.Node) bool {
			return n.Lookups != nil || n.IsSource() && !n.Output.Unbounded || r.isReadAsItIs(n)
		}) {
			sinks = append(sinks, r.Heirs(sink)...)
		}
	}
	return sinks
}

// Gated lists the new sinks that get history behind the trigger of a save, which in a rebuild fails no mark.
func (r Rebuild) Gated() []*plan.Node {
	return slices.DeleteFunc(slices.Clone(r.New.Nodes), func(sink *plan.Node) bool {
		return !sink.IsSink() || r.continued(sink) != nil || !slices.ContainsFunc(r.New.Ancestors(sink)[1:], (*plan.Node).IsSink)
	})
}

// Echo is as much of the old plan as tells, from history, what the forgotten sinks have. It is nil if there are none.
func (r Rebuild) Echo() *plan.Plan {
	var needed []*plan.Node
	forgotten := r.forgotten()
	for _, sink := range forgotten {
		needed = append(needed, r.Old.Ancestors(sink)...)
	}
	if needed == nil {
		return nil
	}
	return collecting(r.Old, needed, func(node *plan.Node) replay.Collection {
		if !slices.Contains(forgotten, node) { // a trigger waits for it
			return replay.Collection{}
		}
		return collection(SaveOf(r.Old, node, r.registry))
	})
}

func collection(save Save) replay.Collection {
	return replay.Collection{All: save.Key == nil, Key: save.Key, Ops: save.Ops}
}

// collecting is a plan of some of another's nodes, with a collector in place of each sink.
func collecting(p *plan.Plan, nodes []*plan.Node, of func(sink *plan.Node) replay.Collection) *plan.Plan {
	shadow := &plan.Plan{Name: p.Name, Part: p.Part, Stored: p.Stored, Zone: p.Zone}
	for _, node := range p.Nodes {
		if !slices.Contains(nodes, node) {
			continue
		}
		copied := new(*node)
		if copied.Announces = ""; node.IsSink() {
			copied.Operator, copied.Path, copied.Options, copied.Output = replay.Collect, "", nil, node.Inputs[0]
			_ = copied.SetSettings(of(node)) // it is plain JSON
		}
		shadow.Nodes = append(shadow.Nodes, copied)
	}
	for _, service := range p.Services {
		if kept := slices.DeleteFunc(slices.Clone(service.Nodes), func(id string) bool { return shadow.Node(id) == nil }); len(kept) > 0 {
			shadow.Services = append(shadow.Services, &plan.Service{Name: service.Name, Nodes: kept})
		}
	}
	return shadow
}
