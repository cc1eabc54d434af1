package edit

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
	"github.com/tidemark/tidemark/services/query"
	"github.com/tidemark/tidemark/services/replay"
	"github.com/tidemark/tidemark/services/window"
)

// IsLoad says whether a node is the changing table of a load, which keeps its rows whole.
func IsLoad(node *plan.Node) bool {
	return node.Operator == changing.Upsert{}.Operator() || node.Operator == changing.Retain{}.Operator()
}

func isRunningAggregate(node *plan.Node) bool {
	return node.Operator == window.Aggregate && node.StateIdentity.Kind == window.Grouping{}.Identity(nil).Kind
}

func selectOf(node *plan.Node) (settings query.Settings) {
	if node.Operator == query.Select {
		_ = node.GetSettings(&settings) // the planner wrote them
	}
	return settings
}

// HasItsTable says whether a node can give all the rows of its table from its own state.
func HasItsTable(node *plan.Node) bool {
	return changing.HasItsTable(&node.Node) || isRunningAggregate(node) || selectOf(node).Remembers || node.Operator == replay.Collect
}

// goesRowByRow says whether each row that a node gives comes of one that it is given, and of nothing that it has kept.
func goesRowByRow(node *plan.Node) bool {
	settings := selectOf(node)
	isPlainSelect := settings.Mode == query.RowByRow && !settings.Remembers && !slices.ContainsFunc(settings.Inputs, func(in query.Input) bool { return in.Whole })
	return node.Output.Marks == "" && (isPlainSelect || slices.Contains([]string{window.Gather, "StreamCopy", "DatasetCopy"}, node.Operator))
}

// SpellsChanges says whether a node turns a table into the rows that say how it changes, and keeps nothing.
func SpellsChanges(node *plan.Node) bool {
	return node.Operator == changing.Changelog{}.Operator() || node.Operator == changing.Latest{}.Operator() && !HasItsTable(node)
}

// CanDump says whether all the rows of a node's table can be had from the state of the flow.
func CanDump(p *plan.Plan, node *plan.Node) bool {
	return HasItsTable(node) || goesRowByRow(node) && !slices.ContainsFunc(p.InputsOf(node), func(input *plan.Node) bool { return !CanDump(p, input) })
}

// DumpReads says whether the rows of a node's table, as [CanDump] means them, come from the state of another.
func DumpReads(p *plan.Plan, table, node *plan.Node) bool {
	if HasItsTable(table) {
		return table == node
	}
	return (goesRowByRow(table) || SpellsChanges(table)) && slices.ContainsFunc(p.InputsOf(table), func(input *plan.Node) bool { return DumpReads(p, input, node) })
}

// Changes says whether a later row of a node can replace or delete an earlier one.
func Changes(p *plan.Plan, node *plan.Node) bool {
	return node.Output.Changing || isRunningAggregate(node) || goesRowByRow(node) && slices.ContainsFunc(p.InputsOf(node), func(input *plan.Node) bool { return Changes(p, input) })
}

// Save is a sink, and what it has been given means.
type Save struct {
	*plan.Node
	// Key is set if a row replaces the one with its key, and Ops if each has a [zset.OpColumn].
	Key []string
	Ops bool
	// Deletes says that the sink can take a row back.
	Deletes bool
	// Complete says that it is given the whole table again and again.
	Complete bool
	// Changes says that it has a changing table, and CanDump that the flow's state has all of that.
	Changes, CanDump bool
}

// SaveOf describes a sink.
func SaveOf(p *plan.Plan, node *plan.Node, registry operator.Registry) Save {
	mode := strings.ToLower(node.Options.Text("mode"))
	save := Save{Node: node, Ops: mode == "changes", Complete: node.Inputs[0].Whole}
	if spec, _ := registry.Find(node.Verb, node.Operator); save.Ops {
		save.Key, save.Deletes = node.Options.List("keyCol"), true
	} else if spec != nil && spec.KeyOption != "" {
		save.Key, save.Deletes = node.Options.List(spec.KeyOption), spec.Deletes
	}
	table := p.Node(node.From[0])
	isExit := table.Announces == "" && table.Name == node.Name && (SpellsChanges(table) || table.Operator == changing.Latest{}.Operator())
	if save.Changes = Changes(p, table); isExit {
		save.Changes = table.Inputs[0].Changing
	}
	if isExit && SpellsChanges(table) {
		table = p.Node(table.From[0])
	}
	save.CanDump = save.Changes && CanDump(p, table)
	return save
}

// TakesDifferences says whether the sink has a table that can be put right.
func (s Save) TakesDifferences() bool { return s.Ops || s.Key != nil }

// Columns is those of its table.
func (s Save) Columns() operator.Schema {
	return slices.DeleteFunc(slices.Clone(s.Inputs[0].Schema), func(c operator.Column) bool { return s.Ops && zset.IsOpColumn(c) })
}

// KeepsItsWork says whether a new node has the settings of the one that it goes on from.
func (s *Succession) KeepsItsWork(node *plan.Node) bool {
	return s.Inherits(node) && bytes.Equal(s.From[node.ID][0].Settings, node.Settings)
}

// hasPast says whether a new plan's node, or any before it, goes on with state.
func (s *Succession) hasPast(node *plan.Node) bool {
	return slices.ContainsFunc(s.New.Ancestors(node), func(n *plan.Node) bool { return s.Inherits(n) && (n.IsSource() || !n.StateIdentity.IsZero()) })
}

// Fills lists the places of the inputs from whose tables a new node's state is worked out.
func (s *Succession) Fills(node *plan.Node) (inputs []int) {
	if s.Inherits(node) || node.StateIdentity.Kind != plan.ChangingTable {
		return nil
	}
	for i, input := range s.New.InputsOf(node) {
		if s.hasPast(input) && CanDump(s.New, input) {
			inputs = append(inputs, i)
		}
	}
	return inputs
}

// misses finds a node at or before a new one that lacks rows which have gone by, or gives nil.
func (s *Succession) misses(node *plan.Node) *plan.Node {
	if s.Inherits(node) && !node.StateIdentity.IsZero() {
		return nil
	}
	for i, input := range s.New.InputsOf(node) {
		if !node.StateIdentity.IsZero() && s.hasPast(input) && !slices.Contains(s.Fills(node), i) {
			return node
		} else if missing := s.misses(input); missing != nil {
			return missing
		}
	}
	return nil
}

// Alters says whether the edit may give a sink that has a changing table other rows of it.
func (s *Succession) Alters(sink *plan.Node) bool {
	head := func(n *plan.Node) string {
		if from := s.From[n.ID]; from != nil {
			return from[0].ID
		}
		return ""
	}
	before := s.From[sink.ID][0]
	return !slices.Equal(SaveOf(s.Old, before, s.registry).Key, SaveOf(s.New, sink, s.registry).Key) ||
		spellTable(s.Old, s.Old.Node(before.From[0]), func(n *plan.Node) string { return n.ID }) != spellTable(s.New, s.New.Node(sink.From[0]), head)
}

// spellTable spells all that is done to the rows of a node after they leave the state.
func spellTable(p *plan.Plan, node *plan.Node, head func(*plan.Node) string) string {
	text := string(node.Settings)
	for _, column := range node.Output.Schema {
		text += fmt.Sprint(column.Name, packed.Stored(column.Type))
	}
	switch {
	case node.Operator == window.Gather:
		return spellTable(p, p.Node(node.From[0]), head)
	case !goesRowByRow(node) && !SpellsChanges(node):
		return head(node) + text
	}
	for _, lookup := range node.Lookups {
		text += lookup.Query.String()
	}
	for _, input := range p.InputsOf(node) {
		text = strings.ReplaceAll(text, input.ID+"@flow", "") + spellTable(p, input, head)
	}
	return text
}
