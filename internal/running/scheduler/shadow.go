package scheduler

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/wake"
	"github.com/tidemark/tidemark/pkg/operator"
)

// shadowFlow runs one of the plans with which a rebuild reads history, wherever the stored flow's host would. It is its reconciler's host.
type shadowFlow struct {
	flowReconciler
	parent *flowReconciler
	// round is the record of the current one.
	round  atomic.Pointer[flowstore.Record]
	cancel context.CancelFunc
	// isSettled says that the services here had ended the round when it last looked.
	isSettled bool
	// failure is set before done is closed.
	failure error
	done    chan struct{}
}

// attendShadows runs those that the record calls for, and no others. It gives the error of one that has failed for good.
func (r *flowReconciler) attendShadows(ctx context.Context) (failure error) {
	r.endShadows(func(s *shadowFlow) bool {
		return !slices.ContainsFunc(r.rounds, s.runs) || s.hasEnded() && !operator.IsFatal(s.failure)
	})
	for _, round := range r.rounds {
		i := slices.IndexFunc(r.shadows, func(s *shadowFlow) bool { return s.runs(round) })
		if i < 0 {
			r.shadows = append(r.shadows, r.startShadow(ctx, round))
		} else if s := r.shadows[i]; s.hasEnded() {
			failure = s.failure
		} else {
			s.round.Store(round)
			s.reread() // the workers may have changed too
		}
	}
	return failure
}

func (r *flowReconciler) startShadow(ctx context.Context, round *flowstore.Record) *shadowFlow {
	s := &shadowFlow{parent: r, done: make(chan struct{}), flowReconciler: flowReconciler{
		name: r.name, owner: r.owner, conn: r.conn, outside: r.outside, logger: r.logger, wake: wake.NewSignal(),
	}}
	s.host = s
	s.round.Store(round)
	s.reread()
	ctx, s.cancel = context.WithCancel(ctx)
	go func() {
		defer r.wake.Notify()
		defer close(s.done)
		s.failure = s.run(ctx)
	}()
	return s
}

func (r *flowReconciler) endShadows(which func(*shadowFlow) bool) {
	r.shadows = slices.DeleteFunc(r.shadows, func(s *shadowFlow) bool {
		if !which(s) {
			return false
		}
		s.cancel()
		<-s.done
		return true
	})
}

func everyShadow(*shadowFlow) bool { return true }

func (s *shadowFlow) runs(round *flowstore.Record) bool {
	return s.round.Load().Incarnation == round.Incarnation
}

func (s *shadowFlow) hasEnded() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

func (s *shadowFlow) record(context.Context) (*flowstore.Record, error) {
	return new(*s.round.Load()), nil
}

func (s *shadowFlow) assigned(stored *flowstore.Record) ([]*plan.Service, bool) {
	return s.parent.host.assigned(stored)
}

func (s *shadowFlow) lend(ctx context.Context, stored *flowstore.Record, alone bool) (commitloop.Settings, func() error, error) {
	return s.parent.host.lend(ctx, stored, alone)
}

func (s *shadowFlow) editor() flowstore.Editor { return s.parent.host.editor() }

// settle saves the stored flow's reconciler the wait for its next look.
func (s *shadowFlow) settle(context.Context) (time.Duration, error) {
	if !s.isSettled && s.flow.Load().Slowest() >= commitloop.Stopped {
		s.parent.wake.Notify()
	}
	s.isSettled = s.flow.Load().Slowest() >= commitloop.Stopped
	return 0, nil
}

// endsWith holds for what the rebuild is then refused for.
func (s *shadowFlow) endsWith(err error, _ bool) bool {
	return operator.IsFatal(err) && !isOutdated(err) && !errors.Is(err, commitloop.ErrBrokenDatabase)
}
