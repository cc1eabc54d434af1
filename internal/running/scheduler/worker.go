package scheduler

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/wake"
	"github.com/tidemark/tidemark/pkg/operator"
)

// rereadInterval is how often a worker looks at the stored flows unasked, in case it missed a notice.
const rereadInterval = 10 * time.Second

// Worker runs its share of the services of submitted flows. Leases only decide who tries: two
// workers that both run a service fence each other, and lose nothing.
type Worker struct {
	Conn *bus.Conn
	// Open gives a new database, and the environment of the operators that use it.
	Open func() (*duck.Database, *operator.Env, error)
	// OpenFor takes the place of Open and Registry for the flows of the offer's Owners.
	OpenFor  func(owner string) (*duck.Database, *operator.Env, operator.Registry, error)
	Log      zerolog.Logger
	Registry operator.Registry
	Metrics  *monitor.Metrics
	// Offer's Format is set by Run.
	placement.Offer
	Budget int64
	Faults commitloop.Faults

	name  string
	lease *bus.Lease
	// abort ends the worker with an error that no flow can work with, so that others take its services over.
	abort context.CancelCauseFunc

	databasesMu sync.Mutex
	databases   map[databaseKey]*database

	mu    sync.Mutex
	flows map[string]*workerFlow
	// listed says that the worker has learnt which flows there are.
	listed bool
}

// Run works until ctx ends, and then hands its services over at once, without draining them.
func (w *Worker) Run(ctx context.Context) error {
	w.Format = bus.NewestFormat
	offer, err := w.Lease()
	if err != nil {
		return err
	}
	w.mu.Lock()
	w.name, w.flows = strings.ToLower(rand.Text()[:8]), map[string]*workerFlow{}
	w.databases = map[databaseKey]*database{}
	w.lease = w.Conn.NewLease(w.name, offer)
	w.mu.Unlock()

	var running sync.WaitGroup
	defer running.Wait()
	ctx, w.abort = context.WithCancelCause(ctx)
	defer w.abort(nil)
	notices := make(chan *nats.Msg, 1024)
	subscription, err := w.Conn.Core().ChanSubscribe(flowstore.ChangedPrefix+"*", notices)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	held := make(chan error, 1)
	running.Go(func() { held <- w.lease.Hold(ctx, w.Log) })
	w.Log.Info().Msgf("worker %s is waiting for services to run", w.owner())

	for reread := time.NewTimer(0); ; {
		select {
		case err := <-held:
			if cause := context.Cause(ctx); errors.Is(cause, duck.ErrNoScratch) {
				return cause
			}
			return err
		case <-w.lease.Changed:
			for _, f := range w.attended() {
				f.workersChanged()
			}
		case notice := <-notices:
			if name, ok := bus.NameIn(notice.Subject, flowstore.ChangedPrefix); ok {
				w.attend(ctx, &running, name)
			}
		case <-reread.C:
			reread.Reset(w.reread(ctx, &running))
		}
	}
}

// reread attends to the flows that are stored and to no others, and says when to do so again.
func (w *Worker) reread(ctx context.Context, running *sync.WaitGroup) time.Duration {
	names := w.Flows
	if len(names) == 0 {
		// A long wait would keep the worker from the services of one that has left.
		listing, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		var err error
		if names, err = w.Conn.Flows(listing); err != nil {
			w.Log.Debug().Err(err).Msg("cannot list the flows")
			return time.Second
		}
	}
	for _, name := range names {
		w.attend(ctx, running, name)
	}
	for _, f := range w.attended() {
		// A cluster may leave a stream out of its list, so only the flow's own log can say that it is gone.
		if !slices.Contains(names, f.name) && !w.dismiss(f) {
			f.reread()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listed = true
	return rereadInterval
}

// attend has a flow's record read again.
func (w *Worker) attend(ctx context.Context, running *sync.WaitGroup, name string) {
	if !w.TakesFlow(name) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flows[name] == nil {
		f := &workerFlow{worker: w, flowReconciler: flowReconciler{
			name: name, owner: w.owner(), conn: w.Conn, outside: w.Conn, logger: w.Log.With().Str("flow", name).Logger(), wake: wake.NewSignal(),
		}}
		f.host = f
		ctx, f.leave = context.WithCancel(ctx)
		w.flows[name] = f
		running.Go(func() {
			if err := f.run(ctx); ctx.Err() == nil {
				w.abort(err)
			}
		})
	}
	w.flows[name].reread()
}

// dismiss ends the reconciler of a flow that is gone.
func (w *Worker) dismiss(f *workerFlow) bool {
	if !f.gone.Load() {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	f.leave()
	delete(w.flows, f.name)
	return true
}

func (w *Worker) attended() []*workerFlow {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.flows))
}

func (w *Worker) owner() string { return processName() + "/" + w.name }

// Ready says whether the worker holds its lease, and all of its services have recovered.
func (w *Worker) Ready() bool {
	w.mu.Lock()
	listed := w.listed
	w.mu.Unlock()
	return listed && len(w.lease.Holders()) > 0 && w.Conn.Core().IsConnected() &&
		!slices.ContainsFunc(w.attended(), func(f *workerFlow) bool { return !f.ready() })
}
