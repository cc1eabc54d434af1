// Package commitloop runs services exactly once. Each has a fenced log on NATS: it claims that log, recovers from it,
// and then takes input, steps its operators and commits, again and again. Which services run where is for others to say.
package commitloop

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/wake"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Settings is what the services of a flow run with.
type Settings struct {
	Env      *operator.Env
	DB       *duck.Database
	Registry operator.Registry
	Metrics  *monitor.Metrics
	// Budget is how many bytes of a service's output may wait for a reader. The default is 16 MiB.
	Budget int64
	// Now is the clock of the commit loop and its operators. The default is the real one.
	Now    func() time.Time
	Faults Faults
}

// Faults lets tests break the commit protocol.
type Faults struct {
	// Crash is asked at each named point. An error ends the instance there.
	Crash func(service, point string) error
	// Unfenced lets an instance write to a log that another has claimed.
	Unfenced bool
	// Twins asks for two instances of every service, which compete for its log.
	Twins bool
}

// OfFlow is Crash for the points between the writes that change a flow, which have the service "flow". It is nil if that is.
func (f Faults) OfFlow() func(point string) error {
	if f.Crash == nil {
		return nil
	}
	return func(point string) error { return f.Crash("flow", point) }
}

// Flow is the part of one run of a plan that is in this process.
type Flow struct {
	Settings
	Plan *plan.Plan
	Logs Logs
	// Outside is where the flow's triggers and rejects go, or nil.
	Outside *bus.Conn
	// Owner is how a status names this process.
	Owner string
	// Changed is notified when a service has entered another phase.
	Changed wake.Signal
	// CheckCurrent is asked when a log is missing. Its error says that a reset or an edit has removed it; nil, that it is lost.
	CheckCurrent func(context.Context) error
	// Shadow is set if the plan reads history for a rebuild.
	Shadow *Shadow
	// RowsRead counts the rows of the sources.
	RowsRead atomic.Int64

	// statements counts the statements of all services; see [pace].
	statements atomic.Int64
	retry      atomic.Pointer[Retry]

	logger zerolog.Logger
	zone   *time.Location
	links  []*plan.Link
	// draining is done once the sources should send the stop barrier.
	draining      context.Context
	drain         context.CancelFunc
	stopAnswering func()

	mu       sync.Mutex
	services []*Service
}

// Shadow is what a plan needs to read history beside the stored flow.
type Shadow struct {
	// Label stands for the flow's name in metrics, and Rejects in the subject of its rejects. With "" they are dropped.
	Label, Rejects string
	// Round says how the stored flow stands, for some of the plan's nodes. That holds until release is called, which is safe after an error too.
	Round func(context.Context, []*plan.Node, *duck.Scratch) (round *engine.Rebuild, release func(), err error)
}

// Label is the flow's name in metrics and logs.
func (f *Flow) Label() string {
	if f.Shadow != nil {
		return f.Shadow.Label
	}
	return f.Plan.Name
}

// rejectsName is the name under which the rejects are stored, or "" if they are dropped.
func (f *Flow) rejectsName() string {
	if f.Shadow != nil {
		return f.Shadow.Rejects
	}
	return f.Plan.Name
}

// Open prepares the database for the plan, and answers those who ask for the flow's status until Close.
func (f *Flow) Open(ctx context.Context) (err error) {
	if f.zone, err = time.LoadLocation(f.Plan.Zone); err != nil {
		return err
	}
	if err := duck.SetZone(ctx, f.DB.DB, f.zone); err != nil {
		return err
	}
	f.logger, f.links = f.Env.Log.With().Str("flow", f.Label()).Logger(), f.Plan.Links()
	f.draining, f.drain = context.WithCancel(context.Background())
	f.stopAnswering, err = monitor.Answer(f.Logs.Conn, f.Logs.Flow, f.Logs.Run, f.statuses)
	return err
}

// Close is for a flow whose services have all returned.
func (f *Flow) Close() { f.stopAnswering() }

// Drain has the sources stop reading and send the stop barrier. It cannot be undone.
func (f *Flow) Drain() { f.drain() }

// Add counts a service as one of this process's. It does nothing until [Service.Supervise] is called.
func (f *Flow) Add(planned *plan.Service) *Service {
	s := f.newService(planned)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.services = append(f.services, s)
	return s
}

// Remove undoes Add.
func (f *Flow) Remove(s *Service) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.services = slices.DeleteFunc(f.services, func(other *Service) bool { return other == s })
}

// Slowest is the least phase of the services in this process.
func (f *Flow) Slowest() Phase {
	f.mu.Lock()
	defer f.mu.Unlock()
	slowest := Ended
	for _, s := range f.services {
		slowest = min(slowest, s.Phase())
	}
	return slowest
}

func (f *Flow) statuses() (all []monitor.ServiceStatus) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.services {
		all = append(all, s.currentStatus())
	}
	return all
}

func (f *Flow) now() time.Time {
	if f.Now == nil {
		return time.Now()
	}
	return f.Now()
}

// footprint is empty for an operator that the registry lacks, which the engine then refuses to start.
func (f *Flow) footprint(node *plan.Node) (*operator.Spec, operator.Footprint) {
	spec, _ := f.Registry.Find(node.Verb, node.Operator)
	return spec, spec.Footprint(&node.Node)
}
