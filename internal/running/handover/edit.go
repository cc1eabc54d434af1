package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Edit gives the states with which an edited plan goes on from those of the drained one, which it may alter.
// An edit that does not fit them is a fatal error.
func (w *Workshop) Edit(ctx context.Context, s *edit.Succession, states *engine.Checkpoint) (*engine.Checkpoint, error) {
	old, heir := Side{s.Old, states}, Side{s.New, engine.Merge(nil)}
	heir.States.Retried = states.Retried
	sinks := w.sinksOf(s)
	held, err := w.holdings(ctx, old, sinks)
	if err != nil {
		return nil, err
	}
	for _, node := range s.New.Nodes {
		if err := w.inherit(ctx, s, old, heir, node); err != nil {
			return nil, err
		}
	}
	for _, deal := range s.Dealt {
		if err := w.deal(ctx, old, heir, deal); err != nil {
			return nil, err
		}
	}
	w.rejects = map[string][]engine.Reject{}
	for _, node := range s.New.Nodes {
		if err := cmp.Or(w.refit(ctx, s, heir, node), w.fill(ctx, s, heir, node)); err != nil {
			return nil, err
		}
	}
	for i, sink := range sinks {
		rows, err := w.dump(ctx, heir, s.New.Node(sink.From[0]))
		if err == nil {
			err = w.owe(ctx, heir, sink, held[i], rows)
		}
		if err != nil {
			return nil, err
		}
	}
	w.oweRejects(s, heir)
	return heir.States, nil
}

// sinksOf lists the sinks that are owed anything: the new ones of a changing table, and those whose table the edit alters.
func (w *Workshop) sinksOf(s *edit.Succession) (sinks []sink) {
	for _, node := range s.New.Nodes {
		if !node.IsSink() {
			continue
		}
		save := edit.SaveOf(s.New, node, w.Registry)
		if !save.CanDump || save.Complete || s.Inherits(node) && (!save.TakesDifferences() || !s.Alters(node)) {
			continue
		}
		owed := sink{Save: save}
		if s.Inherits(node) {
			if before := edit.SaveOf(s.Old, s.From[node.ID][0], w.Registry); before.CanDump && before.TakesDifferences() {
				owed.before = &before
			}
		}
		sinks = append(sinks, owed)
	}
	return sinks
}

// Check says what [Workshop.Edit] would refuse of these states, which need no files. Rows are held for good only if drained.
func (w *Workshop) Check(ctx context.Context, s *edit.Succession, states *engine.Checkpoint, drained bool) error {
	for _, node := range s.New.Nodes {
		if _, err := w.inheritedValue(ctx, s, states, node); err != nil {
			return err
		}
		for _, before := range s.From[node.ID] {
			if state := states.Nodes[before.ID]; drained && state != nil && state.HasRows() {
				if err := edit.CheckHeldRows(before, node); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// inheritedValue gives nil where a node goes on with the value of its first predecessor.
func (w *Workshop) inheritedValue(ctx context.Context, s *edit.Succession, states *engine.Checkpoint, node *plan.Node) (any, error) {
	from := s.From[node.ID]
	spec, _ := w.Registry.Find(node.Verb, node.Operator)
	if from == nil || spec == nil || spec.Inherit == nil || !node.IsSource() && len(from) == 1 && from[0].Partitions == node.Partitions && s.KeepsItsWork(node) {
		return nil, nil
	}
	stored := make([]operator.Stored, len(from))
	for i, before := range from {
		stored[i] = engine.StoredNode{Node: before, State: states.Nodes[before.ID]}.Stored()
	}
	env, err := w.env(ctx, s.New)
	if err != nil {
		return nil, err
	}
	value, err := spec.Inherit(ctx, env, &node.Node, stored)
	if errors.Is(err, operator.ErrNeedsRebuild) {
		err = operator.Fatal(fmt.Errorf("%s: %s: %w. Undo that edit. Or %s", node.At, node.Name, err, edit.RebuildAdvice))
	}
	return value, err
}

// inherit gives a node its state, but for the rows of partitions.
func (w *Workshop) inherit(ctx context.Context, s *edit.Succession, old, heir Side, node *plan.Node) error {
	from := slices.DeleteFunc(slices.Clone(s.From[node.ID]), func(n *plan.Node) bool { return old.States.Nodes[n.ID] == nil })
	if len(from) == 0 {
		return nil
	}
	state, port := new(*old.States.Nodes[from[0].ID]), old.States.Ports[from[0].ID]
	for _, before := range from {
		other := old.States.Ports[before.ID]
		if port.LastDataset = max(port.LastDataset, other.LastDataset); other.EventTime.Before(port.EventTime) {
			port.EventTime = other.EventTime
		}
		if held := old.States.Nodes[before.ID]; held.HasRows() {
			if err := edit.CheckHeldRows(before, node); err != nil {
				return operator.Fatal(err)
			}
			state.Widens = state.Widens || held.Widens
		}
	}
	heir.States.Nodes[node.ID], heir.States.Ports[node.ID] = state, port
	value, err := w.inheritedValue(ctx, s, old.States, node)
	if value == nil || err != nil {
		return err
	}
	return state.SetValue(value)
}

// deal shares the rows of an operator's partitions out among its new ones.
func (w *Workshop) deal(ctx context.Context, old, heir Side, deal edit.Deal) error {
	statesOf := func(side Side, nodes []*plan.Node) (states []*engine.NodeState) {
		for _, node := range nodes {
			if state := side.States.Nodes[node.ID]; state != nil {
				states = append(states, state)
			}
		}
		return states
	}
	from, to, first := statesOf(old, deal.Old), statesOf(heir, deal.New), deal.New[0]
	if from == nil {
		return nil
	}
	return w.with(ctx, heir, nil, nil, func(e *engine.Engine) error {
		return e.Deal(ctx, from, to, func(part string) engine.Route {
			sql, columns := edit.RouteOf(first, part)
			return engine.Route{SQL: sql, Columns: columns}
		})
	})
}

// refit gives the rows that a node holds the columns that it gets now.
func (w *Workshop) refit(ctx context.Context, s *edit.Succession, heir Side, node *plan.Node) error {
	state := heir.States.Nodes[node.ID]
	if state == nil || !s.Inherits(node) || !state.HasRows() || node.IsSource() {
		return nil
	}
	before := s.From[node.ID][0]
	if edit.IsLoad(node) && !slices.Equal(before.Output.Schema, node.Output.Schema) {
		return w.with(ctx, heir, node, nil, func(e *engine.Engine) error {
			_, err := step(ctx, e, engine.Input{Instead: func(worker any, s *operator.Step) error {
				return worker.(zset.Refitter).Refit(ctx, s, before.Output.Schema)
			}})
			return err
		})
	}
	if !edit.NeedsRefit(before, node) {
		return nil
	}
	return w.with(ctx, heir, nil, nil, func(e *engine.Engine) error {
		found, err := e.Refit(ctx, node, state, before.Inputs, edit.Stores(node))
		if err == nil && !found && edit.GainsColumns(before, node) && len(state.Buffers) > 0 {
			err = operator.Fatal(edit.Misfit(node, "it holds rows with other columns than it would get now"))
		}
		return err
	})
}

// fill works a new node's state out from the tables that it reads. One that only spells changes is owed them.
func (w *Workshop) fill(ctx context.Context, s *edit.Succession, heir Side, node *plan.Node) error {
	inputs := s.Fills(node)
	switch {
	case inputs == nil:
		return nil
	case !edit.SpellsChanges(node):
		_, err := w.feed(ctx, heir, heir, node, inputs)
		return err
	case node.Announces == "": // it serves a save, which is owed the rows itself
		return nil
	}
	rows, err := w.dump(ctx, heir, heir.Node(node.From[0]))
	heir.owe(node, engine.Owed{Files: copies(rows)})
	return err
}

func (w *Workshop) noteRejects(node *plan.Node, rejects []engine.Reject) {
	if w.rejects != nil {
		w.rejects[node.ID] = append(w.rejects[node.ID], rejects...)
	}
}

// oweRejects has the nodes that the edit has made or altered publish the rows on which they have failed.
func (w *Workshop) oweRejects(s *edit.Succession, heir Side) {
	for id, rejects := range w.rejects {
		if node := heir.Node(id); len(rejects) > 0 && !s.KeepsItsWork(node) {
			heir.owe(node, engine.Owed{Rejects: rejects})
		}
	}
	w.rejects = nil
}
