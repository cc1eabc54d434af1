package changing

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/sums"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Aggregate gives the Keys of each group, and a column for each call. Without keys it always has one row.
type Aggregate struct {
	Keys  []string `json:"keys,omitempty"`
	Calls []Call   `json:"calls,omitempty"`
}

// Call is an aggregate of the column Of, over the rows in which When is not NULL. Either may be "".
type Call struct {
	Function Function `json:"function"`
	Of       string   `json:"of,omitempty"`
	When     string   `json:"when,omitempty"`
	// Distinct takes equal values of a group once.
	Distinct bool   `json:"distinct,omitempty"`
	Order    []Sort `json:"order,omitempty"`
}

// Function is what a [Call] works out. All but Count give NULL for no rows.
type Function string

const (
	// These are those of package sums.
	Count  = Function(sums.Count)
	Sum    = Function(sums.Sum)
	Spread = Function(sums.Spread)
	// Pick gives the value of a row that is first in Order. Over append-only input it is the earliest of those.
	Pick Function = "pick"
	// Last gives the value of the latest row of append-only input.
	Last Function = "last"
)

// Operator implements [Settings].
func (Aggregate) Operator() string { return operator.HiddenPrefix + "changing aggregate" }

type aggregator struct {
	input
	key   *columns
	calls []*call
}

// call has an index of its own if it is distinct, with a count for each value, or picks from changing input, with the sorted rows.
type call struct {
	Call
	sums.Accumulator
	of, when, order *columns
	index           string
	// values and weights are what each change of a step gives it.
	values  [][]byte
	weights []int64
}

func (a Aggregate) start(_ *operator.Env, node *operator.Node) stepper {
	names := [][]string{a.Keys}
	for _, c := range a.Calls {
		names = append(names, optional(c.Of), optional(c.When), sortColumns(c.Order))
	}
	o := &aggregator{input: inputOf(node, 0, names...)}
	o.key = pick(o.schema, a.Keys)
	for i, c := range a.Calls {
		of, _ := o.schema.Find(c.Of)
		o.calls = append(o.calls, &call{
			Call: c, Accumulator: newAccumulator(c.Function, of.Type), index: fmt.Sprint("call ", i),
			of: pick(o.schema, optional(c.Of)), when: pick(o.schema, optional(c.When)), order: pick(o.schema, sortColumns(c.Order)),
		})
	}
	return o
}

var errOverflow = errors.New("a sum of this group has more than 38 digits; the group has no row until that changes")

func (o *aggregator) step(ctx context.Context, s *step) error {
	g, err := o.groups(ctx, s, o.key)
	if err != nil {
		return err
	}
	if !s.Begun && len(o.key.places) == 0 && len(g.keys) == 0 {
		g.keys, g.members = [][]byte{nil}, [][]int{nil}
	}
	if err := o.feed(s, g); err != nil {
		return err
	}
	table := s.Values("groups")
	states, err := stored(table, g.keys)
	if err != nil {
		return err
	}
	var overflows zset.Set
	var state, before, after []byte
	for number, members := range g.members {
		r, key, had := packed.Reader(states[number]), g.keys[number], false
		rows := r.Whole()
		var spelledKey []byte
		if states[number] != nil {
			spelledKey = r.Bytes()
		} else if len(members) > 0 {
			values, _ := o.split(g.changes[members[0]].Row)
			spelledKey = o.key.append(nil, values)
		}
		for _, c := range o.calls {
			c.Load(&r)
		}
		if states[number] != nil {
			before, had = o.row(before[:0], spelledKey)
			s.Held--
		}
		for _, i := range members {
			rows += g.changes[i].Weight
		}
		if err := o.accumulate(s, key, members); err != nil {
			return err
		}
		has := rows > 0 || len(o.key.places) == 0
		if !has {
			table.Delete(key)
		} else {
			s.Held++
			if after, has = o.row(after[:0], spelledKey); !has && (had || states[number] == nil) {
				overflows.Add(zset.Change{Row: append(slices.Clip(spelledKey), 0), Weight: 1})
			}
			state = packed.AppendText(packed.AppendWhole(state[:0], rows), spelledKey)
			for _, c := range o.calls {
				state = c.Save(state)
			}
			table.Put(key, state, operator.All)
		}
		if had && has && bytes.Equal(before, after) {
			continue
		}
		if had {
			s.emit(zset.Change{Row: before, Weight: -1})
		}
		if has {
			s.emit(zset.Change{Row: after, Weight: 1})
		}
	}
	return s.RejectChanges(ctx, append(slices.Clip(o.key.schema), bigInts(groupColumn)...), overflows.Changes(), operator.FailedSQL, func(int) error { return errOverflow })
}

// row appends that of the group which the accumulators have.
func (o *aggregator) row(to, key []byte) (_ []byte, fits bool) {
	to, fits = append(to, key...), true
	for _, c := range o.calls {
		var ok bool
		to, ok = c.Result(to)
		fits = fits && ok
	}
	return to, fits
}

// feed works out what each change gives each call, and keeps the calls' indexes.
func (o *aggregator) feed(s *step, g *groups) error {
	for _, c := range o.calls {
		c.values, c.weights = make([][]byte, len(g.changes)), make([]int64, len(g.changes))
	}
	var arena zset.Arena
	var sorted []byte
	for i, change := range g.changes {
		values, _ := o.split(change.Row)
		for _, c := range o.calls {
			if c.When != "" && packed.IsNull(values[c.when.places[0]]) {
				continue
			}
			if c.weights[i] = change.Weight; c.Of != "" {
				c.values[i] = values[c.of.places[0]]
			}
			if c.Function == Pick || c.Function == Last {
				sorted = appendSorted(c.order.appendSortKey(sorted[:0], values, c.Order), c.values[i])
				c.values[i] = arena.Copy(sorted)
			}
		}
	}
	for _, c := range o.calls {
		switch index := s.Index(c.index); {
		case c.Distinct:
			if err := c.takeOnce(s, index, g); err != nil {
				return err
			}
		case c.Function == Pick && o.changing:
			for i, weight := range c.weights {
				if s.Held += weight; weight != 0 {
					index.Add(g.keys[g.keyOf[i]], c.values[i], weight)
				}
			}
		}
	}
	return nil
}

// takeOnce leaves a call the weight 1 for each value that a group gains, and -1 for each that it loses.
func (c *call) takeOnce(s *step, index zset.Index, g *groups) error {
	var keys zset.Keys
	var firsts []int
	var key []byte
	for i, weight := range c.weights {
		if weight == 0 {
			continue
		}
		key = c.of.layout.AppendKey(append(key[:0], g.keys[g.keyOf[i]]...), 0, c.values[i])
		if number := keys.Number(key); number == len(firsts) {
			firsts = append(firsts, i)
		} else {
			c.weights[firsts[number]], c.weights[i] = c.weights[firsts[number]]+weight, 0
		}
	}
	before, err := counts(index, keys.List)
	for number, i := range firsts {
		index.Add(keys.List[number], nil, c.weights[i])
		c.weights[i] = min(before[number]+c.weights[i], 1) - min(before[number], 1)
		s.Held += c.weights[i]
	}
	return err
}

// accumulate gives the accumulators the changes of their group.
func (o *aggregator) accumulate(s *step, key []byte, members []int) error {
	for _, c := range o.calls {
		for _, i := range members {
			if c.weights[i] != 0 {
				c.Add(c.values[i], c.weights[i])
			}
		}
		if p, ok := c.Accumulator.(*picker); ok && p.lost {
			if err := p.refill(s.Index(c.index), key); err != nil {
				return err
			}
		}
	}
	return nil
}

// refill picks again from the stored rows. None of those that were there before the step comes before the one that was picked,
// and beginning at that passes over those that were deleted.
func (a *picker) refill(index zset.Index, key []byte) error {
	from, _ := splitSorted(a.best)
	a.best = nil
	return index.Seek([][]byte{key}, func(int) []byte { return from }, func(_ int, sorted []byte, weight int64) bool {
		if weight > 0 {
			a.best = slices.Clone(sorted)
		}
		return weight <= 0
	})
}
