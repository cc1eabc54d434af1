// Package scheduler keeps the services running that a flow's record calls for. A [Worker] does that for its
// share of every submitted flow, and a [Runner] for all of one flow; both use the same reconciler.
package scheduler

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/retry"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/wake"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	// failedPause is how long a failed service waits before it is tried again: a folder may
	// have been mounted by then, or a stream restored.
	failedPause = 20 * time.Second
	// brokenPause keeps a flow that breaks each of its databases from opening them without rest.
	brokenPause = 3 * time.Second
)

// host is all that differs between a worker and a run.
type host interface {
	// record reads the record that the reconciler must act on, which is nil if the flow is not this host's.
	record(context.Context) (*flowstore.Record, error)
	// assigned lists the services that are to run here. known is false until the host can tell.
	assigned() (ours []*plan.Service, known bool)
	// lend gives the flow a database until it is given back.
	lend(context.Context) (settings commitloop.Settings, giveBack func() error, err error)
	// settle is called while some services run here and no edit waits. It says when to look again, if it must.
	settle(context.Context) (again time.Duration, err error)
	// endsWith says whether an error ends the reconciler. Any other is logged, and tried again.
	// mendable says that it is a service's own, and that an edit waits which may mend it.
	endsWith(err error, mendable bool) bool
}

// flowReconciler starts and ends the services of one flow in this process, as its record and its host say.
type flowReconciler struct {
	host host
	// name is what the flow is stored under, and owner how a status names this process.
	name, owner string
	// conn has the flow's logs. outside is where its triggers and rejects go, or nil.
	conn, outside *bus.Conn
	logger        zerolog.Logger
	wake          wake.Signal
	// stopping, if there is one, drains the flow when it is done, whatever the record says.
	stopping context.Context
	// end makes run return with that error.
	end context.CancelCauseFunc

	// stale asks for the record to be read again.
	stale atomic.Bool
	// broken asks for a new database. quarantined says that the flow has been in one that broke.
	broken      atomic.Bool
	quarantined bool
	// reconciled says that all has been started that was called for.
	reconciled atomic.Bool

	stored *flowstore.Record
	// flow is nil while none of the services runs here.
	flow     atomic.Pointer[commitloop.Flow]
	giveBack func() error
	jobs     []*job
}

// job is a service and its goroutine.
type job struct {
	planned *plan.Service
	service *commitloop.Service
	cancel  context.CancelFunc
	done    chan struct{}
}

func (r *flowReconciler) reread() {
	r.stale.Store(true)
	r.wake.Notify()
}

// ready says whether all the services that belong here have recovered.
func (r *flowReconciler) ready() bool {
	reconciled, flow := r.reconciled.Load(), r.flow.Load()
	return reconciled && (flow == nil || flow.Slowest() > commitloop.Starting)
}

// run reconciles whenever it is woken, until ctx ends or the host ends with an error. It returns the cause.
func (r *flowReconciler) run(ctx context.Context) error {
	ctx, r.end = context.WithCancelCause(ctx)
	defer r.end(nil)
	defer r.keepOnly(nil)
	trouble := r.logger.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	for again := time.NewTimer(time.Hour); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-r.wake:
		case <-again.C:
		}
		after, err := r.reconcile(ctx)
		switch {
		case err == nil || ctx.Err() != nil:
		case r.host.endsWith(err, false):
			return err
		default:
			trouble.Warn().Err(err).Msg("cannot attend to the flow; trying again")
			after = time.Second
			r.stale.Store(true)
		}
		if after > 0 {
			again.Reset(after)
		}
	}
}

// reconcile runs the services that belong here and no others. It says when to look again, if it must.
func (r *flowReconciler) reconcile(ctx context.Context) (again time.Duration, err error) {
	if r.stale.Swap(false) {
		stored, err := r.host.record(ctx)
		if err != nil {
			return 0, err
		}
		r.adopt(stored)
	}
	if r.broken.Swap(false) {
		r.quarantined = true
		r.keepOnly(nil)
	}
	ours, known := r.host.assigned()
	r.keepOnly(ours)
	if len(ours) > 0 {
		err = r.startMissing(ctx, ours)
	}
	r.reconciled.Store(known && err == nil)
	switch {
	case err != nil || len(ours) == 0:
		return 0, err
	case r.stored.Next == nil:
		return r.host.settle(ctx)
	case r.lastJob() == nil:
		return 0, nil
	}
	return r.advanceEdit(ctx)
}

// adopt acts on another record from now on. The services go on only if it is of the same run.
func (r *flowReconciler) adopt(stored *flowstore.Record) {
	if stored.IsRun(r.stored) {
		stored.Plan = r.stored.Plan // the jobs refer to its services
	} else {
		r.keepOnly(nil)
	}
	r.stored = stored
}

// lastJob is that of the flow's last service, or nil. Whoever runs it acts for the whole flow.
func (r *flowReconciler) lastJob() *job {
	services := r.stored.Plan.Services
	return r.jobOf(services[len(services)-1])
}

func (r *flowReconciler) jobOf(planned *plan.Service) *job {
	for _, j := range r.jobs {
		if j.planned == planned {
			return j
		}
	}
	return nil
}

func (r *flowReconciler) advanceEdit(ctx context.Context) (again time.Duration, err error) {
	following, err := flowstore.AdvanceEdit(ctx, r.conn, r.flow.Load().DB.Scratch, r.stored, r.logger)
	if following == nil {
		return flowstore.DrainPoll, err
	}
	if following.Refused != "" {
		refusal := operator.Fatal(errors.New(following.Refused))
		if r.host.endsWith(refusal, false) {
			return 0, refusal
		}
		r.logger.Error().Err(refusal).Msg("the edit is refused; the flow goes on as it was")
	} else if following.Next == nil {
		r.logger.Info().Msg("the edited script takes over")
	}
	r.adopt(following)
	r.reread()
	return 0, nil
}

func (r *flowReconciler) startMissing(ctx context.Context, services []*plan.Service) error {
	flow := r.flow.Load()
	if flow == nil {
		r.reconciled.Store(false)
		var err error
		if flow, err = r.open(ctx); err != nil {
			return err
		}
		r.flow.Store(flow)
	}
	if r.stored.Draining() || r.stopping != nil && r.stopping.Err() != nil {
		flow.Drain()
	}
	for _, service := range services {
		if r.jobOf(service) == nil {
			r.start(ctx, flow, service)
			if flow.Faults.Twins {
				r.start(ctx, flow, service)
			}
		}
	}
	return nil
}

func (r *flowReconciler) open(ctx context.Context) (*commitloop.Flow, error) {
	stored := r.stored
	settings, giveBack, err := r.host.lend(ctx)
	if err != nil {
		return nil, err
	}
	flow := &commitloop.Flow{
		Settings: settings, Plan: stored.Plan, Logs: stored.Logs(r.conn), Outside: r.outside, Owner: r.owner, Changed: r.wake,
		CheckCurrent: func(ctx context.Context) error { return stored.CheckCurrent(ctx, r.conn) },
	}
	if err := flow.Open(ctx); err != nil {
		return nil, errors.Join(err, giveBack())
	}
	r.giveBack = giveBack
	return flow, nil
}

func (r *flowReconciler) start(ctx context.Context, flow *commitloop.Flow, planned *plan.Service) {
	j := &job{planned: planned, service: flow.Add(planned), done: make(chan struct{})}
	ctx, j.cancel = context.WithCancel(ctx)
	r.jobs = append(r.jobs, j)
	logger, editWaits := r.logger.With().Str("service", j.planned.Name).Logger(), r.stored.Next != nil
	if r.stored.Submitted {
		logger.Info().Msg("running the service")
	}
	go func() {
		defer close(j.done)
		for {
			if err := j.service.Supervise(ctx); err != nil {
				r.failed(ctx, err, editWaits, logger)
			}
			if !retry.WaitUpTo(ctx, failedPause) {
				return
			}
		}
	}()
}

// failed is called by the job of a service that a restart cannot help.
func (r *flowReconciler) failed(ctx context.Context, err error, editWaits bool, logger zerolog.Logger) {
	outdated := errors.Is(err, commitloop.ErrSuperseded) || errors.Is(err, flowstore.ErrReset)
	broken := errors.Is(err, commitloop.ErrBrokenDatabase)
	switch {
	case outdated && (editWaits || !r.host.endsWith(err, false)):
		r.reread() // the record says by whom: it may be this very reconciler, for an edit
	case r.host.endsWith(err, editWaits && !broken && !errors.Is(err, duck.ErrNoScratch)):
		r.end(err)
	case broken:
		logger.Error().Err(err).Msg("starting the flow again in a new database")
		if retry.WaitUpTo(ctx, brokenPause) {
			r.broken.Store(true)
			r.wake.Notify()
		}
	default:
		logger.Error().Err(err).Msg("the service has failed")
	}
}

// keepOnly ends all other services where they are. Their next owners recover from their logs.
func (r *flowReconciler) keepOnly(services []*plan.Service) {
	flow := r.flow.Load()
	if flow == nil {
		return
	}
	if len(services) == 0 {
		r.reconciled.Store(false)
	}
	leaving := slices.DeleteFunc(slices.Clone(r.jobs), func(j *job) bool { return slices.Contains(services, j.planned) })
	r.jobs = slices.DeleteFunc(r.jobs, func(j *job) bool { return !slices.Contains(services, j.planned) })
	for _, j := range leaving {
		j.cancel()
	}
	for _, j := range leaving {
		<-j.done
		flow.Remove(j.service)
		if r.stored.Submitted { // a run keeps its series for the last scrape
			flow.Metrics.Forget(flow.Plan.Name, j.planned.Name)
		}
	}
	if len(services) == 0 {
		r.flow.Store(nil)
		r.broken.Store(false)
		flow.Close()
		if err := r.giveBack(); err != nil {
			r.logger.Debug().Err(err).Msg("closing the database")
		}
	}
}

var processName = sync.OnceValue(func() string {
	host, _ := os.Hostname() // the number alone will do
	return fmt.Sprintf("%s:%d", host, os.Getpid())
})
