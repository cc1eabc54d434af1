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
	// closingPoll is how often a rebuild is looked at while the flow's output waits for it.
	closingPoll = 20 * time.Millisecond
)

// host is all that differs between a worker and a run.
type host interface {
	// record reads the record that the reconciler must act on, which is nil if the flow is not this host's.
	record(context.Context) (*flowstore.Record, error)
	// assigned lists the services of a record, which may be nil, that are to run here. known is false until the host can tell.
	assigned(*flowstore.Record) (ours []*plan.Service, known bool)
	// lend gives a record's plan a database until it is given back. alone asks for one that no other flow uses.
	lend(ctx context.Context, stored *flowstore.Record, alone bool) (settings commitloop.Settings, giveBack func() error, err error)
	// editor advances the flow's edits and rebuilds.
	editor() flowstore.Editor
	// settle is called while some services run here and no edit or rebuild waits. It says when to look again, if it must.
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
	// rounds has the shadows that the record calls for, and shadows those that run.
	rounds  []*flowstore.Record
	shadows []*shadowFlow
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
	defer r.endShadows(everyShadow)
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
	ours, known := r.host.assigned(r.stored)
	r.keepOnly(ours)
	if len(ours) > 0 {
		err = r.startMissing(ctx, ours)
	}
	r.reconciled.Store(known && err == nil)
	if r.isStopping() {
		r.rounds = nil // the next run goes on with the rebuild
	}
	switch failure := r.attendShadows(ctx); {
	case errors.Is(failure, duck.ErrNoScratch):
		return 0, failure
	case failure != nil:
		return r.advanced(r.host.editor().RefuseRebuild(ctx, r.stored, failure))
	case err != nil || len(ours) == 0:
		return 0, err
	case r.stored.Next == nil && r.rounds == nil:
		return r.host.settle(ctx)
	case r.lastJob() == nil:
		return 0, nil
	}
	return r.advanced(r.host.editor().Advance(ctx, r.stored, r.rounds))
}

func (r *flowReconciler) isStopping() bool { return r.stopping != nil && r.stopping.Err() != nil }

// adopt acts on another record from now on. The services go on only if it is of the same run.
func (r *flowReconciler) adopt(stored *flowstore.Record) {
	if stored.IsRun(r.stored) {
		stored.Plan = r.stored.Plan // the jobs refer to its services
	} else {
		r.keepOnly(nil)
	}
	r.stored, r.rounds = stored, stored.Shadows(r.conn, r.host.editor().Registry)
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

// advanced acts on what has become of an edit or a rebuild.
func (r *flowReconciler) advanced(following *flowstore.Record, err error) (again time.Duration, _ error) {
	// A rebuild may take hours, and must outlast what the services do.
	if err != nil && !operator.IsFatal(err) && (r.stored.Rebuild != nil || operator.IsTemporary(err)) {
		r.logger.Warn().Err(err).Msg("the edited script cannot take over yet; trying again")
		again, err = time.Second, nil
	} else if again = flowstore.DrainPoll; r.stored.Rebuild != nil && r.stored.Rebuild.Closing {
		again = closingPoll
	}
	switch {
	case following == nil:
		return again, err
	case following.Refused != "":
		refusal := operator.Fatal(errors.New(following.Refused))
		if r.host.endsWith(refusal, false) {
			return 0, refusal
		}
		r.logger.Error().Err(refusal).Msg("the edit is refused; the flow goes on as it was")
	case !following.Waits():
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
	flow.SetRetry(r.stored.Retry)
	if r.stored.Draining() || r.isStopping() {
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
	settings, giveBack, err := r.host.lend(ctx, stored, r.quarantined)
	if err != nil {
		return nil, err
	}
	flow := &commitloop.Flow{
		Settings: settings, Plan: stored.Plan, Logs: stored.Logs(r.conn), Outside: r.outside, Owner: r.owner, Changed: r.wake, Shadow: stored.Shadow,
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
	logger, editWaits := r.logger.With().Str("service", j.planned.Name).Logger(), r.stored.Waits()
	if r.stored.Submitted && flow.Shadow == nil {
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
	broken := errors.Is(err, commitloop.ErrBrokenDatabase)
	switch {
	case isOutdated(err) && (editWaits || !r.host.endsWith(err, false)):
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

func isOutdated(err error) bool {
	return errors.Is(err, commitloop.ErrSuperseded) || errors.Is(err, flowstore.ErrReset)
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
		if r.stored.Submitted || flow.Shadow != nil { // a run keeps its series for the last scrape
			flow.Metrics.Forget(flow.Label(), j.planned.Name)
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
