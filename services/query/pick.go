package query

import (
	"context"

	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// pick is RowByRow for SQL that only passes columns of a changing table on. That takes no statement, and cannot fail.
func (o *selection) pick(ctx context.Context, s *operator.Step) error {
	effects := zset.EffectsOf(s)
	isWhole := len(o.Picks) == len(o.node.Inputs[0].Schema)
	for i, place := range o.Picks {
		isWhole = isWhole && i == place
	}
	if isWhole && effects.PassPacked() {
		return nil
	}
	var row []byte
	return effects.ReadInput(ctx, 0, func(values [][]byte, provenance []byte, weight int64) error {
		row = row[:0]
		for _, place := range o.Picks {
			row = append(row, values[place]...)
		}
		effects.EmitChange(ctx, zset.Change{Row: row, Provenance: provenance, Weight: weight})
		return nil
	})
}

func (o *selection) ReadsPacked() bool { return o.Picks != nil || o.Remembers }
