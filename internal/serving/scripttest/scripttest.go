// Package scripttest runs a script on fixture files in place of its sources, and compares what it
// saves, prints and rejects with expected files.
//
// The script is planned and run as ever. Only the formats at its edges are replaced, and its flows
// keep their logs on a server that has no port.
package scripttest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/localpath"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/launch"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Test is one script with its fixtures.
type Test struct {
	Script string
	// Folder holds input/ and expected/. The default is the script's path with .test for its extension.
	Folder   string
	Registry operator.Registry
	// DB is the test's alone.
	DB        *duck.Database
	Log       zerolog.Logger
	Variables map[string]string
	Version   string
	// Update makes the expected files what the script gives.
	Update bool
}

// testRun is a test at work.
type testRun struct {
	Test
	env *operator.Env
	// scratch stands for the root of the file system, for all that the script writes.
	scratch string
	// written has the real paths of those files and models.
	written []string
	// inputs and outputs are by their names in lower case.
	inputs  map[string]*input
	outputs map[string]*output
	logs    *bus.Conn
	flows   []string
}

// Run runs the script to the end of its fixtures. It writes nothing outside the database's scratch folder.
func (test Test) Run(ctx context.Context, text string) (*Result, error) {
	if test.Folder == "" {
		test.Folder = strings.TrimSuffix(test.Script, filepath.Ext(test.Script)) + ".test"
	}
	t := &testRun{Test: test, env: test.DB.Env(), scratch: test.DB.Scratch.OnDisk(), inputs: map[string]*input{}, outputs: map[string]*output{}}
	t.env.Log = test.Log.Hook(zerolog.HookFunc(dropRejectNotice))
	t.env.Connect = t.connect
	t.Registry = t.substitutes(test.Registry)
	t.outputs[printed] = &output{name: printed, optional: true}
	t.outputs[rejected] = &output{name: rejected, optional: true}

	err := session.New(session.Config{
		Env: t.env, Registry: t.Registry, Variables: test.Variables, Version: test.Version, Substitute: t.substitute,
		Flows: inLockstep{launch.Flows{Env: t.env, Registry: t.Registry, Planned: t.runFlow}},
	}).Run(ctx, test.Script, text)
	if err != nil {
		err = errors.New(strings.ReplaceAll(err.Error(), t.scratch, ""))
	} else {
		err = t.collectRejects(ctx)
	}
	if t.logs != nil {
		err = errors.Join(err, t.logs.Close())
	}
	if err != nil {
		return nil, err
	}
	return t.result()
}

// dropRejectNotice leaves out the advice to look at a server that is gone by then.
func dropRejectNotice(event *zerolog.Event, _ zerolog.Level, message string) {
	if strings.HasPrefix(message, "rejected; see") {
		event.Discard()
	}
}

// connect gives the private server, whatever is asked for.
func (t *testRun) connect(ctx context.Context, _ string) (_ any, err error) {
	if t.logs == nil {
		t.logs, err = bus.Embed(context.WithoutCancel(ctx), bus.ServerOptions{Data: t.DB.Scratch.OnDisk(), Log: t.env.Log})
	}
	return t.logs, err
}

func (t *testRun) runFlow(ctx context.Context, _ *bus.Conn, p *plan.Plan) error {
	if _, err := t.connect(ctx, "nats"); err != nil {
		return err
	}
	p.Stored = true // so that its rejects are kept whole, and not logged
	if !slices.Contains(t.flows, p.Name) {
		t.flows = append(t.flows, p.Name)
	}
	runner := &scheduler.Runner{Settings: commitloop.Settings{Env: t.env, DB: t.DB, Registry: t.Registry, Metrics: monitor.NewMetrics(nil)}}
	// A flow that was stopped in good order would pass for one that had read all its input.
	defer context.AfterFunc(ctx, runner.Abort)()
	return runner.Run(context.WithoutCancel(ctx), t.logs, p)
}

// divert notes that the script writes at a path, and gives the place that it writes instead.
func (t *testRun) divert(path string) (string, error) {
	path = absolute(path)
	t.written = append(t.written, path)
	return filepath.Join(t.scratch, path), os.MkdirAll(t.scratch, 0o700)
}

// diverted is where to read what the script has written at, above or below a path, or "".
func (t *testRun) diverted(path string) string {
	path = absolute(path)
	for _, written := range t.written {
		matches, _ := filepath.Match(path, written)
		if matches || localpath.Overlap(path, written) {
			return filepath.Join(t.scratch, path)
		}
	}
	return ""
}

// absolute has no .. in it, so that it stays below any folder that it is joined to.
func absolute(path string) string {
	path, _ = filepath.Abs(strings.TrimPrefix(path, "file://")) // it fails only without a working folder
	return path
}
