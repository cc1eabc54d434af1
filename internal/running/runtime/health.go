package runtime

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/pkg/operator"
)

// health is how a service stands, as other goroutines may see it.
type health struct {
	mu     sync.Mutex
	phase  phase
	status ServiceStatus
	// trouble is Restarting or Failed from an error until an instance has got on, and remedy what would mend it.
	trouble     State
	remedy      string
	lastError   string
	lastErrorAt time.Time
	// troubleSince is the time of the trouble's first error.
	troubleSince time.Time
	outage       bool
}

// A service keeps failing once its errors span this time.
const lastingTrouble = 2 * time.Second

func (s *service) currentPhase() phase {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.phase
}

// enter moves to another phase. Nothing comes after a stop, whatever becomes of the instance.
func (s *service) enter(next phase) {
	s.metrics.up.Set(boolean(next != starting))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase < stopped && s.phase != next {
		s.phase = next
		signal(s.flow.changed)
	}
}

func (s *service) update(status ServiceStatus, healthy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.status = status; healthy {
		s.trouble = ""
	}
}

func (s *service) fail(trouble State, err error) {
	s.enter(starting)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastErrorAt = time.Now(); s.trouble == "" {
		s.troubleSince = s.lastErrorAt
	}
	s.trouble, s.remedy, s.lastError = trouble, remedyFor(err), err.Error()
	s.outage = trouble == Restarting && (operator.IsTemporary(err) || !errors.As(err, new(*engine.Error)))
}

func remedyFor(err error) string {
	failure, ofOperator := errors.AsType[*engine.Error](err)
	switch down := ofOperator && errors.Is(err, operator.ErrUnreachable); {
	case operator.BlockedBy(err) != "":
		return operator.BlockedBy(err)
	case errors.Is(err, engine.ErrOutOfMemory):
		return "a higher --memory-limit"
	case bus.IsFull(err):
		return "room on NATS"
	case down && failure.Node.Verb == operator.Save:
		return "the sink " + failure.Node.Name + ", which is down"
	case down:
		return "the source of " + failure.Node.Name + ", which is down"
	}
	return "its error to be mended"
}

// explainFullRejects says what to do if the stream of rejects has reached its size. It drops none to make room.
func (f *flow) explainFullRejects(err error) error {
	if !bus.IsStreamFull(err) {
		return err
	}
	return operator.Blocked("room for the flow's rejects", fmt.Errorf("the stream of rejects is full, so the flow pauses. "+
		"Give it more room with: nats stream edit %[1]s --max-bytes N; or read the rejects with: tidemark rejected %[2]s, "+
		"and then remove them with: nats stream purge %[1]s --keep 1 (%[3]w)", bus.StreamName(RejectsSubject(f.plan.Name)), f.plan.Name, err))
}

func (s *service) currentStatus() ServiceStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.Name, status.Owner, status.LastError, status.LastErrorAt = s.Name, s.flow.owner(), s.lastError, s.lastErrorAt
	if len(status.StaleLookups) > 0 && s.trouble == "" {
		status.LastError, status.LastErrorAt = status.StaleLookups[0], time.Time{}
	}
	switch {
	case s.phase >= stopped:
		status.State, status.WaitsFor = s.phase.state(), ""
	case s.trouble != "":
		status.State, status.WaitsFor, status.Stuck = s.trouble, s.remedy, true
		status.KeepsFailing, status.Outage = s.lastErrorAt.Sub(s.troubleSince) >= lastingTrouble, s.outage
	case s.phase == starting:
		status.State, status.WaitsFor = Starting, "its log to be replayed"
	default:
		status.State = cmp.Or(status.State, Running)
	}
	return status
}

// statuses has those of the services in this process.
func (f *flow) statuses() (all []ServiceStatus) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.services {
		all = append(all, s.currentStatus())
	}
	return all
}

func (p phase) state() State { return [...]State{Starting, Running, Stopped, Ended}[p] }

func (f *flow) owner() string { return cmp.Or(f.worker, processName()) }

var processName = sync.OnceValue(func() string {
	host, _ := os.Hostname() // the number alone will do
	return fmt.Sprintf("%s:%d", host, os.Getpid())
})

// answer is one process's reply to a request for a flow's status.
type answer struct {
	Incarnation string          `json:"incarnation"`
	Generation  uint64          `json:"generation"`
	Services    []ServiceStatus `json:"services"`
}

func (f *flow) answerStatus(request *nats.Msg) {
	// Small answers fit any server, however many services there are.
	const mostInOneAnswer = 20
	for services := range slices.Chunk(f.statuses(), mostInOneAnswer) {
		if message, err := json.Marshal(answer{Incarnation: f.incarnation, Generation: f.generation, Services: services}); err == nil {
			_ = request.Respond(message) // the asker takes silence for no owner
		}
	}
}
