package runtime

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// failedPause is how long a worker waits before it tries a failed service again: a folder may
// have been mounted by then, or a stream restored.
const failedPause = 20 * time.Second

// tenant is a worker's dealings with one flow.
type tenant struct {
	worker *Worker
	name   string
	logger zerolog.Logger
	wake   chan struct{}
	leave  context.CancelFunc
	// stale asks for the record to be read again. gone says that there was none.
	stale, gone, ready atomic.Bool
	// quarantined says that the flow has been in a database that broke.
	quarantined bool

	// stored is nil unless the flow is submitted. next is the plan that waits to take over, if one does.
	stored     *storedFlow
	plan, next *plan.Plan
	// share is nil while none of the services is this worker's.
	share *share
}

// share is the services of one generation that a worker runs.
type share struct {
	*flow
	drain context.CancelFunc
	close func() error
	jobs  map[string]*job
	// broken asks for a new share, with a new database.
	broken atomic.Bool
}

type job struct {
	*service
	cancel context.CancelFunc
	done   chan struct{}
}

func newTenant(w *Worker, name string) *tenant {
	return &tenant{worker: w, name: name, logger: w.Log.With().Str("flow", name).Logger(), wake: make(chan struct{}, 1)}
}

func (t *tenant) reread() {
	t.stale.Store(true)
	signal(t.wake)
}

func (t *tenant) run(ctx context.Context) {
	defer t.keepOnly(nil)
	trouble := t.logger.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	for again := time.NewTimer(time.Hour); ; {
		select {
		case <-ctx.Done():
			return
		case <-t.wake:
		case <-again.C:
		}
		after, err := t.reconcile(ctx)
		if errors.Is(err, duck.ErrNoScratch) {
			t.worker.abort(err)
		} else if err != nil && ctx.Err() == nil {
			trouble.Warn().Err(err).Msg("cannot attend to the flow; trying again")
			after = time.Second
			t.stale.Store(true)
		}
		if after > 0 {
			again.Reset(after)
		}
	}
}

// reconcile runs the services that are this worker's and no others. It says when to look again, if it must.
func (t *tenant) reconcile(ctx context.Context) (again time.Duration, err error) {
	if t.stale.Swap(false) {
		if err := t.read(ctx); err != nil {
			return 0, err
		}
	}
	if t.share != nil && t.share.broken.Load() {
		t.quarantined = true
		t.keepOnly(nil)
	}
	var ours []*plan.Service
	offers := t.worker.offers()
	if t.stored != nil {
		owners := assign(t.plan, t.next, offers)
		ours = slices.DeleteFunc(slices.Clone(t.plan.Services), func(s *plan.Service) bool { return owners[s.Name] != t.worker.name })
	}
	if t.keepOnly(ours); len(ours) == 0 {
		t.ready.Store(len(offers) > 0)
		return 0, nil
	}
	if t.share == nil {
		if t.share, err = t.open(ctx); err != nil {
			return 0, err
		}
	}
	if t.stored.draining() {
		t.share.drain()
	}
	for _, service := range ours {
		if t.share.jobs[service.Name] == nil {
			t.share.jobs[service.Name] = t.start(ctx, service)
		}
	}
	t.ready.Store(t.share.slowest() > starting)
	if last := t.share.jobs[t.plan.Services[len(t.plan.Services)-1].Name]; last != nil {
		return t.conclude(ctx, last.currentPhase())
	}
	return 0, nil
}

func (t *tenant) read(ctx context.Context) error {
	stored, err := readStored(ctx, t.worker.Conn, t.name)
	if err != nil {
		return err
	}
	t.gone.Store(stored == nil)
	defer t.reportWanted(stored)
	if stored != nil && !stored.Submitted {
		stored = nil
	}
	if !stored.isRun(t.stored) {
		t.keepOnly(nil)
		if t.stored = nil; stored == nil {
			return nil
		}
		if t.plan, err = plan.Decode(stored.Plan); err != nil {
			return err
		}
		t.checkOnly()
	}
	if t.next = nil; stored.Next != nil {
		if t.next, err = plan.Decode(stored.Next); err != nil {
			return err
		}
	}
	t.stored = stored
	return nil
}

// checkOnly warns of a worker that was made for this flow, and for a service that it lacks.
func (t *tenant) checkOnly() {
	var names []string
	for _, service := range t.plan.Services {
		names = append(names, service.Name)
	}
	for _, only := range t.worker.Only {
		if len(t.worker.Flows) == 1 && !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, only) }) {
			t.logger.Warn().Msgf("--only %s: the flow has no such service; %s", only, operator.Suggest(only, names))
		}
	}
}

func (t *tenant) open(ctx context.Context) (*share, error) {
	w := t.worker
	runner, giveBack, err := w.borrow(ctx, t.plan, t.quarantined)
	if err != nil {
		return nil, err
	}
	stopping, drain := context.WithCancel(context.Background())
	f := runner.newFlow(stopping, w.Conn, t.plan)
	f.incarnation, f.generation, f.worker, f.changed = t.stored.Incarnation, t.stored.Generation, w.owner(), t.wake
	closeFlow, err := f.open(ctx)
	if err != nil {
		drain()
		return nil, errors.Join(err, giveBack())
	}
	closeAll := func() error {
		closeFlow()
		drain()
		return giveBack()
	}
	return &share{flow: f, drain: drain, close: closeAll, jobs: map[string]*job{}}, nil
}

func (t *tenant) start(ctx context.Context, planned *plan.Service) *job {
	share := t.share
	j := &job{service: share.add(planned), done: make(chan struct{})}
	ctx, j.cancel = context.WithCancel(ctx)
	j.logger.Info().Msg("running the service")
	go func() {
		defer close(j.done)
		for {
			switch err := j.supervise(ctx); {
			case errors.Is(err, ErrSuperseded) || errors.Is(err, errReset):
				t.reread()
			case errors.Is(err, duck.ErrNoScratch):
				t.worker.abort(err)
			case errors.Is(err, errBrokenDatabase):
				j.logger.Error().Err(err).Msg("starting the flow again in a new database")
				if pause(ctx, longestPause) {
					share.broken.Store(true)
					signal(t.wake)
				}
			case err != nil:
				j.logger.Error().Err(err).Msg("the service has failed")
			}
			if !pause(ctx, failedPause) {
				return
			}
		}
	}()
	return j
}

// keepOnly ends all other services where they are. Their next owners recover from their logs.
func (t *tenant) keepOnly(services []*plan.Service) {
	if t.share == nil {
		return
	}
	var leaving []*job
	for name, j := range t.share.jobs {
		if !slices.Contains(services, j.Service) {
			j.cancel()
			leaving = append(leaving, j)
			delete(t.share.jobs, name)
		}
	}
	for _, j := range leaving {
		<-j.done
		t.share.remove(j.service)
		j.logger.Debug().Msg("gave up the service")
	}
	if len(services) == 0 {
		if err := t.share.close(); err != nil {
			t.logger.Debug().Err(err).Msg("closing the database")
		}
		t.share = nil
	}
}
