package scripttest

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/serving/intercept"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
)

// messageLoad reads lines of JSON in place of a subject, a bucket, a database or an added format.
// It is bounded where the real one is.
func (t *testRun) messageLoad(real *operator.Spec) *operator.Spec {
	spec := *real
	spec.Plan = func(ctx context.Context, env *operator.Env, node *operator.Node) error {
		_, _, err := t.planMessages(ctx, env, node)
		return err
	}
	if real.Query != nil {
		spec.Query = func(ctx context.Context, env *operator.Env, node *operator.Node, _ []string) (operator.Query, error) {
			asJSON, datasets, err := t.planMessages(ctx, env, intercept.At(node, node.Path))
			if err != nil {
				return operator.Query{}, err
			}
			sql, err := decoderOf(real, asJSON, false).Query(env.TempFile(), each(datasets))
			return operator.Query{SQL: sql, Schema: asJSON.Output.Schema}, err
		}
	}
	if real.Source != nil {
		spec.Source = func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Source, error) {
			asJSON, datasets, err := t.messages(node)
			if err != nil {
				return nil, operator.Fatal(err)
			}
			return &replay{decoder: decoderOf(real, asJSON, real.Footprint(node).Subjects == nil), datasets: datasets}, nil
		}
	}
	return &spec
}

func decoderOf(spec *operator.Spec, node *operator.Node, fromFile bool) *rowjson.Decoder {
	if spec.Footprint(node).Bucket != "" {
		return rowjson.NewEntryDecoder(node)
	}
	return rowjson.NewDecoder(node, fromFile)
}

// messages gives those of a fixture that a node reads, and the node as the decoder must see it.
func (t *testRun) messages(node *operator.Node) (*operator.Node, [][]rowjson.Message, error) {
	in, asJSON := t.inputs[node.Options[fixtureOption]], intercept.At(node, node.Path)
	delete(asJSON.Options, rowjson.ValueFormat.Name)
	if schema, err := in.schema(); err != nil {
		return nil, nil, err
	} else if schema != "" && !node.Options.Has(rowjson.Schema.Name) {
		asJSON.Options[rowjson.Schema.Name] = schema
	}
	datasets, err := in.datasets()
	if err != nil || in.footprint.Subjects == nil {
		return asJSON, datasets, err
	}
	// A source that is split reads some of the listed subjects only.
	subjects, err := subject.ParseList(strings.Join(in.spec.Footprint(node).Subjects, ","))
	if err != nil {
		return nil, nil, fmt.Errorf("`%s` is no subject, or list of subjects that do not overlap", node.Path)
	}
	for i := range datasets {
		datasets[i] = slices.DeleteFunc(datasets[i], func(message rowjson.Message) bool {
			return !slices.ContainsFunc(subjects, func(pattern string) bool { return subject.Overlap(message.Place, pattern) })
		})
	}
	return asJSON, datasets, nil
}

func (t *testRun) planMessages(ctx context.Context, env *operator.Env, node *operator.Node) (*operator.Node, [][]rowjson.Message, error) {
	asJSON, datasets, err := t.messages(node)
	if err != nil {
		return nil, nil, err
	}
	in := t.inputs[node.Options[fixtureOption]]
	plan := rowjson.Plan
	if in.footprint.Bucket != "" {
		plan = rowjson.PlanEntries
	}
	if err := plan(ctx, env, asJSON, each(datasets)); err != nil {
		return nil, nil, fmt.Errorf("%w; a test may have them in %s", err, in.path(".schema"))
	}
	node.Output.Schema, node.Output.StreamSet = asJSON.Output.Schema, in.spec.StreamSet
	return asJSON, datasets, nil
}

func each(datasets [][]rowjson.Message) iter.Seq2[rowjson.Message, error] {
	return func(yield func(rowjson.Message, error) bool) {
		for _, message := range slices.Concat(datasets...) {
			if !yield(message, nil) {
				return
			}
		}
	}
}

// replay is a source that delivers one dataset in each step, and then ends.
type replay struct {
	decoder   *rowjson.Decoder
	datasets  [][]rowjson.Message
	delivered int
}

func (r *replay) State() any             { return &r.delivered }
func (r *replay) Ready() <-chan struct{} { return nil }

func (r *replay) Read(ctx context.Context, step *operator.Step) error {
	if r.delivered < len(r.datasets) {
		if err := r.decoder.Emit(ctx, step, r.datasets[r.delivered]); err != nil {
			return err
		}
		r.delivered++
	}
	// A join as of now meets a table as each step leaves it, and not only as the last does.
	step.Out.End, step.CaughtUp = r.delivered == len(r.datasets), true
	if !step.Out.End {
		step.WakeAt = step.Now
	}
	return nil
}
