package changing

import (
	"bytes"
	"context"
	"time"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
)

// releasedAtOnce bounds the left rows that one step takes from those that have waited.
const releasedAtOnce = 100_000

// stepAsOfNow stores the right side's changes, and then joins the left's to it. After a start those wait until the right side has caught up.
func (o *joiner) stepAsOfNow(ctx context.Context, s *step) error {
	right, err := o.sides[1].changes(ctx, s)
	if err != nil {
		return err
	}
	o.store(s, o.arrive(1, right))
	left, err := o.sides[0].changes(ctx, s)
	if err != nil {
		return err
	}
	// Only the left side has a say in event time.
	s.Out.EventTime, s.Out.End = s.In[0].EventTime, s.In[0].End
	if o.hasCaughtUp = o.hasCaughtUp || !s.In[1].CatchingUp; !o.hasCaughtUp || s.Waiting > 0 {
		if left, err = o.wait(s, left); err != nil {
			return err
		}
	}
	if !o.sides[0].changing {
		return o.match(ctx, s, o.arrive(0, left), s.send)
	}
	return o.matchOnce(ctx, s, left)
}

// wait puts changes behind those that wait, and gives the first of them if it is time.
func (o *joiner) wait(s *step, changes []zset.Change) ([]zset.Change, error) {
	queue := s.Timers("waiting")
	var value []byte
	for _, c := range changes {
		value = append(packed.AppendText(packed.AppendWhole(value[:0], c.Weight), c.Provenance), c.Row...)
		s.Queued, s.Waiting = s.Queued+1, s.Waiting+1
		queue.Add(s.Queued, value)
	}
	var released zset.Set
	var err error
	if o.hasCaughtUp {
		err = queue.Pop(s.Queued-s.Waiting+releasedAtOnce, func(value []byte) {
			r := packed.Reader(value)
			released.Add(zset.Change{Weight: r.Whole(), Provenance: r.Bytes(), Row: r})
			s.Waiting--
		})
	}
	if s.Waiting > 0 {
		s.Out.EventTime, s.Out.End = time.Time{}, false // event time stays where it was
		if s.Report.Waiting = "the table that it joins as of now to catch up"; o.hasCaughtUp {
			s.WakeAt = s.Now
		}
	}
	return released.Changes(), err
}

// matchOnce joins the rows that a changing left side inserts, and deletes what it made of those that it deletes.
func (o *joiner) matchOnce(ctx context.Context, s *step, changes []zset.Change) error {
	memo := zset.Memo{Index: s.Index("results")}
	err := memo.Forget(changes, func(c zset.Change) {
		s.Held += c.Weight
		s.output.Add(c)
	})
	if err != nil {
		return err
	}
	var inserts []zset.Change
	for _, c := range changes {
		for range c.Weight {
			inserts = append(inserts, zset.Change{Row: c.Row, Provenance: c.Provenance, Weight: 1})
		}
	}
	first := s.Sequence
	s.Sequence += int64(len(inserts))
	return o.match(ctx, s, o.arrive(0, inserts), func(cause int, weight int64, provenance []byte, row ...[]byte) {
		for range weight {
			memo.Remember(inserts[cause].Row, first+int64(cause), bytes.Join(row, nil))
		}
		s.Held += weight
		s.add(weight, provenance, row...)
	})
}
