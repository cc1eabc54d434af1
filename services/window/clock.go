package window

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"strings"
	"time"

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
	// heard is when each subject last had a row. A restart begins the silence anew.
	heard []time.Time
	state struct {
		// Reached is each subject's event time, in microseconds.
		Reached map[string]int64 `msgpack:"reached"`
	}
}

func newClock(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
	o := &clock{}
	err := node.Kept(&o.Clock)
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
	for len(o.heard) < len(o.Subjects) {
		o.heard = append(o.heard, s.Now)
	}
	if s.In[0].Count > 0 {
		if err := o.stamp(ctx, s); err != nil {
			return err
		}
	}
	least := operator.All
	for i, subject := range o.Subjects {
		if o.Idle > 0 && s.In[0].Quiet && s.Now.Sub(o.heard[i]) >= o.Idle {
			o.reach(subject, s.Now.Add(-o.Delay).UnixMicro())
		}
		reached, known := o.state.Reached[subject]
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

func (o *clock) reach(subject string, micros int64) {
	if reached, known := o.state.Reached[subject]; !known || micros > reached {
		o.state.Reached[subject] = micros
	}
}

// stamp gives each row the event time of its subject just before it arrived.
func (o *clock) stamp(ctx context.Context, s *operator.Step) error {
	column, stored := operator.Ident(o.Column), operator.Varying(s.Now.UnixMicro())
	if o.Stamped {
		stored = "coalesce(epoch_us(" + operator.TimeColumn + "), " + stored + ")"
	}
	micros := microsOf(column)
	moves := fmt.Sprintf("case when not isinf(%s) and %s <= %s + %d then least(%[2]s - %[5]d, %[3]s) end", column, micros, stored, o.MaxAhead.Microseconds(), o.Delay.Microseconds())
	rows := fmt.Sprintf("(select *, %s as __tm_moves from %s)", moves, s.In[0].Rows)
	subject, reached := o.subjectOfRow(), o.reached()

	// Without a partition both window functions stream, and the rows keep their order.
	running, newest, order := "max(__tm_moves) over (rows unbounded preceding)", "lag(__tm_newest) over ()", ""
	if len(o.Subjects) > 1 {
		newest, order = "__tm_newest", " order by "+operator.RowColumn
		running = "max(__tm_moves) over (partition by " + subject + order + " rows between unbounded preceding and 1 preceding)"
	}
	arrival := fmt.Sprintf("if(__tm_moves is null and %s is not null, 'infinity'::timestamptz, make_timestamptz(greatest(%s[%s], %s)))", column, reached, subject, newest)
	stamped := fmt.Sprintf("(select * exclude (__tm_moves, __tm_newest) replace (%s as %s) from (select *, %s as __tm_newest from %s)%s)",
		arrival, operator.TimeColumn, running, rows, order)
	if err := s.EmitView(ctx, stamped, s.In[0].Count); err != nil {
		return err
	}
	query := "select " + subject + ", max(__tm_moves) from " + rows
	if len(o.Subjects) > 1 {
		query += " group by 1"
	}
	var place int
	var moved sql.NullInt64
	return s.DB.Each(ctx, query, []any{&place, &moved}, func() error {
		if o.heard[place-1] = s.Now; moved.Valid {
			o.reach(o.Subjects[place-1], moved.Int64)
		}
		return nil
	})
}

// reached is a list in SQL of each subject's event time.
func (o *clock) reached() string {
	times := make([]string, len(o.Subjects))
	for i, subject := range o.Subjects {
		if reached, known := o.state.Reached[subject]; known {
			times[i] = operator.Varying(reached)
		} else {
			times[i] = "null"
		}
	}
	return "([" + strings.Join(times, ", ") + "]::bigint[])"
}

// subjectOfRow is SQL for the place of a row's subject in the list, from 1.
func (o *clock) subjectOfRow() string {
	choice := ""
	for i, subject := range o.Subjects[1:] {
		parts := strings.Split(subject, ".")
		for j, part := range parts {
			if parts[j] = regexp.QuoteMeta(part); part == "*" {
				parts[j] = "[^.]+"
			} else if part == ">" {
				parts[j] = ".+"
			}
		}
		choice += fmt.Sprintf(" when regexp_full_match(%s.subject, %s) then %d", operator.OriginColumn, operator.Literal(strings.Join(parts, `\.`)), i+2)
	}
	if choice == "" {
		return "1"
	}
	return "case" + choice + " else 1 end"
}
