package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// takeOver makes this run the flow's owner, with logs for its plan: new, found, or moved from an older plan.
func (f *flow) takeOver(ctx context.Context) (*storedFlow, error) {
	name := storeName(f.plan)
	s, err := openStore(ctx, f.logs, name)
	if err != nil {
		return nil, err
	}
	var own storedFlow
	if own.Plan, err = json.Marshal(f.plan); err != nil {
		return nil, err
	}
	switch {
	case s.stored == nil:
		own.Incarnation, err = s.create(ctx, f.plan, &engine.Checkpoint{})
	case s.stored.Submitted && !s.stored.Stop && isServed(ctx, f.logs, name):
		err = fmt.Errorf("workers are running the flow %[1]s; give them this script with tidemark submit, or first: tidemark stop %[1]s", name)
	default:
		own.Incarnation, err = f.succeed(ctx, s)
	}
	if err == nil && f.plan.Stored {
		err = keepRejects(ctx, f.outside, f.plan.Name)
	}
	if err == nil {
		err = s.begin(ctx, own)
	}
	return s.stored, err
}

// edit prepares logs for a plan that may differ from the stored one. The old flow is drained, and
// the state that fits is copied. Until the result begins, the old flow is whole.
func (f *flow) edit(ctx context.Context, s *store) (incarnation string, err error) {
	old, err := plan.Decode(s.stored.Plan)
	if err != nil || edit.SameWork(old, f.plan) {
		return s.stored.Incarnation, err
	}
	if _, err := edit.Inherit(old, f.plan); err != nil {
		return "", err
	}
	f.logger.Info().Msg("the script has changed; draining the stored flow first")
	for encoded := s.stored.Plan; ; {
		if err := s.begin(ctx, storedFlow{Incarnation: s.stored.Incarnation, Plan: encoded, Stop: true}); err != nil {
			return "", err
		}
		way, err := f.drain(ctx, s.stored, old)
		if err != nil {
			return "", err
		} else if way == nil {
			return s.move(ctx, f.DB.Scratch, old, f.plan)
		}
		if way.log(f.logger); way.plan == f.plan {
			return s.stored.Incarnation, nil
		}
		old = way.plan
		if encoded, err = json.Marshal(old); err != nil {
			return "", err
		}
	}
}

// drain runs an old plan until it has stopped, or is stuck with a way round that.
func (f *flow) drain(ctx context.Context, stored *storedFlow, old *plan.Plan) (*detour, error) {
	now, stop := context.WithCancel(ctx)
	stop()
	previous := f.newFlow(now, f.logs, old)
	previous.incarnation, previous.generation = stored.Incarnation, stored.Generation
	draining, giveUp := context.WithCancel(ctx)
	defer giveUp()
	ended := make(chan error, 1)
	go func() { _, err := previous.run(draining); ended <- err }()
	for tick := time.Tick(drainPoll); ; {
		select {
		case err := <-ended:
			if err == nil || ctx.Err() != nil || errors.Is(err, ErrSuperseded) || errors.Is(err, errReset) {
				return nil, err
			}
			if way, refusal := findDetour(old, f.plan, previous.statuses()); way != nil || refusal != nil {
				return way, refusal
			}
			return nil, err
		case <-tick:
			// One that has failed ends the run, and its error may be no fault of the plan.
			restarting := slices.DeleteFunc(previous.statuses(), func(s ServiceStatus) bool { return s.State == Failed })
			if way, refusal := findDetour(old, f.plan, restarting); way != nil || refusal != nil {
				giveUp()
				if err := <-ended; errors.Is(err, ErrSuperseded) {
					return nil, err
				}
				return way, refusal
			}
		}
	}
}

// move copies the state of a drained flow into new logs. An edit that does not fit it is a fatal error.
func (s *store) move(ctx context.Context, scratch *duck.Scratch, old, edited *plan.Plan) (incarnation string, err error) {
	states := &engine.Checkpoint{Nodes: map[string]*engine.NodeState{}, Ports: map[string]operator.Progress{}}
	heirs, err := edit.Inherit(old, edited)
	if err != nil {
		return "", operator.Fatal(err)
	}
	for _, service := range old.Services {
		writer, err := s.conn.ServiceLog(s.name, service.Name, 0, s.stored.Incarnation).Claim(ctx, claim{Generation: s.stored.Generation})
		if err != nil {
			return "", err
		}
		h, err := replay(ctx, writer, scratch)
		defer h.close()
		if err != nil {
			return "", err
		}
		checkpoint, err := h.last.checkpoint()
		if err != nil {
			return "", err
		}
		if err := checkHeldRows(checkpoint, old, edited, heirs); err != nil {
			return "", operator.Fatal(err)
		}
		for _, id := range service.Nodes {
			state, heir := checkpoint.Nodes[id], heirs[id]
			if state == nil || heir == nil {
				continue
			}
			if slices.ContainsFunc(state.Files(), func(file *engine.File) bool { return !h.locate(file) }) {
				return "", bus.ErrFenced
			}
			states.Nodes[heir.ID], states.Ports[heir.ID] = state, checkpoint.Ports[id]
		}
	}
	return s.create(ctx, edited, states)
}

// checkHeldRows refuses an edit that changes the columns of rows that are held.
func checkHeldRows(checkpoint *engine.Checkpoint, old, edited *plan.Plan, heirs map[string]*plan.Node) error {
	for id, state := range checkpoint.Nodes {
		if heir := heirs[id]; heir != nil && len(state.Buffers) > 0 && !edit.SameRows(old.Node(id), heir) {
			return edit.Misfit(edited, heir, "it holds rows with other columns than it would get now")
		}
	}
	return nil
}
