package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Over works out window functions in the order of event time. It gives each row's Kept columns, and then the values of each window in turn.
type Over struct {
	// Time is a TIMESTAMPTZ column.
	Time    string   `json:"time"`
	Kept    []string `json:"kept,omitempty"`
	Windows []Window `json:"windows"`
}

// Ahead is how far a row may lie behind event time when it goes out. ok is false if it waits for other rows, however long those take.
func (o Over) Ahead() (micros int64, ok bool) {
	for _, w := range o.Windows {
		if slices.ContainsFunc(w.Frames, Frame.WaitsForRows) {
			return 0, false
		}
		micros = max(micros, w.ahead())
	}
	return micros, true
}

// result is the values of one window for one row, which are a failed or a worked byte and then the error or the packed values.
type result struct {
	// sequence numbers the rows in their order.
	sequence int64
	row
	values []byte
}

const (
	worked byte = iota
	failed
)

func failure(why error) []byte { return append([]byte{failed}, why.Error()...) }

// over sends a row out once each window has given its values.
type over struct {
	Over
	input   input
	layout  *packed.Layout
	kept    columns
	windows []*window
	state   struct {
		Position position `msgpack:"position"`
		// Sequence is the number of rows that have taken their places.
		Sequence int64 `msgpack:"sequence,omitempty"`
		// Open has, for each window, the number of rows whose frames are not yet whole.
		Open []int64 `msgpack:"open"`
	}
	values [][]byte
	row    []byte
}

func newOver(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
	o, schema := &over{}, node.Inputs[0].Schema
	if err := node.GetSettings(&o.Over); err != nil {
		return nil, err
	}
	o.layout, o.kept = packed.LayoutOf(schema), placesOf(schema, o.Kept...)
	o.input = input{schema: schema, time: placeOf(schema, o.Time), keep: func(to []byte, values [][]byte, provenance []byte) []byte {
		for _, value := range values {
			to = append(to, value...)
		}
		return append(to, provenance...)
	}}
	output := node.Output.Schema[len(o.Kept):]
	for i, settings := range o.Windows {
		o.windows = append(o.windows, newWindow(settings, fmt.Sprint(i), schema, output[:settings.width()]))
		output = output[settings.width():]
	}
	o.state.Position.Reached, o.state.Open = -forever, make([]int64, len(o.Windows))
	return o, nil
}

func (o *over) State() any { return &o.state }

func (*over) ReadsPacked() bool { return true }

func (o *over) Step(ctx context.Context, step *operator.Step) error {
	s, done := newSorter(step, &o.state.Position)
	defer done()
	if err := s.admit(ctx, o.input); err != nil {
		return err
	}
	err := s.release(s.eventTime(), func(rows []row, reached int64) (err error) {
		first, results := o.state.Sequence, make([][]result, len(o.windows))
		for i, w := range o.windows {
			p := portions.Get().(*portion)
			defer portions.Put(p)
			if results[i], err = w.take(ctx, s, p, rows, first, reached); err != nil {
				return err
			}
			o.state.Open[i] += int64(len(rows) - len(results[i]))
		}
		o.state.Sequence += int64(len(rows))
		return o.assemble(ctx, s, results, first)
	})
	for _, w := range o.windows {
		w.expire(s)
	}
	s.Report.Waiting, s.Report.HeldRows = o.waitsFor(s), s.Early+slices.Max(o.state.Open)
	if ahead, _ := o.Ahead(); !s.Out.EventTime.IsZero() {
		s.Out.EventTime = time.UnixMicro(s.Out.EventTime.UnixMicro() - ahead)
	}
	return err
}

func (o *over) waitsFor(s *sorter) (what string) {
	for i, w := range o.windows {
		if s.Early > 0 || o.state.Open[i] > 0 && !w.waitsForRows {
			return batch.WaitsFor(s.Out)
		} else if o.state.Open[i] > 0 {
			what = fmt.Sprintf("the next rows of their keys from %s, for %d rows that look ahead", s.Out.Slowest, o.state.Open[i])
		}
	}
	return what
}

// assemble brings together what the windows have given, each in the order of its rows. It emits the rows that have all their values,
// and stores the values of the others. Rows from first on are new, and so have none stored.
func (o *over) assemble(ctx context.Context, s *sorter, results [][]result, first int64) error {
	table := s.Values("unfinished")
	stored, err := storedValues(table, results, first)
	if err != nil {
		return err
	}
	var failures []result
	parts := make([][]byte, len(results))
	for {
		next := result{sequence: operator.All}
		for _, own := range results {
			if len(own) > 0 && own[0].sequence < next.sequence {
				next = own[0]
			}
		}
		if next.sequence == operator.All {
			return o.reject(ctx, s, failures)
		}
		var earlier packed.Reader
		if next.sequence < first {
			earlier = stored[next.sequence]
		}
		wasStored := earlier != nil
		for i, own := range results {
			if parts[i] = nil; wasStored {
				parts[i] = earlier.Bytes()
			}
			if len(own) > 0 && own[0].sequence == next.sequence {
				parts[i], results[i] = own[0].values, own[1:]
			}
		}
		if slices.ContainsFunc(parts, func(part []byte) bool { return len(part) == 0 }) {
			o.row = o.row[:0]
			for _, part := range parts {
				o.row = packed.AppendText(o.row, part)
			}
			table.Put(sequenceKey(next.sequence), o.row, operator.All)
			continue
		}
		if wasStored {
			table.Delete(sequenceKey(next.sequence))
		}
		if i := slices.IndexFunc(parts, func(part []byte) bool { return part[0] == failed }); i >= 0 {
			failures = append(failures, result{row: next.row, values: parts[i]})
			continue
		}
		o.emit(ctx, s, next.row, parts)
	}
}

func sequenceKey(sequence int64) []byte { return packed.AppendWhole(nil, sequence) }

// storedValues reads what other windows have given before for the rows below first.
func storedValues(table zset.Values, results [][]result, first int64) (map[int64]packed.Reader, error) {
	var keys zset.Keys
	for _, own := range results {
		for i := 0; len(results) > 1 && i < len(own) && own[i].sequence < first; i++ {
			keys.Number(sequenceKey(own[i].sequence))
		}
	}
	stored := map[int64]packed.Reader{}
	return stored, table.Get(keys.List, func(key int, value []byte) {
		sequence, _ := packed.ReadWhole(keys.List[key])
		stored[sequence] = keys.Copy(value)
	})
}

func (o *over) emit(ctx context.Context, s *sorter, r row, parts [][]byte) {
	var provenance []byte
	o.values, provenance = o.layout.Split(o.values[:0], r.data)
	o.row = o.kept.append(o.row[:0], o.values)
	for _, part := range parts {
		o.row = append(o.row, part[1:]...)
	}
	s.EmitChange(ctx, zset.Change{Row: o.row, Provenance: provenance, Weight: 1})
}

// reject is for rows that have no value. They stay in the frames of their neighbours.
func (o *over) reject(ctx context.Context, s *sorter, failures []result) error {
	if failures == nil {
		return nil
	}
	changes := make([]zset.Change, len(failures))
	for i, f := range failures {
		_, provenance := o.layout.Split(nil, f.data)
		changes[i] = zset.Change{Row: f.data[:len(f.data)-len(provenance)], Provenance: provenance, Weight: 1}
	}
	return s.RejectChanges(ctx, o.input.schema, changes, operator.FailedSQL, func(i int) error { return errors.New(string(failures[i].values[1:])) })
}
