package edit

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/join"
	"github.com/tidemark/tidemark/services/window"
)

func match(old, edited *plan.Plan, registry operator.Registry) *Succession {
	s := &Succession{Old: old, New: edited, From: map[string][]*plan.Node{}, registry: registry}
	s.matchPartitions()
	s.matchNamesakes()
	for _, before := range old.Nodes {
		if after := edited.Node(before.ID); after != nil && s.isFree(before, after) && sameRole(before, after) {
			s.From[after.ID] = []*plan.Node{before}
		}
	}
	for _, before := range old.Nodes {
		isEnd := before.IsSource() || before.IsSink()
		if before.StateIdentity.IsZero() && !isEnd {
			continue
		}
		i := slices.IndexFunc(edited.Nodes, func(after *plan.Node) bool {
			return sameRole(before, after) && s.isFree(before, after) && (isEnd || feed(edited, after) == feed(old, before))
		})
		if i >= 0 {
			s.From[edited.Nodes[i].ID] = []*plan.Node{before}
		}
	}
	s.matchSources()
	s.dropStale()
	return s
}

// matchNamesakes tells tables of one name apart by where their rows end. The calls of a process have such, and IDs that go by their order.
func (s *Succession) matchNamesakes() {
	for _, before := range s.Old.Nodes {
		namesakes := slices.DeleteFunc(slices.Clone(s.New.Nodes), func(after *plan.Node) bool {
			return !sameTable(before, after) || baseID(before) != baseID(after) || !sameRole(before, after)
		})
		if !slices.ContainsFunc(namesakes, func(after *plan.Node) bool { return after.ID != before.ID }) && baseID(before) == before.ID {
			continue
		}
		namesakes = slices.DeleteFunc(namesakes, func(after *plan.Node) bool { return !s.sameTargets(before, after) })
		if len(namesakes) == 1 && s.isFree(before, namesakes[0]) {
			s.From[namesakes[0].ID] = []*plan.Node{before}
		}
	}
}

var ordinal = regexp.MustCompile(`#\d+`)

func baseID(node *plan.Node) string { return ordinal.ReplaceAllString(node.ID, "") }

func (s *Succession) sameTargets(before, after *plan.Node) bool {
	targets := func(p *plan.Plan, node *plan.Node) map[plan.Target]bool {
		found := map[plan.Target]bool{}
		for _, sink := range p.Nodes {
			if sink.IsSink() && slices.Contains(p.Ancestors(sink), node) {
				found[sink.Target()] = true
			}
		}
		return found
	}
	return maps.Equal(targets(s.Old, before), targets(s.New, after))
}

func (s *Succession) isFree(before, after *plan.Node) bool {
	return !s.Inherits(after) && len(s.Heirs(before)) == 0
}

// sameRole says whether the state of one node can serve another as it is, but for wider types. A source's position, for one, belongs to its path and server.
func sameRole(before, after *plan.Node) bool {
	return sameWork(before, after) && before.Path == after.Path && before.Partitions == after.Partitions
}

func sameWork(before, after *plan.Node) bool {
	return before.Verb == after.Verb && before.Operator == after.Operator && before.Server() == after.Server() && fits(before, after)
}

func sameTable(a, b *plan.Node) bool {
	return strings.EqualFold(a.Name, b.Name) && slices.EqualFunc(a.Processes, b.Processes, func(a, b plan.Process) bool { return a.Call == b.Call })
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

// splittable lists the operators that parallelism can share out anew, each as its partitions.
func splittable(p *plan.Plan) (all [][]*plan.Node) {
	canSplit := func(n *plan.Node) bool {
		return (n.Operator == window.Aggregate || n.Operator == join.Streams) && n.StateIdentity.Kind != plan.ChangingTable
	}
	for _, node := range p.Nodes {
		if canSplit(node) && node.Partitions == 0 {
			all = append(all, []*plan.Node{node})
		} else if node.Operator == window.Gather && canSplit(p.Node(node.From[0])) {
			all = append(all, p.InputsOf(node))
		}
	}
	return all
}

// matchPartitions finds the operators whose keys would go to other partitions.
func (s *Succession) matchPartitions() {
	candidates := splittable(s.New)
	for _, before := range splittable(s.Old) {
		isNamesake := func(after []*plan.Node) bool { return sameTable(before[0], after[0]) && sameWork(before[0], after[0]) }
		i := slices.IndexFunc(candidates, func(after []*plan.Node) bool { return isNamesake(after) && s.sameTargets(before[0], after[0]) })
		if i < 0 {
			i = slices.IndexFunc(candidates, isNamesake)
		}
		if i < 0 {
			continue
		}
		after := candidates[i]
		candidates = slices.Delete(candidates, i, i+1)
		// A key's partition goes by its text, which only whole numbers keep as they are widened.
		if len(before) != len(after) || len(after) > 1 && !widens(before[0], after[0], keepsBytes) {
			s.Dealt = append(s.Dealt, Deal{before, after})
			for _, partition := range after {
				s.From[partition.ID] = before
			}
		}
	}
}

// matchSources gives a source that has other subjects, or another share of them, the positions of all that read any before.
// Its load's other shares count too, as they remember the subjects that were dropped.
func (s *Succession) matchSources() {
	free := slices.DeleteFunc(slices.Clone(s.Old.Nodes), func(n *plan.Node) bool { return !n.IsSource() })
	for _, after := range s.New.Nodes {
		if spec, _ := s.registry.Find(after.Verb, after.Operator); !after.IsSource() || spec == nil || spec.Inherit == nil || s.Inherits(after) {
			continue
		}
		var from []*plan.Node
		for _, before := range free {
			heirs := s.Heirs(before)
			isTaken := slices.ContainsFunc(heirs, func(heir *plan.Node) bool { return sameRole(before, heir) && !sameTable(heir, after) })
			if !isTaken && (readSame(s.registry, before, after) || sameTable(before, after) && sameWork(before, after) && before.Output.Unbounded && after.Output.Unbounded) {
				from = append(from, before)
			}
		}
		if from != nil {
			s.From[after.ID] = from
		}
	}
	for _, after := range s.New.Nodes {
		if after.Operator == window.EventTime {
			s.matchClock(after)
		}
	}
}

// matchClock gives a clock those of its table, if their subjects are others.
func (s *Succession) matchClock(after *plan.Node) {
	if from := s.From[after.ID]; from != nil && slices.Equal(clockOf(from[0]).Subjects, clockOf(after).Subjects) {
		return
	}
	delete(s.From, after.ID)
	for _, before := range s.Old.Nodes {
		if before.Operator == window.EventTime && sameTable(before, after) {
			s.From[after.ID] = append(s.From[after.ID], before)
		}
	}
}

func clockOf(node *plan.Node) (clock window.Clock) {
	_ = node.GetSettings(&clock) // the planner wrote them
	return clock
}

// dropStale takes their state from the changing tables that would get their rows from elsewhere, or in other bytes, and from all that
// those feed. An identity cannot tell that, as it leaves out names and the columns of a load.
func (s *Succession) dropStale() {
	for _, after := range s.New.Nodes {
		from := s.From[after.ID]
		if from == nil || after.StateIdentity.Kind != plan.ChangingTable {
			continue
		}
		for i, id := range from[0].From[:min(len(from[0].From), len(after.From))] {
			now := feeders(s.New, after.From[i], map[string]bool{})
			for _, feeder := range feeders(s.Old, id, map[string]bool{}) {
				isFed := slices.ContainsFunc(s.Heirs(feeder), func(heir *plan.Node) bool {
					return slices.Contains(now, heir) && (!IsLoad(heir) || columnsWiden(feeder.Output.Schema, heir.Output.Schema, keepsBytes))
				})
				if !isFed {
					delete(s.From, after.ID)
				}
			}
		}
	}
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
