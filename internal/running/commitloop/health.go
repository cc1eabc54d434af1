package commitloop

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Phase is how far a service has got in one generation.
type Phase int

// Stopped is after the stop barrier, and lasts for the generation. Ended is after the end of all input, and lasts for ever.
const (
	Starting Phase = iota
	Running
	Stopped
	Ended
)

// State is how a status shows the phase.
func (p Phase) State() monitor.State {
	return [...]monitor.State{monitor.Starting, monitor.Running, monitor.Stopped, monitor.Ended}[p]
}

// health is how a service stands, as other goroutines may see it.
type health struct {
	mu     sync.Mutex
	phase  Phase
	status monitor.ServiceStatus
	// trouble is Restarting or Failed from an error until an instance has got on, and remedy what would mend it.
	trouble     monitor.State
	remedy      string
	lastError   string
	lastErrorAt time.Time
	// troubleSince is the time of the trouble's first error.
	troubleSince time.Time
	outage       bool
}

// A service keeps failing once its errors span this time.
const lastingTrouble = 2 * time.Second

// Phase is how far the service has got.
func (s *Service) Phase() Phase {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.phase
}

// enter moves to another phase. Nothing comes after a stop, whatever becomes of the instance.
func (s *Service) enter(next Phase) {
	s.metrics.SetUp(next != Starting)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase < Stopped && s.phase != next {
		s.phase = next
		s.flow.Changed.Notify()
	}
}

func (s *Service) update(status monitor.ServiceStatus, healthy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status = status
	if healthy {
		s.trouble = ""
	}
}

func (s *Service) fail(trouble monitor.State, err error) {
	s.enter(Starting)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastErrorAt = s.flow.now()
	if s.trouble == "" {
		s.troubleSince = s.lastErrorAt
	}
	s.trouble, s.remedy, s.lastError = trouble, remedyFor(err), err.Error()
	s.outage = trouble == monitor.Restarting && (operator.IsTemporary(err) || !errors.As(err, new(*engine.Error)))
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
func (f *Flow) explainFullRejects(err error) error {
	if !bus.IsStreamFull(err) {
		return err
	}
	return operator.Blocked("room for the flow's rejects", fmt.Errorf("the stream of rejects is full, so the flow pauses. "+
		"Give it more room with: nats stream edit %[1]s --max-bytes N; or read the rejects with: tidemark rejected %[2]s, "+
		"and then remove them with: nats stream purge %[1]s --keep 1 (%[3]w)", bus.StreamName(RejectsSubject(f.Plan.Name)), f.Plan.Name, err))
}

func (s *Service) currentStatus() monitor.ServiceStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := s.status
	status.Name, status.Owner, status.LastError, status.LastErrorAt = s.Name, s.flow.Owner, s.lastError, s.lastErrorAt
	if len(status.StaleLookups) > 0 && s.trouble == "" {
		status.LastError, status.LastErrorAt = status.StaleLookups[0], time.Time{}
	}
	switch {
	case s.phase >= Stopped:
		status.State, status.WaitsFor = s.phase.State(), ""
	case s.trouble != "":
		status.State, status.WaitsFor, status.Stuck = s.trouble, s.remedy, true
		status.KeepsFailing, status.Outage = s.lastErrorAt.Sub(s.troubleSince) >= lastingTrouble, s.outage
	case s.phase == Starting:
		status.State, status.WaitsFor = monitor.Starting, "its log to be replayed"
	default:
		status.State = cmp.Or(status.State, monitor.Running)
	}
	return status
}
