package flowstore

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/handover"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/pkg/operator"
)

// TakeOver makes this process the owner of a plan's flow, which is new or found stored. If the stored plan does other work, or
// rebuild is not nil, the record has p as an edit or a rebuild that waits; see [Editor.Advance]. Its plans have the passwords that are not stored.
func (e Editor) TakeOver(ctx context.Context, p *plan.Plan, rebuild *RebuildOptions) (*Record, error) {
	c, err := claimFlow(ctx, e.Conn, Name(p))
	if err != nil {
		return nil, err
	}
	old, own := c.stored, Record{Plan: p, Format: bus.NewestFormat}
	if old == nil {
		err = c.create(ctx, own, &engine.Checkpoint{})
		return c.stored, err
	}
	isRunning := !old.Stop && (old.Submitted || rebuild != nil) && monitor.IsServed(ctx, e.Conn, c.name)
	if old.Submitted && isRunning {
		return nil, fmt.Errorf("workers are running the flow %[1]s; give them this script with tidemark submit, or first: tidemark stop %[1]s", c.name)
	}
	if err := checkReleasable(ctx, e.Conn, old); err != nil {
		return nil, err
	}
	old.Plan.TakePasswords(p)
	change := old.changeBy(p, rebuild)
	if err := e.admit(ctx, old, p, rebuild, &change); err != nil {
		return nil, err
	}
	for _, warning := range change.Warnings {
		e.Log.Warn().Msg(warning)
	}
	if change.Dropped != nil {
		e.Log.Info().Msgf("the edit drops the state of %s", strings.Join(change.Dropped, ", "))
	}
	if own, err = e.successor(ctx, old, own, change, rebuild, isRunning); err != nil {
		return nil, err
	}
	// If the script names a server no more, the old plan cannot run. That is no matter if it has drained.
	phase := commitloop.Running
	if own.Plan != p && old.Plan.LacksPasswords() {
		if phase, err = old.Logs(e.Conn).Slowest(ctx, old.Plan); err != nil {
			return nil, err
		}
	}
	switch {
	case phase < commitloop.Stopped:
		err = c.begin(ctx, own)
	case own.Rebuild != nil:
		err = c.replace(ctx, own)
	default:
		err = e.move(ctx, c, own)
	}
	return c.stored, err
}

// successor completes the record that follows an old one, once a change is admitted. It is given with the new plan as its own.
func (e Editor) successor(ctx context.Context, old *Record, r Record, change Change, options *RebuildOptions, isRunning bool) (_ Record, err error) {
	p := r.Plan
	r.Run, r.Retry, r.Edited = old.Run, old.Retry, old.Edited
	switch {
	case change.Edit:
		r.Plan, r.Next = old.Plan, p
	case change.Continues:
		r.Plan, r.Rebuild = old.Plan, new(*old.Rebuild)
		r.Rebuild.Plan, r.Rebuild.Held = p, old.Rebuild.Held || old.Stop
	case change.Rebuild:
		r.Plan = old.Plan
		isHeld := old.Rebuild != nil && old.Rebuild.Held
		r.Rebuild, err = e.newRebuild(ctx, old.Plan, p, *options, isHeld || !isRunning)
	}
	return r, err
}

// Advance is called now and then, by one process that runs some of a flow, while an edit or a rebuild waits, with the record's [Record.Shadows].
// The result is the record that was stored, or nil if there is nothing to do yet. It may come with an error.
func (e Editor) Advance(ctx context.Context, waiting *Record, shadows []*Record) (*Record, error) {
	if waiting.Rebuild != nil {
		return e.advanceRebuild(ctx, waiting, shadows)
	}
	return e.advanceEdit(ctx, waiting)
}

// advanceEdit has the edit take over the state once the old plan has drained. If it cannot drain, the edit mends it,
// takes over its logs as they are, or is refused; the old plan then goes on.
func (e Editor) advanceEdit(ctx context.Context, waiting *Record) (*Record, error) {
	var way *detour
	var refusal error
	if !waiting.hasDrained(ctx, e.Conn) {
		if way, refusal = waiting.findDetour(waiting.ask(ctx, e.Conn), e.Registry); way == nil && refusal == nil {
			return nil, nil
		}
	}
	return e.advance(ctx, waiting, func(c *claim, following Record) error {
		switch {
		case way != nil:
			way.log(e.Log)
			return c.begin(ctx, way.apply(following))
		case refusal == nil:
			return e.move(ctx, c, following)
		}
		return refusal
	})
}

// advance makes a change to a record that waits, unless somebody else has made one. A fatal error refuses what it waits for.
func (e Editor) advance(ctx context.Context, waiting *Record, change func(c *claim, following Record) error) (result *Record, err error) {
	err = e.amend(ctx, Name(waiting.Plan), func(c *claim) error {
		found := c.stored
		if !found.IsRun(waiting) || !bytes.Equal(found.EncodedNext, waiting.EncodedNext) || !found.Rebuild.isAt(waiting.Rebuild) {
			return nil
		}
		following := *waiting // only this one has the passwords
		following.Stop, following.Retry = found.Stop, found.Retry
		err := change(c, following)
		if operator.IsFatal(err) {
			err = c.refuse(ctx, following, err)
		}
		if c.stored != found {
			result = c.stored
		}
		return err
	})
	return result, err
}

// edited is the record with its edit in the old plan's place.
func (r Record) edited() Record {
	r.Plan, r.EncodedPlan, r.Next, r.Edited = r.Next, r.EncodedNext, nil, true
	return r
}

// refuse withdraws an edit or a rebuild. Workers go on with the old plan; a flow that was run stays as it has drained.
func (c *claim) refuse(ctx context.Context, r Record, why error) error {
	wasDraining := r.Draining()
	r.Stop = r.Stop || !r.Submitted || r.Rebuild != nil && r.Rebuild.Held
	r.Next, r.Rebuild, r.Refused = nil, nil, why.Error()
	if wasDraining && !r.Draining() {
		return c.begin(ctx, r)
	}
	return c.replace(ctx, r)
}

// move begins the edit of a drained flow, in new logs with a copy of the state that it inherits. Until then the old flow is whole.
// An edit that does not fit that state is a fatal error.
func (e Editor) move(ctx context.Context, c *claim, drained Record) error {
	succession, err := edit.Inherit(drained.Plan, drained.Next, e.Registry)
	if err != nil {
		return operator.Fatal(err)
	}
	last, err := e.lastReject(ctx, drained.Plan.Name)
	if err != nil {
		return err
	}
	drained.Retry = drained.Retry.WithMove(commitloop.Move{UpTo: last, IDs: succession.Moved()})
	return e.inWorkshop(ctx, drained.Next, func(w *handover.Workshop) error {
		states, remove, err := drained.Logs(e.Conn).Peek(ctx, drained.Plan, everyNode, w.DB.Scratch)
		defer remove()
		if err != nil {
			return err
		}
		if states, err = w.Edit(ctx, succession, states); err != nil {
			return asRefusal(ctx, err)
		}
		return c.create(ctx, drained.edited(), states)
	})
}

func everyNode(*plan.Node) bool { return true }
