package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/incremental"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// changingLoad makes a changing table of the messages of a load with keyCol or retain, or with a key of its own.
func (b *builder) changingLoad(ctx context.Context, d *catalog.Definition, messages *vertex) (*vertex, error) {
	changes, own := *cmp.Or(d.Changes, &catalog.Changes{}), d.Spec.SourceKey(&d.Node)
	if d.Changes == nil && own.Columns == nil || !messages.Output.Unbounded {
		return messages, nil
	}
	key := changes.Key
	if own.Columns != nil {
		key = own.Columns
	}
	upsert, schema, err := changing.NewUpsert(operator.Table{Name: d.Name, Schema: messages.Output.Schema}, key, changes.Version)
	if err != nil {
		return nil, err
	}
	upsert.For, upsert.OwnOps = changes.Retain, d.Node.Options.Has(zset.EnvelopeOption)
	if upsert.For > 0 {
		if messages, upsert.Time, err = b.withMicros(ctx, d, messages); err != nil {
			return nil, err
		}
	}
	settings, shownKey, cost := changing.Settings(upsert), &upsert.Key, latestRows(upsert.Key)
	if upsert.Key == nil {
		settings, shownKey, cost.Does = upsert.Retain, nil, "the rows of the last "+upsert.For.String()
	} else if own.Hidden {
		schema = slices.DeleteFunc(slices.Clone(schema), func(c operator.Column) bool { return slices.Contains(upsert.Key, c.Name) })
		shownKey, cost.Does = nil, "the latest row of each of its source's keys"
	}
	v := b.helper(d, "changing", settings.Operator(), messages)
	if err := b.stateful(v, settings, logical.Keyed(schema, logical.Retracts, shownKey), cost); err != nil || own.Columns == nil || changes.Key == nil {
		return v, err
	}
	return b.rekeyed(d, v, upsert.Key)
}

func latestRows(key []string) incremental.Cost {
	return incremental.Cost{Does: "the latest row of each " + commas(key), Holds: "its rows"}
}

// rekeyed applies keyCol to a table that has its source's key, by which alone that deletes. Of the rows that are left, the newest of each key counts.
func (b *builder) rekeyed(d *catalog.Definition, table *vertex, own []string) (*vertex, error) {
	withOp, err := changing.WithOp(table.Output)
	if err != nil {
		return nil, err
	}
	upsert, schema, err := changing.NewUpsert(operator.Table{Name: d.Name, Schema: withOp}, d.Changes.Key, "")
	if err != nil || slices.Equal(upsert.Key, own) {
		return table, err
	}
	latest := changing.Latest{Columns: schema.Names(), Key: upsert.Key}
	newest := b.helper(d, "newest", latest.Operator(), table)
	cost := incremental.Cost{Does: "the newest row of each " + commas(upsert.Key), Holds: "its rows"}
	if err := b.stateful(newest, latest, logical.Keyed(withOp, logical.AppendOnly, nil), cost); err != nil {
		return nil, err
	}
	v := b.helper(d, "keyed", upsert.Operator(), newest)
	return v, b.stateful(v, upsert, logical.Keyed(schema, logical.Retracts, &upsert.Key), latestRows(upsert.Key))
}

// withMicros adds a column with each row's event time in microseconds, and names it.
func (b *builder) withMicros(ctx context.Context, d *catalog.Definition, input *vertex) (*vertex, string, error) {
	const name = operator.HiddenPrefix + "micros"
	field, err := input.Output.TimeField()
	if err != nil {
		return nil, "", &operator.OptionError{Name: "retain", Err: err}
	}
	v, err := b.over(ctx, d, "micros", input, fmt.Sprintf("%s, %s as %s", input.Output.Schema.List(), changing.Micros(field), name), "true")
	return v, name, err
}
