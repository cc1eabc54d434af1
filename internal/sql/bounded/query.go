// Package bounded holds a bounded query as data, so that it can be stored with a flow's plan and
// run by another process.
package bounded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/secret"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Query is a bounded table and everything it depends on.
type Query struct {
	// Parts are in dependency order. The last one is the result.
	Parts  []Part          `json:"parts"`
	Schema operator.Schema `json:"schema"`
}

// Part is one definition: SQL, or a node whose Spec.Query gives the SQL.
type Part struct {
	// Name is the name by which later parts read this one.
	Name string `json:"name"`
	// Inputs names the parts that this one reads.
	Inputs []string       `json:"inputs,omitempty"`
	SQL    string         `json:"sql,omitempty"`
	Node   *operator.Node `json:"node,omitempty"`

	// answer is what Spec.Query said in this process. It may name scratch files, so it is not stored.
	answer *operator.Query
}

// Refresh makes the next Open look at the sources again, and so see new files.
func (q *Query) Refresh() {
	for i := range q.Parts {
		q.Parts[i].answer = nil
	}
}

// Resolve asks for the SQL of each node that this process has not asked about yet.
// A node without an output schema is given one; any other must still fit the one it has.
func (q *Query) Resolve(ctx context.Context, env *operator.Env, registry operator.Registry) error {
	for i, part := range q.Parts {
		if part.Node == nil || part.answer != nil {
			continue
		}
		answer, err := q.ask(ctx, env, registry, part)
		if err != nil {
			return err
		}
		if part.Node.Output.Schema == nil {
			part.Node.Output.Schema = answer.Schema
		} else if answer.SQL, err = fit(answer, part.Node); err != nil {
			return err
		}
		q.Parts[i].answer = &answer
	}
	return nil
}

// ask calls Spec.Query. An operator may read its inputs there and then, so for the length of the
// call each is a view; in the merged query the same name stands for the part.
func (q *Query) ask(ctx context.Context, env *operator.Env, registry operator.Registry, part Part) (answer operator.Query, err error) {
	spec, err := registry.Find(part.Node.Verb, part.Node.Operator)
	if err != nil {
		return answer, err
	}
	if err := secret.CheckOptions(spec, part.Node.Options); err != nil {
		return answer, err
	}
	inputs := q.open(env.DB)
	defer func() { err = errors.Join(err, inputs.Close(ctx)) }()
	views := make([]string, len(part.Inputs))
	for i, input := range part.Inputs {
		if views[i], err = inputs.view(ctx, input); err != nil {
			return answer, inputs.Explain(ctx, err)
		}
	}
	node := *part.Node
	if answer, err = spec.Query(ctx, env, &node, views); err == nil && answer.Schema == nil {
		answer.Schema, err = env.DB.Describe(ctx, answer.SQL)
	}
	if err != nil {
		return answer, inputs.Explain(ctx, err)
	}
	for i, view := range views {
		answer.SQL = fmt.Sprintf("with %s as (from %s) from (%s\n)", view, operator.Ident(part.Inputs[i]), answer.SQL)
	}
	return answer, nil
}

// fit gives a source the columns that the SQL after it was written for.
func fit(answer operator.Query, node *operator.Node) (string, error) {
	planned := node.Output.Schema
	if slices.Equal(answer.Schema, planned) {
		return answer.SQL, nil
	}
	for _, column := range planned {
		if now, _ := answer.Schema.Find(column.Name); now.Type != column.Type {
			return "", fmt.Errorf("table %s no longer has the column %s %s that it had when the flow was planned; "+
				"declare its columns with schema=\"…\", or start the script again", node.Name, column.Name, column.Type.Spark())
		}
	}
	return "select " + planned.List() + " from (" + answer.SQL + "\n)", nil
}

// reads is how often the part names an input.
func (p Part) reads(input string) int { return max(1, strings.Count(p.sql(), operator.Ident(input))) }

func (p Part) sql() string {
	if p.answer != nil {
		return p.answer.SQL
	}
	return p.SQL
}
