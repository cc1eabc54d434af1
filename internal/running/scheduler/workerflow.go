package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// workerFlow is a flow that a worker attends to, whether or not it runs any of it. It is its reconciler's host.
type workerFlow struct {
	flowReconciler
	worker *Worker
	leave  context.CancelFunc
	// gone says that the flow had no record when it was last read.
	gone atomic.Bool
	// tooNew says that the record was of a format that the worker does not know.
	tooNew bool
	// tooOld says that it was of an older format, and leftToOlder is what was last logged of that.
	tooOld      atomic.Bool
	leftToOlder string
}

func (f *workerFlow) workersChanged() {
	if f.tooOld.Load() {
		f.stale.Store(true)
	}
	f.wake.Notify()
}

func (f *workerFlow) record(ctx context.Context) (*flowstore.Record, error) {
	stored, err := flowstore.Read(ctx, f.conn, f.name)
	f.tooOld.Store(stored.AwaitsUpgrade()) // before the leases are looked at, so that no change to them is missed
	if stored.AwaitsUpgrade() {
		stored, err = f.upgrade(ctx, stored)
	}
	// Every worker reports what is wanted, so that one with none of the services still shows which lack an owner.
	wanted, warned := f.worker.Metrics.Wanted, f.tooNew
	f.tooNew = errors.Is(err, bus.ErrNewerFormat)
	f.gone.Store(stored == nil && err == nil)
	switch {
	case f.tooNew:
		if !warned {
			f.logger.Warn().Err(err).Msg("leaving the flow to other workers")
		}
		wanted.Leave(f.name)
		return nil, nil
	case err != nil:
		return nil, err
	case stored == nil || stored.Stop:
		wanted.Retire(f.name)
	case stored.Submitted:
		wanted.Want(stored.Plan)
	default: // the process that runs its script reports it
		wanted.Leave(f.name)
	}
	if stored == nil || !stored.Submitted || stored.AwaitsUpgrade() {
		return nil, nil
	}
	if !stored.IsRun(f.stored) {
		f.checkOnly(stored.Plan)
	}
	return stored, nil
}

// upgrade moves the flow to the newest format, unless older workers still have it. It gives the record as it is then.
func (f *workerFlow) upgrade(ctx context.Context, stored *flowstore.Record) (*flowstore.Record, error) {
	offers := placement.Offers(f.worker.lease.Holders())
	if len(offers) == 0 {
		return stored, nil // the worker has yet to learn who is live
	}
	if placement.HasOlderWorker(offers, f.name) {
		f.logLeftToOlder(stored, offers)
		return stored, nil
	}
	moved, err := flowstore.Upgrade(ctx, f.conn, f.name)
	if errors.Is(err, flowstore.ErrOlderWorker) { // the bucket may keep a lease a little longer than this worker counts it
		time.AfterFunc(bus.LeaseRenewal/2, f.reread)
		return stored, nil
	}
	if moved != nil {
		f.logger.Info().Msgf("the flow has moved from format %d to %d", stored.Format, moved.Format)
	}
	return moved, err
}

// logLeftToOlder also names the services that no older worker runs, whenever those change.
func (f *workerFlow) logLeftToOlder(stored *flowstore.Record, offers map[string]placement.Offer) {
	owners := placement.Assign(stored.Plan, stored.Next, stored.Format, offers)
	var waiting []string
	for _, service := range stored.Plan.Services {
		if owners[service.Name] == "" {
			waiting = append(waiting, service.Name)
		}
	}
	level, message := zerolog.InfoLevel, fmt.Sprintf("the flow stays in format %d, with its older workers, until the last of them is replaced", stored.Format)
	if len(waiting) > 0 {
		level, message = zerolog.WarnLevel, message+"; until then nobody runs "+strings.Join(waiting, ", ")
	}
	if message != f.leftToOlder {
		f.leftToOlder = message
		f.logger.WithLevel(level).Msg(message)
	}
}

// checkOnly warns of a worker that was made for this flow, and for a service that it lacks.
func (f *workerFlow) checkOnly(p *plan.Plan) {
	var names []string
	for _, service := range p.Services {
		names = append(names, service.Name)
	}
	for _, only := range f.worker.Only {
		if len(f.worker.Flows) == 1 && !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, only) }) {
			f.logger.Warn().Msgf("--only %s: the flow has no such service; %s", only, operator.Suggest(only, names))
		}
	}
}

func (f *workerFlow) assigned(stored *flowstore.Record) (ours []*plan.Service, known bool) {
	offers := placement.Offers(f.worker.lease.Holders())
	if stored != nil {
		next := stored.Next
		if stored.Shadow != nil || stored.Rebuild != nil {
			next = &plan.Plan{} // a worker that was made for one service may have yet to come, or have gone
		}
		owners := placement.Assign(stored.Plan, next, stored.Format, offers)
		ours = slices.DeleteFunc(slices.Clone(stored.Plan.Services), func(s *plan.Service) bool { return owners[s.Name] != f.worker.name })
	}
	return ours, len(offers) > 0
}

func (f *workerFlow) lend(ctx context.Context, stored *flowstore.Record, alone bool) (commitloop.Settings, func() error, error) {
	return f.worker.lend(ctx, stored.Plan, alone)
}

func (f *workerFlow) editor() flowstore.Editor {
	return flowstore.Editor{Conn: f.conn, Registry: f.worker.Registry, Workshops: f.worker.Workshop, Log: f.logger, Crash: f.worker.Faults.OfFlow()}
}

// settle deletes a flow that is complete.
func (f *workerFlow) settle(ctx context.Context) (again time.Duration, err error) {
	if last := f.lastJob(); last == nil || last.service.Phase() != commitloop.Ended {
		return 0, nil
	}
	if slowest, err := f.stored.Logs(f.conn).Slowest(ctx, f.stored.Plan); slowest != commitloop.Ended {
		return time.Second, err
	}
	f.logger.Info().Msg("the flow is complete")
	return 0, flowstore.DeleteComplete(ctx, f.conn, f.stored)
}

// endsWith holds only for what no flow can work with, so that other workers take the services over.
func (f *workerFlow) endsWith(err error, _ bool) bool { return errors.Is(err, duck.ErrNoScratch) }
