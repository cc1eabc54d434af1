package window

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Clock says how event time follows a column.
type Clock struct {
	Column   string        `json:"column"`
	Delay    time.Duration `json:"delay"`
	MaxAhead time.Duration `json:"maxAhead"`
	Idle     time.Duration `json:"idle,omitempty"`
	// Stamped says that the input's TimeColumn has the time at which each row was stored.
	Stamped bool `json:"stamped,omitempty"`
	// Subjects each have an event time of their own, if there are several.
	Subjects []string `json:"subjects,omitempty"`
}

type clock struct {
	Clock
	// time is SQL for the column, and source what people call the input.
	time, source string
	// heard is when each subject last had a row. A restart begins the silence anew.
	heard []time.Time
	state struct {
		// Reached is each subject's event time, in microseconds.
		Reached map[string]int64 `msgpack:"reached"`
		// Lanes is the same for each lane of a source that reads several streams.
		Lanes map[string]int64 `msgpack:"lanes,omitempty"`
	}
}

func newClock(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
	o := &clock{}
	if err := node.GetSettings(&o.Clock); err != nil {
		return nil, err
	}
	field, err := node.Inputs[0].Field(o.Column)
	o.time, o.source = field.SQL(), node.Inputs[0].Name
	if len(o.Subjects) == 1 {
		o.source = o.Subjects[0]
	}
	if len(o.Subjects) < 2 {
		o.Subjects = []string{""}
	}
	return o, err
}

func (o *clock) State() any { return &o.state }

func (o *clock) Step(ctx context.Context, s *operator.Step) error {
	if o.state.Reached == nil {
		o.state.Reached = map[string]int64{}
	}
	if o.state.Lanes == nil {
		o.state.Lanes = map[string]int64{}
	}
	for len(o.heard) < len(o.Subjects) {
		o.heard = append(o.heard, s.Now)
	}
	var streams []operator.Stream
	if o.Stamped { // or the rows are no longer the source's
		streams = s.In[0].Streams
	}
	lanes := lanesOf(o.Subjects, streams)
	if s.In[0].Count > 0 {
		if err := o.stamp(ctx, s, lanes); err != nil {
			return err
		}
	}
	for i := range o.Subjects {
		o.followLanes(i, lanes)
	}
	least := operator.All
	for i, subject := range o.Subjects {
		if o.Idle > 0 && s.In[0].Quiet && s.Now.Sub(o.heard[i]) >= o.Idle {
			raise(o.state.Reached, subject, s.Now.Add(-o.Delay).UnixMicro())
		}
		reached, known := o.state.Reached[subject]
		if !known || reached < least {
			s.Out.Slowest = cmp.Or(subject, o.source)
		}
		if !known {
			s.Out.EventTime = time.Time{}
			if subject != "" {
				s.Report.Waiting = "a first event on " + subject
			}
			return nil
		}
		least = min(least, reached)
	}
	s.Out.EventTime = time.UnixMicro(least)
	return nil
}

// raise moves a time forward, and never back.
func raise(times map[string]int64, key string, micros int64) {
	if reached, known := times[key]; !known || micros > reached {
		times[key] = micros
	}
}

// followLanes moves a subject's event time to the least of its streams that have unread messages,
// or to the greatest if none has. So no backlog is overtaken, and no silent stream holds the others back.
func (o *clock) followLanes(subject int, lanes []lane) {
	var unread, read []int64
	for _, l := range lanes {
		reached, known := o.state.Lanes[l.key]
		switch {
		case l.subject != subject || l.key == "":
		case l.unread && !known:
			return
		case l.unread:
			unread = append(unread, reached)
		case known:
			read = append(read, reached)
		}
	}
	if len(unread) > 0 {
		raise(o.state.Reached, o.Subjects[subject], slices.Min(unread))
	} else if len(read) > 0 {
		raise(o.state.Reached, o.Subjects[subject], slices.Max(read))
	}
}

// stamp gives each row the event time of its lane just before it arrived.
func (o *clock) stamp(ctx context.Context, s *operator.Step, lanes []lane) error {
	column, stored := o.time, operator.Varying(s.Now.UnixMicro())
	if o.Stamped {
		stored = "coalesce(epoch_us(" + operator.TimeColumn + "), " + stored + ")"
	}
	// DuckDB would work out again whatever a CASE repeats.
	moves := fmt.Sprintf("case when __tm_micros <= __tm_stored + %d then least(__tm_micros - %d, __tm_stored) end", o.MaxAhead.Microseconds(), o.Delay.Microseconds())
	rows := fmt.Sprintf("(select * exclude (__tm_micros, __tm_stored), %s as __tm_moves from (select *, %s as __tm_micros, %s as __tm_stored from %s))",
		moves, scalar.Micros(column), stored, s.In[0].Rows)
	ofRow, reached := laneOfRow(lanes), o.reached(lanes)

	// Without a partition both window functions stream, and the rows keep their order.
	running, newest, order := "max(__tm_moves) over (rows unbounded preceding)", "lag(__tm_newest) over ()", ""
	if len(lanes) > 1 {
		newest, order = "__tm_newest", " order by "+operator.RowColumn
		running = "max(__tm_moves) over (partition by " + ofRow + order + " rows between unbounded preceding and 1 preceding)"
	}
	arrival := fmt.Sprintf("if(__tm_moves is null and %s is not null, 'infinity'::timestamptz, make_timestamptz(greatest(%s[%s], %s)))", column, reached, ofRow, newest)
	stamped := fmt.Sprintf("(select * exclude (__tm_moves, __tm_newest) replace (%s as %s) from (select *, %s as __tm_newest from %s)%s)",
		arrival, operator.TimeColumn, running, rows, order)
	if err := s.EmitView(ctx, stamped, s.In[0].Count); err != nil {
		return err
	}
	query := "select " + ofRow + ", max(__tm_moves) from " + rows
	if len(lanes) > 1 {
		query += " group by 1"
	}
	var place int64
	var moved sql.NullInt64
	return batch.EffectsOf(s).Each(ctx, query, []any{&place, &moved}, func() error {
		l := lanes[place-1]
		o.heard[l.subject] = s.Now
		if moved.Valid && l.key == "" {
			raise(o.state.Reached, o.Subjects[l.subject], moved.Int64)
		} else if moved.Valid {
			raise(o.state.Lanes, l.key, moved.Int64)
		}
		return nil
	})
}

// reached is a list in SQL of each lane's event time. That is no less than its subject's, by which windows have closed.
func (o *clock) reached(lanes []lane) string {
	times := make([]string, len(lanes))
	for i, l := range lanes {
		reached, known := o.state.Reached[o.Subjects[l.subject]]
		if own, has := o.state.Lanes[l.key]; has && (!known || own > reached) {
			reached, known = own, true
		}
		times[i] = "null"
		if known {
			times[i] = operator.Varying(reached)
		}
	}
	return "([" + strings.Join(times, ", ") + "]::bigint[])"
}

// lane is rows that come in an order of their own: a listed subject's, or those of it that one stream holds.
type lane struct {
	// subject is its place in the clock's list.
	subject int
	// key names the lane in the clock's state. It is "" if the source reads one stream.
	key string
	// pattern is a regular expression for its rows' subjects.
	pattern string
	unread  bool
}

// lanesOf crosses the listed subjects, of which "" is the only one if there are not several, with a source's streams.
func lanesOf(subjects []string, streams []operator.Stream) (lanes []lane) {
	for i, listed := range subjects {
		before := len(lanes)
		for _, stream := range streams {
			var patterns []string
			for _, stored := range stream.Subjects { // each lies within one listed subject
				if listed == "" || subject.Covers(listed, stored) {
					patterns = append(patterns, subject.Regexp(stored))
				}
			}
			if patterns != nil {
				lanes = append(lanes, lane{i, stream.Name + " " + listed, strings.Join(patterns, "|"), stream.Unread})
			}
		}
		if len(lanes) == before {
			lanes = append(lanes, lane{subject: i, pattern: subject.Regexp(listed)})
		}
	}
	return lanes
}

// laneOfRow is SQL for the place of a row's lane in the list, from 1.
func laneOfRow(lanes []lane) string {
	choice := ""
	for i, l := range lanes[1:] {
		choice += fmt.Sprintf(" when regexp_full_match(%s.subject, %s) then %d", operator.OriginColumn, operator.Literal(l.pattern), i+2)
	}
	if choice == "" {
		return "1"
	}
	return "case" + choice + " else 1 end"
}
