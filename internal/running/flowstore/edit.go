package flowstore

import (
	"bytes"
	"context"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// TakeOver makes this process the owner of a plan's flow, which is new or found stored. If the stored plan does other
// work, the record has p as an edit that waits; see [AdvanceEdit]. Its plans have the passwords that are not stored.
func TakeOver(ctx context.Context, conn *bus.Conn, scratch *duck.Scratch, registry operator.Registry, p *plan.Plan) (*Record, error) {
	c, err := claimFlow(ctx, conn, Name(p))
	if err != nil {
		return nil, err
	}
	old, own := c.stored, Record{Plan: p, Format: bus.NewestFormat}
	if old == nil {
		err = c.create(ctx, own, &engine.Checkpoint{})
		return c.stored, err
	}
	if old.Submitted && !old.Stop && monitor.IsServed(ctx, conn, c.name) {
		return nil, fmt.Errorf("workers are running the flow %[1]s; give them this script with tidemark submit, or first: tidemark stop %[1]s", c.name)
	}
	if err := checkReleasable(ctx, conn, old); err != nil {
		return nil, err
	}
	own.Run = old.Run
	old.Plan.TakePasswords(p)
	if !edit.SameWork(old.Plan, p) {
		if _, err := edit.Admit(old.Plan, p, registry); err != nil {
			return nil, err
		}
		own.Plan, own.Next = old.Plan, p
	}
	// If the script names a server no more, the old plan cannot run. That is no matter if it has drained.
	phase := commitloop.Running
	if own.Next != nil && old.Plan.LacksPasswords() {
		if phase, err = old.Logs(conn).Slowest(ctx, old.Plan); err != nil {
			return nil, err
		}
	}
	if phase >= commitloop.Stopped {
		err = c.move(ctx, scratch, own)
	} else {
		err = c.begin(ctx, own)
	}
	return c.stored, err
}

// AdvanceEdit is called now and then, by one process that runs some of a flow, while an edit waits. Once the old plan has
// drained, the edit takes over its state. If it cannot drain, the edit mends it, takes over its logs as they are, or is
// refused; the old plan then goes on. The result is the record that was stored, or nil if there is nothing to do yet.
func AdvanceEdit(ctx context.Context, conn *bus.Conn, scratch *duck.Scratch, waiting *Record, log zerolog.Logger) (result *Record, err error) {
	name := Name(waiting.Plan)
	phase, _ := waiting.Logs(conn).Slowest(ctx, waiting.Plan) // the services report a log that cannot be read
	var way *detour
	var refusal error
	if phase < commitloop.Stopped {
		answers := monitor.Ask(ctx, conn, name, waiting.Run, len(waiting.Plan.Services))
		way, refusal = waiting.findDetour(answers)
		if way == nil && refusal == nil {
			return nil, nil
		}
	}
	err = amend(ctx, conn, name, func(c *claim) error {
		if !c.stored.IsRun(waiting) || !bytes.Equal(c.stored.EncodedNext, waiting.EncodedNext) {
			return nil
		}
		following, err := *waiting, refusal
		following.Stop = c.stored.Stop
		switch {
		case way != nil:
			way.log(log)
			err = c.begin(ctx, way.apply(following))
		case refusal == nil:
			err = c.move(ctx, scratch, following)
		}
		if operator.IsFatal(err) {
			err = c.refuse(ctx, following, err)
		}
		if err == nil {
			result = c.stored
		}
		return err
	})
	return result, err
}

// edited is the record with its edit in the old plan's place.
func (r Record) edited() Record {
	r.Plan, r.EncodedPlan, r.Next = r.Next, r.EncodedNext, nil
	return r
}

// refuse withdraws an edit. Workers go on with the old plan; a flow that was run stays as it has drained.
func (c *claim) refuse(ctx context.Context, r Record, why error) error {
	r.Next, r.Refused = nil, why.Error()
	if r.Submitted {
		return c.begin(ctx, r)
	}
	r.Stop = true
	return c.put(ctx, r)
}

// move begins the edit of a drained flow, in new logs with a copy of the state that it inherits. Until then the old flow is whole.
// An edit that does not fit that state is a fatal error.
func (c *claim) move(ctx context.Context, scratch *duck.Scratch, drained Record) error {
	old, edited := drained.Plan, drained.Next
	heirs, err := edit.Inherit(old, edited)
	if err != nil {
		return operator.Fatal(err)
	}
	states := &engine.Checkpoint{Nodes: map[string]*engine.NodeState{}, Ports: map[string]operator.Progress{}}
	for _, service := range old.Services {
		checkpoint, remove, err := c.stored.Logs(c.conn).Fetch(ctx, service, scratch)
		if err != nil {
			return err
		}
		defer remove()
		if err := checkHeldRows(checkpoint, old, edited, heirs); err != nil {
			return operator.Fatal(err)
		}
		for _, id := range service.Nodes {
			if state, heir := checkpoint.Nodes[id], heirs[id]; state != nil && heir != nil {
				states.Nodes[heir.ID], states.Ports[heir.ID] = state, checkpoint.Ports[id]
			}
		}
	}
	return c.create(ctx, drained.edited(), states)
}

// checkHeldRows refuses an edit that changes the columns of rows that are held.
func checkHeldRows(checkpoint *engine.Checkpoint, old, edited *plan.Plan, heirs map[string]*plan.Node) error {
	for id, state := range checkpoint.Nodes {
		if heir := heirs[id]; heir != nil && state.HasRows() && !edit.SameRows(old.Node(id), heir) {
			return edit.Misfit(edited, heir, "it holds rows with other columns than it would get now")
		}
	}
	return nil
}
