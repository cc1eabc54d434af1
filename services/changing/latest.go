package changing

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Latest gives one row for each key whose newest row a step has changed: that row, or the old one if the key has none left.
// A changing output has the weights that [operator.Spec.Deletes] describes. Any other begins with the [zset.OpColumn].
type Latest struct {
	Columns []string `json:"columns"`
	Key     []string `json:"key"`
	// Stateless says that no delete can bring an older row back: no two rows share a key, or none is deleted.
	Stateless bool `json:"stateless,omitempty"`
}

// Operator implements [Settings].
func (Latest) Operator() string { return operator.HiddenPrefix + "latest" }

// KeyOf finds the columns that an option names as the key of a table's changes.
func KeyOf(table operator.Table, option string, names []string) (key operator.Schema, err error) {
	for _, name := range names {
		column, err := table.Column(name)
		if err != nil {
			return nil, &operator.OptionError{Name: option, Err: err}
		}
		if !slices.Contains(key, column) {
			key = append(key, column)
		}
	}
	if key == nil {
		return nil, operator.BadOption(option, "%s must name a column", option)
	}
	return key, nil
}

// latestKeeper has the rows of each key in an index, each after a number that falls, so that the newest comes first.
type latestKeeper struct {
	Latest
	input
	key *columns
}

func (l Latest) start(_ *operator.Env, node *operator.Node) stepper {
	in := inputOf(node, 0, l.Columns)
	return latestKeeper{l, in, pick(in.schema, l.Key)}
}

func (o latestKeeper) step(ctx context.Context, s *step) error {
	g, err := o.groups(ctx, s, o.key)
	if err != nil {
		return err
	}
	before, after := make([][]byte, len(g.keys)), make([]zset.Change, len(g.keys))
	if !o.Stateless {
		if err := o.update(s, g, before, after); err != nil {
			return err
		}
	}
	for i, change := range g.changes {
		if change.Weight > 0 {
			after[g.keyOf[i]] = change
		} else if o.Stateless {
			before[g.keyOf[i]] = change.Row
		}
	}
	deleted := spell(zset.Delete)
	for key, row := range before {
		if row != nil && after[key].Row == nil {
			o.send(s, deleted, zset.Change{Row: row, Weight: -1})
		}
	}
	upserted := spell(zset.Upsert)
	for key, change := range after {
		if change.Weight = 1; change.Row != nil && !bytes.Equal(change.Row, before[key]) {
			o.send(s, upserted, change)
		}
	}
	return nil
}

func (latestKeeper) send(s *step, op []byte, change zset.Change) {
	if s.changing {
		s.emit(change)
	} else {
		s.add(1, change.Provenance, op, change.Row)
	}
}

// update stores the changes. It finds each key's newest row before them, and the newest of those that they leave.
func (o latestKeeper) update(s *step, g *groups, before [][]byte, after []zset.Change) error {
	deletes, left := map[string]int64{}, make([]int64, len(g.keys))
	for i, change := range g.changes {
		if change.Weight < 0 {
			deletes[zset.Text(change.Row)] = -change.Weight
			left[g.keyOf[i]] -= change.Weight
		}
	}
	index := s.Index("rows")
	err := index.Seek(g.keys, nil, func(key int, numbered []byte, _ int64) bool {
		row := numbered[numberBytes:]
		if before[key] == nil {
			before[key] = slices.Clone(row)
		}
		if deletes[string(row)] > 0 {
			deletes[string(row)]--
			left[key]--
			s.Held--
			index.Add(g.keys[key], numbered, -1)
		} else if after[key].Row == nil {
			after[key].Row = slices.Clone(row)
		}
		return left[key] > 0 || after[key].Row == nil
	})
	var numbered []byte
	for i, change := range g.changes {
		for range change.Weight {
			numbered = append(binary.BigEndian.AppendUint64(numbered[:0], ^uint64(s.next())), change.Row...)
			index.Add(g.keys[g.keyOf[i]], numbered, 1)
			s.Held++
		}
	}
	return err
}
