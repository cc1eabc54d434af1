package query

import (
	"bytes"
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// remembering is RowByRow over a changing table, for SQL that may give other rows on a second try.
// It runs over the inserts alone, and a delete takes back what its row once gave.
func (o *selection) remembering(ctx context.Context, s *operator.Step) error {
	effects := zset.EffectsOf(s)
	memo := zset.Memo{Index: effects.Index("results")}
	places := make([]int, len(o.node.Inputs[0].Schema))
	for i := range places {
		places[i] = i
	}
	changes, err := effects.Changes(ctx, 0, places)
	if err != nil {
		return err
	}
	var output zset.Set
	err = memo.Forget(changes, func(c zset.Change) {
		o.state.Held += c.Weight
		output.Add(c)
	})
	if err != nil {
		return err
	}
	inserts, rows, err := o.inserts(ctx, effects, changes)
	if err != nil {
		return err
	}
	results := append(slices.Clip(o.node.Output.Schema), operator.Column{Name: operator.DatasetColumn, Type: operator.BigInt})
	err = o.rowByRow(ctx, s, []operator.Batch{{Rows: rows, Count: int64(len(inserts))}}, func(query string) error {
		var made zset.Set // a query that fails part way must have no effect
		var causes []int64
		err := effects.Read(ctx, query, results, func(values [][]byte) error {
			cause, _ := packed.ReadWhole(values[len(values)-1])
			made.Add(zset.Change{Row: bytes.Join(values[:len(values)-1], nil), Provenance: inserts[cause].Provenance, Weight: 1})
			causes = append(causes, cause)
			return nil
		})
		for i, change := range made.Changes() {
			if err == nil {
				memo.Remember(inserts[causes[i]].Row, o.state.Made+causes[i], change.Row)
				output.Add(change)
				o.state.Held++
			}
		}
		return err
	})
	o.state.Made += int64(len(inserts))
	for _, change := range output.Changes() {
		effects.EmitChange(ctx, change)
	}
	return err
}

// inserts lists each copy of the inserted rows, and gives them as a batch in which a row's dataset is its place in that list.
func (o *selection) inserts(ctx context.Context, effects zset.Effects, changes []zset.Change) (inserts []zset.Change, rows string, _ error) {
	collector := effects.Collect(ctx, slices.Concat(batch.Columns(o.node.Inputs[0]), batch.Stored))
	var hidden []byte
	for _, change := range changes {
		for range change.Weight {
			hidden = packed.AppendWhole(packed.AppendWhole(packed.AppendWhole(hidden[:0], 1), int64(len(inserts))), 0)
			collector.Add(change.Row, hidden, change.Provenance)
			inserts = append(inserts, change)
		}
	}
	rows, err := collector.Relation()
	return inserts, rows, err
}

// Dump implements [zset.Dumper], for a select that remembers.
func (o *selection) Dump(ctx context.Context, s *operator.Step) error {
	effects := zset.EffectsOf(s)
	return zset.Memo{Index: effects.Index("results")}.Scan(func(change zset.Change) { effects.EmitChange(ctx, change) })
}
