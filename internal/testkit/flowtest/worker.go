package flowtest

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Plan plans a script's flow as the successor of the stored one, and does not run it.
func (w *World) Plan(script string) (planned *plan.Plan) {
	w.t.Helper()
	db, env, err := w.open()
	w.Check(err)
	err = w.session(env, func(_ context.Context, _ *bus.Conn, p *plan.Plan) error {
		planned = p
		return nil
	}).Run(w.t.Context(), "flow.byzer", script)
	w.Check(errors.Join(err, db.Close()))
	return planned
}

// Submit stores a script's flow for workers.
func (w *World) Submit(script string) flowstore.Change {
	w.t.Helper()
	change, err := flowstore.Submit(w.t.Context(), w.Conn, w.Registry, w.Plan(script))
	w.Check(err)
	return change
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
	env.Connect = func(context.Context, string) (any, error) { return w.Conn, nil }
	return db, env, nil
}
