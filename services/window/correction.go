package window

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// With a [Grouping.Lateness], a window has two ends in event time. It closes at its own, and goes out. It is final
// that much later. In between its parts are kept, and so is the row that was sent, which a correction deletes as it is.

// counts is the timers that say how many of the rows that were sent become final at a time.
const counts = "counts"

// lessLateness is SQL for the event time at a row's arrival, set back by a lateness.
func lessLateness(lateness int64) string {
	if lateness == 0 {
		return operator.TimeColumn
	}
	return fmt.Sprintf("make_timestamptz(epoch_us(%s) - %d)", operator.TimeColumn, lateness)
}

// results is a relation with a row for each window and key of some parts, or "". It has the columns of by too.
func (g *grouper) results(ctx context.Context, s *operator.Step, parts, window string, by ...string) (string, error) {
	var pieces []string
	err := g.finishGroups(ctx, s, parts, window, by, func(query string) error {
		piece, count, err := s.Materialize(ctx, query)
		if err == nil && count > 0 {
			pieces = append(pieces, piece)
		}
		return err
	})
	return operator.Concat(pieces...), err
}

// replace emits the changes from some rows that were sent to the results in their place. Either may be "".
// end is SQL for a row's end, as the state's Final counts it.
func (g *grouper) replace(ctx context.Context, s *operator.Step, sent, results, end string) error {
	effects, schema := zset.EffectsOf(s), g.node.Output.Schema
	columns := append(slices.Clip(schema), operator.Column{Name: endColumn, Type: operator.BigInt})
	order := commas([]string{endColumn}, idents(g.Keys))
	var changes zset.Set
	var row []byte
	gained := map[int64]int64{}
	for i, rows := range []string{sent, results} {
		if rows == "" {
			continue
		}
		weight, query := int64(2*i-1), fmt.Sprintf("select %s, %s as %s from %s order by %s", schema.List(), end, endColumn, rows, order)
		err := effects.Read(ctx, query, columns, func(values [][]byte) error {
			row = row[:0]
			for _, value := range values[:len(schema)] {
				row = append(row, value...)
			}
			changes.Add(zset.Change{Row: row, Weight: weight})
			end, _ := packed.ReadWhole(values[len(schema)])
			gained[end] += weight
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, change := range changes.Changes() {
		effects.EmitChange(ctx, change)
	}
	for _, end := range slices.Sorted(maps.Keys(gained)) {
		if count := gained[end]; count != 0 {
			effects.Timers(counts).Add(end, binary.AppendVarint(nil, count))
			g.state.Sent += count
		}
	}
	return nil
}

// forget frees the rows of windows that are final, in some tables, and reports how many can still be corrected.
func (g *grouper) forget(s *operator.Step, tables ...operator.Keyed) error {
	for _, table := range tables {
		s.Expire(table, g.state.Final)
	}
	err := zset.EffectsOf(s).Timers(counts).Pop(g.state.Final, func(value []byte) {
		count, _ := binary.Varint(value)
		g.state.Sent -= count
	})
	s.Report.HeldRows = g.state.Sent
	return err
}
