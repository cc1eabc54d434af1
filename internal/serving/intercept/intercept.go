// Package intercept stands between an operator and those who call it. The sandbox uses it to check each
// node, tidemark test to point nodes at fixtures, and deploy to note what a script reads.
package intercept

import (
	"context"
	"maps"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Rewrite gives the node that an operator gets in place of the script's, or refuses it. It leaves its argument as it is.
type Rewrite func(*operator.Node) (*operator.Node, error)

// Spec is a copy of an operator in which every function that can reach the outside gets a rewritten node.
func Spec(real *operator.Spec, rewrite Rewrite) *operator.Spec {
	spec := *real
	spec.Source, spec.Operator = constructor(real.Source, rewrite), constructor(real.Operator, rewrite)
	spec.Sink, spec.Function = constructor(real.Sink, rewrite), constructor(real.Function, rewrite)
	if real.Plan != nil {
		spec.Plan = func(ctx context.Context, env *operator.Env, node *operator.Node) error {
			return plan(ctx, env, node, real, rewrite)
		}
	}
	if real.Inherit != nil {
		spec.Inherit = func(ctx context.Context, env *operator.Env, node *operator.Node, stored []operator.Stored) (_ any, err error) {
			if node, err = rewrite(node); err != nil {
				return nil, operator.Fatal(err)
			}
			return real.Inherit(ctx, env, node, stored)
		}
	}
	if real.CheckTarget != nil {
		spec.CheckTarget = func(ctx context.Context, env *operator.Env, node *operator.Node) (err error) {
			if node, err = rewrite(node); err != nil {
				return operator.Fatal(err)
			}
			return real.CheckTarget(ctx, env, node)
		}
	}
	if real.Query != nil {
		spec.Query = func(ctx context.Context, env *operator.Env, node *operator.Node, inputs []string) (_ operator.Query, err error) {
			if node, err = rewrite(node); err != nil {
				return operator.Query{}, err
			}
			return real.Query(ctx, env, node, inputs)
		}
	}
	if real.Write != nil {
		spec.Write = func(ctx context.Context, env *operator.Env, node *operator.Node, query string) (err error) {
			if node, err = rewrite(node); err != nil {
				return err
			}
			return real.Write(ctx, env, node, query)
		}
	}
	return &spec
}

// At is a copy of a node with another path, and options of its own.
func At(node *operator.Node, path string) *operator.Node {
	moved := *node
	moved.Path, moved.Options = path, maps.Clone(node.Options)
	return &moved
}

type build[T any] = func(context.Context, *operator.Env, *operator.Node) (T, error)

func constructor[T any](real build[T], rewrite Rewrite) build[T] {
	if real == nil {
		return nil
	}
	return func(ctx context.Context, env *operator.Env, node *operator.Node) (none T, err error) {
		if node, err = rewrite(node); err != nil {
			return none, operator.Fatal(err)
		}
		return real(ctx, env, node)
	}
}

// plan keeps what the operator works out, but under the path and the options that the script wrote: those are stored.
func plan(ctx context.Context, env *operator.Env, node *operator.Node, real *operator.Spec, rewrite Rewrite) error {
	planned, err := rewrite(node)
	if err != nil {
		return err
	}
	if node.Previous != nil {
		planned.Previous, _ = rewrite(node.Previous) // an edit may be what mends a refused node
	}
	given := maps.Clone(planned.Options)
	err = real.Plan(ctx, env, planned)
	for name, written := range node.Options {
		if given[name] != written {
			planned.Options[name] = written
		}
	}
	planned.Path, planned.Previous = node.Path, node.Previous
	*node = *planned
	return err
}

// Discard stands in for a sink whose rows go nowhere.
type Discard struct{}

// Prepare finds nothing to publish.
func (Discard) Prepare(context.Context, *operator.Step) (operator.Intent, error) {
	return operator.Intent{}, nil
}

// Publish does nothing.
func (Discard) Publish(context.Context, operator.Intent) error { return nil }
