package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/keyed"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Refit gives the rows that a node holds the columns that its inputs have gained since they were as in before, as NULL.
// Only the operator knows what it makes of a column. So types are widened to those that stores, if it is set, makes of the first
// input's rows; or else later, by the first query that stores wider ones. It says whether it has found rows of the inputs.
func (e *Engine) Refit(ctx context.Context, node *plan.Node, state *NodeState, before []operator.Table, stores func(rows string) string) (found bool, err error) {
	s := e.maintenance(node, state)
	defer func() { err = errors.Join(err, e.leave(state)) }()
	state.Widens = true
	var offered operator.Schema
	if stores != nil {
		if offered, err = e.describe(ctx, stores("("+withHidden(batch.Columns(node.Inputs[0])).Empty()+")")); err != nil {
			return false, err
		}
	}
	// Each of the state's parts that has all columns of an input is taken to hold its rows.
	refitted := func(stored operator.Schema) (kept, all operator.Schema) {
		kept, all = stored, stored
		for i, old := range before {
			if slices.ContainsFunc(old.Schema, func(c operator.Column) bool { return !slices.Contains(stored.Names(), c.Name) }) {
				continue
			}
			found = true
			for _, column := range s.node.Inputs[i].Schema {
				if _, had := old.Schema.Find(column.Name); !had {
					isStale := func(c operator.Column) bool { return strings.EqualFold(c.Name, column.Name) } // an earlier edit has dropped it
					kept, all = slices.DeleteFunc(slices.Clone(kept), isStale), slices.Insert(slices.DeleteFunc(slices.Clone(all), isStale), 0, column)
				}
			}
		}
		return kept, s.widened(all, offered)
	}
	for _, buffer := range state.Buffers {
		kept, all := refitted(buffer.Columns)
		err = cmp.Or(err, s.recastBuffer(ctx, buffer, kept, all))
	}
	for _, table := range state.Tables {
		kept, all := refitted(table.Columns)
		err = cmp.Or(err, s.recastTable(ctx, table, table.Key, kept, all))
	}
	for _, timers := range state.Timers {
		kept, all := refitted(timers.Columns)
		err = cmp.Or(err, s.recastTimers(ctx, timers, kept, all))
	}
	return found, err
}

// maintenance is a step in which no operator runs. The node need not be one of the engine's.
func (e *Engine) maintenance(node *plan.Node, state *NodeState) *step {
	s := &step{Step: &operator.Step{DB: e.Env.DB}, node: &instance{Node: node, engine: e, state: state}, handled: 1}
	s.Effects = s
	return s
}

// leave closes and discards the files of some states.
func (e *Engine) leave(states ...*NodeState) (err error) {
	for _, state := range states {
		for _, file := range state.Files() {
			e.discard(file)
		}
		err = errors.Join(err, state.close())
	}
	return err
}

// widened is the stored columns with the types that a query offers, where those do not fit in them.
func (s *step) widened(stored, offered operator.Schema) operator.Schema {
	if !s.node.state.Widens {
		return stored
	}
	wider := slices.Clone(stored)
	for i, column := range wider {
		if given, ok := offered.Find(column.Name); ok && !given.Type.WidensTo(column.Type) {
			wider[i].Type = given.Type
		}
	}
	return wider
}

// recastBuffer gives a buffer other columns, of which those that are kept have their values.
func (s *step) recastBuffer(ctx context.Context, b *Buffer, kept, columns operator.Schema) error {
	if slices.Equal(b.Columns, columns) {
		return nil
	}
	segments := slices.Clone(b.Segments)
	for i, held := range segments {
		rows, err := s.live(b, b.Segments[i:i+1])
		if err != nil {
			return err
		}
		if segments[i].File, err = s.node.engine.writeParquet(ctx, fitted("from "+rows, columns, kept), held.File.Bytes); err != nil {
			return err
		}
		segments[i].Cut = false
	}
	for _, held := range b.Segments {
		s.node.engine.discard(held.File)
	}
	b.Columns, b.Segments, s.changed = columns, slices.DeleteFunc(segments, func(g Segment) bool { return g.File == nil }), true
	return nil
}

func (s *step) recastTable(ctx context.Context, t *Table, key, kept, columns operator.Schema) error {
	if slices.Equal(t.Key, key) && slices.Equal(t.Columns, columns) {
		return nil
	}
	var fresh keyed.Table
	err := s.rewrite(&t.Rows, fresh.Add(storage{s.node.engine}), func(p *portion) (err error) {
		if !slices.Equal(t.Key, key) {
			p.keys, err = s.recast(ctx, p.keys, t.Key, t.Key, key, packed.Chunk.AppendKey)
		}
		if err == nil && !slices.Equal(t.Columns, columns) {
			p.rows, err = s.recast(ctx, p.rows, t.Columns, kept, columns, packed.Chunk.Append)
		}
		return err
	})
	if err == nil {
		*t = Table{Key: key, Columns: columns, Rows: fresh}
	}
	return err
}

func (s *step) recastTimers(ctx context.Context, t *Timers, kept, columns operator.Schema) error {
	if slices.Equal(t.Columns, columns) {
		return nil
	}
	var fresh keyed.Queue
	err := s.rewrite(&t.Rows, fresh.Add(storage{s.node.engine}), func(p *portion) (err error) {
		p.rows, err = s.recast(ctx, p.rows, t.Columns, kept, columns, packed.Chunk.Append)
		return err
	})
	if err == nil {
		*t = Timers{Columns: columns, Rows: fresh}
	}
	return err
}

func (s *step) Recast(ctx context.Context, rows [][]byte, from, to operator.Schema) ([][]byte, error) {
	return s.recast(ctx, rows, from, from, to, packed.Chunk.Append)
}

// recast gives packed rows other columns, by name. Those that are not kept are NULL.
func (s *step) recast(ctx context.Context, rows [][]byte, from, kept, to operator.Schema, spell func(packed.Chunk, []byte, int, int, int) []byte) (recast [][]byte, _ error) {
	e := s.node.engine
	relation, err := e.lend(from, bytes.Join(rows, nil), 0)
	if err != nil {
		return nil, err
	}
	defer e.session.ReclaimLast()
	var arena zset.Arena
	var row []byte
	err = e.query(ctx, fitted("from "+relation, to, kept), func(chunk packed.Chunk) error {
		for i := range chunk.Count {
			row = spell(chunk, row[:0], i, 0, len(to))
			recast = append(recast, arena.Copy(row))
		}
		return nil
	})
	return recast, err
}

func (s *step) Rewrite(name string, change func(values [][]byte) ([][]byte, error)) error {
	state, apply := s.node.state, func(p *portion) (err error) {
		p.rows, err = change(p.rows)
		return err
	}
	if t := state.Tables[name]; t != nil {
		var fresh keyed.Table
		if err := s.rewrite(&t.Rows, fresh.Add(storage{s.node.engine}), apply); err != nil {
			return err
		}
		t.Rows = fresh
	}
	if t := state.Timers[name]; t != nil {
		var fresh keyed.Queue
		if err := s.rewrite(&t.Rows, fresh.Add(storage{s.node.engine}), apply); err != nil {
			return err
		}
		t.Rows = fresh
	}
	return nil
}

// rewrite fills a change with all entries of a table or a queue, as alter leaves them, and then discards its runs.
func (s *step) rewrite(from entries, to *keyed.Change, alter func(*portion) error) error {
	defer to.Abort()
	err := eachPortion(from, func(p *portion) error {
		if err := alter(p); err != nil {
			return err
		}
		for i, row := range p.rows {
			to.Row(p.keys[i], row, p.expires[i])
		}
		return nil
	})
	if err == nil {
		err = to.Commit()
	}
	if err != nil {
		return err
	}
	for _, file := range from.Files() {
		s.node.engine.discard(file)
	}
	s.changed = true
	return from.Close()
}

// entries is a [keyed.Table] or a [keyed.Queue].
type entries interface {
	Entries(visit func(key, row []byte, expires int64) error) error
	Files() []*segment.File
	Close() error
}

// portion is as many entries as one query takes in memory.
type portion struct {
	keys, rows [][]byte
	expires    []int64
}

// eachPortion visits all entries.
func eachPortion(from entries, visit func(*portion) error) error {
	const portionBytes = 1 << 20
	p := &portion{}
	var data []byte
	keep := func(value []byte) []byte {
		data = append(data, value...)
		return data[len(data)-len(value) : len(data) : len(data)]
	}
	err := from.Entries(func(key, row []byte, expires int64) error {
		p.keys, p.rows, p.expires = append(p.keys, keep(key)), append(p.rows, keep(row)), append(p.expires, expires)
		if len(data) < portionBytes {
			return nil
		}
		full, count := p, len(p.rows)+len(p.rows)/8
		p, data = &portion{make([][]byte, 0, count), make([][]byte, 0, count), make([]int64, 0, count)}, make([]byte, 0, len(data)+len(data)/8)
		return visit(full)
	})
	if err != nil || len(p.rows) == 0 {
		return err
	}
	return visit(p)
}
