package changing

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Changes is the name of the operator by which a script gets a table's changes.
const Changes = "Changes"

var changesSpec = &operator.Spec{
	Verb: operator.Run, Name: Changes,
	Help: "The changes of a table, as an append-only one. Each has `_op`, which is `insert` or `delete`, and the whole row. A step's deletes come first. " +
		"A row of a table that does not change is an insert.",
	// The planner puts a [Changelog] in its place if the table changes.
	Query: func(_ context.Context, _ *operator.Env, node *operator.Node, inputs []string) (operator.Query, error) {
		return BoundedChanges(node.Inputs[0], inputs[0], nil)
	},
}

// BoundedChanges is the changes that make a bounded table: an insert for each row, or with keyCol an upsert for the last of each key.
func BoundedChanges(table operator.Table, relation string, keyCol []string) (operator.Query, error) {
	schema, err := WithOp(table)
	if err != nil {
		return operator.Query{}, err
	}
	op := zset.Insert
	if keyCol != nil {
		key, err := KeyOf(table, "keyCol", keyCol)
		if err != nil {
			return operator.Query{}, err
		}
		op, relation = zset.Upsert, fmt.Sprintf("(select %s, row_number() over () as %s from %s) qualify %[2]s = max(%[2]s) over (partition by %[4]s) order by %[2]s",
			table.Schema.List(), operator.RowColumn, relation, key.List())
	}
	return operator.Query{SQL: fmt.Sprintf("select '%s' as %s, %s from %s", op, zset.OpColumn, table.Schema.List(), relation), Schema: schema}, nil
}

// WithOp is the columns of a table's changes.
func WithOp(table operator.Table) (operator.Schema, error) {
	if _, has := table.Schema.Find(zset.OpColumn); has {
		return nil, fmt.Errorf("table %s has a column %s, and its changes need that name to say what each does; rename the column", table.Name, zset.OpColumn)
	}
	return slices.Concat(operator.Schema{{Name: zset.OpColumn, Type: operator.String}}, table.Schema), nil
}

// Changelog gives the changes of some columns as append-only rows, a step's deletes first, each after its [zset.OpColumn].
type Changelog struct {
	Columns []string `json:"columns"`
	// OnlyRows gives the rows that are inserted, and nothing else.
	OnlyRows bool `json:"onlyRows,omitempty"`
}

// Operator implements [Settings].
func (Changelog) Operator() string { return operator.HiddenPrefix + "changelog" }

type changeLogger struct {
	Changelog
	input
}

func (c Changelog) start(_ *operator.Env, node *operator.Node) stepper {
	return changeLogger{c, inputOf(node, 0, c.Columns)}
}

func spell(op zset.Op) []byte { return packed.AppendText(nil, []byte(op)) }

func (o changeLogger) step(ctx context.Context, s *step) error {
	changes, err := o.changes(ctx, s)
	deleted, inserted := spell(zset.Delete), spell(zset.Insert)
	if o.OnlyRows {
		inserted = nil
	}
	for _, change := range changes {
		if change.Weight < 0 && !o.OnlyRows {
			s.add(-change.Weight, change.Provenance, deleted, change.Row)
		}
	}
	for _, change := range changes {
		if change.Weight > 0 {
			s.add(change.Weight, change.Provenance, inserted, change.Row)
		}
	}
	return err
}
