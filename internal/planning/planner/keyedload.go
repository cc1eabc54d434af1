package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/incremental"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// changingLoad makes a changing table of the messages of a load with keyCol or retain.
func (b *builder) changingLoad(ctx context.Context, d *catalog.Definition, messages *vertex) (_ *vertex, err error) {
	if d.Changes == nil || !messages.Output.Unbounded {
		return messages, nil
	}
	schema, upsert := messages.Output.Schema, changing.Upsert{Retain: changing.Retain{For: d.Changes.Retain}}
	if op, ok := schema.Find(zset.OpColumn); ok && d.Changes.Key != nil {
		if op.Type != operator.String {
			return nil, operator.BadOption("schema", "with keyCol, %s says what a row does, and must be a string", op.Name)
		}
		upsert.Op, schema = op.Name, slices.DeleteFunc(slices.Clone(schema), func(c operator.Column) bool { return c == op })
	}
	table := operator.Table{Name: d.Name, Schema: schema}
	for _, name := range d.Changes.Key {
		column, err := table.Column(name)
		if err != nil {
			return nil, &operator.OptionError{Name: "keyCol", Err: err}
		}
		if !slices.Contains(upsert.Key, column.Name) {
			upsert.Key = append(upsert.Key, column.Name)
		}
	}
	if d.Changes.Version != "" {
		column, err := table.Column(d.Changes.Version)
		if err == nil && !packed.Sortable(column.Type) {
			err = errors.New("a version cannot be of the type " + column.Type.Spark())
		}
		if upsert.Version = column.Name; err != nil {
			return nil, &operator.OptionError{Name: "versionCol", Err: err}
		}
	}
	if upsert.For > 0 {
		if messages, upsert.Time, err = b.withMicros(ctx, d, messages); err != nil {
			return nil, err
		}
	}
	settings, key, cost := changing.Settings(upsert), &upsert.Key, incremental.Cost{Does: "the latest row of each " + commas(upsert.Key), Holds: "its rows"}
	if upsert.Key == nil {
		settings, key, cost.Does = upsert.Retain, nil, "the rows of the last "+upsert.For.String()
	}
	v := b.helper(d, "changing", settings.Operator(), messages)
	return v, b.stateful(v, settings, logical.Keyed(schema, logical.Retracts, key), cost)
}

// withMicros adds a column with each row's event time in microseconds, and names it.
func (b *builder) withMicros(ctx context.Context, d *catalog.Definition, input *vertex) (*vertex, string, error) {
	const name = operator.HiddenPrefix + "micros"
	column, err := input.Output.EventTime()
	if err != nil {
		return nil, "", &operator.OptionError{Name: "retain", Err: err}
	}
	time := operator.Ident(column.Name)
	v, err := b.over(ctx, d, "micros", input, fmt.Sprintf("%s, case when isfinite(%s) then %s end as %s", input.Output.Schema.List(), time, scalar.Micros(time), name), "true")
	return v, name, err
}
