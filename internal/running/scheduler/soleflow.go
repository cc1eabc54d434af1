package scheduler

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/handover"
	"github.com/tidemark/tidemark/pkg/operator"
)

// errSettled ends the reconciler of a run whose services have all stopped or ended.
var errSettled = errors.New("the flow has stopped")

// soleFlow is the flow of a [Runner]. It is its reconciler's host.
type soleFlow struct {
	flowReconciler
	runner *Runner
	// plan is the script's.
	plan *plan.Plan
	// stop ends the reconciler's context stopping.
	stop func()
	// complete says that all of the flow's input has ended.
	complete bool
}

func (f *soleFlow) takeOverAndRun(ctx context.Context) (err error) {
	if f.plan.Stored {
		if err := commitloop.KeepRejects(ctx, f.outside, f.plan.Name); err != nil {
			return err
		}
	}
	if f.stored, err = f.editor().TakeOver(ctx, f.plan, f.runner.rebuildOf(f.plan)); err != nil {
		return err
	}
	if f.stored.Next != nil {
		f.logger.Info().Msg("the script has changed; draining the stored flow first")
	} else if f.stored.Rebuild != nil {
		f.logger.Info().Msg("rebuilding: the script reads the sources' history first")
	}
	f.adopt(f.stored)
	f.runner.Metrics.Wanted.Want(f.wanted())
	stopListening, err := f.conn.Listen(flowstore.ChangedSubject(f.name), func(*nats.Msg) { f.reread() })
	if err != nil {
		return err
	}
	defer stopListening()
	f.runner.current.Store(f)
	defer f.runner.current.CompareAndSwap(f, nil)
	f.wake.Notify()
	if err := f.run(ctx); !errors.Is(err, errSettled) {
		return err
	}
	flowstore.NotifyDrained(f.conn, f.name)
	if f.complete && f.plan.Stored {
		return flowstore.DeleteComplete(ctx, f.conn, f.stored)
	}
	return nil
}

// record heeds the commands that stop, reset or replace the flow. It keeps the plans that it has, with their passwords.
func (f *soleFlow) record(ctx context.Context) (*flowstore.Record, error) {
	switch stored, err := flowstore.Read(ctx, f.conn, f.name); {
	case errors.Is(err, bus.ErrNewerFormat):
		return nil, commitloop.ErrSuperseded
	case err != nil: // the sender repeats itself, or fences us
	case stored == nil:
		return nil, flowstore.ErrReset
	case !stored.IsRun(f.stored):
		return nil, commitloop.ErrSuperseded
	case stored.Stop:
		f.stop()
	default:
		f.stored.Retry = stored.Retry
		f.runner.Metrics.Wanted.Want(f.wanted())
	}
	return f.stored, nil
}

// wanted is the plan whose services should be running.
func (f *soleFlow) wanted() *plan.Plan { return cmp.Or(f.stored.Next, f.stored.Plan) }

func (f *soleFlow) assigned(stored *flowstore.Record) ([]*plan.Service, bool) {
	return stored.Plan.Services, true
}

// lend gives each shadow a database of its own, as its lookup tables may have the names of the stored plan's.
func (f *soleFlow) lend(ctx context.Context, stored *flowstore.Record, _ bool) (s commitloop.Settings, giveBack func() error, err error) {
	if s = f.runner.Settings; stored.Shadow == nil {
		return s, func() error { return nil }, nil
	}
	if s.DB, s.Env, err = f.runner.Open(); err != nil {
		return s, nil, err
	}
	if _, err := s.DB.FitToFlow(ctx, flowMemory); err != nil {
		return s, nil, errors.Join(err, s.DB.Close())
	}
	return s, s.DB.Close, nil
}

// editor works in the run's own database. It needs that only before any service runs, or once they have all stopped.
func (f *soleFlow) editor() flowstore.Editor {
	r := f.runner
	return flowstore.Editor{Conn: f.conn, Registry: r.Registry, Log: f.logger, Crash: r.Faults.OfFlow(),
		Workshops: func(ctx context.Context, p *plan.Plan) (*handover.Workshop, func(), error) {
			f.keepOnly(nil)
			return flowstore.WorkshopsIn(r.DB, r.Env, r.Registry)(ctx, p)
		},
	}
}

func (f *soleFlow) settle(context.Context) (time.Duration, error) {
	slowest := f.flow.Load().Slowest()
	if slowest < commitloop.Stopped {
		return 0, nil
	}
	f.complete = slowest == commitloop.Ended
	return 0, errSettled
}

func (f *soleFlow) endsWith(_ error, mendable bool) bool { return !mendable }

// abortAfterDrain is called when the run is told to stop.
func (f *soleFlow) abortAfterDrain(work context.Context, abort context.CancelCauseFunc) {
	if !f.plan.Stored && f.plan.Bounded() {
		abort(ErrInterrupted)
		return
	}
	f.logger.Info().Msg("stopping: draining the flow")
	f.wake.Notify()
	select {
	case <-time.After(f.runner.DrainTimeout):
		abort(errNotDrained)
	case <-work.Done():
	}
}

// outcome is what the run's caller is told of the error that it ended with.
func (f *soleFlow) outcome(err error) error {
	switch {
	case errors.Is(err, ErrInterrupted):
		return ErrInterrupted
	case errors.Is(err, errNotDrained) && f.plan.Stored && !f.plan.Bounded():
		f.logger.Warn().Msg("stopped before the flow had drained; the rest is stored, and goes on at the next run")
		return nil
	case errors.Is(err, bus.ErrFenced), errors.Is(err, commitloop.ErrSuperseded):
		return operator.Fatal(commitloop.ErrSuperseded)
	case errors.Is(err, flowstore.ErrReset):
		return operator.Fatal(flowstore.ErrReset)
	case err == nil && !f.complete && f.plan.Bounded():
		return ErrInterrupted
	}
	return err
}
