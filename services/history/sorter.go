package history

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// row is what an operator keeps of one, with its time.
type row struct {
	time int64
	data span
}

// position is how far an operator has got.
type position struct {
	// Previous is the event time at its last step.
	Previous int64 `msgpack:"reached"`
	// Early is the number of rows that wait for event time to get to them.
	Early int64 `msgpack:"early,omitempty"`
}

// mostAtOnce bounds the rows that are in memory together when event time leaps. Rows of one time stay together all the same.
var mostAtOnce = 400_000

// sorter puts the rows of one step, and those that have waited, into the order of their times, and of their arrival where those tie.
type sorter struct {
	*operator.Step
	zset.Effects
	*position
	*room
	// released counts the rows that have waited until this step.
	released int
}

// room is the memory that an operator's steps use again. Getting a large step's anew would take longer than filling it.
type room struct {
	store
	fresh, inOrder []row
	// windows and taken, which has a portion for each, are those of an [Over]. They point into the stores, and so go with them.
	windows []*window
	taken   []portion
	values  [][]byte
	isLarge bool
}

const (
	// A step of manyRows leaves a large room, which is given back by the next of fewer, or after keepRoomFor.
	manyRows    = 10_000
	keepRoomFor = 3 * time.Second
)

// newSorter begins a step, which must end with [sorter.done].
func newSorter(s *operator.Step, p *position, r *room) *sorter {
	s.Out.Datasets, s.Out.Marks = nil, nil
	r.reset()
	r.fresh = r.fresh[:0]
	return &sorter{Step: s, Effects: zset.EffectsOf(s), position: p, room: r}
}

// done keeps the room, or gives it back.
func (s *sorter) done() {
	if s.released+len(s.fresh) >= manyRows {
		s.isLarge, s.WakeAt = true, s.Now.Add(keepRoomFor)
	} else if s.isLarge {
		*s.room = room{}
	}
}

// input says how the rows of one are taken.
type input struct {
	place  int
	schema operator.Schema
	// time is the place of a TIMESTAMPTZ column.
	time int
	// covered drops the rows that cannot be used, as another input rejects them.
	covered bool
	// keep appends what the operator needs of a row. If it appends nothing, the row is dropped.
	keep func(to []byte, values [][]byte, provenance []byte) []byte
}

var provenanceLayout = packed.LayoutOf(zset.ProvenanceColumns)

// admit takes an input's rows, and rejects those that have no place in the order any more, or never had one.
func (s *sorter) admit(ctx context.Context, in input) error {
	var untimely [3][]zset.Change
	var data []byte
	var hidden [][]byte
	err := s.ReadInput(ctx, in.place, func(values [][]byte, provenance []byte, _ int64) error {
		hidden, _ = provenanceLayout.Split(hidden[:0], provenance)
		at, hasTime := packed.ReadWhole(values[in.time])
		arrival, hasArrival := packed.ReadWhole(hidden[len(hidden)-1])
		var why int
		switch {
		case hasTime == 0:
			why = batch.Timeless
		case at >= forever || at <= -forever || arrival >= forever:
			why = batch.TooFarAhead
		case at < s.Previous || hasArrival > 0 && at < arrival:
			why = batch.TooLate
		default:
			if data = in.keep(data[:0], values, provenance); len(data) > 0 {
				s.fresh = append(s.fresh, row{at, s.add(data)})
			}
			return nil
		}
		if !in.covered {
			untimely[why] = append(untimely[why], zset.Change{Row: slices.Concat(values...), Provenance: s.keep(provenance), Weight: 1})
		}
		return nil
	})
	for i, changes := range untimely {
		if err == nil && changes != nil {
			refusal := batch.Untimely(in.schema[in.time].Name, batch.ItsPlace)[i]
			err = s.RejectChanges(ctx, in.schema, changes, refusal.Reason, func(int) error { return refusal.Err })
		}
	}
	return err
}

// eventTime is that of all inputs. No row is admitted below it from now on.
func (s *sorter) eventTime() int64 {
	switch {
	case s.Out.End:
		return operator.All
	case s.Out.EventTime.IsZero():
		return s.Previous
	}
	return max(s.Previous, s.Out.EventTime.UnixMicro())
}

// release hands the rows up to a time to take, in portions, and has the others wait. Each portion comes with a time below
// which no row follows. The last, which may be empty, comes with event time. The rows last through the call.
func (s *sorter) release(upTo int64, take func(rows []row, reached int64) error) (err error) {
	byTime := func(a, b row) int { return cmp.Compare(a.time, b.time) }
	if !slices.IsSortedFunc(s.fresh, byTime) {
		slices.SortStableFunc(s.fresh, byTime)
	}
	fresh, early := s.fresh, s.Timers("early")
	portion := s.inOrder[:0]
	// The data of rows that have waited lies after that of the fresh ones, for one portion.
	freshData := len(s.data)
	makeRoom := func(next int64) {
		if len(portion) < mostAtOnce || next == portion[len(portion)-1].time {
			return
		}
		if err == nil {
			err = take(portion, next)
		}
		portion, s.data = portion[:0], s.data[:freshData]
	}
	addFresh := func(upTo int64) {
		for ; len(fresh) > 0 && fresh[0].time <= upTo; fresh = fresh[1:] {
			makeRoom(fresh[0].time)
			portion = append(portion, fresh[0])
		}
	}
	popped := early.Pop(upTo, func(value []byte) {
		at, size := packed.ReadWhole(value)
		addFresh(at - 1)
		makeRoom(at)
		portion = append(portion, row{at, s.add(value[size:])})
		s.released++
	})
	if addFresh(upTo); err != nil || popped != nil {
		return cmp.Or(err, popped)
	}
	var value []byte
	for _, r := range fresh {
		value = append(packed.AppendWhole(value[:0], r.time), s.at(r.data)...)
		early.Add(r.time, value)
	}
	reached := s.eventTime()
	err = take(portion, reached)
	s.inOrder, s.Previous, s.Early = portion, reached, s.Early+int64(len(fresh)-s.released)
	return err
}
