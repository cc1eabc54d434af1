// Package optest tests one source, operator or sink on a real DuckDB, without NATS.
//
//	h := optest.New(t, spec, optest.Config{Inputs: []operator.Table{optest.Table("n int")}})
//	h.Feed("select 1 as n")
//	h.Crash()
//	got := h.Feed("select 2 as n").Rows
package optest

import (
	"os"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Config is the statement under test.
type Config struct {
	Path    string
	Options map[string]string
	Mode    operator.SaveMode
	Inputs  []operator.Table
	// Trigger is the table whose trigger port the operator listens to.
	Trigger *operator.Table
	// Strict is onError="fail".
	Strict bool
	// Prepare may change the environment and the node before it is planned.
	Prepare func(*operator.Env, *operator.Node)
}

// Table is an unbounded table without marks. It panics if the schema is malformed.
func Table(schema string) operator.Table {
	columns, err := operator.ParseSchema(schema)
	if err != nil {
		panic(err)
	}
	return operator.Table{Name: "input", Schema: columns, Unbounded: true}
}

// Harness runs one node, and keeps its state as a flow's log would.
type Harness struct {
	Env *operator.Env
	// Node is the node as it was planned.
	Node *operator.Node
	// Now is the time of each step. The zero time stands for the real one.
	Now time.Time

	t        testing.TB
	db       *duck.Database
	spec     *operator.Spec
	node     *plan.Node
	engine   *engine.Engine
	stored   stored
	datasets map[int]int64
}

// stored is what survives a crash.
type stored struct {
	checkpoint []byte
	// segments has the bytes of each file in Data, and a Path only to say that it had one.
	segments   []segment.File
	intent     *operator.Intent
	intentFile []byte
}

// New checks the options and plans the node. It fails the test if either goes wrong.
func New(t testing.TB, spec *operator.Spec, config Config) *Harness {
	t.Helper()
	h, err := Plan(t, spec, config)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// Plan is New for a test that expects an error.
func Plan(t testing.TB, spec *operator.Spec, config Config) (*Harness, error) {
	t.Helper()
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	h := &Harness{Env: db.Env(), t: t, db: db, spec: spec, datasets: map[int]int64{}}
	t.Cleanup(func() {
		h.Crash()
		h.must(db.Close())
	})
	h.Env.Instance = operator.Instance{Flow: "test", ID: t.Name() + time.Now().String()}
	h.node = &plan.Node{ID: "output", Strict: config.Strict, Node: operator.Node{
		Verb: spec.Verb, Operator: spec.Name, Name: "output", Path: config.Path, Mode: config.Mode, Inputs: config.Inputs, Trigger: config.Trigger,
	}}
	h.Node = &h.node.Node
	for i := range config.Inputs {
		h.node.From = append(h.node.From, inputID(i))
	}
	if config.Trigger != nil {
		h.node.TriggerFrom = triggerID
	}
	if len(config.Inputs) > 0 {
		h.Node.Output = config.Inputs[0]
	}
	h.Node.Output.Name = h.Node.Name
	if h.Node.Options, err = spec.Check(config.Options); err != nil {
		return nil, err
	}
	if config.Prepare != nil {
		config.Prepare(h.Env, h.Node)
	}
	if spec.Plan != nil {
		err = spec.Plan(t.Context(), h.Env, h.Node)
	}
	return h, err
}

// Crash throws the instance away. The next call starts a new one from the last stored step.
func (h *Harness) Crash() {
	if h.engine != nil {
		h.must(h.engine.Close())
		h.engine = nil
	}
}

func (h *Harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *Harness) now() time.Time {
	if h.Now.IsZero() {
		return time.Now()
	}
	return h.Now
}

// start recovers, as a service does: it restores the state, and repeats a stored intent.
func (h *Harness) start() (err error) {
	if h.engine != nil {
		return nil
	}
	checkpoint := &engine.Checkpoint{}
	if h.stored.checkpoint != nil {
		h.must(msgpack.Unmarshal(h.stored.checkpoint, checkpoint))
	}
	for i, file := range checkpoint.Files() {
		if kept := h.stored.segments[i]; kept.InMemory() {
			file.Data = kept.Data
		} else {
			file.Path = h.scratchFile(kept.Data)
		}
	}
	h.Env.Instance.Claim++
	env := *h.Env
	env.Crash = h.Env.CrashPoint // so that a test may set Crash while the instance runs
	h.engine, err = engine.Start(h.t.Context(), engine.Config{
		Env: &env, DB: h.db, Registry: operator.Registry{h.spec}, Now: h.now,
		Nodes: []*plan.Node{h.node}, Exported: map[string]bool{h.node.ID: true},
	}, checkpoint)
	if err != nil || h.stored.intent == nil {
		return err
	}
	intent := *h.stored.intent
	intent.Repeated = true
	if intent.File != "" {
		intent.File = h.scratchFile(h.stored.intentFile)
	}
	return h.publish(intent)
}

func (h *Harness) scratchFile(content []byte) string {
	path := h.db.Scratch.OnDisk()
	h.must(os.WriteFile(path, content, 0o600))
	return path
}

func (h *Harness) publish(intent operator.Intent) error {
	if err := h.engine.Publish(h.t.Context(), h.node.ID, intent); err != nil {
		return err
	}
	if err := h.Env.CrashPoint("published"); err != nil {
		return err
	}
	h.store(nil)
	return nil
}

func (h *Harness) store(intent *operator.Intent) {
	var err error
	h.stored = stored{intent: intent}
	h.stored.checkpoint, err = msgpack.Marshal(h.engine.Checkpoint)
	h.must(err)
	for _, file := range h.engine.Checkpoint.Files() {
		kept := *file
		if !kept.InMemory() {
			kept.Data, err = os.ReadFile(file.Path)
			h.must(err)
		}
		h.stored.segments = append(h.stored.segments, kept)
	}
	if intent != nil && intent.File != "" {
		h.stored.intentFile, err = os.ReadFile(intent.File)
		h.must(err)
	}
}
