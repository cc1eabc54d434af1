package sandbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// pathOptions are the options that name a file or a folder.
var pathOptions = []string{"doneDir", "rejectDir", "creds"}

// Registry wraps operators, so that each call gets a node that has been admitted.
func (d *Database) Registry(all operator.Registry) operator.Registry {
	guarded := make(operator.Registry, len(all))
	for i, spec := range all {
		guarded[i] = gate{d, spec}.wrap()
	}
	return guarded
}

// gate stands before one operator.
type gate struct {
	*Database
	spec *operator.Spec
}

func (g gate) wrap() *operator.Spec {
	spec := *g.spec
	spec.Operator, spec.Sink, spec.Function = guard(g, spec.Operator), guard(g, spec.Sink), guard(g, spec.Function)
	if spec.Source != nil {
		spec.Source = g.source
	}
	if spec.Plan != nil {
		spec.Plan = g.plan
	}
	if spec.Query != nil {
		spec.Query = func(ctx context.Context, env *operator.Env, node *operator.Node, inputs []string) (operator.Query, error) {
			admitted, err := g.admit(node)
			if err != nil {
				return operator.Query{}, err
			}
			return g.spec.Query(ctx, env, admitted, inputs)
		}
	}
	if spec.Write != nil {
		spec.Write = func(ctx context.Context, env *operator.Env, node *operator.Node, query string) error {
			admitted, err := g.admit(node)
			if err != nil {
				return err
			}
			return g.spec.Write(ctx, env, admitted, query)
		}
	}
	return &spec
}

type maker[T any] = func(context.Context, *operator.Env, *operator.Node) (T, error)

func guard[T any](g gate, build maker[T]) maker[T] {
	if build == nil {
		return nil
	}
	return func(ctx context.Context, env *operator.Env, node *operator.Node) (none T, err error) {
		if node, err = g.admit(node); err != nil {
			return none, operator.Fatal(err)
		}
		return build(ctx, env, node)
	}
}

// plan keeps what the operator works out, under the paths that the user wrote.
func (g gate) plan(ctx context.Context, env *operator.Env, node *operator.Node) error {
	admitted, err := g.admit(node)
	if err != nil {
		return err
	}
	if node.Previous != nil {
		admitted.Previous, _ = g.admit(node.Previous) // an edit may be what mends a refused node
	}
	err = g.spec.Plan(ctx, env, admitted)
	admitted.Path, admitted.Previous = node.Path, node.Previous
	for _, name := range pathOptions {
		if node.Options.Has(name) {
			admitted.Options[name] = node.Options[name]
		}
	}
	*node = *admitted
	return err
}

// source admits a watched folder before each look at it, as a link may have been put there since.
func (g gate) source(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
	source, err := guard(g, g.spec.Source)(ctx, env, node)
	if files, ok := source.(statefulSource); ok && node.Options.Bool("watch") {
		return watched{files, g, node}, err
	}
	return source, err
}

type statefulSource interface {
	operator.Source
	operator.Stateful
	operator.Acknowledger
}

type watched struct {
	statefulSource
	gate gate
	node *operator.Node
}

func (w watched) Read(ctx context.Context, step *operator.Step) error {
	if _, err := w.gate.admit(w.node); err != nil {
		return err
	}
	return w.statefulSource.Read(ctx, step)
}

// admit checks all that a node names, and gives a copy of it with real paths.
func (g gate) admit(node *operator.Node) (_ *operator.Node, err error) {
	admitted := *node
	admitted.Options = maps.Clone(node.Options)
	for name, value := range node.Options {
		err = g.sandbox.MayExpand(value)
		if err == nil && slices.Contains(pathOptions, name) {
			admitted.Options[name], err = g.path(node.Options.Text(name))
		}
		if err != nil {
			return nil, operator.BadOption(name, "%w", err)
		}
	}
	switch g.spec.Name {
	case "jetstream", "nats", "kv":
		err = g.sandbox.admitNATS(node)
	case "jdbc":
		err = g.sandbox.admitDatabase(node.Options)
	case "csvStr", "jsonStr", "nexmark", "trigger":
	case "stdin":
		err = errors.New("the server has no standard input; upload a file, or load jsonStr.`variable`")
	default: // any other path counts as a file's, so an added operator is confined too
		if g.spec.Path != "" {
			admitted.Path, err = g.path(node.Path)
		}
		if admitted.Path == g.sandbox.Home && node.Verb == operator.Save {
			err = fmt.Errorf("%s is your whole folder; save to a folder inside it, such as /out", node.Path)
		}
	}
	if err != nil {
		return nil, err
	}
	return &admitted, nil
}

// path lets a session save to the database's own scratch files, as it does to settle a flow's table.
func (g gate) path(path string) (string, error) {
	if folder, name := filepath.Split(path); name != "" && strings.Trim(name, "0123456789") == "" && slices.Contains(g.Scratch.Folders(), filepath.Clean(folder)) {
		return path, nil
	}
	return g.sandbox.Path(path)
}
