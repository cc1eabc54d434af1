package flowstore

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/handover"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Change is what submitting a plan does to the stored flow of its name.
type Change struct {
	Flow string `json:"flow"`
	// New says that no such flow is stored, and Edit that one is, which does other work.
	New  bool `json:"new"`
	Edit bool `json:"edit"`
	// Rebuild says that the plan takes over by one. Continues says that it has begun already, and Withdraws that another ends.
	Rebuild   bool `json:"rebuild,omitempty"`
	Continues bool `json:"continues,omitempty"`
	Withdraws bool `json:"withdraws,omitempty"`
	// In an edit, the tables and saves that go on with their state, that start without any, and whose state is deleted.
	// Those that are Refilled get all the rows of their changing tables.
	Kept     []string `json:"kept,omitempty"`
	Fresh    []string `json:"fresh,omitempty"`
	Dropped  []string `json:"dropped,omitempty"`
	Refilled []string `json:"refilled,omitempty"`
	// In a rebuild, the saves that get the differences, that go on from where they are, and that get all of history.
	Corrected []string `json:"corrected,omitempty"`
	Continued []string `json:"continued,omitempty"`
	Replayed  []string `json:"replayed,omitempty"`
	// Uncertain has those of the Corrected of which the flow cannot tell for sure what it has sent them.
	Uncertain []string `json:"uncertain,omitempty"`
	// Seams has those of the Continued that may get the rows which are held back at the takeover twice, or not at all.
	Seams []string `json:"seams,omitempty"`
	// Gated has the saves that get history behind another's trigger.
	Gated []string `json:"gated,omitempty"`
	// KeepsFormat says that the flow stays in an older format, for a worker that knows no other.
	KeepsFormat bool `json:"keepsFormat,omitempty"`
	// Warnings explains Uncertain, Seams and Gated.
	Warnings []string `json:"warnings,omitempty"`
}

func (c *Change) warn() {
	if c.Uncertain != nil {
		c.Warnings = append(c.Warnings, "the flow has not kept the rows that it sent to "+strings.Join(c.Uncertain, ", ")+", and works them out from its last script and today's "+
			"lookup tables. Rows that an earlier script or lookup table gave may stay there. To be sure, save to a new path, which gets all of history")
	}
	if c.Gated != nil {
		c.Warnings = append(c.Warnings, "a rebuild saves no history, so each save's trigger counts as ok in it; "+strings.Join(c.Gated, ", ")+" may get the rows of marks that had failed there")
	}
	if c.Seams != nil {
		c.Warnings = append(c.Warnings, "the two scripts do not let rows out to "+strings.Join(c.Seams, ", ")+" at the same moments, so those that either holds back at the takeover "+
			"may come twice, or not at all. To be sure, save to a new path, which gets all of history")
	}
}

// changeBy says what kind of change a plan is to the record, which may be nil. The script of a rebuild goes on with it,
// asked to or not, unless it is the old script too.
func (r *Record) changeBy(p *plan.Plan, options *RebuildOptions) Change {
	change := Change{Flow: p.Name, New: r == nil}
	if change.New {
		return change
	}
	differs := !edit.SameWork(r.Plan, p)
	if b := r.Rebuild; b != nil {
		b.Plan.TakePasswords(p)
		change.Continues = edit.SameWork(b.Plan, p) && (options == nil && differs || options != nil && options.EmitFrom.Equal(b.EmitFrom) && options.Partial == b.Partial)
		change.Withdraws = !change.Continues
	}
	change.Rebuild = options != nil || change.Continues
	change.Edit = differs && !change.Rebuild
	return change
}

// admit completes a change with what it does to each table, or says why it is refused.
func (e Editor) admit(ctx context.Context, stored *Record, p *plan.Plan, options *RebuildOptions, change *Change) error {
	switch {
	case change.Edit:
		succession, err := edit.Admit(stored.Plan, p, e.Registry)
		if err != nil {
			return err
		}
		change.listEdit(succession, e.Registry)
		return e.checkStates(ctx, stored, succession)
	case change.Rebuild:
		match := edit.NewRebuild(stored.Plan, p, e.Registry)
		change.listRebuild(match, e.Registry)
		for _, sink := range match.Uncertain(stored.Edited) {
			addName(&change.Uncertain, sink)
		}
		for _, sink := range match.Seams() {
			addName(&change.Seams, sink)
		}
		for _, sink := range match.Gated() {
			addName(&change.Gated, sink)
		}
		change.warn()
		if err := match.Admit(); err != nil || change.Continues {
			return err
		}
		if err := e.checkTargets(ctx, match); err != nil || options.Partial {
			return err
		}
		return e.checkHistory(ctx, stored, match)
	}
	return nil
}

// checkStates refuses early what the takeover would. What a service holds once it has drained is known only then.
func (e Editor) checkStates(ctx context.Context, stored *Record, succession *edit.Succession) error {
	states, drained, err := stored.summarize(ctx, e.Conn)
	if err != nil {
		return err
	}
	return e.inWorkshop(ctx, succession.New, func(w *handover.Workshop) error {
		return w.Check(ctx, succession, states, drained)
	})
}

// checkTargets refuses early what the takeover would. A target may be in reach of the workers alone.
func (e Editor) checkTargets(ctx context.Context, match edit.Rebuild) error {
	return e.inWorkshop(ctx, match.New, func(w *handover.Workshop) error {
		for _, node := range match.New.Nodes {
			if !node.IsSink() || !match.Inherits(node) || !edit.SaveOf(match.New, node, e.Registry).TakesDifferences() {
				continue
			}
			if err := w.CheckTarget(ctx, match.New, node); errors.Is(err, operator.ErrTargetMisfit) {
				return err
			}
		}
		return nil
	})
}

// checkHistory refuses early what the first round would. It leaves folders to that, as they may be on the workers alone.
func (e Editor) checkHistory(ctx context.Context, stored *Record, match edit.Rebuild) error {
	probed := *stored
	probed.Rebuild = &Rebuild{Round: 1}
	sources := slices.DeleteFunc(slices.Clone(match.New.Nodes), func(n *plan.Node) bool {
		spec, _ := e.Registry.Find(n.Verb, n.Operator) // the planner has found it
		return len(match.Sources(n)) == 0 || spec.Footprint(&n.Node).Files
	})
	return e.inWorkshop(ctx, match.New, func(w *handover.Workshop) error {
		told, release, err := round{e.Conn, probed, match, match.New, false}.read(ctx, sources, w.DB.Scratch)
		defer release()
		for i := 0; i < len(sources) && err == nil; i++ {
			err = w.Probe(ctx, match.New, sources[i], told)
		}
		if errors.Is(err, operator.ErrHistoryGone) {
			return explainRebuild(err)
		}
		return err
	})
}

func addName(names *[]string, n *plan.Node) {
	if !slices.Contains(*names, n.Name) { // a changing table may have several operators
		*names = append(*names, n.Name)
	}
}

func (c *Change) listEdit(s *edit.Succession, registry operator.Registry) {
	hasState := func(n *plan.Node) bool { return !n.StateIdentity.IsZero() || n.IsSource() || n.IsSink() }
	for _, node := range s.New.Nodes {
		switch {
		case !hasState(node):
		case s.Inherits(node):
			addName(&c.Kept, node)
		case s.Fills(node) != nil || node.IsSink() && edit.SaveOf(s.New, node, registry).CanDump:
			addName(&c.Refilled, node)
		default:
			addName(&c.Fresh, node)
		}
	}
	for _, node := range s.Old.Nodes {
		if hasState(node) && s.Heirs(node) == nil && !slices.Contains(c.Refilled, node.Name) {
			addName(&c.Dropped, node)
		}
	}
	c.Fresh = slices.DeleteFunc(c.Fresh, func(name string) bool { return slices.Contains(c.Refilled, name) })
}

func (c *Change) listRebuild(r edit.Rebuild, registry operator.Registry) {
	for _, node := range r.New.Nodes {
		switch {
		case !node.IsSink():
		case !r.Inherits(node):
			addName(&c.Replayed, node)
		case edit.SaveOf(r.New, node, registry).TakesDifferences():
			addName(&c.Corrected, node)
		default:
			addName(&c.Continued, node)
		}
	}
}
