package runtime

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/sql/duck"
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
	Metrics  *Metrics
	Offer
	Budget int64
	Faults Faults

	name  string
	lease *bus.Lease
	// abort ends the worker with an error that no flow can work with, so that others take its services over.
	abort context.CancelCauseFunc

	databasesMu sync.Mutex
	databases   map[databaseKey]*database

	mu      sync.Mutex
	tenants map[string]*tenant
	// listed says that the worker has learnt which flows there are.
	listed bool
}

// Run works until ctx ends, and then hands its services over at once, without draining them.
func (w *Worker) Run(ctx context.Context) error {
	offer, err := json.Marshal(w.Offer)
	if err != nil {
		return err
	}
	w.mu.Lock()
	w.name, w.tenants = strings.ToLower(rand.Text()[:8]), map[string]*tenant{}
	w.databases = map[databaseKey]*database{}
	w.lease = w.Conn.NewLease(w.name, offer)
	w.mu.Unlock()

	var running sync.WaitGroup
	defer running.Wait()
	ctx, w.abort = context.WithCancelCause(ctx)
	defer w.abort(nil)
	notices := make(chan *nats.Msg, 1024)
	subscription, err := w.Conn.Core().ChanSubscribe(changedPrefix+"*", notices)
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
			for _, t := range w.allTenants() {
				signal(t.wake)
			}
		case notice := <-notices:
			if name, ok := bus.NameIn(notice.Subject, changedPrefix); ok {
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
	for _, t := range w.allTenants() {
		// A cluster may leave a stream out of its list, so only the flow's own log can end a tenant.
		if !slices.Contains(names, t.name) && !w.dismiss(t) {
			t.reread()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listed = true
	return rereadInterval
}

// attend has a flow's record read again.
func (w *Worker) attend(ctx context.Context, running *sync.WaitGroup, name string) {
	if !w.takesFlow(name) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.tenants[name] == nil {
		t := newTenant(w, name)
		ctx, t.leave = context.WithCancel(ctx)
		w.tenants[name] = t
		running.Go(func() { t.run(ctx) })
	}
	w.tenants[name].reread()
}

// dismiss ends a tenant that has found its flow gone.
func (w *Worker) dismiss(t *tenant) bool {
	if !t.gone.Load() {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	t.leave()
	delete(w.tenants, t.name)
	return true
}

func (w *Worker) allTenants() []*tenant {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.tenants))
}

// offers has what each live worker is willing to run.
func (w *Worker) offers() map[string]Offer {
	offers := map[string]Offer{}
	for name, value := range w.lease.Holders() {
		var offer Offer
		if json.Unmarshal(value, &offer) == nil {
			offers[name] = offer
		}
	}
	return offers
}

func (w *Worker) owner() string { return processName() + "/" + w.name }

// Ready says whether the worker holds its lease, and all of its services have recovered.
func (w *Worker) Ready() bool {
	w.mu.Lock()
	listed := w.listed
	w.mu.Unlock()
	return listed && len(w.lease.Holders()) > 0 && w.Conn.Core().IsConnected() &&
		!slices.ContainsFunc(w.allTenants(), func(t *tenant) bool { return !t.ready.Load() })
}
