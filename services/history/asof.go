package history

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// AsOf joins each left row to the newest right row of its key whose time is not after its own. Of those that tie, that is the last to arrive.
// It gives the Kept columns of the left side, and then those of the right.
type AsOf struct {
	Sides [2]Side `json:"sides"`
	// NullsMatch says of each part of the key that NULL is a value like any other.
	NullsMatch []bool `json:"nullsMatch,omitempty"`
	// Before wants a right row's time to be less than the left one's.
	Before bool `json:"before,omitempty"`
	// Outer sends a left row without a match out too.
	Outer bool `json:"outer,omitempty"`
}

// Side is the columns of one input. The parts of both keys have the same types, and Time is a TIMESTAMPTZ.
type Side struct {
	Time string   `json:"time"`
	Key  []string `json:"key,omitempty"`
	Kept []string `json:"kept,omitempty"`
	// Covered says that each row comes on the other side too, which rejects it if need be.
	Covered bool `json:"covered,omitempty"`
}

// A row of the join is its side, its key, its kept columns, and for a left one its provenance.
const (
	left byte = iota
	right
	// unmatchable is a left row with a NULL in its key.
	unmatchable
)

// asOfJoiner keeps the newest right row of each key that event time has passed.
type asOfJoiner struct {
	AsOf
	inputs   [2]input
	position position
	room     room
}

func newAsOf(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
	o := &asOfJoiner{position: position{Previous: -forever}}
	if err := node.GetSettings(&o.AsOf); err != nil {
		return nil, err
	}
	for side := range o.inputs {
		o.inputs[side] = o.input(byte(side), node.Inputs[side].Schema)
	}
	return o, nil
}

func (o *asOfJoiner) input(side byte, schema operator.Schema) input {
	own, layout := o.Sides[side], packed.LayoutOf(schema)
	key, kept := placesOf(schema, own.Key...), placesOf(schema, own.Kept...)
	var part []byte
	keep := func(to []byte, values [][]byte, provenance []byte) []byte {
		kind := side
		for i, place := range key {
			if !o.NullsMatch[i] && packed.IsNull(values[place]) {
				kind = unmatchable
			}
		}
		if kind == unmatchable && (side == right || !o.Outer) {
			return to
		}
		part = key.appendKey(part[:0], layout, values)
		to = packed.AppendText(append(to, kind), part)
		part = kept.append(part[:0], values)
		if to = packed.AppendText(to, part); side == left {
			to = append(to, provenance...)
		}
		return to
	}
	return input{place: int(side), schema: schema, time: placeOf(schema, own.Time), covered: own.Covered, keep: keep}
}

func (o *asOfJoiner) State() any { return &o.position }

func (*asOfJoiner) ReadsPacked() bool { return true }

func (o *asOfJoiner) Step(ctx context.Context, step *operator.Step) error {
	s := newSorter(step, &o.position, &o.room)
	defer s.done()
	for _, in := range o.inputs {
		if err := s.admit(ctx, in); err != nil {
			return err
		}
	}
	err := s.release(s.eventTime()-1, func(rows []row, _ int64) error { return o.match(ctx, s, rows) })
	if s.Report.HeldRows = s.Early; s.Early > 0 {
		s.Report.Waiting = batch.WaitsFor(s.Out)
	}
	return err
}

// match takes all rows of some times.
func (o *asOfJoiner) match(ctx context.Context, s *sorter, rows []row) error {
	goesFirst := func(r row) int {
		if (s.data[r.data.start] == right) != o.Before {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.time, b.time), goesFirst(a)-goesFirst(b)) })
	var keys zset.Keys
	keyOf := make([]int, len(rows))
	for i, r := range rows {
		record := packed.Reader(s.at(r.data)[1:])
		keyOf[i] = keys.Number(record.Bytes())
	}
	// A stored row keeps its length in front, so that one without columns is there all the same.
	table, newest, changed := s.Values("newest"), make([][]byte, len(keys.List)), make([]bool, len(keys.List))
	if err := table.Get(keys.List, func(key int, value []byte) { newest[key] = keys.Copy(value) }); err != nil {
		return err
	}
	nulls := make([]byte, len(o.Sides[right].Kept))
	var pair []byte
	for i, r := range rows {
		kind, record, key := s.data[r.data.start], packed.Reader(s.at(r.data)[1:]), keyOf[i]
		record.Bytes()
		if kind == right {
			newest[key], changed[key] = record, true
			continue
		}
		pair = append(pair[:0], record.Bytes()...)
		if match := packed.Reader(newest[key]); match != nil && kind == left {
			pair = append(pair, match.Bytes()...)
		} else if o.Outer {
			pair = append(pair, nulls...)
		} else {
			continue
		}
		s.EmitChange(ctx, zset.Change{Row: pair, Provenance: record, Weight: 1})
	}
	for key, isChanged := range changed {
		if isChanged {
			table.Put(keys.List[key], newest[key], operator.All)
		}
	}
	return nil
}
