package commitloop

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/wake"
	"github.com/tidemark/tidemark/pkg/operator"
)

// instance is one life of a service: from a claim to the first error.
type instance struct {
	*Service
	writer    *bus.Writer
	engine    *engine.Engine
	followers []*follower
	readers   *readers
	rejects   *rejects
	trimmer   trimmer
	pace      pace
	// wake receives when a follower, a reader, the alarm or the flow may have news.
	wake wake.Signal

	// last is the last commit, and the positions are those after it.
	last                      *commit
	position, triggerPosition position
	progressed                bool
	// stored has the state's files as of the last step that has happened.
	stored keptState
	// commitDue is set while the last step has only its intent in the log.
	commitDue time.Time
	// carriedAt is what the writer had written when a record last carried all of the state's small segments.
	carriedAt int64
	// carryDue asks for a commit that does so again, though nothing else has changed. rested says that the last one is such.
	carryDue, rested bool
	// receipts has how far each input was last told that this service has read.
	receipts map[string]position
	// storedTargets is what the log said at the claim, and targets what this instance's commits say.
	storedTargets, targets targets
	// unplaced says that a new source has yet to fix where it starts. Until then the service is not
	// ready, as a message that is sent now may count as one from before the start.
	unplaced bool
	// heldBytes is the size of the state's files, for the followers.
	heldBytes atomic.Int64
	// recovered is when the commit loop began.
	recovered time.Time
	// lagDue is when a paused service next asks its sources for their lag.
	lagDue time.Time
	// retrier is set while rejects are being tried again.
	retrier *retrier
	// release, if set, frees what the engine was told of the stored flow in a rebuild.
	release func()
}

func (s *Service) newInstance() *instance {
	return &instance{Service: s, wake: wake.NewSignal(), receipts: map[string]position{}}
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
	if errors.Is(err, bus.ErrNewerFormat) {
		return operator.Fatal(err)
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
		spec, touched := in.flow.footprint(node)
		if node.IsSource() && len(touched.Subjects) > 0 && !spec.StreamSet && in.flow.Outside != nil {
			return in.flow.Outside.WhileConnected(ctx)
		}
	}
	return context.WithCancel(ctx)
}

// loop is the commit loop. All that it does is in turn; here it only waits.
func (in *instance) loop(ctx context.Context) error {
	defer context.AfterFunc(in.flow.draining, in.wake.Notify)()
	alarm := time.AfterFunc(0, in.wake.Notify)
	defer alarm.Stop()
	for {
		stepped, due, err := in.turn(ctx)
		if err != nil {
			return err
		}
		alarm.Reset(due.Sub(in.flow.now()))
		if stepped && !in.finished() {
			err = in.engine.Wait(ctx, in.flow.draining.Err() == nil, in.wake)
		} else {
			select {
			case <-in.wake:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if err != nil {
			return err
		}
	}
}

// turn does what is due by the flow's clock, and never waits for work: it keeps house, and takes a step unless
// the service is finished or paused. due is the latest time for the next turn, apart from the operators' own alarms.
func (in *instance) turn(ctx context.Context) (stepped bool, due time.Time, err error) {
	if err := in.housekeep(ctx); err != nil || in.finished() || in.paused() {
		return false, in.trimmer.due, err
	}
	if err = in.step(ctx); err == nil && !in.flow.now().Before(in.commitDue) {
		err = in.commitDeferred(ctx)
	}
	due = in.trimmer.due
	if !in.commitDue.IsZero() && in.commitDue.Before(due) {
		due = in.commitDue
	}
	for _, f := range in.followers {
		if until := f.gatheringUntil(); !until.IsZero() && until.Before(due) {
			due = until
		}
	}
	return true, due, err
}

// paused says whether a reader is too far behind for the service to go on.
func (in *instance) paused() bool { return in.readers.slowest(in.position, in.triggerPosition) != "" }

// finished says whether the service has nothing more to do in this generation.
func (in *instance) finished() bool {
	return in.last.phase(in.flow.Logs.Generation) >= Stopped
}

func (in *instance) step(ctx context.Context) error {
	began := in.flow.now()
	next := &commit{Generation: in.flow.Logs.Generation, Inputs: map[string]input{}}
	work, retried, err := in.gather(ctx, next)
	if err != nil {
		return err
	}
	result, err := in.engine.Step(ctx, work)
	if err != nil {
		return err
	}
	statements := in.flow.statements.Add(result.Statements)
	if slices.ContainsFunc(in.Nodes, func(id string) bool { return in.nodes[id].IsSource() && result.Stats[id].RowsOut > 0 }) {
		in.pace.read(statements)
	}
	if in.engine.CaughtUp() && !work.Stopping && len(result.Ports) > 0 {
		in.wake.Notify() // the barrier may be due now
	}
	next.Stopped, next.Ended = work.Stopping, in.engine.Ended()
	next.Backlog = !next.Stopped && !next.Ended && result.Backlog()
	if result.Changed || retried || next.Stopped || in.carryDue || !maps.Equal(next.Inputs, in.last.Inputs) {
		if err := in.store(ctx, next, result); err != nil {
			return err
		}
		in.metrics.StepTime.Observe(in.flow.now().Sub(began).Seconds())
	}
	if in.unplaced && (work.Read || next.Stopped) {
		in.unplaced = false
		in.enter(in.last.phase(in.flow.Logs.Generation))
	}
	in.lagDue = in.flow.now().Add(lagInterval)
	in.observe(work, result)
	if err := in.engine.Committed(ctx); err != nil || !result.Restart {
		return err
	}
	return cmp.Or(in.commitDeferred(ctx), errOwedDeletes)
}

// gather finds the work of a step, and notes in its commit how far that takes the inputs. Rows that a node is owed come first,
// and then rejects to try again; such a step takes nothing else. retried says that the state of those has changed.
func (in *instance) gather(ctx context.Context, next *commit) (work engine.Input, retried bool, err error) {
	work = engine.Input{Ports: map[string]engine.Delivery{}, Read: in.flow.draining.Err() == nil, Gap: in.pace.gap()}
	if work.Read && !in.engine.Owes() {
		work.Given, retried, err = in.nextRetry(ctx)
	}
	if err != nil || work.Given != nil || in.engine.Owes() {
		maps.Copy(next.Inputs, in.last.Inputs)
		in.wake.Notify() // what the inputs have told meanwhile must not be forgotten
		work.Read = false
		return work, retried, err
	}
	work.Stopping = !work.Read || in.engine.CaughtUp()
	for _, f := range in.followers {
		reached, err := f.take(work.Ports)
		if err != nil {
			removeFiles(work.Ports)
			return work, false, err
		}
		next.Inputs[f.link.From.Name] = reached
		work.Stopping = work.Stopping && (reached.Ended || reached.Stopped == in.flow.Logs.Generation)
	}
	return work, retried, nil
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
	if in.release != nil {
		defer in.release()
	}
	if in.readers != nil {
		in.readers.close()
	}
	if in.engine != nil {
		in.keepState()
		if err := in.engine.Close(); err != nil {
			in.logger.Debug().Err(err).Msg("closing the operators")
		}
	}
}
