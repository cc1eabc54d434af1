package commitloop

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/retry"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/keyed"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	shortestPause = 20 * time.Millisecond
	// fencedPause lets the rival get a step done, or both would do nothing but recover.
	fencedPause  = 200 * time.Millisecond
	longestPause = 3 * time.Second
	// outagePause is the longest while NATS or another system is away, so that the flow goes on soon after it is back.
	outagePause = 500 * time.Millisecond
	// A flow over bounded input gives up on a service that fails this often without getting on.
	boundedAttempts = 4
)

var (
	// ErrSuperseded says that a later run has taken the flow over.
	ErrSuperseded = errors.New("another run of the flow has taken over")
	// ErrBrokenDatabase says that no service can go on in the flow's database.
	ErrBrokenDatabase = errors.New("DuckDB has failed, and takes no more queries; the flow goes on from its last commit when it is started again")
)

// errOwedDeletes ends an instance whose sink has been as it was before a rebuild, for the deletes that it was owed.
var errOwedDeletes = errors.New("a save has deleted what it had from before, and starts again")

// Service is one service of a running flow. It outlives its instances.
type Service struct {
	*plan.Service
	flow   *Flow
	log    bus.Log
	logger zerolog.Logger
	// rejectLog says little, however much is rejected.
	rejectLog zerolog.Logger
	metrics   *monitor.ServiceMetrics
	nodes     map[string]*plan.Node
	// inputs are the links that the service reads, and outputs those that read it.
	inputs, outputs []*plan.Link
	// exported has the nodes that others read: true for rows, false for triggers alone.
	exported map[string]bool

	// reportedFields has the unknown fields that were logged already.
	reportedFields map[[2]string]bool
	// reports has what each node said in its last step.
	reports         map[string]operator.Report
	rowsIn, rowsOut int64
	// smallSteps counts the steps that are yet to be kept small, after one ran out of memory.
	smallSteps atomic.Int32
	// kept is what the last instance left of its state.
	kept keptState
	health
}

func (f *Flow) newService(planned *plan.Service) *Service {
	s := &Service{
		Service: planned, flow: f, log: f.Logs.of(planned),
		logger:  f.logger.With().Str("service", planned.Name).Logger(),
		metrics: f.Metrics.Service(f.Label(), planned.Name),
		nodes:   map[string]*plan.Node{}, exported: map[string]bool{},
		reportedFields: map[[2]string]bool{}, reports: map[string]operator.Report{},
	}
	s.rejectLog = s.logger.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	for _, id := range planned.Nodes {
		s.nodes[id] = f.Plan.Node(id)
	}
	for _, link := range f.links {
		switch planned {
		case link.To:
			s.inputs = append(s.inputs, link)
		case link.From:
			s.outputs = append(s.outputs, link)
			for _, id := range link.Triggers {
				if _, known := s.exported[id]; !known {
					s.exported[id] = false
				}
			}
			for _, id := range link.Rows {
				s.exported[id] = true
			}
		}
	}
	return s
}

func (s *Service) engineNodes() []*plan.Node {
	nodes := make([]*plan.Node, len(s.Nodes))
	for i, id := range s.Nodes {
		nodes[i] = s.nodes[id]
	}
	return nodes
}

// Supervise runs one instance after another. It returns nil when ctx ends, or an error that a restart cannot help.
func (s *Service) Supervise(ctx context.Context) error {
	defer s.metrics.SetUp(false)
	defer s.kept.drop()
	var lastMessage string
	var lastLogged time.Time
	for failures := 0; ; {
		in := s.newInstance()
		err := in.run(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if errors.Is(err, errOwedDeletes) {
			continue
		}
		if errors.Is(err, keyed.ErrDamaged) || errors.As(err, new(*duckdb.Error)) || errors.As(err, new(*fs.PathError)) {
			s.kept.drop() // a file may be what has failed
		}
		failures++
		if s.relieve(ctx, err) || in.progressed || errors.Is(err, bus.ErrFenced) && in.provenHealthy() {
			failures = 1
		}
		if missing := s.flow.DB.Scratch.Restore(); missing != nil {
			err = operator.Fatal(missing)
		} else if s.flow.DB.Broken(ctx) {
			err = operator.Fatal(fmt.Errorf("%w: %w", ErrBrokenDatabase, err))
		}
		if operator.IsFatal(err) || s.flow.givesUp(err, failures) {
			s.fail(monitor.Failed, err)
			return err
		}
		s.fail(monitor.Restarting, err)
		s.metrics.Restarts.Inc()
		// An edit deletes the logs of drained services that have yet to hear of it.
		expected := s.Phase() >= Stopped && errors.Is(err, bus.ErrNoLog)
		if message := err.Error(); !expected && (message != lastMessage || time.Since(lastLogged) > time.Minute) {
			s.logger.Warn().Err(err).Msg(restartNotice(err))
			lastMessage, lastLogged = message, time.Now()
		}
		if !retry.WaitUpTo(ctx, backoff(err, failures)) {
			return nil
		}
	}
}

// backoff is the pause after that many failures in a row.
func backoff(err error, failures int) time.Duration {
	least, most := shortestPause, longestPause
	switch ofLog := !errors.As(err, new(*engine.Error)); {
	case errors.Is(err, bus.ErrFenced):
		least = fencedPause
	case errors.Is(err, operator.ErrUnreachable), ofLog && !bus.IsFull(err):
		most = outagePause
	}
	return min(least<<min(failures-1, 10), most)
}

func restartNotice(err error) string {
	if bus.IsFull(err) {
		return "paused: NATS has no room; the service goes on once there is"
	}
	return "restarting the service"
}

func (f *Flow) givesUp(err error, failures int) bool {
	return failures >= boundedAttempts && f.Plan.Bounded() && errors.As(err, new(*engine.Error)) && !operator.IsTemporary(err)
}

// lost is the error for a part of a log that is gone.
func (s *Service) lost(what string) error {
	return operator.Fatal(fmt.Errorf("service %s: %s; its stream on NATS was deleted, purged or limited from outside. "+
		"Restore it, or start afresh, %s", s.Name, what, edit.ResetAdvice(s.flow.Plan.Name)))
}
