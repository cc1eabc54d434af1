package scripttest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/internal/serving/intercept"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
	"github.com/tidemark/tidemark/services/window"
)

// fixtureOption ties a node to its input or output. A node without it is one of the session's own.
const fixtureOption = operator.HiddenPrefix + "test"

// substitutes is a registry in which no format reaches the world outside.
func (t *testRun) substitutes(real operator.Registry) operator.Registry {
	registry := slices.Clone(real)
	for i, spec := range real {
		switch {
		case spec.Name == window.Aggregate:
			registry[i] = finalAggregate(spec)
		case selfContained(spec):
		case spec.Verb == operator.Load && spec.Extensions != nil:
			registry[i] = t.fileLoad(spec)
		case spec.Verb == operator.Load:
			registry[i] = t.messageLoad(spec)
		case spec.Verb == operator.Save:
			registry[i] = t.recordedSave(spec)
		}
	}
	return registry
}

// selfContained says that an operator's rows come from the script alone.
func selfContained(spec *operator.Spec) bool {
	return strings.HasPrefix(spec.Name, operator.HiddenPrefix) || spec.PathKind != 0
}

// substitute gives a load its fixture and a save its expected file, and keeps models out of real folders.
func (t *testRun) substitute(d *catalog.Definition) (err error) {
	node := &d.Node
	switch {
	case selfContained(d.Spec):
		if d.Awaits == "" && d.Unbounded() {
			return errors.New(`a test needs this table to end; give it events="…"`)
		}
	case node.Verb == operator.Load:
		node.Options[fixtureOption] = t.addInput(d)
		disableEnvInLogin(node.Options)
	case node.Verb == operator.Save:
		node.Options[fixtureOption], err = t.addOutput(d)
		disableEnvInLogin(node.Options)
	case node.Path == "":
	case node.Verb == operator.Train:
		node.Path, err = t.divert(node.Path)
	case node.Verb == operator.Predict || node.Verb == operator.Register:
		node.Path = cmp.Or(t.diverted(node.Path), node.Path)
	}
	return err
}

// disableEnvInLogin keeps login options from reading the environment, so that a test needs no secrets. Servers can still be told apart.
func disableEnvInLogin(options operator.Options) {
	for name := range options {
		if name == "url" || name == "user" || name == "creds" || secret.IsName(name) {
			options[name] = strings.ReplaceAll(options[name], "${env.", "{")
		}
	}
}

// addInput gives the loads of one source under one name the same fixture.
func (t *testRun) addInput(d *catalog.Definition) string {
	node, footprint := intercept.At(&d.Node, d.Node.Path), d.Footprint()
	name := freeName(d.Name, func(key string) bool {
		other := t.inputs[key]
		return other != nil && (other.node.Operator != node.Operator || other.node.Path != node.Path ||
			other.node.Options["url"] != node.Options["url"] || other.footprint.DatabaseQuery != footprint.DatabaseQuery)
	})
	key := strings.ToLower(name)
	if t.inputs[key] == nil {
		t.inputs[key] = &input{name: name, folder: t.Folder, spec: d.Spec, node: node, footprint: footprint}
	}
	t.inputs[key].saved = t.diverted(node.Path)
	return key
}

func (t *testRun) addOutput(d *catalog.Definition) (key string, err error) {
	name := freeName(cmp.Or(d.Name, d.Inputs[0].Name), func(key string) bool { return t.outputs[key] != nil })
	o := &output{name: name, keyOption: d.Spec.KeyOption, isLog: strings.EqualFold(d.Node.Options.Text("mode"), "changes")}
	if d.Spec.Extensions != nil && d.Node.Path != "" {
		o.path, err = t.divert(d.Node.Path)
	}
	key = strings.ToLower(name)
	t.outputs[key] = o
	return key, err
}

// freeName makes a file's name of a table's: t, else t.2 and so on.
func freeName(table string, taken func(key string) bool) string {
	name := watermark.Token(table)
	for n := 2; taken(strings.ToLower(name)); n++ {
		name = fmt.Sprintf("%s.%d", watermark.Token(table), n)
	}
	return name
}

// finalAggregate makes a running aggregate give only each key's last row, as the rows before that
// depend on how its input was batched. Windows are left as they are.
func finalAggregate(real *operator.Spec) *operator.Spec {
	spec := *real
	spec.Operator = func(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Operator, error) {
		var grouping window.Grouping
		if err := node.GetSettings(&grouping); err != nil {
			return nil, err
		}
		aggregate, err := real.Operator(ctx, env, node)
		if err != nil || grouping.Fixed != nil || grouping.Gap > 0 {
			return aggregate, err
		}
		return &oneStep{Operator: aggregate}, nil
	}
	return &spec
}

// oneStep hands an operator all its input at once, at the end.
type oneStep struct {
	operator.Operator
	state struct {
		Held int64
		Done bool
	}
}

func (o *oneStep) State() any { return &o.state }

func (o *oneStep) Step(ctx context.Context, s *operator.Step) error {
	const buffer = "input"
	in := &s.In[0]
	if in.End && !o.state.Done {
		in.Rows, in.Count, o.state.Done = operator.Concat(s.Held(buffer, operator.All), in.Rows), in.Count+o.state.Held, true
		return o.Operator.Step(ctx, s)
	}
	s.Out.Datasets, s.Out.Marks = nil, nil
	if in.Count == 0 {
		return nil
	}
	o.state.Held += in.Count
	return s.Hold(ctx, buffer, "0", "from "+in.Rows)
}
