package changing

import (
	"bytes"
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Threshold gives the Kept columns of the left rows that lie beyond the value of the right row with their key.
// The right side has at most one row for a key. When its value moves, only the rows between the two values are read.
type Threshold struct {
	// Keys and Compared have each side's columns, with the same types.
	Keys       [2][]string `json:"keys"`
	NullsMatch []bool      `json:"nullsMatch,omitempty"`
	Compared   [2]string   `json:"compared"`
	// Below wants the left value less than the right, and not greater.
	Below   bool     `json:"below,omitempty"`
	OrEqual bool     `json:"orEqual,omitempty"`
	Kept    []string `json:"kept"`
}

// Operator implements [Settings].
func (Threshold) Operator() string { return operator.HiddenPrefix + "threshold" }

// thresholder sorts so that the rows which pass are the last: those from a bound on.
type thresholder struct {
	Threshold
	inputs         [2]input
	keys, compared [2]*columns
	kept           *columns
}

func (t Threshold) start(_ *operator.Env, node *operator.Node) stepper {
	o := &thresholder{Threshold: t}
	for side, kept := range [2][]string{t.Kept} {
		in := inputOf(node, side, kept, t.Keys[side], t.Compared[side:side+1])
		o.inputs[side], o.keys[side], o.compared[side] = in, pick(in.schema, t.Keys[side]), pick(in.schema, t.Compared[side:side+1])
	}
	o.kept = pick(o.inputs[0].schema, t.Kept)
	return o
}

// noBound is above every sort key.
var noBound = []byte{0xff}

// sortKey appends that of a row's value. ok is false if a NULL keeps the row from any comparison.
func (o *thresholder) sortKey(to []byte, side int, values [][]byte) (_ []byte, ok bool) {
	for part, place := range o.keys[side].places {
		if !o.NullsMatch[part] && packed.IsNull(values[place]) {
			return to, false
		}
	}
	return o.compared[side].appendSortKey(to, values, []Sort{{Order: packed.Order{Descending: o.Below}}}), !packed.IsNull(values[o.compared[side].places[0]])
}

// successor is the least bytes above all that begin with a sort key.
func successor(sortKey []byte) []byte {
	for sortKey[len(sortKey)-1] == 0xff {
		sortKey = sortKey[:len(sortKey)-1]
	}
	sortKey[len(sortKey)-1]++
	return sortKey
}

func (o *thresholder) step(ctx context.Context, s *step) error {
	if err := o.move(ctx, s); err != nil {
		return err
	}
	g, err := o.inputs[0].groups(ctx, s, o.keys[0])
	if err != nil {
		return err
	}
	bounds, err := stored(s.Values("bounds"), g.keys)
	rows := s.Index("rows")
	var sorted, row []byte
	for i, change := range g.changes {
		values, _ := o.inputs[0].split(change.Row)
		var ok bool
		if sorted, ok = o.sortKey(sorted[:0], 0, values); !ok {
			continue
		}
		row = o.kept.append(row[:0], values)
		sorted = appendSorted(sorted, row)
		rows.Add(g.keys[g.keyOf[i]], sorted, change.Weight)
		s.Held += change.Weight
		if bound := bounds[g.keyOf[i]]; bound != nil && bytes.Compare(sorted, bound) >= 0 {
			s.add(change.Weight, change.Provenance, row)
		}
	}
	return err
}

// move gives keys their new bounds, and sends the stored rows that this lets in or shuts out.
func (o *thresholder) move(ctx context.Context, s *step) error {
	g, err := o.inputs[1].groups(ctx, s, o.keys[1])
	if err != nil {
		return err
	}
	table := s.Values("bounds")
	before, err := stored(table, g.keys)
	if err != nil {
		return err
	}
	after := slices.Repeat([][]byte{noBound}, len(g.keys))
	for i, change := range g.changes {
		values, _ := o.inputs[1].split(change.Row)
		if bound, ok := o.sortKey(nil, 1, values); ok && change.Weight > 0 {
			if !o.OrEqual {
				bound = successor(bound)
			}
			after[g.keyOf[i]] = bound
		}
	}
	spans, signs := make([][2][]byte, len(g.keys)), make([]int64, len(g.keys))
	for key, bound := range after {
		if before[key] == nil {
			before[key] = noBound
		}
		if spans[key], signs[key] = [2][]byte{bound, before[key]}, 1; bytes.Compare(bound, before[key]) > 0 {
			spans[key], signs[key] = [2][]byte{before[key], bound}, -1
		}
		if bytes.Equal(bound, noBound) {
			table.Delete(g.keys[key])
		} else {
			table.Put(g.keys[key], bound, operator.All)
		}
	}
	return s.Index("rows").Seek(g.keys, func(key int) []byte { return spans[key][0] }, func(key int, sorted []byte, weight int64) bool {
		if bytes.Compare(sorted, spans[key][1]) >= 0 {
			return false
		}
		_, row := splitSorted(sorted)
		s.output.Add(zset.Change{Row: row, Weight: signs[key] * weight})
		return true
	})
}
