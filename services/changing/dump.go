package changing

import (
	"bytes"
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// dumper is a stepper whose state has all of its table; see [zset.Dumper].
type dumper interface {
	dump(context.Context, *step) error
}

// Dump implements [zset.Dumper], for a node of which [HasItsTable] holds.
func (o *instance) Dump(ctx context.Context, s *operator.Step) error {
	return o.stepper.(dumper).dump(ctx, o.begin(ctx, s))
}

// HasItsTable says whether a node is one of these operators, and can give its table from its own state.
func HasItsTable(node *operator.Node) bool {
	var settings struct {
		AsOfNow   bool `json:"asOfNow"`
		Stateless bool `json:"stateless"`
	}
	switch node.Operator {
	case Upsert{}.Operator(), Retain{}.Operator(), Threshold{}.Operator(), Aggregate{}.Operator(), Top{}.Operator(), Set{}.Operator(), Recompute{}.Operator():
		return true
	case Join{}.Operator():
		return node.GetSettings(&settings) == nil && (!settings.AsOfNow || node.Inputs[0].Changing)
	case Latest{}.Operator():
		return node.GetSettings(&settings) == nil && !settings.Stateless
	}
	return false
}

// insert emits one copy of a row.
func (s *step) insert(row []byte) { s.emit(zset.Change{Row: row, Weight: 1}) }

func (upserter) dump(_ context.Context, s *step) error {
	return s.Values("rows").Scan(func(value []byte) {
		if row := readKeyState(value).row; len(row) > 0 {
			s.insert(row)
		}
	})
}

func (retainer) dump(_ context.Context, s *step) error { return s.Timers("rows").Scan(s.insert) }

func (o *aggregator) dump(_ context.Context, s *step) error {
	var row []byte
	return s.Values("groups").Scan(func(state []byte) {
		r := packed.Reader(state)
		r.Whole()
		key, fits := r.Bytes(), false
		for _, c := range o.calls {
			c.Load(&r)
		}
		if row, fits = o.row(row[:0], key); fits {
			s.insert(row)
		}
	})
}

func (o *topper) dump(_ context.Context, s *step) error {
	var leaders []contender
	return s.Values("leaders").Scan(func(value []byte) {
		leaders = leaders[:0]
		for r := packed.Reader(value); len(r) > 0; {
			leaders = append(leaders, contenderOf(r.Bytes()))
		}
		o.send(s, nil, leaders)
	})
}

func (o *setOperator) dump(_ context.Context, s *step) error {
	return s.Values("rows").Scan(func(value []byte) {
		r := packed.Reader(value)
		if copies := o.copies([2]int64{r.Whole(), r.Whole()}); copies > 0 {
			s.emit(zset.Change{Row: r, Weight: copies})
		}
	})
}

func (*recomputer) dump(_ context.Context, s *step) error {
	return s.Index("output").Scan(func(_, row []byte, weight int64) error {
		s.emit(zset.Change{Row: row, Weight: weight})
		return nil
	})
}

func (o latestKeeper) dump(_ context.Context, s *step) error {
	var last []byte
	upserted := spell(zset.Upsert)
	return s.Index("rows").Scan(func(key, numbered []byte, _ int64) error {
		if last == nil || !bytes.Equal(key, last) {
			last = append(make([]byte, 0, len(key)), key...)
			o.send(s, upserted, zset.Change{Row: numbered[numberBytes:], Weight: 1})
		}
		return nil
	})
}

// eachPortion visits the rows of an index as if they arrived, some thousands at a time.
func eachPortion(index zset.Index, visit func(arrivals) error) error {
	const portionRows = 10_000
	var keys zset.Keys
	var rows []joinRow
	flush := func() error {
		a := arrivals{rows: rows, keys: keys.List}
		keys, rows = zset.Keys{}, nil
		return visit(a)
	}
	err := index.Scan(func(key, row []byte, weight int64) error {
		if rows = append(rows, joinRow{zset.Change{Row: keys.Copy(row), Weight: weight}, keys.Number(key)}); len(rows) < portionRows {
			return nil
		}
		return flush()
	})
	if err != nil || rows == nil {
		return err
	}
	return flush()
}

func (*thresholder) dump(_ context.Context, s *step) error {
	return eachPortion(s.Index("rows"), func(a arrivals) error {
		bounds, err := stored(s.Values("bounds"), a.keys)
		for _, sorted := range a.rows {
			if bound := bounds[sorted.key]; bound != nil && bytes.Compare(sorted.Row, bound) >= 0 {
				_, row := splitSorted(sorted.Row)
				s.emit(zset.Change{Row: row, Weight: sorted.Weight})
			}
		}
		return err
	})
}

func (o *joiner) dump(ctx context.Context, s *step) error {
	if o.AsOfNow {
		return zset.Memo{Index: s.Index("results")}.Scan(s.emit)
	}
	send := func(_ int, weight int64, _ []byte, row ...[]byte) { s.emit(s.change(weight, nil, row...)) }
	for side, own := range o.sides {
		err := eachPortion(s.Index(own.rows), func(a arrivals) error {
			if a.side = side; side == 0 && o.Pairs {
				if err := o.dumpPairs(ctx, s, a, send); err != nil {
					return err
				}
			}
			return o.dumpAlone(s, a, send)
		})
		if err != nil {
			return err
		}
		err = s.Index(own.unmatchable).Scan(func(_, row []byte, weight int64) error {
			o.sendAlone(send, -1, side, zset.Change{Row: row, Weight: weight}, false)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *joiner) dumpPairs(ctx context.Context, s *step, a arrivals, send sender) error {
	partners, byKey, err := o.partners(s, a, func(int) bool { return true })
	if err != nil {
		return err
	}
	if o.Condition == "" {
		for i, row := range a.rows {
			for _, partner := range byKey[row.key] {
				o.sendPair(send, a, i, partner)
			}
		}
		return nil
	}
	pairs, err := o.meeting(ctx, s, a, partners, byKey)
	for _, p := range pairs {
		o.sendPair(send, a, p.arrival, partners[p.partner])
	}
	return err
}

func (o *joiner) dumpAlone(s *step, a arrivals, send sender) error {
	if o.Sides[a.side].Alone == "" {
		return nil
	}
	index, keys, place := o.sides[1-a.side].counts, a.keys, func(i int) int { return a.rows[i].key }
	if o.Condition != "" {
		index, keys, place = o.sides[a.side].matches, nil, func(i int) int { return i }
		for _, row := range a.rows {
			keys = append(keys, slices.Concat(a.keys[row.key], row.Row))
		}
	}
	matches, err := counts(s.Index(index), keys)
	for i, row := range a.rows {
		o.sendAlone(send, -1, a.side, row.Change, matches[place(i)] > 0)
	}
	return err
}

// Refit implements [zset.Refitter], for the operators of a load. The others are worked out anew from those.
func (o *instance) Refit(ctx context.Context, s *operator.Step, before operator.Schema) error {
	effects := zset.EffectsOf(s)
	recast := func(rows [][]byte) ([][]byte, error) { return effects.Recast(ctx, rows, before, o.output.Schema) }
	if _, isKeyed := o.stepper.(upserter); !isKeyed {
		return effects.Rewrite("rows", recast)
	}
	return effects.Rewrite("rows", func(values [][]byte) ([][]byte, error) {
		var rows [][]byte
		for _, value := range values {
			if row := readKeyState(value).row; len(row) > 0 {
				rows = append(rows, row)
			}
		}
		rows, err := recast(rows)
		for i, value := range values {
			if state := readKeyState(value); len(state.row) > 0 && err == nil {
				state.row, rows = rows[0], rows[1:]
				values[i] = state.append(nil)
			}
		}
		return values, err
	})
}
