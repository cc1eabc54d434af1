// Numbering is a whole tidemark with one more operator, which gives rows numbers without gaps or repeats.
//
//	go run . run invoices.byzer
package main

import (
	"context"
	"fmt"

	"github.com/tidemark/tidemark/pkg/cli"
	"github.com/tidemark/tidemark/pkg/operator"
)

func main() { cli.Main(spec) }

var spec = &operator.Spec{
	Verb: operator.Run, Name: "Number",
	Help:    "Numbers the rows from 1, in their order.",
	Options: []operator.Option{{Name: "column", Default: "number", Help: "The name of the new column."}},
	Plan: func(_ context.Context, _ *operator.Env, node *operator.Node) error {
		column := node.Options.Text("column")
		if _, taken := node.Output.Schema.Find(column); taken {
			return operator.BadOption("column", "there is a column %s already; pick another name", column)
		}
		node.Output.Schema = append(node.Output.Schema, operator.Column{Name: column, Type: "BIGINT"})
		return nil
	},
	Operator: func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
		return &numberer{column: node.Options.Text("column")}, nil
	},
}

type numberer struct {
	column string
	last   int64
}

// State is stored in the same commit as the rows of each step, and is put back after a crash.
func (n *numberer) State() any { return &n.last }

func (n *numberer) Step(ctx context.Context, s *operator.Step) error {
	rows, err := s.Emit(ctx, fmt.Sprintf("select *, %s + row_number() over (order by %s) as %s from %s order by %[2]s",
		operator.Varying(n.last), operator.RowColumn, operator.Ident(n.column), s.In[0].Rows))
	n.last += rows
	return err
}
