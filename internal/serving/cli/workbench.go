package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/launch"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services"
)

// workbench is what a command needs to run a script: the operators, a database, and the environment around it.
type workbench struct {
	app      *app
	registry operator.Registry
	db       *duck.Database
	env      *operator.Env
}

func (a *app) workbench() (w workbench, err error) {
	w.app = a
	if w.registry, err = a.registry(); err != nil {
		return w, err
	}
	w.db, w.env, err = a.database()
	return w, err
}

// runner runs flows in this process. metrics may be nil.
func (w workbench) runner(metrics prometheus.Registerer) *scheduler.Runner {
	runner := &scheduler.Runner{Settings: commitloop.Settings{Env: w.env, DB: w.db, Registry: w.registry, Metrics: monitor.NewMetrics(metrics)}, DrainTimeout: w.app.settings.drainTimeout}
	context.AfterFunc(w.app.broken, runner.Abort) // a flow cannot drain without its logs
	return runner
}

// flows hands the plan of each of a script's flows to planned.
func (w workbench) flows(planned func(context.Context, *bus.Conn, *plan.Plan) error) launch.Flows {
	return launch.Flows{Env: w.env, Registry: w.registry, Planned: planned}
}

// flowsOn runs each of a script's flows with the runner.
func (w workbench) flowsOn(runner *scheduler.Runner) launch.Flows {
	return w.flows(func(ctx context.Context, conn *bus.Conn, p *plan.Plan) (err error) {
		// A flow that stores nothing starts no server for its triggers, but announces them where there is one.
		if a := w.app; conn == nil && (a.settings.nats.URL != "" && p.HasMarks() || a.conn != nil) {
			if conn, err = a.nats(ctx); err != nil {
				return err
			}
		}
		return runner.Run(ctx, conn, p)
	})
}

// registry is the built-in operators, and those that the program adds.
func (a *app) registry() (operator.Registry, error) {
	registry := services.All()
	for _, added := range a.operators {
		if _, err := registry.Find(added.Verb, added.Name); err == nil {
			return nil, fmt.Errorf("the program adds %s %s, which exists already; give it another name", added.Verb, added.Name)
		}
		registry = append(slices.Clip(registry), added)
	}
	return registry, nil
}

// database opens DuckDB, and the environment that operators see.
func (a *app) database() (*duck.Database, *operator.Env, error) {
	db, err := duck.Open(duck.Config{MemoryLimit: a.settings.memoryLimit})
	if err != nil {
		if strings.Contains(err.Error(), "memory_limit") {
			err = wrongCallf("--memory-limit %s: expected a size, such as 600MB or 2GB", a.settings.memoryLimit)
		}
		return nil, nil, err
	}
	if a.exits {
		a.closers = append(a.closers, db.Scratch.Close) // the process's end frees the database sooner
	} else {
		a.closers = append(a.closers, db.Close)
	}
	env := db.Env()
	env.Log, env.Stdin, env.Stdout = a.log, a.stdin, a.progress.around(a.stdout)
	env.Connect = func(ctx context.Context, kind string) (any, error) {
		if kind != "nats" {
			return nil, fmt.Errorf("there is no connection of kind %q", kind)
		}
		return a.nats(ctx)
	}
	return db, env, nil
}
