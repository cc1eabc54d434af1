package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Over works out window functions in the order of event time. It gives each row's Kept columns, and then the values of each window in turn.
type Over struct {
	// Columns is those of the input that it reads, in the order in which it stores them. Time is a TIMESTAMPTZ among them.
	Columns []string `json:"columns"`
	Time    string   `json:"time"`
	Kept    []string `json:"kept,omitempty"`
	Windows []Window `json:"windows"`
	// UsualAhead is [Over.Ahead] for as long as the zone's clocks are not changed.
	UsualAhead int64 `json:"usualAhead,omitempty"`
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

// over sends a row out once each window has given its values.
type over struct {
	Over
	input input
	// schema and layout are those of the Columns, and output is the values of the windows.
	schema operator.Schema
	layout *packed.Layout
	kept   columns
	output operator.Schema
	zone   *time.Location
	room   room
	state  struct {
		Position position `msgpack:"position"`
		// Sequence is the number of rows that have taken their places.
		Sequence int64 `msgpack:"sequence,omitempty"`
		// Open has, for each window, the number of rows whose frames are not yet whole.
		Open []int64 `msgpack:"open"`
	}
	row []byte
}

func newOver(_ context.Context, env *operator.Env, node *operator.Node) (operator.Operator, error) {
	o, given := &over{zone: env.Zone}, node.Inputs[0].Schema
	if err := node.GetSettings(&o.Over); err != nil {
		return nil, err
	}
	read := placesOf(given, o.Columns...)
	for _, place := range read {
		o.schema = append(o.schema, given[place])
	}
	o.layout, o.kept = packed.LayoutOf(o.schema), placesOf(o.schema, o.Kept...)
	o.input = input{schema: given, time: placeOf(given, o.Time), keep: func(to []byte, values [][]byte, provenance []byte) []byte {
		return append(read.append(to, values), provenance...)
	}}
	o.output = node.Output.Schema[len(o.Kept):]
	o.state.Position.Previous, o.state.Open = -forever, make([]int64, len(o.Windows))
	return o, nil
}

func (o *over) newWindows() (windows []*window) {
	output := o.output
	for i, settings := range o.Windows {
		windows = append(windows, newWindow(settings, fmt.Sprint(i), o.schema, output[:settings.width()]))
		output = output[settings.width():]
	}
	return windows
}

func (o *over) State() any { return &o.state }

func (*over) ReadsPacked() bool { return true }

func (o *over) Step(ctx context.Context, step *operator.Step) error {
	s := newSorter(step, &o.state.Position, &o.room)
	defer s.done()
	if err := s.admit(ctx, o.input); err != nil {
		return err
	}
	if s.windows == nil {
		s.windows, s.taken = o.newWindows(), make([]portion, len(o.Windows))
	}
	err := s.release(s.eventTime(), func(rows []row, reached int64) error {
		for i, w := range s.windows {
			if err := w.take(ctx, s, &s.taken[i], rows, o.state.Sequence, reached); err != nil {
				return err
			}
			o.state.Open[i] += int64(len(rows) - s.taken[i].finish())
		}
		o.state.Sequence += int64(len(rows))
		return o.assemble(ctx, s, rows)
	})
	for _, w := range s.windows {
		w.expire(s)
	}
	s.Report.Waiting, s.Report.HeldRows = o.waitsFor(s), s.Early+slices.Max(o.state.Open)
	if !s.Out.EventTime.IsZero() {
		s.Out.EventTime = o.behind(s.Out.EventTime)
	}
	return err
}

// behind is the event time of the output, at that of the input.
func (o *over) behind(eventTime time.Time) time.Time {
	ahead, _ := o.Ahead()
	earliest := time.UnixMicro(eventTime.UnixMicro() - ahead)
	if changed, _ := eventTime.In(o.zone).ZoneBounds(); changed.Before(earliest) {
		return time.UnixMicro(eventTime.UnixMicro() - min(o.UsualAhead, ahead))
	}
	return earliest
}

func (o *over) waitsFor(s *sorter) (what string) {
	for i, w := range s.windows {
		if s.Early > 0 || o.state.Open[i] > 0 && !w.waitsForRows {
			return batch.WaitsFor(s.Out)
		} else if o.state.Open[i] > 0 {
			what = fmt.Sprintf("the next rows of their keys from %s, for %d rows that look ahead", s.Out.Slowest, o.state.Open[i])
		}
	}
	return what
}
