package runtime

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// phase is how far a service has got in this generation.
type phase int

const (
	starting phase = iota
	running
	stopped
	ended
)

// flow is one generation of a plan at work.
type flow struct {
	*Runner
	plan        *plan.Plan
	incarnation string
	generation  uint64
	// logs is where the flow's logs are. outside is where its triggers and rejects go, or nil.
	logs, outside *bus.Conn
	logger        zerolog.Logger
	zone          *time.Location
	// stopping is done once the sources should send the stop barrier.
	stopping context.Context
	rowsRead atomic.Int64

	// worker names the worker that runs some of the flow's services here, or is "".
	worker string
	links  []*plan.Link
	// changed receives when a service has entered another phase.
	changed chan struct{}

	mu sync.Mutex
	// services has those that run in this process.
	services []*service
}

// storeName is the name that a plan is stored under.
func storeName(p *plan.Plan) string {
	if p.Part == 0 {
		return p.Name
	}
	return p.Name + "~" + strconv.Itoa(p.Part)
}

func (f *flow) logOf(service *plan.Service) bus.Log {
	return f.logs.ServiceLog(storeName(f.plan), service.Name, 0, f.incarnation)
}

// open prepares the database for the plan, and answers those who ask for its status until it is closed.
func (f *flow) open(ctx context.Context) (closeFlow func(), err error) {
	if f.zone, err = time.LoadLocation(f.plan.Zone); err != nil {
		return nil, err
	}
	if err := duck.SetZone(ctx, f.DB.DB, f.zone); err != nil {
		return nil, err
	}
	f.links = f.plan.Links()
	return listen(f.logs, statusSubject(storeName(f.plan)), f.answerStatus)
}

// run runs every service until all have stopped or ended, and says whether all have ended.
func (f *flow) run(ctx context.Context) (complete bool, err error) {
	f.changed = make(chan struct{}, 1)
	closeFlow, err := f.open(ctx)
	if err != nil {
		return false, err
	}
	defer closeFlow()
	wanted := f.plan.Services
	if f.Faults.Twins {
		wanted = slices.Repeat(wanted, 2)
	}
	working, halt := context.WithCancel(ctx)
	defer halt()
	group, working := errgroup.WithContext(working)
	for _, planned := range wanted {
		s := f.add(planned)
		group.Go(func() error {
			defer s.metrics.up.Set(0)
			return s.supervise(working)
		})
	}
	f.current.Store(f)
	defer f.current.CompareAndSwap(f, nil)
	for f.slowest() < stopped && working.Err() == nil {
		select {
		case <-f.changed:
		case <-working.Done():
		}
	}
	halt()
	if err := group.Wait(); err != nil {
		return false, err
	}
	if f.slowest() < stopped {
		return false, context.Cause(ctx)
	}
	return f.slowest() == ended, nil
}

func (f *flow) add(planned *plan.Service) *service {
	s := f.newService(planned)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.services = append(f.services, s)
	return s
}

func (f *flow) remove(s *service) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.services = slices.DeleteFunc(f.services, func(other *service) bool { return other == s })
	f.Metrics.forget(f.plan.Name, s.Name)
}

// slowest is the least phase of the services in this process.
func (f *flow) slowest() phase {
	f.mu.Lock()
	defer f.mu.Unlock()
	slowest := ended
	for _, s := range f.services {
		slowest = min(slowest, s.currentPhase())
	}
	return slowest
}

// explainMissingLog tells a log that was lost from one that a reset or an edit has removed.
func (f *flow) explainMissingLog(ctx context.Context, lost error) error {
	stored, err := readStored(ctx, f.logs, storeName(f.plan))
	switch {
	case err != nil:
		return err
	case stored == nil:
		return operator.Fatal(errReset)
	case stored.Incarnation != f.incarnation:
		return operator.Fatal(ErrSuperseded)
	}
	return lost
}
