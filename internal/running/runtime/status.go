package runtime

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/nats/outbox"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/pkg/operator"
)

// answerTime is how long the owners of services have to answer for them.
const answerTime = time.Second

// State is how a flow or a service stands.
type State string

// A flow is Running, Draining, Stopped, Ended or Stuck. A service may be any but Draining and Stuck.
const (
	Starting   State = "starting"
	Running    State = "running"
	Paused     State = "paused"
	Restarting State = "restarting"
	Failed     State = "failed"
	Unowned    State = "unowned"
	Draining   State = "draining"
	Stopped    State = "stopped"
	Ended      State = "ended"
	Stuck      State = "stuck"
)

// FlowStatus is how a stored flow stands.
type FlowStatus struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Submitted says that workers run the flow.
	Submitted bool `json:"submitted"`
	// EditPending says that an edit takes over once the flow has drained, and EditRefused why the last one did not.
	EditPending bool            `json:"editPending,omitempty"`
	EditRefused string          `json:"editRefused,omitempty"`
	Services    []ServiceStatus `json:"services,omitempty"`
}

// ServiceStatus is how one service stands.
type ServiceStatus struct {
	Flow  string `json:"flow"`
	Name  string `json:"name"`
	State State  `json:"state"`
	// Owner is the process that runs the service, or "".
	Owner string `json:"owner"`
	// Lag is the number of messages or files that are known to wait for the service.
	Lag       int64     `json:"lag"`
	EventTime time.Time `json:"eventTime,omitzero"`
	HeldMarks int64     `json:"heldMarks"`
	// RowsIn and RowsOut count since the service came to its owner.
	RowsIn  int64 `json:"rowsIn"`
	RowsOut int64 `json:"rowsOut"`
	// Rejects counts since the flow was first started or last edited.
	Rejects     int64     `json:"rejects"`
	LastError   string    `json:"lastError"`
	LastErrorAt time.Time `json:"lastErrorAt,omitzero"`
	// StaleLookups says why, for each lookup table that goes on with old rows. The first is also the LastError.
	StaleLookups []string `json:"staleLookups,omitempty"`
	// WaitsFor completes "it waits for …", or is "" while the service has work.
	WaitsFor string `json:"waitsFor"`
	// Stuck says that the service will not get on until somebody helps.
	Stuck bool `json:"stuck"`
	// KeepsFailing says that it has been restarting for some seconds, and Outage that this is for want of
	// something outside, which may come back by itself.
	KeepsFailing bool `json:"keepsFailing,omitempty"`
	Outage       bool `json:"outage,omitempty"`
}

// ErrNoFlow is wrapped by the error for a flow that is not stored.
var ErrNoFlow = errors.New("no flow")

// noFlow names the flows that there are.
func noFlow(ctx context.Context, conn *bus.Conn, name string) error {
	stored, _ := conn.Flows(ctx) // they only make the message better
	return fmt.Errorf("%w named %s is stored; %s", ErrNoFlow, name, operator.Suggest(name, slices.DeleteFunc(stored, func(s string) bool { return s == name })))
}

// find reads a flow's record and its plan.
func find(ctx context.Context, conn *bus.Conn, name string) (*storedFlow, *plan.Plan, error) {
	stored, err := readStored(ctx, conn, name)
	if err != nil {
		return nil, nil, err
	} else if stored == nil {
		return nil, nil, noFlow(ctx, conn, name)
	}
	p, err := plan.Decode(stored.Plan)
	return stored, p, err
}

// Status asks the owners of a flow's services how they stand, and reads the logs of those that have none.
func Status(ctx context.Context, conn *bus.Conn, name string) (FlowStatus, error) {
	stored, p, err := find(ctx, conn, name)
	if err != nil {
		return FlowStatus{}, err
	}
	status := FlowStatus{Name: name, Submitted: stored.Submitted, EditPending: stored.Next != nil, EditRefused: stored.Refused}
	answers := ask(ctx, conn, name, stored, len(p.Services))
	for _, service := range p.Services {
		s, owned := answers[service.Name]
		if !owned {
			if s, err = statusFromLog(ctx, conn, stored, p, service); err != nil {
				return status, err
			}
		}
		s.Flow = name
		status.Services = append(status.Services, s)
	}
	status.State = status.overall(stored.draining())
	return status, nil
}

func (f FlowStatus) overall(draining bool) State {
	some := func(holds func(ServiceStatus) bool) bool { return slices.ContainsFunc(f.Services, holds) }
	switch {
	case some(func(s ServiceStatus) bool { return s.Stuck }):
		return Stuck
	case !some(func(s ServiceStatus) bool { return s.State != Ended }):
		return Ended
	case !some(func(s ServiceStatus) bool { return s.State != Ended && s.State != Stopped }):
		return Stopped
	case draining:
		return Draining
	}
	return Running
}

// ask collects answers until that many services of the run have one. Any run counts if it is nil.
func ask(ctx context.Context, conn *bus.Conn, name string, run *storedFlow, services int) map[string]ServiceStatus {
	answers := map[string]ServiceStatus{}
	// An inbox of our own, as a worker need not be allowed to publish to everybody's.
	inbox, err := conn.Core().SubscribeSync(statusSubject(name) + "." + rand.Text())
	if err != nil {
		return answers
	}
	defer func() { _ = inbox.Unsubscribe() }()
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	for err = conn.Core().PublishRequest(statusSubject(name), inbox.Subject, nil); err == nil && len(answers) < services; {
		message, err := inbox.NextMsgWithContext(ctx)
		if err != nil { // time is up, or nobody listens
			break
		}
		var got answer
		if json.Unmarshal(message.Data, &got) == nil && (run == nil || run.isRun(&storedFlow{Incarnation: got.Incarnation, Generation: got.Generation})) {
			for _, status := range got.Services {
				answers[status.Name] = status
			}
		}
	}
	return answers
}

// isServed says whether any process runs some of a flow.
func isServed(ctx context.Context, conn *bus.Conn, name string) bool {
	return len(ask(ctx, conn, name, nil, 1)) > 0
}

func statusFromLog(ctx context.Context, conn *bus.Conn, stored *storedFlow, p *plan.Plan, service *plan.Service) (ServiceStatus, error) {
	status := ServiceStatus{Name: service.Name, State: Unowned, WaitsFor: "a worker", Stuck: true}
	if !stored.Submitted {
		status.WaitsFor = "tidemark run, or tidemark submit and a worker"
	}
	last, err := lastCommit(ctx, conn, stored, p, service)
	if errors.Is(err, bus.ErrNoLog) {
		status.LastError = "its log is gone"
		return status, nil
	} else if err != nil {
		return status, err
	}
	// A pending edit needs a worker even where the flow has drained.
	if phase := last.phase(stored.Generation); phase >= stopped && stored.Next == nil {
		status.State, status.WaitsFor, status.Stuck = phase.state(), "", false
	}
	var rejected outbox.Outbox
	if last.Outbox != nil {
		err = msgpack.Unmarshal(last.Outbox, &rejected)
	}
	checkpoint, unreadable := last.checkpoint()
	status.Rejects, status.EventTime = int64(rejected.Sent), eventTime(p, service, checkpoint)
	return status, errors.Join(err, unreadable)
}

// lastCommit reads a service's log without disturbing its owner.
func lastCommit(ctx context.Context, conn *bus.Conn, stored *storedFlow, p *plan.Plan, service *plan.Service) (*commit, error) {
	last := &commit{}
	record, err := conn.ServiceLog(storeName(p), service.Name, 0, stored.Incarnation).Latest(ctx, bus.Commit, bus.Trigger)
	if err != nil || record.Body == nil {
		return last, err
	}
	return last, record.Decode(last)
}

// storedPhase is the least phase of a flow's services, by their logs.
func storedPhase(ctx context.Context, conn *bus.Conn, stored *storedFlow, p *plan.Plan) (phase, error) {
	slowest := ended
	for _, service := range slices.Backward(p.Services) { // the sinks are the last to stop
		last, err := lastCommit(ctx, conn, stored, p, service)
		if slowest = min(slowest, last.phase(stored.Generation)); err != nil || slowest < stopped {
			return running, err
		}
	}
	return slowest, nil
}
