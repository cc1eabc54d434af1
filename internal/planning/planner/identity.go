package planner

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// changesIdentity is that of a vertex which takes or gives changes. A delete must meet the very row that was inserted,
// so beside its own work the identity covers all that is done to rows on their way to it, from where they begin to change.
func (b *builder) changesIdentity(v *vertex, does string) operator.StateIdentity {
	return operator.StateIdentity{Kind: plan.ChangingTable}.With("operator", does).With("plan", b.digest(v))
}

func (b *builder) digest(v *vertex) string {
	if v.digest != "" {
		return v.digest
	}
	// An edit can widen whole numbers as they are stored, and gives a load's rows their new columns.
	columns := slices.Clone(v.Output.Schema)
	for i := range columns {
		columns[i].Type = packed.Stored(columns[i].Type)
	}
	parts := []any{v.Operator, v.Settings, columns, b.Env.Zone.String()}
	if edit.IsLoad(v.Node) {
		var settings changing.Upsert
		_ = v.GetSettings(&settings) // they were just set
		parts = []any{v.Operator, v.Settings, typesOf(v.Inputs[0], append(settings.Key, settings.Version))}
	}
	if v.selection != nil {
		parts = append(parts, v.selection.SQL)
	}
	if len(v.inputs) == 0 { // a bounded table's rows come once, so an edit of it would have no effect
		for _, lookup := range v.Lookups {
			parts = append(parts, lookup.Query.String())
		}
	}
	for _, input := range v.inputs {
		if input.Output.Changing || input.def == v.def && !edit.IsLoad(v.Node) && (input.selection != nil || input.inRegion || !input.Output.Unbounded) {
			parts = append(parts, b.digest(input))
		}
	}
	encoded, _ := json.Marshal(parts) // it is text, and JSON that the planner wrote
	v.digest = fmt.Sprintf("%.8x", sha256.Sum256(encoded))
	return v.digest
}

func typesOf(table operator.Table, names []string) (types []operator.Type) {
	for _, name := range names {
		column, _ := table.Schema.Find(name)
		types = append(types, packed.Stored(column.Type))
	}
	return types
}
