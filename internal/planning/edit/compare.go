package edit

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/join"
)

// SameRows says whether the rows that one node holds have every column that its heir needs.
func SameRows(old, heir *plan.Node) bool {
	holdsOnlyKeys := old.Operator == join.Deduplicate
	return holdsOnlyKeys || slices.EqualFunc(old.Inputs, heir.Inputs, func(held, needed operator.Table) bool {
		return slices.Equal(held.Variables, needed.Variables) &&
			!slices.ContainsFunc(needed.Schema, func(c operator.Column) bool { return !slices.Contains(held.Schema, c) })
	})
}

func sameInputs(a, b *plan.Node) bool {
	return slices.EqualFunc(a.Inputs, b.Inputs, func(x, y operator.Table) bool {
		return slices.Equal(x.Schema, y.Schema) && slices.Equal(x.Variables, y.Variables)
	})
}

// SameShape says whether one plan can go on with the logs of another, rows on their way included.
func SameShape(a, b *plan.Plan) bool {
	return reflect.DeepEqual(a.Services, b.Services) && slices.EqualFunc(a.Nodes, b.Nodes, sameNode)
}

func sameNode(x, y *plan.Node) bool {
	return x.ID == y.ID && sameRole(x, y) && slices.Equal(x.From, y.From) && x.TriggerFrom == y.TriggerFrom && sameInputs(x, y) &&
		slices.Equal(x.Output.Unused, y.Output.Unused)
}

// SameWork says whether two plans differ only in where their statements stand in the script.
func SameWork(a, b *plan.Plan) bool {
	encode := func(p plan.Plan) []byte {
		p.Nodes = slices.Clone(p.Nodes)
		for i, node := range p.Nodes {
			p.Nodes[i] = new(*node)
			p.Nodes[i].At = ""
		}
		encoded, _ := json.Marshal(p) // it is stored as JSON
		return encoded
	}
	return bytes.Equal(encode(*a), encode(*b))
}
