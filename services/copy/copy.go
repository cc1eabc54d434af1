// Package copy has the operators that let several consumers have a table to themselves.
//
// They only pass rows on. The copies are made where the rows are handed out: between services each
// consumer reads the log at its own position, and inside one the engine gives each a table.
package copy

import (
	"context"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Specs declares the operators.
func Specs() []*operator.Spec {
	return []*operator.Spec{{
		Verb: operator.Run, Name: "DatasetCopy", Operator: newPassThrough,
		Help: "Gives each consumer a dataset of its own, which it may edit in place. Marks and variables are kept.",
		Plan: func(_ context.Context, _ *operator.Env, node *operator.Node) error {
			node.Output.Copied = true
			return nil
		},
	}, {
		Verb: operator.Run, Name: "StreamCopy", Operator: newPassThrough,
		Help: "Reads a stream set, such as `stdin` or core `nats`, once, and lets each consumer read it at its own pace.",
	}}
}

type passThrough struct{}

func newPassThrough(context.Context, *operator.Env, *operator.Node) (operator.Operator, error) {
	return passThrough{}, nil
}

func (passThrough) Step(ctx context.Context, s *operator.Step) error { return s.Pass(ctx) }
