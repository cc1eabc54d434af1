package edit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/services/history"
	"github.com/tidemark/tidemark/services/join"
	"github.com/tidemark/tidemark/services/window"
)

// A sink that takes no differences goes on from the old plan's last row with the new plan's next. That is seamless only if both,
// at the same place in their input, have let the same rows out.

// continued gives the old sink that a new one goes on from in that way, or nil.
func (r Rebuild) continued(sink *plan.Node) *plan.Node {
	if !sink.IsSink() || !r.Inherits(sink) {
		return nil
	}
	if save := SaveOf(r.New, sink, r.registry); save.TakesDifferences() || save.Complete {
		return nil
	}
	return r.From[sink.ID][0]
}

func groupingOf(node *plan.Node) (g window.Grouping) {
	if node.Operator == window.Aggregate {
		_ = node.GetSettings(&g) // the planner wrote them
	}
	return g
}

// lastWindows lists the nodes whose windows reach a node through no other aggregate.
func lastWindows(p *plan.Plan, node *plan.Node) (windows []*plan.Node) {
	open := map[string]bool{node.ID: true}
	for _, n := range p.Ancestors(node) {
		if g := groupingOf(n); open[n.ID] && g.Time != "" && g.Lateness == 0 {
			windows = append(windows, n)
		} else if open[n.ID] && n.Operator != window.Aggregate {
			for _, id := range n.From {
				open[id] = true
			}
		}
	}
	return windows
}

func isOneTable(nodes []*plan.Node) bool {
	return !slices.ContainsFunc(nodes, func(n *plan.Node) bool { return !sameTable(n, nodes[0]) })
}

// shape spells which windows an aggregate has.
func shape(node *plan.Node) string {
	g := groupingOf(node)
	return fmt.Sprint(g.Fixed, g.Gap, g.Lateness)
}

func isOneShape(nodes []*plan.Node) bool {
	return !slices.ContainsFunc(nodes, func(n *plan.Node) bool { return shape(n) != shape(nodes[0]) })
}

// Windows lists the old nodes whose windows a sink has had, for which a new one is to send the next. It gives none if that is not clear.
func (r Rebuild) Windows(id string) (found []*plan.Node) {
	node := r.New.Node(id)
	for _, sink := range r.New.Nodes {
		before := r.continued(sink)
		if before == nil || node == nil || node.Operator != window.Aggregate || !slices.Contains(lastWindows(r.New, sink), node) {
			continue
		}
		was, now := lastWindows(r.Old, before), lastWindows(r.New, sink)
		isPair := isOneTable(was) && isOneTable(now) && isOneShape(was) && isOneShape(now)
		found = append(found, slices.DeleteFunc(was, func(n *plan.Node) bool { return !isPair && (!sameTable(n, node) || shape(n) != shape(node)) })...)
	}
	if !isOneShape(found) {
		return nil
	}
	return found
}

// SentUpTo is the time up to which one of those has sent its windows, at an event time, as the new node must count it.
func (r Rebuild) SentUpTo(before *plan.Node, id string, eventTime time.Time) time.Time {
	was, now := groupingOf(before).Fixed, groupingOf(r.New.Node(id)).Fixed
	zone, err := time.LoadLocation(r.Old.Zone)
	if was == nil || err != nil || now != nil && *was == *now && r.Old.Zone == r.New.Zone {
		return eventTime
	}
	return was.LastEnd(eventTime, zone)
}

// Seams lists the new sinks that may get rows twice or not at all, of those that either plan holds back at the takeover.
func (r Rebuild) Seams() (sinks []*plan.Node) {
	for _, sink := range r.New.Nodes {
		if before := r.continued(sink); before != nil && (r.timing(r.Old, before) != r.timing(r.New, sink) || slices.ContainsFunc(r.New.Ancestors(sink), r.isReadAsItIs)) {
			sinks = append(sinks, sink)
		}
	}
	return sinks
}

// timing spells what decides when rows reach a sink. One kind of fixed windows does not count, as [Rebuild.SentUpTo] keeps those in step.
func (r Rebuild) timing(p *plan.Plan, sink *plan.Node) string {
	var holders, clocks []string
	var windows []*plan.Node
	for _, n := range p.Ancestors(sink) {
		switch {
		case groupingOf(n).Time != "":
			windows = append(windows, n)
		case n.Operator == window.EventTime:
			clocks = append(clocks, strings.ToLower(n.Name)+" "+clockOf(n).Column)
		case n.Operator == join.Streams || n.Operator == history.WindowFunctions || n.Operator == history.AsOfJoin, n.Output.Marks != "" && !n.StateIdentity.IsZero():
			holders = append(holders, withoutTypes(n.StateIdentity).String())
		}
	}
	if holders == nil && windows == nil {
		return ""
	}
	isPlain := holders == nil && isOneShape(windows) && isOneTable(windows) && len(lastWindows(p, sink)) == len(windows) && groupingOf(windows[0]).Fixed != nil
	if isPlain && (p == r.Old || r.Windows(windows[0].ID) != nil) {
		return "fixed windows"
	}
	for _, n := range windows {
		holders = append(holders, shape(n))
	}
	return fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(append(holders, clocks...)))))
}

// isReadAsItIs says whether a node is a source that has a table and no history, such as a watched bucket.
func (r Rebuild) isReadAsItIs(node *plan.Node) bool {
	spec, _ := r.registry.Find(node.Verb, node.Operator)
	return node.IsSource() && spec != nil && spec.SourceKey(&node.Node).Columns != nil
}
