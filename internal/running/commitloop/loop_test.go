package commitloop_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/wake"
	"github.com/tidemark/tidemark/pkg/operator"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// rig is a source and its reader, each a service on a real NATS and DuckDB. Neither moves unless the test turns it,
// and their clock stands still unless the test advances it.
type rig struct {
	*flowtest.World
	t              *testing.T
	elapsed        atomic.Int64
	source, reader commitloop.Stepper
	tap            *tap
	probe          *probe
}

// tap is a source that gives one row for each value that it is sent, which says whether it has a backlog.
type tap struct {
	ready    chan struct{}
	backlogs []bool
	// rows is how many it gives instead of one.
	rows int
}

func (t *tap) Ready() <-chan struct{} { return t.ready }

func (t *tap) Read(ctx context.Context, s *operator.Step) error {
	if len(t.backlogs) == 0 {
		return nil
	}
	s.Report.Backlog, t.backlogs = t.backlogs[0], t.backlogs[1:]
	_, err := s.Emit(ctx, fmt.Sprintf("select range as n from range(%d)", max(t.rows, 1)))
	return err
}

// probe notes the rows of each step, and asks to be woken a minute after the last of them.
type probe struct {
	steps  []int64
	wakeAt time.Time
}

func (p *probe) Step(_ context.Context, s *operator.Step) error {
	p.steps = append(p.steps, s.In[0].Count)
	if s.In[0].Count > 0 {
		p.wakeAt = s.Now.Add(time.Minute)
	}
	if s.Now.Before(p.wakeAt) {
		s.WakeAt = p.wakeAt
	}
	return nil
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{World: flowtest.New(t), t: t, tap: &tap{ready: make(chan struct{}, 1)}, probe: &probe{}}
	r.Registry = append(r.Registry, &operator.Spec{
		Verb: operator.Load, Name: "tap", Unbounded: func(*operator.Node) bool { return true },
		Plan: func(_ context.Context, _ *operator.Env, node *operator.Node) error {
			node.Output = operator.Table{Schema: operator.Schema{{Name: "n", Type: operator.BigInt}}, Unbounded: true}
			return nil
		},
		Source: func(context.Context, *operator.Env, *operator.Node) (operator.Source, error) { return r.tap, nil },
	}, &operator.Spec{
		Verb: operator.Run, Name: "Probe",
		Operator: func(context.Context, *operator.Env, *operator.Node) (operator.Operator, error) { return r.probe, nil },
	})
	flow := openFlow(t, r.World, "load tap.`` as source; run source as Probe.`` as reader; save append reader as jetstream.`out`;", r.now)
	r.source, r.reader = recoverService(t, flow, 0), recoverService(t, flow, 1)
	// The reader takes the log's first commit, which has no rows.
	r.turn(r.source)
	r.until(r.reader, func() bool { return r.reader.Offered() > 0 })
	r.turn(r.reader)
	r.probe.steps = nil
	return r
}

// openFlow plans a script and makes its logs. None of its services is started.
func openFlow(t *testing.T, w *flowtest.World, script string, now func() time.Time) *commitloop.Flow {
	logs := commitloop.Logs{Conn: w.Conn, Flow: "flow", Run: monitor.Run{Incarnation: "first", Generation: 1}, Format: bus.NewestFormat}
	planned := w.Plan(script)
	w.Check(logs.Create(t.Context(), planned, &engine.Checkpoint{}))
	db, err := duck.Open(duck.Config{})
	w.Check(err)
	t.Cleanup(func() { w.Check(db.Close()) })
	env := db.Env()
	env.Stdout, env.Connect = io.Discard, func(context.Context, string) (any, error) { return w.Conn, nil }
	flow := &commitloop.Flow{
		Settings: commitloop.Settings{Env: env, DB: db, Registry: w.Registry, Metrics: monitor.NewMetrics(nil), Now: now},
		Plan:     planned, Logs: logs, Changed: wake.NewSignal(),
	}
	w.Check(flow.Open(t.Context()))
	t.Cleanup(flow.Close)
	return flow
}

func recoverService(t *testing.T, flow *commitloop.Flow, i int) commitloop.Stepper {
	stepper, err := flow.Add(flow.Plan.Services[i]).Recover(t.Context())
	t.Cleanup(stepper.Close)
	if err != nil {
		t.Fatal(err)
	}
	return stepper
}

func (r *rig) now() time.Time { return epoch.Add(time.Duration(r.elapsed.Load())) }

func (r *rig) advance(by time.Duration) { r.elapsed.Add(int64(by)) }

// turn says how long the loop would then wait at most.
func (r *rig) turn(s commitloop.Stepper) time.Duration {
	r.t.Helper()
	due, err := s.Turn(r.t.Context())
	r.Check(err)
	return due.Sub(r.now())
}

// until takes a loop's wake-ups until something has reached it over NATS.
func (r *rig) until(s commitloop.Stepper, arrived func() bool) {
	r.t.Helper()
	for !arrived() {
		select {
		case <-s.Woken():
		case <-time.After(flowtest.Patience):
			r.t.Fatal("the loop was not woken")
		}
	}
}

// commitRow has the source commit a row, and waits until the reader has it.
func (r *rig) commitRow(backlog bool) {
	r.t.Helper()
	r.tap.backlogs = append(r.tap.backlogs, backlog)
	r.tap.ready <- struct{}{}
	r.turn(r.source)
	r.until(r.reader, func() bool { return backlog && r.reader.Gathering() || !backlog && r.reader.Offered() > 0 })
}

func (r *rig) wantSteps(rows ...int64) {
	r.t.Helper()
	if !slices.Equal(r.probe.steps, rows) {
		r.t.Fatalf("after %s the reader's steps have %v rows, want %v", r.now().Sub(epoch), r.probe.steps, rows)
	}
}

func (r *rig) wantWait(got, want time.Duration) {
	r.t.Helper()
	if got != want {
		r.t.Fatalf("the loop would wait for %s, want %s", got, want)
	}
}

func TestHousekeepingTrimsWhatWasReadOnceASecond(t *testing.T) {
	r := newRig(t)
	wantFiles := func(want int) {
		t.Helper()
		if got := len(r.Read("tidemark.log.flow.source.0.*.data")); got != want {
			t.Fatalf("after %s the log has %d files of rows, want %d", r.now().Sub(epoch), got, want)
		}
	}
	r.tap.rows = 50_000 // few would be inside their commit
	r.commitRow(false)
	r.advance(time.Second)
	r.wantWait(r.turn(r.source), time.Second)
	wantFiles(1) // the reader has not committed it

	r.turn(r.reader)
	r.advance(time.Second)
	r.turn(r.source)
	wantFiles(1) // or has not said so, which it does as it keeps house
	r.turn(r.reader)
	r.until(r.source, r.source.ReadUpToDate)
	r.advance(time.Second - time.Nanosecond)
	r.wantWait(r.turn(r.source), time.Nanosecond)
	wantFiles(1)

	r.advance(time.Nanosecond)
	r.wantWait(r.turn(r.source), time.Second)
	wantFiles(0)
}

func TestAnOperatorIsSteppedAtItsWakeAt(t *testing.T) {
	r := newRig(t)
	r.commitRow(false)
	r.turn(r.reader)
	r.advance(time.Minute - time.Nanosecond)
	r.turn(r.reader)
	r.wantSteps(1)

	r.advance(time.Nanosecond)
	waiting, cancel := context.WithTimeout(t.Context(), flowtest.Patience)
	defer cancel()
	r.Check(r.reader.Wait(waiting))
	r.turn(r.reader)
	r.turn(r.reader)
	r.wantSteps(1, 0)
}

func TestCommitsGatherWhileTheirWriterHasABacklog(t *testing.T) {
	r := newRig(t)
	r.commitRow(true)
	r.wantWait(r.turn(r.reader), 400*time.Millisecond)
	r.advance(399 * time.Millisecond)
	r.wantWait(r.turn(r.reader), time.Millisecond)
	r.wantSteps()
	r.advance(time.Millisecond)
	r.wantWait(r.turn(r.reader), 600*time.Millisecond)
	r.wantSteps(1)

	// The end of the backlog ends the wait.
	r.commitRow(true)
	r.turn(r.reader)
	r.commitRow(false)
	r.turn(r.reader)
	r.wantSteps(1, 2)
}
