package planner

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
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
	parts := []any{v.Operator, v.Settings, v.Output.Schema, b.Env.Zone.String()}
	if v.selection != nil {
		parts = append(parts, v.selection.SQL)
	}
	if len(v.inputs) == 0 { // a bounded table's rows come once, so an edit of it would have no effect
		for _, lookup := range v.Lookups {
			parts = append(parts, lookup.Query.String())
		}
	}
	for _, input := range v.inputs {
		if input.Output.Changing || input.def == v.def && (input.selection != nil || input.inRegion || !input.Output.Unbounded) {
			parts = append(parts, b.digest(input))
		}
	}
	encoded, _ := json.Marshal(parts) // it is text, and JSON that the planner wrote
	v.digest = fmt.Sprintf("%.8x", sha256.Sum256(encoded))
	return v.digest
}
