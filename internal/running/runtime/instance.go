package runtime

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/pkg/operator"
)

// instance is one life of a service: from a claim to the first error.
type instance struct {
	*service
	writer    *bus.Writer
	engine    *engine.Engine
	followers []*follower
	readers   *readers
	rejects   *rejects
	trimmer   trimmer
	gauges    gauges
	// wake receives when a follower, a reader, the clock or the flow may have news.
	wake chan struct{}

	// last is the last commit, and the positions are those after it.
	last                      *commit
	position, triggerPosition position
	progressed                bool
	// storedTargets is what the log said at the claim, and targets what this instance's commits say.
	storedTargets, targets targets
	// unplaced says that a new source has yet to fix where it starts. Until then the service is not
	// ready, as a message that is sent now may count as one from before the start.
	unplaced bool
	// heldBytes is the size of the state's files, for the followers.
	heldBytes atomic.Int64
	// recovered is when the step loop began.
	recovered time.Time
}

func (in *instance) run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() { cancel(); in.close() }()
	working, release := in.untilDisconnected(ctx)
	defer release()
	if err = in.recover(working); err == nil {
		err = in.loop(working)
	}
	if working.Err() != nil && ctx.Err() == nil {
		return failover.ErrDisconnected
	}
	// An instance that has been replaced sees gaps and missing files too. Only the owner may stop the flow.
	if operator.IsFatal(err) && in.writer != nil && !errors.Is(err, ErrSuperseded) {
		if fenced := in.confirm(ctx); fenced != nil {
			return fenced
		}
	}
	return err
}

// untilDisconnected ends a service that reads a stream when the connection drops. Its consumer has gone with the
// server, and starting again is quicker than waiting to find that out. Any other keeps the state that it has loaded.
func (in *instance) untilDisconnected(ctx context.Context) (context.Context, context.CancelFunc) {
	for _, node := range in.nodes {
		if node.IsSource() && node.Operator == "jetstream" && in.flow.outside != nil {
			return in.flow.outside.WhileConnected(ctx)
		}
	}
	return context.WithCancel(ctx)
}

func (in *instance) poke() { signal(in.wake) }

// loop is the step loop: wait for work, take it, run the operators, commit.
func (in *instance) loop(ctx context.Context) error {
	in.recovered = time.Now()
	defer context.AfterFunc(in.flow.stopping, in.poke)()
	clock := time.AfterFunc(0, in.poke)
	defer clock.Stop()
	for {
		if next, err := in.housekeep(ctx); err != nil {
			return err
		} else if next > 0 {
			clock.Reset(next)
		}
		if in.finished() || in.readers.overBudget(in.position, in.triggerPosition) {
			select {
			case <-in.wake:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if err := in.step(ctx); err != nil {
			return err
		}
		if !in.finished() {
			if err := in.engine.Wait(ctx, in.flow.stopping.Err() == nil, in.wake); err != nil {
				return err
			}
		}
	}
}

// finished says whether the service has nothing more to do in this generation.
func (in *instance) finished() bool {
	return in.last.phase(in.flow.generation) >= stopped
}

func (in *instance) step(ctx context.Context) error {
	began := time.Now()
	next := &commit{Generation: in.flow.generation, Inputs: map[string]input{}}
	work := engine.Input{Ports: map[string]engine.Delivery{}, Read: in.flow.stopping.Err() == nil}
	work.Stopping = !work.Read || in.engine.CaughtUp()
	for _, f := range in.followers {
		reached, err := f.take(work.Ports)
		if err != nil {
			removeFiles(work.Ports)
			return err
		}
		next.Inputs[f.link.From.Name] = reached
		work.Stopping = work.Stopping && (reached.Ended || reached.Stopped == in.flow.generation)
	}
	result, err := in.engine.Step(ctx, work)
	if err != nil {
		return err
	}
	if in.engine.CaughtUp() && !work.Stopping && len(result.Ports) > 0 {
		in.poke() // the barrier may be due now
	}
	next.Stopped, next.Ended = work.Stopping, in.engine.Ended()
	next.Backlog = !next.Stopped && !next.Ended && result.Backlog()
	if result.Changed || next.Stopped || !maps.Equal(next.Inputs, in.last.Inputs) {
		if err := in.store(ctx, next, result); err != nil {
			return err
		}
		in.metrics.stepTime.Observe(time.Since(began).Seconds())
	}
	if in.unplaced {
		in.unplaced = false
		in.enter(in.last.phase(in.flow.generation))
	}
	in.gauges.postpone()
	in.observe(work, result)
	return in.engine.Committed(ctx)
}

func (in *instance) crashPoint(name string) error {
	if in.flow.Faults.Crash == nil {
		return nil
	}
	return in.flow.Faults.Crash(in.Name, name)
}

func (in *instance) close() {
	for _, f := range in.followers {
		f.close()
	}
	if in.readers != nil {
		in.readers.close()
	}
	if in.engine != nil {
		if err := in.engine.Close(); err != nil {
			in.logger.Debug().Err(err).Msg("closing the operators")
		}
	}
}
