package engine

import (
	"cmp"
	"errors"

	"github.com/tidemark/tidemark/internal/running/keyed"
	"github.com/tidemark/tidemark/internal/sql/zset"
)

// writing is state that an operator reads and writes as bytes. Its writes become a run when it is next read, or the step ends.
type writing struct {
	step   *step
	change *keyed.Change
}

// write gives the open change, and begins one if there is none.
func (w *writing) write(begin func(keyed.Storage) *keyed.Change) *keyed.Change {
	if w.change == nil {
		w.change, w.step.changed = begin(storage{w.step.node.engine}), true
	}
	return w.change
}

// flush returns the first failure of the step, since a read would lack that write.
func (w *writing) flush() error {
	if w.change != nil {
		w.step.failure, w.change = cmp.Or(w.step.failure, w.change.Commit()), nil
	}
	return w.step.failure
}

func (s *step) writingOf(name string) *writing {
	if s.writings[name] == nil {
		if s.writings == nil {
			s.writings = map[string]*writing{}
		}
		s.writings[name] = &writing{step: s}
	}
	return s.writings[name]
}

func (s *step) flushState() (err error) {
	for _, w := range s.writings {
		err = errors.Join(err, w.flush())
	}
	return err
}

// abortState removes what a step that has failed was writing.
func (s *step) abortState() {
	for _, w := range s.writings {
		if w.change != nil {
			w.change.Abort()
		}
	}
}

// byteTable is a [Table] without columns.
type byteTable struct {
	*writing
	rows *keyed.Table
}

func (s *step) byteTable(name string) byteTable {
	state := s.node.state
	if state.Tables == nil {
		state.Tables = map[string]*Table{}
	}
	if state.Tables[name] == nil {
		state.Tables[name] = &Table{}
	}
	return byteTable{s.writingOf("table " + name), &state.Tables[name].Rows}
}

// prepare readies the table to be read by some keys.
func (t byteTable) prepare(keys [][]byte) (*keyed.Keys, error) {
	err, wanted := t.flush(), &t.step.node.engine.keys
	wanted.Reset()
	if !t.rows.Empty() {
		for _, key := range keys {
			wanted.Add(key)
		}
	}
	return wanted, err
}

type weightedIndex struct{ byteTable }

func (s *step) Index(name string) zset.Index { return weightedIndex{s.byteTable(name)} }

func (x weightedIndex) Add(key, row []byte, weight int64) {
	x.write(x.rows.Adjust).Weigh(key, row, weight)
}

func (x weightedIndex) Seek(keys [][]byte, from func(key int) []byte, visit func(key int, row []byte, weight int64) bool) error {
	wanted, err := x.prepare(keys)
	if err != nil {
		return err
	}
	return x.rows.Seek(wanted, from, func(key int, row []byte, weight int64) (bool, error) { return visit(key, row, weight), nil })
}

func (x weightedIndex) Scan(visit func(key, row []byte, weight int64) error) error {
	if err := x.flush(); err != nil {
		return err
	}
	return x.rows.ScanWeights(visit)
}

type keyValues struct{ byteTable }

func (s *step) Values(name string) zset.Values { return keyValues{s.byteTable(name)} }

func (v keyValues) Put(key, value []byte, expires int64) {
	v.write(v.rows.Put).Row(key, value, expires)
}
func (v keyValues) Delete(key []byte) { v.write(v.rows.Put).Delete(key) }

func (v keyValues) Get(keys [][]byte, visit func(key int, value []byte)) error {
	wanted, err := v.prepare(keys)
	if err != nil {
		return err
	}
	return v.rows.GetEach(wanted, func(key int, value []byte) error { visit(key, value); return nil })
}

func (v keyValues) Scan(visit func(value []byte)) error {
	if err := v.flush(); err != nil {
		return err
	}
	return v.rows.Scan(func(value []byte) error { visit(value); return nil })
}

func (v keyValues) Expire(upTo int64) {
	if v.flush() == nil && v.rows.Expire(storage{v.step.node.engine}, upTo) {
		v.step.changed = true
	}
}

type byteTimers struct {
	*writing
	rows *keyed.Queue
}

func (s *step) Timers(name string) zset.Timers {
	state := s.node.state
	if state.Timers == nil {
		state.Timers = map[string]*Timers{}
	}
	if state.Timers[name] == nil {
		state.Timers[name] = &Timers{}
	}
	return byteTimers{s.writingOf("timers " + name), &state.Timers[name].Rows}
}

func (t byteTimers) Add(time int64, value []byte) { t.write(t.rows.Add).Row(nil, value, time) }

func (t byteTimers) Pop(upTo int64, visit func(value []byte)) error {
	if err := t.flush(); err != nil {
		return err
	}
	return t.rows.Pop(storage{t.step.node.engine}, upTo, func(value []byte) error {
		t.step.changed = true
		visit(value)
		return nil
	})
}

func (t byteTimers) Scan(visit func(value []byte)) error {
	if err := t.flush(); err != nil {
		return err
	}
	return t.rows.Entries(func(_, value []byte, _ int64) error { visit(value); return nil })
}
