package changing

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Upsert makes a changing table of rows that replace and delete one another by a key. Its output has columns of its input.
type Upsert struct {
	Key []string `json:"key"`
	// Op, if set, is a column of text that says what each row does: see [zset.OpColumn].
	Op string `json:"op,omitempty"`
	// OwnOps says that the source writes that column itself, so that it may also hold what no message may say.
	OwnOps bool `json:"ownOps,omitempty"`
	// Version, if set, is a column by which a change is ignored if its key has had a higher one.
	Version string `json:"version,omitempty"`
	Retain
}

// Retain deletes each row of an append-only table when event time reaches its time plus For.
type Retain struct {
	// Time is a column with the row's time, in microseconds.
	Time string        `json:"time,omitempty"`
	For  time.Duration `json:"for,omitempty"`
}

// Operator implements [Settings].
func (Upsert) Operator() string { return operator.HiddenPrefix + "upsert" }

// Operator implements [Settings].
func (Retain) Operator() string { return operator.HiddenPrefix + "retain" }

var errNoTime = errors.New("the row has no event time, by which retain would delete it; give it one")

// until is when a row leaves. ok is false if it has no time.
func (r Retain) until(time []byte) (_ int64, ok bool) {
	micros, size := packed.ReadWhole(time)
	return min(micros, operator.All/2) + r.For.Microseconds(), size > 0
}

// optional names a column, or none.
func optional(name string) []string {
	if name == "" {
		return nil
	}
	return []string{name}
}

type retainer struct {
	Retain
	row, time *columns
}

func (r Retain) start(_ *operator.Env, node *operator.Node) stepper {
	in := node.Inputs[0].Schema
	return retainer{r, pick(in, node.Output.Schema.Names()), pick(in, []string{r.Time})}
}

func (o retainer) step(ctx context.Context, s *step) error {
	timers, reached := s.Timers("rows"), s.In[0].EventTime.UnixMicro()
	var timeless zset.Set
	var row []byte
	err := s.ReadInput(ctx, 0, func(values [][]byte, provenance []byte, _ int64) error {
		row = o.row.append(row[:0], values)
		switch until, ok := o.until(values[o.time.places[0]]); {
		case !ok:
			timeless.Add(zset.Change{Row: row, Provenance: provenance, Weight: 1})
		case until > reached:
			timers.Add(until, row)
			s.emit(zset.Change{Row: row, Provenance: provenance, Weight: 1})
			s.Held++
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := s.RejectChanges(ctx, o.row.schema, timeless.Changes(), operator.WrongType, func(int) error { return errNoTime }); err != nil {
		return err
	}
	return timers.Pop(reached, func(row []byte) {
		s.emit(zset.Change{Row: row, Weight: -1})
		s.Held--
	})
}

type upserter struct {
	Upsert
	row, key, op, version, time *columns
}

func (u Upsert) start(_ *operator.Env, node *operator.Node) stepper {
	in := node.Inputs[0].Schema
	return upserter{u, pick(in, node.Output.Schema.Names()), pick(in, u.Key), pick(in, optional(u.Op)), pick(in, optional(u.Version)), pick(in, optional(u.Time))}
}

// keyState is what is known of a key, or what one message says of it.
type keyState struct {
	// row is empty if the key has none. version is a sort key, or empty.
	row, version []byte
	// until is when the key is forgotten, and timer when it is next looked at. Both are 0 without retain.
	until, timer int64
}

func (k keyState) append(to []byte) []byte {
	return append(packed.AppendText(packed.AppendWhole(packed.AppendWhole(to, k.until), k.timer), k.version), k.row...)
}

func readKeyState(r packed.Reader) keyState {
	if r == nil {
		return keyState{}
	}
	return keyState{until: r.Whole(), timer: r.Whole(), version: r.Bytes(), row: r}
}

type message struct {
	keyState
	key        int
	keep       zset.Op // set if the row lacks some values
	provenance []byte
}

// messages is those of a step since the last that emptied the table.
type messages struct {
	keys      zset.Keys
	list      []message
	truncates bool

	refused zset.Set
	why     []error
}

func (o upserter) step(ctx context.Context, s *step) error {
	m, err := o.read(ctx, s)
	if err != nil {
		return err
	}
	if err := s.RejectChanges(ctx, o.row.schema, m.refused.Changes(), operator.WrongType, func(i int) error { return m.why[i] }); err != nil {
		return err
	}
	table := s.Values("rows")
	if m.truncates {
		err := table.Scan(func(value []byte) { o.replace(s, readKeyState(value).row, nil, nil, true) })
		if err != nil {
			return err
		}
		table.Expire(operator.All)
	}
	if err := o.apply(s, table, m); err != nil || o.For == 0 {
		return err
	}
	return o.expire(s, table)
}

func (o upserter) read(ctx context.Context, s *step) (*messages, error) {
	m := &messages{list: make([]message, 0, s.In[0].Count)}
	var arena zset.Arena
	var row, spelled []byte
	return m, s.ReadInput(ctx, 0, func(values [][]byte, provenance []byte, _ int64) error {
		next, op, hasTime := message{provenance: arena.Copy(provenance)}, zset.Upsert, true
		if row = o.row.append(row[:0], values); o.Op != "" && !packed.IsNull(values[o.op.places[0]]) {
			op = zset.Op(packed.ReadText(values[o.op.places[0]]))
		}
		if o.For > 0 {
			if next.until, hasTime = o.until(values[o.time.places[0]]); !hasTime { // a delete is remembered from now on
				next.until = s.In[0].EventTime.UnixMicro() + o.For.Microseconds()
			}
		}
		var why error
		switch {
		case op == zset.Truncate && o.OwnOps:
			m.keys, m.list, m.truncates = zset.Keys{}, m.list[:0], true
			return nil
		case op == zset.Delete:
		case !op.IsPlain() && (!o.OwnOps || !op.IsKeep()):
			why = fmt.Errorf("%s is %.40q%s", zset.OpColumn, op, zset.OpAdvice)
		case !hasTime:
			why = errNoTime
		default:
			if next.row = arena.Copy(row); op.IsKeep() {
				next.keep = op
			}
		}
		if why != nil {
			m.refused.Add(zset.Change{Row: row, Provenance: provenance, Weight: 1})
			m.why = append(m.why, why)
			return nil
		}
		if o.Version != "" && !packed.IsNull(values[o.version.places[0]]) {
			spelled = o.version.appendSortKey(spelled[:0], values, []Sort{{}})
			next.version = arena.Copy(spelled)
		}
		spelled = o.key.appendKey(spelled[:0], values)
		next.key = m.keys.Number(spelled)
		m.list = append(m.list, next)
		return nil
	})
}

// apply gives each key the last of its messages that counts, and sends the changes in the order of those.
func (o upserter) apply(s *step, table zset.Values, m *messages) error {
	before, err := stored(table, m.keys.List)
	if err != nil {
		return err
	}
	versions, last := make([][]byte, len(before)), make([]int, len(before))
	for key, value := range before {
		versions[key], last[key] = readKeyState(value).version, -1
	}
	for i, next := range m.list {
		if next.version != nil { // one that says nothing of its age counts
			if bytes.Compare(next.version, versions[next.key]) < 0 {
				continue
			}
			versions[next.key] = next.version
		}
		if next.keep != "" && last[next.key] >= 0 {
			m.list[i].row = o.completed(next, m.list[last[next.key]].row)
		} else if next.keep != "" {
			m.list[i].row = o.completed(next, readKeyState(before[next.key]).row)
		}
		last[next.key] = i
	}
	var value []byte
	for i, next := range m.list {
		if last[next.key] != i {
			continue
		}
		key, old := m.keys.List[next.key], readKeyState(before[next.key])
		o.replace(s, old.row, next.row, next.provenance, m.truncates || o.For > 0)
		if next.version, next.timer = versions[next.key], old.timer; len(next.row)+len(next.version) == 0 {
			if before[next.key] != nil {
				table.Delete(key)
			}
			continue
		}
		if len(next.row) == 0 && before[next.key] != nil {
			next.until = max(next.until, old.until)
		}
		// A key that is updated often has one timer, which is set again when it is due.
		if o.For > 0 && (before[next.key] == nil || next.until < next.timer) {
			next.timer = next.until
			s.Timers("keys").Add(next.timer, key)
		}
		if value = next.append(value[:0]); !bytes.Equal(value, before[next.key]) {
			table.Put(key, value, operator.All)
		}
	}
	return nil
}

// completed is a message's row with the values that it keeps of the one before, if there is one.
func (o upserter) completed(m message, old []byte) (row []byte) {
	if len(old) == 0 {
		return m.row
	}
	kept, _ := o.row.layout.Split(nil, old)
	values, _ := o.row.split(m.row)
	for i, value := range values {
		if m.keep.Keeps(o.row.schema[i].Name) {
			value = kept[i]
		}
		row = append(row, value...)
	}
	return row
}

// replace sends the change of one key's row. mayCancel says that the step may change that row twice.
func (upserter) replace(s *step, old, row, provenance []byte, mayCancel bool) {
	if bytes.Equal(old, row) {
		return
	}
	for _, change := range []zset.Change{{Row: old, Weight: -1}, {Row: row, Provenance: provenance, Weight: 1}} {
		if len(change.Row) == 0 {
			continue
		}
		if s.Held += change.Weight; mayCancel {
			s.output.Add(change)
		} else {
			s.emit(change)
		}
	}
}

// expire forgets the keys whose time has passed.
func (o upserter) expire(s *step, table zset.Values) error {
	var due zset.Keys
	timers, reached := s.Timers("keys"), s.In[0].EventTime.UnixMicro()
	if err := timers.Pop(reached, func(key []byte) { due.Number(key) }); err != nil {
		return err
	}
	values, err := stored(table, due.List)
	for i, value := range values {
		switch state := readKeyState(value); {
		case value == nil || state.timer > reached: // the timer was that of an earlier row
		case state.until <= reached:
			o.replace(s, state.row, nil, nil, true)
			table.Delete(due.List[i])
		default:
			state.timer = state.until
			timers.Add(state.timer, due.List[i])
			table.Put(due.List[i], state.append(nil), operator.All)
		}
	}
	return err
}
