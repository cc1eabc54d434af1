package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/query"
)

// plain brings a bounded table into the flow. Files stay datasets of their own as far as the SQL
// over them goes row by row; any other query is one dataset.
func (b *builder) plain(ctx context.Context, d *catalog.Definition) (*vertex, error) {
	switch {
	case hasDatasets(d):
		return b.operation(ctx, d)
	case d.Query == nil && d.Spec == nil && d.Rows == nil:
		return b.vertex(ctx, d.Inputs[0])
	case readsSource(d) || hasTime(d):
		top, err := b.vertex(ctx, d.Inputs[0])
		if err != nil {
			return nil, err
		}
		if top.Operator != query.Bounded || len(top.Output.TimeColumns) > 0 {
			if v, err := b.selection(ctx, d, top); !errors.Is(err, errNotRowByRow) {
				return v, err
			}
		}
	}
	v := b.newVertex(d, d.Name, operator.Node{Verb: operator.Load, Operator: query.Bounded})
	lookup, err := b.lookup(ctx, v, d)
	if err != nil {
		return nil, err
	}
	lookup.View, lookup.Refresh = true, 0
	v.Lookups, v.Output.Schema, v.Strict = []plan.Lookup{lookup}, lookup.Query.Schema, strict(d)
	v.Output.TimeColumns = inheritedTime(d, v.Output.Schema)
	v.StateIdentity = plan.BoundedIdentity(lookup.Query)
	return v, v.SetSettings(query.Settings{SQL: "from " + operator.Ident(lookup.Table)})
}

// readsSource says whether a table's top input leads to a format that delivers datasets of its own.
func readsSource(d *catalog.Definition) bool {
	for len(d.Inputs) > 0 {
		d = d.Inputs[0]
	}
	return hasDatasets(d)
}

func hasDatasets(d *catalog.Definition) bool {
	return d.Spec != nil && d.Spec.Source != nil && !d.Spec.PrefersQuery
}

// hasTime says whether a table's top input leads to one with an event time.
func hasTime(d *catalog.Definition) bool {
	return len(d.Inputs) > 0 && (d.Inputs[0].Time != nil || hasTime(d.Inputs[0]))
}

// lookup makes a bounded table readable by a vertex's SQL.
func (b *builder) lookup(ctx context.Context, reader *vertex, d *catalog.Definition) (plan.Lookup, error) {
	merged, err := b.Compiler.Merge(ctx, d)
	if err != nil {
		return plan.Lookup{}, err
	}
	lookup := plan.Lookup{Table: fmt.Sprintf("%s for %s %d", d.Name, reader.ID, len(reader.Lookups)), Query: merged}
	for ancestor := range catalog.Lineage(d) {
		if ancestor.Refresh > 0 {
			lookup.Refresh = min(cmp.Or(lookup.Refresh, ancestor.Refresh), ancestor.Refresh)
		}
	}
	return lookup, nil
}
