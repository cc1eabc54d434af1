package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/launch"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services"
	"github.com/tidemark/tidemark/services/replay"
)

// runsScripts completes a command that plans or runs scripts: it gets --set, and a database.
func (a *app) runsScripts(command *cobra.Command) *cobra.Command {
	a.declareSet(command)
	command.PreRunE = func(*cobra.Command, []string) error { return a.openDatabase() }
	return command
}

func (a *app) declareSet(command *cobra.Command) {
	command.Flags().StringArrayVar(&a.assignments, "set", nil, "set a variable, as `NAME=VALUE`; may be repeated")
}

func (a *app) variables() (map[string]string, error) {
	variables := map[string]string{}
	for _, assignment := range a.assignments {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok || name == "" {
			return nil, wrongCallf("--set %s: expected NAME=VALUE", assignment)
		}
		variables[name] = value
	}
	return variables, nil
}

// runScript runs a script in a session of its own. explained is nil, unless the script is only to be explained.
func (a *app) runScript(ctx context.Context, path string, flows session.Flows, explained func(session.Action)) error {
	variables, err := a.variables()
	if err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return wrongCallf("cannot read the script: %w", err)
	}
	config := session.Config{Env: a.env, Registry: a.registry, Variables: variables, Version: version(), Flows: flows, Explained: explained}
	return session.New(config).Run(ctx, path, string(text))
}

// runner runs flows in this process. metrics may be nil.
func (a *app) runner(metrics prometheus.Registerer) *scheduler.Runner {
	runner := &scheduler.Runner{
		Settings:     commitloop.Settings{Env: a.env, DB: a.db, Registry: a.registry, Metrics: monitor.NewMetrics(metrics)},
		DrainTimeout: a.settings.drainTimeout, Open: a.openAnother,
	}
	context.AfterFunc(a.broken, runner.Abort) // a flow cannot drain without its logs
	return runner
}

// flows hands the plan of each of a script's flows to planned.
func (a *app) flows(planned func(context.Context, *bus.Conn, *plan.Plan) error) launch.Flows {
	return launch.Flows{Env: a.env, Registry: a.registry, Rebuilds: a.rebuild != nil, Planned: planned}
}

// editor changes flows, and works in the command's own database.
func (a *app) editor(conn *bus.Conn) flowstore.Editor {
	return flowstore.Editor{Conn: conn, Registry: a.registry, Workshops: flowstore.WorkshopsIn(a.db, a.env, a.registry), Log: a.log}
}

// openAnother opens a database beside the command's own.
func (a *app) openAnother() (*duck.Database, *operator.Env, error) {
	own, err := duck.Open(duck.Config{MemoryLimit: a.settings.memoryLimit})
	if err != nil {
		return nil, nil, err
	}
	env := *a.env
	env.DB, env.TempFile = own.DB, own.Scratch.OnDisk
	return own, &env, nil
}

// connection opens one of the kinds that operators ask for.
func (a *app) connection(ctx context.Context, kind string) (any, error) {
	if kind != "nats" && kind != replay.TablesKind {
		return nil, fmt.Errorf("there is no connection of kind %q", kind)
	}
	conn, err := a.nats(ctx)
	if err != nil || kind == "nats" {
		return conn, err
	}
	reader := a.editor(conn)
	reader.Workshops = (&scheduler.Worker{Open: a.openAnother, Registry: a.registry}).Workshop // a flow may be running in the command's database
	return replay.Tables(reader.Table), nil
}

// allOperators is the built-in operators, and those that the program adds.
func (a *app) allOperators() (operator.Registry, error) {
	registry := services.All()
	for _, added := range a.operators {
		if _, err := registry.Find(added.Verb, added.Name); err == nil {
			return nil, fmt.Errorf("the program adds %s %s, which exists already; give it another name", added.Verb, added.Name)
		}
		registry = append(slices.Clip(registry), added)
	}
	return registry, nil
}

// openDatabase sets the registry, opens DuckDB, and makes the environment that operators see.
func (a *app) openDatabase() (err error) {
	if a.registry, err = a.allOperators(); err != nil {
		return err
	}
	if a.db, err = duck.Open(duck.Config{MemoryLimit: a.settings.memoryLimit}); err != nil {
		if strings.Contains(err.Error(), "memory_limit") {
			err = wrongCallf("--memory-limit %s: expected a size, such as 600MB or 2GB", a.settings.memoryLimit)
		}
		return err
	}
	if a.exits {
		a.closers = append(a.closers, a.db.Scratch.Close) // the process's end frees the database sooner
	} else {
		a.closers = append(a.closers, a.db.Close)
	}
	a.env = a.db.Env()
	a.env.Log, a.env.Stdin, a.env.Stdout = a.log, a.stdin, a.progress.around(a.stdout)
	a.env.Connect = a.connection
	return nil
}
