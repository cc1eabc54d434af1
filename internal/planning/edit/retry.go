package edit

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
	"github.com/tidemark/tidemark/services/window"
)

// Rejected is what the way of a reject depends on.
type Rejected struct {
	// Table and Operator are as the reject has them.
	Table, Operator string
	Reason          operator.Reason
	Origin          operator.Origin
	IsMark          bool
}

// RejecterID is the ID of the node that has made a reject. That names its operator only where the two differ.
func RejecterID(table, operatorID string) string { return cmp.Or(operatorID, strings.ToLower(table)) }

// Way is how a reject gets to a node that lacks it.
type Way struct {
	Node *plan.Node
	// Path has the nodes that make the rows of one Input from a message, a source first. It is nil if there are none such, and for a source.
	Path  []*plan.Node
	Input int
	// RowPath has the nodes that do so from the rejected row itself, its source first. It is nil if that cannot be done.
	RowPath []*plan.Node
	// WithLater is for [operator.Step.RetryLater].
	WithLater bool
}

// WayOf finds the way to the node that made a reject, or says why there is none.
func WayOf(p *plan.Plan, registry operator.Registry, r Rejected) (Way, error) {
	node := rejecter(p, registry, r)
	switch {
	case r.Reason == operator.Late:
		return Way{}, errors.New("late rows take a rebuild")
	case r.IsMark:
		return Way{}, errors.New("whole marks take a rebuild")
	case node == nil:
		return Way{}, errors.New("the flow has no such table any more")
	}
	// Even with versions, a delete that has none, or a row of the same, wins by coming later.
	if load, isKeyed := keyedLoadOf(p, node); isKeyed {
		source := sourceOf(p.Ancestors(node), registry, r.Origin)
		if spec, _ := registry.Find(source.Verb, source.Operator); spec != nil && spec.Retries && spec.Replays && r.Origin.Subject != "" && source.Listed == "" {
			return Way{Node: source, WithLater: true}, nil
		} else if load.Version == "" {
			return Way{}, errors.New("a later row may have replaced these, which only versionCol or a rebuild can tell")
		}
	}
	if node.IsSource() {
		if spec, _ := registry.Find(node.Verb, node.Operator); spec == nil || !spec.Retries || !node.Output.Unbounded {
			return Way{}, errors.New("this source cannot try again")
		}
		return Way{Node: node}, nil
	}
	for _, input := range p.InputsOf(node) {
		if Changes(p, input) || SpellsChanges(input) && input.Inputs[0].Changing || input.Output.Whole {
			return Way{}, errors.New("rows of a changing table take a rebuild")
		} else if input.Output.Marks != "" {
			return Way{}, errors.New("marked rows take a rebuild")
		}
	}
	way := Way{Node: node}
	if len(node.From) == 1 && node.Partitions == 0 && (node.IsSink() || goesRowByRow(node) || r.Origin != operator.Origin{}) {
		way.RowPath = []*plan.Node{rejectedRows(node)}
	}
	if node.Partitions > 0 && len(node.From) == 1 { // which partition the row belongs to may have changed
		way.Node = p.Node(p.Node(node.From[0]).From[0])
	}
	if node.Partitions == 0 || len(node.From) == 1 {
		way.Path, way.Input = pathTo(p, registry, way.Node, r.Origin, false)
	}
	if way.Path == nil && way.RowPath == nil {
		return Way{}, errors.New("rows that a join or an aggregate has rejected take a rebuild")
	}
	return way, nil
}

// WaysPast is for a reject of a message that a rebuild has read since. The tables with state have it, and so it goes only to those
// of the sinks that it reaches row by row which take no differences, and are not among those that have.
func WaysPast(p *plan.Plan, registry operator.Registry, r Rejected, have []string) (ways []Way) {
	node := rejecter(p, registry, r)
	for _, sink := range p.Nodes {
		if node == nil || r.Reason == operator.Late || !sink.IsSink() || SaveOf(p, sink, registry).TakesDifferences() || slices.Contains(have, sink.ID) {
			continue
		}
		if sink == node {
			if way, err := WayOf(p, registry, r); err == nil {
				ways = append(ways, way)
			}
			continue
		}
		path, _ := pathTo(p, registry, sink, r.Origin, node.IsSource())
		way := Way{Node: sink, Path: path}
		at := slices.IndexFunc(path, func(n *plan.Node) bool { return n == node || node.IsSource() && sameTable(n, node) })
		if at > 0 && len(node.From) == 1 {
			way.RowPath = append([]*plan.Node{rejectedRows(node)}, path[at:]...)
		}
		if at >= 0 {
			ways = append(ways, way)
		}
	}
	return ways
}

// IsSetAside says whether a reject's source has moved it to where no rebuild reads it.
func IsSetAside(p *plan.Plan, registry operator.Registry, r Rejected) bool {
	node := rejecter(p, registry, r)
	return node != nil && node.IsSource() && node.Options.Has("rejectDir")
}

// rejecter finds the node of a reject, after whatever edits, or gives nil.
func rejecter(p *plan.Plan, registry operator.Registry, r Rejected) *plan.Node {
	var named []*plan.Node
	for _, node := range p.Nodes {
		if strings.EqualFold(node.Name, r.Table) || sqltree.HasName(node.Tables, r.Table) {
			named = append(named, node)
		}
	}
	node := p.Node(RejecterID(r.Table, r.Operator))
	isJoin := func(n *plan.Node) bool { return len(n.From) > 1 && n.Operator != window.Gather }
	switch {
	case named == nil:
		return nil
	case named[0].IsSource() && (node == nil || node.IsSource() || r.Reason == operator.Undecodable):
		return sourceOf(named, registry, r.Origin)
	case slices.ContainsFunc(named, isJoin):
		return node
	case node == nil, r.Operator == "" && r.Origin != operator.Origin{} && slices.ContainsFunc(named, func(n *plan.Node) bool { return n.Operator == window.Aggregate }):
		return named[0] // the first release named no operator, and what comes after an aggregate has no origin
	}
	return node
}

// sourceOf picks, of the nodes of one load, the source that reads an origin. parallelism may have given its subject to another.
func sourceOf(nodes []*plan.Node, registry operator.Registry, origin operator.Origin) *plan.Node {
	sources := slices.DeleteFunc(slices.Clone(nodes), func(n *plan.Node) bool { return !n.IsSource() })
	return sources[max(slices.IndexFunc(sources, func(n *plan.Node) bool { return subject.AnyCovers(footprint(registry, n).Subjects, origin.Subject) }), 0)]
}

// keyedLoadOf finds the load with a key that a node is part of.
func keyedLoadOf(p *plan.Plan, node *plan.Node) (upsert changing.Upsert, found bool) {
	found = slices.ContainsFunc(p.Nodes, func(n *plan.Node) bool {
		return n.Operator == upsert.Operator() && sameTable(n, node) && slices.Contains(p.Ancestors(n), node) &&
			!slices.ContainsFunc(p.Ancestors(n), func(before *plan.Node) bool { return !sameTable(before, n) }) && n.GetSettings(&upsert) == nil
	})
	return upsert, found
}

// Moved maps the ID of each old node that is not its heir's to that, and a sink's without an heir to "". A sink that was given another path counts as its own heir.
func (s *Succession) Moved() map[string]string {
	moved := map[string]string{}
	for _, before := range s.Old.Nodes {
		heirs := s.Heirs(before)
		if !before.IsSink() && (heirs == nil || sameTable(before, heirs[0]) && baseID(before) != baseID(heirs[0])) {
			continue
		} else if heirs == nil {
			heirs = slices.DeleteFunc(s.newSinks(), func(n *plan.Node) bool {
				isTaken := n.ID != before.ID && s.Old.Node(n.ID) != nil && s.Heirs(s.Old.Node(n.ID)) == nil || slices.Contains(slices.Collect(maps.Values(moved)), n.ID)
				return !sameTable(n, before) || isTaken
			})
		}
		switch {
		case slices.ContainsFunc(heirs, func(n *plan.Node) bool { return n.ID == before.ID }):
		case len(heirs) == 1 || !before.IsSink():
			moved[before.ID] = heirs[0].ID
		case s.New.Node(before.ID) != nil || heirs != nil || slices.ContainsFunc(s.New.Nodes, func(n *plan.Node) bool { return sameTable(n, before) }):
			moved[before.ID] = ""
		}
	}
	return moved
}

// pathTo finds the one input of a node to which a message of that origin comes row by row. Unless all rows of the message
// are wanted, none may turn into several on the way.
func pathTo(p *plan.Plan, registry operator.Registry, node *plan.Node, origin operator.Origin, all bool) (path []*plan.Node, input int) {
	var paths [][]*plan.Node
	var follow func(at *plan.Node, after []*plan.Node) bool
	follow = func(at *plan.Node, after []*plan.Node) (isPlain bool) {
		if after = append([]*plan.Node{at}, after...); at.IsSource() {
			spec, _ := registry.Find(at.Verb, at.Operator)
			touched := spec.Footprint(&at.Node)
			if (origin.Subject != "" && subject.AnyCovers(touched.Subjects, origin.Subject) || origin.File != "" && touched.Files && at.Output.Unbounded) && spec.Retries {
				paths = append(paths, after)
			}
			return true
		}
		settings := selectOf(at)
		multiplies := settings.Reorders || at.Lookups != nil || strings.Contains(settings.SQL, "unnest(")
		return (at.Operator == window.EventTime || goesRowByRow(at) && (all || !multiplies)) &&
			!slices.ContainsFunc(p.InputsOf(at), func(before *plan.Node) bool { return !follow(before, after) })
	}
	for i, before := range p.InputsOf(node) {
		found := len(paths)
		if !follow(before, nil) {
			return nil, 0
		} else if len(paths) > found {
			input = i
		}
	}
	if len(paths) != 1 {
		return nil, 0
	}
	return paths[0], input
}
