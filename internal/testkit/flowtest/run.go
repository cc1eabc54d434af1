package flowtest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/launch"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/replay"
)

// Option changes a run before it starts.
type Option func(*scheduler.Runner)

// Run is a script at work, as under tidemark run.
type Run struct {
	Runner *scheduler.Runner

	world *World
	out   buffer
	stop  context.CancelFunc
	done  chan struct{}
	err   error
}

// Once runs a script on what is there now, and returns the lines of JSON that it printed.
func (w *World) Once(script string, options ...Option) []string {
	w.t.Helper()
	printed, err := w.Try(script, options...)
	w.Check(err)
	return printed
}

// Try is Once for a script that may fail.
func (w *World) Try(script string, options ...Option) ([]string, error) {
	w.t.Helper()
	r := w.Start(script, append(options, func(r *scheduler.Runner) { r.Env.Once = true })...)
	err := r.Wait()
	return r.Printed(), err
}

// Fails checks that a script fails with each phrase in its error.
func (w *World) Fails(script string, phrases ...string) {
	w.t.Helper()
	_, err := w.Try(script)
	w.WantError(err, phrases...)
}

// WantError checks that an error has each phrase in it.
func (w *World) WantError(err error, phrases ...string) {
	w.t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			w.t.Fatalf("got the error %v, want one with %q", err, phrase)
		}
	}
}

// Start runs a script until it ends or is stopped, at the latest with the test.
func (w *World) Start(script string, options ...Option) *Run {
	w.t.Helper()
	db, env, err := w.open()
	w.Check(err)
	ctx, stop := context.WithCancel(context.Background())
	r := &Run{world: w, stop: stop, done: make(chan struct{})}
	env.Stdout = &r.out
	r.Runner = &scheduler.Runner{Settings: commitloop.Settings{Env: env, DB: db, Registry: w.Registry, Metrics: monitor.NewMetrics(nil)}, DrainTimeout: Patience, Open: w.open}
	for _, option := range options {
		option(r.Runner)
	}
	go func() {
		defer close(r.done)
		r.err = w.session(env, r.Runner.Rebuild != nil, func(ctx context.Context, _ *bus.Conn, p *plan.Plan) error {
			return r.Runner.Run(ctx, w.Conn, p)
		}).Run(ctx, "flow.byzer", script)
		r.err = errors.Join(r.err, db.Close())
	}()
	w.t.Cleanup(func() { _ = r.Kill() })
	return r
}

func (w *World) logger() zerolog.Logger { return zerolog.New(&w.log).Level(zerolog.InfoLevel) }

func (w *World) session(env *operator.Env, rebuilds bool, planned func(context.Context, *bus.Conn, *plan.Plan) error) *session.Session {
	return session.New(session.Config{
		Env: env, Registry: w.Registry, Variables: map[string]string{"dir": w.Dir},
		Flows: launch.Flows{Env: env, Registry: w.Registry, Rebuilds: rebuilds, Planned: planned},
	})
}

// Ready waits until every service is at work.
func (r *Run) Ready() *Run {
	r.world.t.Helper()
	r.world.Eventually("the flow to start", func() bool {
		if r.Ended() {
			r.world.t.Fatalf("the script has ended: %v", r.err)
		}
		return r.Runner.Ready()
	})
	return r
}

// Ended says whether the script has ended.
func (r *Run) Ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// Wait returns the script's error, once it has ended.
func (r *Run) Wait() error {
	r.world.t.Helper()
	select {
	case <-r.done:
	case <-time.After(Patience):
		r.world.t.Fatal("waited in vain for the script to end")
	}
	return r.err
}

// Stop does what SIGTERM does, and fails the test unless the flow stops in good order.
func (r *Run) Stop() {
	r.world.t.Helper()
	r.stop()
	r.world.Check(r.Wait())
}

// Kill ends the flow wherever it is, without draining, and returns the script's error.
func (r *Run) Kill() error {
	r.world.t.Helper()
	r.Runner.Abort()
	r.stop()
	return r.Wait()
}

// Printed is the lines that the script has printed so far.
func (r *Run) Printed() []string {
	return strings.FieldsFunc(r.out.String(), func(c rune) bool { return c == '\n' })
}

// buffer may be written and read at once.
type buffer struct {
	mu      sync.Mutex
	content bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.content.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.content.String()
}

// Plan plans a script's flow as the successor of the stored one, and does not run it.
func (w *World) Plan(script string) *plan.Plan { w.t.Helper(); return w.plan(script, false) }

func (w *World) plan(script string, rebuilds bool) (planned *plan.Plan) {
	w.t.Helper()
	db, env, err := w.open()
	w.Check(err)
	err = w.session(env, rebuilds, func(_ context.Context, _ *bus.Conn, p *plan.Plan) error {
		planned = p
		return nil
	}).Run(w.t.Context(), "flow.byzer", script)
	w.Check(errors.Join(err, db.Close()))
	return planned
}

// Submit stores a script's flow for workers.
func (w *World) Submit(script string) flowstore.Change {
	w.t.Helper()
	change, err := w.Editor().Submit(w.t.Context(), w.Plan(script), nil)
	w.Check(err)
	return change
}

// SubmitRebuild is Submit with --rebuild, for one that may be refused.
func (w *World) SubmitRebuild(script string, options flowstore.RebuildOptions) (flowstore.Change, error) {
	w.t.Helper()
	return w.Editor().Submit(w.t.Context(), w.plan(script, true), &options)
}

// Rebuild is --rebuild.
func Rebuild(options flowstore.RebuildOptions) Option {
	return func(r *scheduler.Runner) { r.Rebuild = &options }
}

// Retry is tidemark retry, for the flow called flow.
func (w *World) Retry(reason operator.Reason) []flowstore.Retried {
	w.t.Helper()
	found, err := w.Editor().Retry(w.t.Context(), "flow", reason, false)
	w.Check(err)
	return found
}

// Editor changes the world's flows.
func (w *World) Editor() flowstore.Editor {
	worker := &scheduler.Worker{Open: w.open, Registry: w.Registry}
	return flowstore.Editor{Conn: w.Conn, Registry: w.Registry, Workshops: worker.Workshop, Log: w.logger()}
}

// Status is how the flow called flow stands.
func (w *World) Status() monitor.FlowStatus {
	w.t.Helper()
	status, err := flowstore.Status(w.t.Context(), w.Conn, "flow")
	w.Check(err)
	return status
}

// Work starts a worker. stop does what SIGTERM does, and is called at the latest with the test's end.
func (w *World) Work(offer placement.Offer, options ...Option) (stop func()) {
	settings := scheduler.Runner{Settings: commitloop.Settings{Metrics: monitor.NewMetrics(nil)}}
	for _, option := range options {
		option(&settings)
	}
	worker := &scheduler.Worker{
		Conn: w.Conn, Open: w.open, Log: w.logger(), Registry: w.Registry, Metrics: settings.Metrics,
		Offer: offer, Budget: settings.Budget, Faults: settings.Faults,
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := worker.Run(ctx); err != nil {
			w.t.Error(err)
		}
	}()
	stop = func() { cancel(); <-done }
	w.t.Cleanup(stop)
	return stop
}

func (w *World) open() (*duck.Database, *operator.Env, error) {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		return nil, nil, err
	}
	env := db.Env()
	env.Log, env.Stdin, env.Stdout = w.logger(), strings.NewReader(""), io.Discard
	env.Connect = func(_ context.Context, kind string) (any, error) {
		if kind == replay.TablesKind {
			return replay.Tables(w.Editor().Table), nil
		}
		return w.Conn, nil
	}
	return db, env, nil
}
