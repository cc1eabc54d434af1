package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/nats/admission"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/planning/planner"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/launch"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/serving/server/sandbox"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/replay"
)

// engine is a locked database, with the only operators that may work on it.
type engine struct {
	db       *sandbox.Database
	env      *operator.Env
	registry operator.Registry
	// printer takes what is printed, unless it is nil.
	printer *printer
	// keep notes a table that the page shows in part. Only an engine with a catalog has it.
	keep func(inFlow bool) result
}

func (u *user) openEngine(ctx context.Context) (*engine, error) {
	db, err := u.Open(ctx, u.server.MemoryLimit)
	if err != nil {
		return nil, err
	}
	e := &engine{db: db, env: db.Env()}
	e.env.Connect = func(_ context.Context, kind string) (any, error) {
		switch kind {
		case "nats":
			return u.server.Conn, nil
		case replay.TablesKind:
			return replay.Tables(u.flowTable), nil
		case admission.Kind:
			return sandbox.NotThrough(u.server.Conn.Core()), nil
		}
		return nil, fmt.Errorf("there is no connection of kind %q", kind)
	}
	registry := slices.Clone(u.server.Registry)
	for i, spec := range registry {
		if spec.Verb == operator.Save && spec.Name == session.PrintFormat {
			registry[i] = e.console(*spec)
		}
	}
	e.registry = db.Registry(registry)
	return e, nil
}

// close leaves what it cannot remove to the next database, which clears up abandoned scratch folders.
func (e *engine) close() { _ = e.db.Close() }

// runPlan takes a rebuild only for a bounded plan, which is new or else refused. So the runner needs no second database.
func (e *engine) runPlan(ctx context.Context, conn *bus.Conn, p *plan.Plan, rebuild *flowstore.RebuildOptions) error {
	runner := &scheduler.Runner{Settings: commitloop.Settings{Env: e.env, DB: e.db.Database, Registry: e.registry, Metrics: monitor.NewMetrics(nil)}}
	runner.Rebuild = rebuild
	defer context.AfterFunc(ctx, runner.Abort)()
	return runner.Run(ctx, conn, p)
}

// workspace is a catalog on an engine. It serves one job at a time.
type workspace struct {
	*engine
	launch.Flows
	user    *user
	session *session.Session
	job     *job

	mu      sync.Mutex
	scratch []string
	results []result
}

func (u *user) openWorkspace(ctx context.Context) (*workspace, error) {
	e, err := u.openEngine(ctx)
	if err != nil {
		return nil, err
	}
	w := &workspace{engine: e, user: u}
	w.Flows = launch.Flows{Env: e.env, Registry: e.registry, Planned: w.start}
	e.env.TempFile, e.keep = w.tempFile, w.keep
	w.session = session.New(session.Config{
		Env: e.env, Registry: e.registry, Flows: w, Jobs: jobList{u}, Guard: u.Sandbox, Version: u.server.Version,
		Variables: map[string]string{"HOME": "/", "OWNER": u.User},
	})
	return w, nil
}

func (w *workspace) tempFile() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.scratch = append(w.scratch, w.db.Scratch.OnDisk())
	return w.scratch[len(w.scratch)-1]
}

// serve lends the workspace to a job. Its scratch files go with it, as the catalog may last for months.
func (w *workspace) serve(j *job) (done func()) {
	w.job, w.printer, w.env.Log, w.Rebuilds = j, j.printer, j.printer.logger(), j.rebuild != nil
	return func() {
		w.job, w.printer, w.env.Log, w.Rebuilds = nil, nil, zerolog.Nop(), false
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, path := range w.scratch {
			_ = os.RemoveAll(path) // at the latest it goes with the database
		}
		w.scratch = nil
	}
}

// Run plans a flow under a name that only this user has.
func (w *workspace) Run(ctx context.Context, flow *catalog.Flow, compiler *catalog.Compiler) error {
	own := *flow
	if !own.Named && planner.Stores(flow) {
		own.Name = w.job.JobName
		if !w.job.named {
			return flow.Saves[0].Fail(errors.New(`a flow needs a name to be found by: set flowName = "…";`))
		}
	}
	own.Name = w.user.Flow(own.Name)
	return w.Flows.Run(ctx, &own, compiler)
}

// start runs a flow that ends, and submits one that does not. One that only prints is left to the
// job, to run once it has given the catalog back.
func (w *workspace) start(ctx context.Context, conn *bus.Conn, p *plan.Plan) error {
	if p.Bounded() {
		if p.Stored { // it stays stored if it is interrupted
			if err := w.user.hasRoomFor(ctx, p.Name); err != nil {
				return err
			}
		}
		return w.runPlan(ctx, conn, p, w.job.rebuild)
	}
	switch {
	case p.ReadsCache():
		return errors.New("a flow over a stream runs apart from your catalog, so it cannot read a cached table or the result of train; " +
			"!uncache the table, or save it and load the files")
	case p.Stored:
		return w.submit(ctx, conn, p)
	}
	encoded, err := json.Marshal(p)
	if err != nil {
		return err
	}
	w.job.live = &plan.Plan{}
	return json.Unmarshal(encoded, w.job.live) // as a worker would get it, without this database's scratch files
}

func (w *workspace) submit(ctx context.Context, conn *bus.Conn, p *plan.Plan) error {
	w.user.submitting.Lock()
	defer w.user.submitting.Unlock()
	if err := w.user.hasRoomFor(ctx, p.Name); err != nil {
		return err
	}
	editor := flowstore.Editor{Conn: conn, Registry: w.registry, Workshops: flowstore.WorkshopsIn(w.db.Database, w.env, w.registry), Log: w.env.Log}
	change, err := editor.Submit(ctx, p, w.job.rebuild)
	if err == nil {
		p.WarnOfPasswords(w.env.Log)
		for _, warning := range change.Warnings {
			w.env.Log.Warn().Msg(warning)
		}
		w.printer.send(event{Submitted: &change})
	}
	return err
}

func (u *user) hasRoomFor(ctx context.Context, flow string) error {
	names, err := u.server.Conn.Flows(ctx)
	others := slices.DeleteFunc(names, func(name string) bool { return placement.OwnerOf(name) != u.User || name == flow })
	if most := u.server.limits.Flows; len(others) >= most {
		return fmt.Errorf("you have as many flows as this server allows, %d; to change one, run the script under its name, "+
			"or else reset one that you no longer need in the console, which deletes its state", most)
	}
	return err
}
