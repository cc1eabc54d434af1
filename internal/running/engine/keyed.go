package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/running/keyed"
	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

const expiresColumn = operator.HiddenPrefix + "expires"

// Table is rows by key.
type Table struct {
	Key     operator.Schema `msgpack:"key"`
	Columns operator.Schema `msgpack:"columns"`
	Rows    keyed.Table     `msgpack:"rows"`
}

// Timers is rows by time.
type Timers struct {
	Columns operator.Schema `msgpack:"columns"`
	Rows    keyed.Queue     `msgpack:"rows"`
}

// storage is the engine as [keyed.Storage].
type storage struct{ *Engine }

func (s storage) Path(size int64) string     { return s.DB.Scratch.File(size) }
func (s storage) Discard(file *segment.File) { s.discard(file) }

// keyList is the select list of a key. Without expressions all rows have one key.
func keyList(key []string) string {
	if len(key) == 0 {
		key = []string{"true"}
	}
	list := make([]string, len(key))
	for i, expression := range key {
		list[i] = "(" + expression + ") as " + keyColumn + strconv.Itoa(i)
	}
	return strings.Join(list, ", ")
}

// eachKey visits the keys of a query's rows, as a table stores them.
func (s *step) eachKey(ctx context.Context, stored *Table, table operator.Keyed, query string, visit func(key []byte)) error {
	if err := stored.checkKey(table); err != nil {
		return err
	}
	query = "select " + keyList(table.Key) + " from (" + query + "\n)"
	offered, err := s.node.engine.describe(ctx, query)
	if err != nil {
		return err
	}
	if fits := stored.fits(offered); fits != "" {
		query = batch.OptimizerBarrier("from (" + query + ") where " + fits)
	}
	var key []byte
	return s.node.engine.query(ctx, fitted(query, stored.Key, stored.Key), func(chunk packed.Chunk) error {
		for row := range chunk.Count {
			key = chunk.AppendKey(key[:0], row, 0, len(stored.Key))
			visit(key)
		}
		return nil
	})
}

// fits is the condition that a query's key stays the same as the table's types, or "" if it has those. A cast alone would round 1.5 to the key 2.
func (t *Table) fits(offered operator.Schema) string {
	var terms []string
	for _, part := range t.Key {
		if given, _ := offered.Find(part.Name); given.Type != part.Type {
			terms = append(terms, fmt.Sprintf("try_cast(try_cast(%s as %s) as %s) is not distinct from %[1]s", part.Name, part.Type, given.Type))
		}
	}
	return strings.Join(terms, " and ")
}

func (t *Table) checkKey(table operator.Keyed) error {
	if parts := max(len(table.Key), 1); parts != len(t.Key) {
		return operator.Fatal(fmt.Errorf("its table %s was stored with a key of %d parts, and is now asked for one of %d; "+
			"an operator whose keys change must say so in its StateIdentity", table.Name, len(t.Key), parts))
	}
	return nil
}

// gather gives the rows that read visits as a relation, or "".
func (s *step) gather(ctx context.Context, columns operator.Schema, read func(visit func(row []byte) error) error) (string, error) {
	c := &collector{engine: s.node.engine, columns: columns, firstRow: firstHeldRow + s.gathered}
	err := read(func(row []byte) error {
		s.handled += int64(len(row))
		return c.add(ctx, row)
	})
	if err != nil || c.count == 0 {
		return "", err
	}
	s.gathered += c.count
	return c.relation(ctx)
}

func (s *step) Get(ctx context.Context, table operator.Keyed, query string) (string, error) {
	stored := s.node.state.Tables[table.Name]
	if stored == nil {
		return "", nil
	}
	return s.get(ctx, stored, table, query)
}

func (s *step) get(ctx context.Context, stored *Table, table operator.Keyed, query string) (string, error) {
	keys := &s.node.engine.keys
	keys.Reset()
	if err := s.eachKey(ctx, stored, table, query, keys.Add); err != nil {
		return "", err
	}
	return s.gather(ctx, stored.Columns, func(visit func([]byte) error) error { return stored.Rows.Get(keys, visit) })
}

func (s *step) Scan(ctx context.Context, table operator.Keyed) (string, error) {
	stored := s.node.state.Tables[table.Name]
	if stored == nil {
		return "", nil
	}
	return s.gather(ctx, stored.Columns, stored.Rows.Scan)
}

func (s *step) Put(ctx context.Context, table operator.Keyed, query string) error {
	return s.change(ctx, table, query, putRows)
}

func (s *step) Add(ctx context.Context, table operator.Keyed, query string) error {
	return s.change(ctx, table, query, addRows)
}

// changeKind begins a change of a table.
type changeKind func(*keyed.Table, keyed.Storage) *keyed.Change

var putRows, addRows changeKind = (*keyed.Table).Put, (*keyed.Table).Add

func (s *step) change(ctx context.Context, table operator.Keyed, query string, begin changeKind) error {
	state := s.node.state
	changed, err := s.changeTable(ctx, state.Tables[table.Name], table, query, begin)
	if changed != nil {
		if state.Tables == nil {
			state.Tables = map[string]*Table{}
		}
		state.Tables[table.Name] = changed
	}
	return err
}

// changeTable stores a query's rows in a table, or in a new one. It returns that, or nil if nothing was stored.
func (s *step) changeTable(ctx context.Context, stored *Table, table operator.Keyed, query string, begin changeKind) (*Table, error) {
	e := s.node.engine
	query = fmt.Sprintf("select *, %s, (%s)::bigint as %s from (%s\n)", keyList(table.Key), cmp.Or(table.Expires, "null"), expiresColumn, query)
	offered, err := e.describe(ctx, query)
	if err != nil {
		return nil, err
	}
	if stored == nil {
		own := len(offered) - 1 - max(len(table.Key), 1)
		stored = &Table{Key: slices.Clone(offered[own : len(offered)-1]), Columns: storedColumns(offered[:own])}
	}
	if err := stored.checkKey(table); err != nil {
		return nil, err
	}
	if err := s.recastTable(ctx, stored, s.widened(stored.Key, offered), stored.Columns, s.widened(stored.Columns, offered)); err != nil {
		return nil, err
	}
	if fits := stored.fits(offered); fits != "" {
		misfit := operator.Literal("a key does not fit the types with which the table " + table.Name + " was first stored; cast it there")
		query = batch.OptimizerBarrier("from (" + query + ") where if(" + fits + ", true, error(" + misfit + "))")
	}
	if count, err := s.fill(ctx, begin(&stored.Rows, storage{e}), query, stored.Key, stored.Columns, offered); count == 0 {
		return nil, err
	}
	return stored, nil
}

// storedColumns is those of a query that are stored by key. A row without any would take no bytes, and could not be counted.
func storedColumns(offered operator.Schema) operator.Schema {
	if columns := withoutRowColumn(offered); len(columns) > 0 {
		return columns
	}
	return operator.Schema{{Name: operator.HiddenPrefix + "nothing", Type: operator.Boolean}}
}

// fill carries out a change with the rows of a query, whose last column is when each expires.
func (s *step) fill(ctx context.Context, change *keyed.Change, query string, key, columns, offered operator.Schema) (count int, err error) {
	all := slices.Concat(key, columns, offered[len(offered)-1:])
	var entry []byte
	err = s.node.engine.query(ctx, fitted(query, all, offered), func(chunk packed.Chunk) error {
		for row := range chunk.Count {
			entry = chunk.AppendKey(entry[:0], row, 0, len(key))
			keySize := len(entry)
			entry = chunk.Append(entry, row, len(key), len(all)-1)
			expires, ok := chunk.BigInt(row, len(all)-1)
			if !ok {
				expires = operator.All
			}
			change.Row(entry[:keySize], entry[keySize:], expires)
		}
		count += chunk.Count
		return nil
	})
	return s.conclude(change, count, err)
}

// conclude commits a change of that many rows, unless there was an error.
func (s *step) conclude(change *keyed.Change, count int, err error) (int, error) {
	if err != nil || count == 0 {
		change.Abort()
		return 0, err
	}
	if err := change.Commit(); err != nil {
		return 0, err
	}
	s.changed = true
	return count, nil
}

func (s *step) Delete(ctx context.Context, table operator.Keyed, query string) error {
	stored := s.node.state.Tables[table.Name]
	if stored == nil {
		return nil
	}
	change, count := stored.Rows.Put(storage{s.node.engine}), 0
	err := s.eachKey(ctx, stored, table, query, func(key []byte) {
		change.Delete(key)
		count++
	})
	_, err = s.conclude(change, count, err)
	return err
}

func (s *step) Expire(table operator.Keyed, upTo int64) {
	if stored := s.node.state.Tables[table.Name]; stored != nil && stored.Rows.Expire(storage{s.node.engine}, upTo) {
		s.changed = true
	}
}

func (s *step) IsEmpty(table operator.Keyed) bool {
	stored := s.node.state.Tables[table.Name]
	return stored == nil || stored.Rows.Empty()
}

func (s *step) Schedule(ctx context.Context, name, time, query string) error {
	state, e := s.node.state, s.node.engine
	query = fmt.Sprintf("select *, (%s)::bigint as %s from (%s\n)", time, expiresColumn, query)
	offered, err := e.describe(ctx, query)
	if err != nil {
		return err
	}
	timers := state.Timers[name]
	if timers == nil {
		timers = &Timers{Columns: storedColumns(offered[:len(offered)-1])}
	}
	if err := s.recastTimers(ctx, timers, timers.Columns, s.widened(timers.Columns, offered)); err != nil {
		return err
	}
	count, err := s.fill(ctx, timers.Rows.Add(storage{e}), query, nil, timers.Columns, offered)
	if count > 0 {
		if state.Timers == nil {
			state.Timers = map[string]*Timers{}
		}
		state.Timers[name] = timers
	}
	return err
}

func (s *step) Due(ctx context.Context, name string, upTo int64) (string, error) {
	timers := s.node.state.Timers[name]
	if timers == nil {
		return "", nil
	}
	popped := false
	rows, err := s.gather(ctx, timers.Columns, func(visit func([]byte) error) error {
		err := timers.Rows.Pop(storage{s.node.engine}, upTo, visit)
		popped = err == nil
		return err
	})
	if popped && err != nil {
		s.failure = err // the rows are gone, so the step must not be stored
	}
	s.changed = s.changed || rows != ""
	return rows, err
}

// compactKeyed does a share of the merging that state by key needs, and forgets what is empty.
func (s *step) compactKeyed() (err error) {
	if !s.changed && s.writings == nil {
		return nil
	}
	state := s.node.state
	compact := func(rows interface {
		Compact(keyed.Storage) error
		Empty() bool
	}) (empty bool) {
		if s.changed {
			err = errors.Join(err, rows.Compact(storage{s.node.engine}))
		}
		return rows.Empty()
	}
	maps.DeleteFunc(state.Tables, func(_ string, t *Table) bool { return compact(&t.Rows) })
	maps.DeleteFunc(state.Timers, func(_ string, t *Timers) bool { return compact(&t.Rows) })
	return err
}
