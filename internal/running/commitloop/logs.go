package commitloop

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark/tidemark/internal/nats/outbox"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/monitor"
)

// Logs is the logs of the services of one run of a flow. Its methods are for those who run none of them.
type Logs struct {
	Conn *bus.Conn
	// Flow is the name that the flow is stored under.
	Flow string
	monitor.Run
	// Format is what the logs are written in.
	Format int
}

func (l Logs) of(service *plan.Service) bus.Log {
	log := l.Conn.ServiceLog(l.Flow, service.Name, l.Incarnation)
	log.Format = l.Format
	return log
}

// Create makes the logs of a new incarnation. Each begins with a commit, of its part of the states given.
func (l Logs) Create(ctx context.Context, p *plan.Plan, states *engine.Checkpoint) error {
	var group errgroup.Group
	group.SetLimit(logsAtOnce)
	for _, service := range p.Services {
		group.Go(func() error { return seed(ctx, l.of(service), states.Only(service.Nodes)) })
	}
	err := group.Wait()
	for i := 0; i < len(p.Services) && err != nil; i++ {
		_ = l.of(p.Services[i]).Delete(ctx) // it would count against a quota until the next start sweeps it
	}
	return err
}

func seed(ctx context.Context, log bus.Log, checkpoint *engine.Checkpoint) error {
	if err := log.Create(ctx); err != nil {
		return err
	}
	writer, err := log.Claim(ctx, claim{})
	if err != nil {
		return err
	}
	first := commit{}
	for _, file := range checkpoint.Files() {
		if file.InMemory() {
			first.Segments = carry(first.Segments, file)
			continue
		}
		span, err := writer.AppendFile(ctx, bus.State, file.Path)
		if err != nil {
			return err
		}
		file.First, file.Last = span.First, span.Last
	}
	if first.State, err = msgpack.Marshal(checkpoint); err != nil {
		return err
	}
	_, err = writer.Append(ctx, bus.Commit, first)
	return err
}

// Summary is what a service's last commit says.
type Summary struct {
	Phase Phase
	// State has no files.
	State     *engine.Checkpoint
	EventTime time.Time
	Rejects   int64
}

// Summarize reads a service's log without disturbing its owner. The error is [bus.ErrNoLog] if it is gone.
func (l Logs) Summarize(ctx context.Context, p *plan.Plan, service *plan.Service) (Summary, error) {
	last, err := l.lastCommit(ctx, service)
	if err != nil {
		return Summary{}, err
	}
	var rejected outbox.Outbox
	if last.Outbox != nil {
		err = bus.Unmarshal(last.Outbox, &rejected)
	}
	state, unreadable := last.checkpoint()
	return Summary{last.phase(l.Generation), state, eventTime(p, service, state), int64(rejected.Sent)}, errors.Join(err, unreadable)
}

// Slowest is the least phase of a plan's services, by their logs.
func (l Logs) Slowest(ctx context.Context, p *plan.Plan) (Phase, error) {
	slowest := Ended
	for _, service := range slices.Backward(p.Services) { // the sinks are the last to stop
		last, err := l.lastCommit(ctx, service)
		slowest = min(slowest, last.phase(l.Generation))
		if err != nil || slowest < Stopped {
			return Running, err
		}
	}
	return slowest, nil
}

func (l Logs) lastCommit(ctx context.Context, service *plan.Service) (*commit, error) {
	last := &commit{}
	record, err := l.of(service).Latest(ctx, bus.Commit, bus.Trigger)
	if err != nil || record.Body == nil {
		return last, err
	}
	return last, record.Decode(last)
}
