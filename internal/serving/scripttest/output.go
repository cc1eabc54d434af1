package scripttest

import (
	"context"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/serving/intercept"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// The outputs that no save names.
const (
	printed  = "printed"
	rejected = "rejected"
)

// output is the rows that one save was given.
type output struct {
	name string
	// optional says that it needs no expected file while it has no rows.
	optional bool
	// path is where a save of files writes instead, so that a later load can read them.
	path string
	// keyOption is the save's [operator.Spec.KeyOption].
	keyOption string
	// isLog says that the rows are changes, which are read best in their order.
	isLog bool

	mu     sync.Mutex
	schema operator.Schema
	rows   []row
}

type row struct {
	json string
	// key is not empty where a row takes the place of an earlier one.
	key string
	// deletes says that it only takes its key's row away.
	deletes bool
	// note is shown beside the row in a diff.
	note string
}

// record puts the rows of a relation after the first so many, and returns how many there are then.
func (o *output) record(ctx context.Context, env *operator.Env, node *operator.Node, relation string, after int) (int, error) {
	table, key := node.Inputs[0], "''"
	var keys operator.Schema
	for _, name := range node.Options.List(o.keyOption) {
		column, err := table.Column(name)
		if err != nil {
			return 0, operator.Fatal(&operator.OptionError{Name: o.keyOption, Err: err})
		}
		keys = append(keys, column)
		key = rowjson.Object(keys, env.Zone)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.schema, o.rows = table.Schema, o.rows[:after]
	deletes := "false"
	if table.Changing {
		deletes = operator.WeightColumn + " < 0"
	}
	var r row
	err := env.DB.Each(ctx, "select "+rowjson.Object(table.Schema, env.Zone)+", "+key+", "+deletes+" from "+relation, []any{&r.json, &r.key, &r.deletes}, func() error {
		o.rows = append(o.rows, r)
		return nil
	})
	return len(o.rows), err
}

// final is what the sink would hold in the end, in the order of the rows' text unless they are changes.
func (o *output) final() []row {
	var rows []row
	replaced := map[string]bool{}
	for _, r := range slices.Backward(o.rows) {
		if !r.deletes && (r.key == "" || !replaced[r.key]) {
			rows = append(rows, r)
		}
		replaced[r.key] = true
	}
	if o.isLog {
		slices.Reverse(rows)
	} else {
		slices.SortFunc(rows, func(a, b row) int { return strings.Compare(a.json, b.json) })
	}
	return rows
}

// recordedSave keeps the rows that a format is given. One of files writes them too, in the scratch folder.
func (t *testRun) recordedSave(real *operator.Spec) *operator.Spec {
	// route gives the output of a node, and the node for the real format. Either may be nil.
	route := func(node *operator.Node) (*output, *operator.Node) {
		switch o := t.outputs[node.Options[fixtureOption]]; {
		case o == nil && real.Name == session.PrintFormat:
			return t.outputs[printed], nil
		case o == nil:
			return nil, node
		case real.Extensions != nil:
			return o, intercept.At(node, o.path)
		default:
			return o, nil
		}
	}
	spec := *real
	if real.Plan != nil {
		spec.Plan = func(ctx context.Context, env *operator.Env, node *operator.Node) error {
			if _, moved := route(node); moved != nil {
				return real.Plan(ctx, env, moved)
			}
			if footprint := real.Footprint(node); footprint.Subjects == nil && footprint.Bucket == "" {
				return nil
			}
			// In a dry run, a save to NATS is checked without its server.
			dry := *env
			dry.DryRun = true
			return real.Plan(ctx, &dry, node)
		}
	}
	if real.Write != nil {
		spec.Write = func(ctx context.Context, env *operator.Env, node *operator.Node, query string) (err error) {
			o, moved := route(node)
			if o != nil {
				_, err = o.record(ctx, env, node, "("+query+"\n)", 0)
			}
			if err != nil || moved == nil {
				return err
			}
			return real.Write(ctx, env, moved, query)
		}
	}
	if real.Sink != nil {
		spec.Sink = func(ctx context.Context, env *operator.Env, node *operator.Node) (_ operator.Sink, err error) {
			o, moved := route(node)
			if o == nil {
				return real.Sink(ctx, env, node)
			}
			r := &recorder{Sink: intercept.Discard{}, output: o, env: env, node: node}
			if moved != nil {
				r.Sink, err = real.Sink(ctx, env, moved)
			}
			if stateful, ok := r.Sink.(operator.Stateful); ok {
				r.state.Inner = stateful.State()
			}
			return r, err
		}
	}
	return &spec
}

// recorder records each step's rows on their way to a sink. A step that is repeated replaces its rows.
type recorder struct {
	operator.Sink
	output *output
	env    *operator.Env
	node   *operator.Node
	state  struct {
		Rows  int
		Inner any
	}
}

func (r *recorder) State() any { return &r.state }

func (r *recorder) Prepare(ctx context.Context, step *operator.Step) (_ operator.Intent, err error) {
	if table := r.node.Inputs[0]; !table.Whole {
		r.state.Rows, err = r.output.record(ctx, r.env, r.node, step.In[0].Rows, r.state.Rows)
	} else if rows, _ := step.In[0].Newest(table); rows != "" {
		_, err = r.output.record(ctx, r.env, r.node, rows, 0)
	}
	if err != nil {
		return operator.Intent{}, err
	}
	return r.Sink.Prepare(ctx, step)
}

// reject is the part of a published reject that is the same in every run and every release.
type reject struct {
	Table   string          `json:"table"`
	Reason  operator.Reason `json:"reason"`
	Origin  operator.Origin `json:"origin"`
	Payload string          `json:"payload,omitempty"`
	Binary  string          `json:"payloadBase64,omitempty"`
	Mark    int64           `json:"mark,omitempty"`
	// Error is shown, and not compared.
	Error string `json:"error,omitempty"`
}

func (t *testRun) collectRejects(ctx context.Context) error {
	stored := sync.OnceValue(t.storedObjects)
	for _, flow := range t.flows {
		messages, err := commitloop.StoredRejects(ctx, t.logs, flow, math.MaxUint64)
		if err != nil {
			return err
		}
		for _, message := range messages {
			if err := t.addReject(message.Data, stored()); err != nil {
				return err
			}
		}
	}
	return nil
}

// storedObjects has the messages of one row that JetStream would hold, and that a flow would
// fetch as the payload of that row's reject. One on which two fixtures disagree is empty.
func (t *testRun) storedObjects() map[operator.Origin]string {
	stored := map[operator.Origin]string{}
	for _, in := range t.inputs {
		if in.footprint.Subjects == nil || in.spec.StreamSet {
			continue
		}
		datasets, _ := in.datasets() // a load that was never used may have no fixture
		for _, message := range slices.Concat(datasets...) {
			origin, text := operator.Origin{Subject: message.Place, Sequence: message.Position}, string(message.Data)
			if other, clash := stored[origin]; clash && other != text || !json.Valid(message.Data) || !strings.HasPrefix(strings.TrimSpace(text), "{") {
				text = ""
			}
			stored[origin] = text
		}
	}
	return stored
}

func (t *testRun) addReject(published []byte, stored map[operator.Origin]string) error {
	var r reject
	if err := json.Unmarshal(published, &r); err != nil {
		return err
	}
	if r.Mark == 0 && stored[r.Origin] != "" && r.Reason != operator.Undecodable && r.Reason != operator.WrongType {
		r.Payload = stored[r.Origin]
	}
	// A file goes by a name that does not depend on the working folder.
	if r.Origin.File != "" {
		file, inside := strings.CutPrefix(absolute(r.Origin.File), absolute(t.Folder)+"/")
		r.Origin.File = file
		if !inside {
			r.Origin.File = filepath.Base(file)
		}
	}
	note := r.Error
	r.Error = ""
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(r)
	t.outputs[rejected].rows = append(t.outputs[rejected].rows, row{json: strings.TrimSpace(line.String()), note: note})
	return err
}
