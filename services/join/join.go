// Package join has the operators that match rows with earlier ones: those of another stream, or
// repeats in the same one.
package join

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Streams joins two streams, and has [Settings]. The planner makes it of a select.
const Streams = operator.HiddenPrefix + "join"

// Specs declares the operators.
func Specs() []*operator.Spec {
	return []*operator.Spec{{Verb: operator.Run, Name: Streams, Operator: newJoiner}, deduplicate}
}

// Aliases is what a join's SQL calls its inputs.
var Aliases = [2]string{operator.HiddenPrefix + "left", operator.HiddenPrefix + "right"}

// Settings describes a join.
type Settings struct {
	// Outer sends a left row without a match out too.
	Outer bool `json:"outer,omitempty"`
	// Kind is "" for an inner or a left join.
	Kind Kind   `json:"kind,omitempty"`
	On   string `json:"on"`
	// Columns is the select list.
	Columns []string `json:"columns"`
	// Times has each side's time column. On holds only where the right's less the left's is from
	// Least to Most microseconds.
	Times [2]string `json:"times"`
	Least int64     `json:"least"`
	Most  int64     `json:"most"`
	// Span, unless it is 0, says that On reads the right time only to bound it, to a stretch of at least that many microseconds.
	// It is set only for a join that gives no pairs.
	Span int64 `json:"span,omitempty"`
	// Lateness is how many microseconds longer an inner join takes rows, whose matches then correct the windows after it.
	Lateness int64 `json:"lateness,omitempty"`
	// Covered says, for a join with a Kind, that each row of a side comes on the other too. That one rejects it if need be.
	Covered [2]bool `json:"covered,omitzero"`
}

// reach is how far apart the times of a match can be.
func (j Settings) reach() int64 { return max(j.Most, -j.Least, 0) }

// wait is how far event time must pass a left row before its bound has closed.
func (j Settings) wait() int64 { return max(j.Most, 0) }

// slack is how far each side's rows may lie behind event time and not be late.
func (j Settings) slack() [2]int64 {
	if j.Outer {
		return [2]int64{j.wait(), j.reach()}
	}
	return [2]int64{j.reach() + j.Lateness, j.reach() + j.Lateness}
}

// lifetimes is how far event time must pass a row of each side before it is released: until no row
// that is let in can match it. So a right row outlives the bound of the left rows that it matches,
// and it need not be remembered which of those had a match.
func (j Settings) lifetimes() [2]int64 {
	return [2]int64{max(j.Most+j.slack()[1], j.wait()), j.slack()[0] - j.Least}
}

// forever is after every time, with room to add to it.
const forever = operator.All / 2

var errPartnerClosed = errors.New("the bound of a left row that it matches had closed when the row arrived; a longer delay waits for such rows")

// unmatched is the timers of the left rows of an outer join, each of which is looked at when its bound closes.
const unmatched = "unmatched"

type joiner struct {
	Settings
	// equal has, for each side, the SQL of the values that the condition wants equal.
	equal [2][]string
	state struct {
		// Reached is the event time at the last step, in microseconds.
		Reached *int64 `msgpack:"reached"`
		// Period is the microseconds by which stored rows are filed; see [joiner.side].
		Period int64 `msgpack:"period,omitempty"`
	}
}

func newJoiner(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Operator, error) {
	o := &joiner{}
	if err := node.GetSettings(&o.Settings); err != nil {
		return nil, err
	}
	o.state.Period = max(o.Most-o.Least+1, 1)
	condition, err := sqltree.ParseExpression(ctx, env.DB, o.On)
	if err != nil {
		return nil, err
	}
	for _, columns := range EqualColumns(sqltree.Conjuncts(condition), [2]operator.Schema{node.Inputs[0].Schema, node.Inputs[1].Schema}) {
		for side, column := range columns {
			value := operator.Ident(column.Name)
			if columns[0].Type != columns[1].Type { // whole numbers of two widths
				value += "::hugeint"
			}
			o.equal[side] = append(o.equal[side], value)
		}
	}
	if o.Kind != "" {
		return decider{o, node.Inputs[1].Schema}, nil
	}
	return o, nil
}

func (o *joiner) State() any { return &o.state }

func (o *joiner) Step(ctx context.Context, s *operator.Step) error {
	s.Out.Datasets, s.Out.Marks = nil, nil
	emit := func(query string) error { return batch.EmitDataset(ctx, s, query) }
	if err := o.migrate(ctx, s); err != nil {
		return err
	}
	for side := range s.In {
		if err := o.arrive(ctx, s, side, emit); err != nil {
			return err
		}
	}
	return o.expire(ctx, s, emit)
}

// output is the query that gives the pairs of a FROM clause in some order.
func (o *joiner) output(from, order string) string {
	// A match arrives downstream with the later of its rows, and event time there lags by the reach.
	return fmt.Sprintf("select %[1]s, %[2]s.%[4]s as %[4]s, make_timestamptz(greatest(epoch_us(%[2]s.%[5]s), epoch_us(%[3]s.%[5]s)) - %[6]d) as %[5]s from %[7]s order by %[8]s",
		strings.Join(o.Columns, ", "), Aliases[0], Aliases[1], operator.OriginColumn, operator.TimeColumn, o.reach(), from, order)
}

// arrived is SQL for the event time at a row's arrival, or NULL.
func arrived(reached *int64) string {
	if reached == nil {
		return "epoch_us(" + operator.TimeColumn + ")"
	}
	return fmt.Sprintf("greatest(epoch_us(%s), %s)", operator.TimeColumn, operator.Varying(*reached))
}

func rowOf(side int) string { return Aliases[side] + "." + operator.RowColumn }

// arrive matches one side's new rows with the other's stored ones, and stores them in turn.
func (o *joiner) arrive(ctx context.Context, s *operator.Step, side int, emit func(query string) error) error {
	if s.In[side].Count == 0 {
		return nil
	}
	rows, err := batch.OnTime(ctx, s, s.In[side].Rows, operator.Ident(o.Times[side]), fmt.Sprintf("%s + %d < %s", o.time(side), o.slack()[side], arrived(o.state.Reached)), "the join's bound")
	if err != nil {
		return err
	}
	partners, err := o.partners(ctx, s, side, rows)
	if err == nil && partners != "" {
		rows, err = o.match(ctx, s, side, rows, partners, emit)
	}
	if err != nil {
		return err
	}
	return o.store(ctx, s, side, "from "+rows)
}

// pairs is a FROM clause of the matches between rows of a side and rows of the other.
func (o *joiner) pairs(side int, rows, others string) string {
	return o.joined(side, rows, "", others)
}

// joined is pairs for any kind of join. Where there is a [Kind], it wants the periods of [joiner.side] equal too,
// so that the rows of one key meet only their neighbours in time, however long a backlog is.
func (o *joiner) joined(side int, rows string, kind Kind, others string) string {
	on := o.On
	if o.Kind != "" {
		others = "(" + o.withPeriodsOfMatches(1-side, others) + ")"
		on = fmt.Sprintf("%s // %d = %s.%s and (%s)", scalar.Micros(Aliases[side]+"."+operator.Ident(o.Times[side])), o.state.Period, Aliases[1-side], periodColumn, on)
	}
	return fmt.Sprintf("%s %s %s join %s %s on %s", rows, Aliases[side], kind, others, Aliases[1-side], on)
}

// match emits the matches of one side's new rows, and returns those rows that it has not rejected.
func (o *joiner) match(ctx context.Context, s *operator.Step, side int, rows, held string, emit func(query string) error) (_ string, err error) {
	pairs := func(rows string) string { return o.pairs(side, rows, held) }
	if o.Outer && side == 1 {
		// A left row whose bound has closed may have gone out alone.
		closed := func(rows string) string {
			behind := fmt.Sprintf("(select *, %[1]s as __tm_reached from %s where %s < %[1]s)", arrived(o.state.Reached), rows, scalar.Micros(operator.Ident(o.Times[1])))
			return fmt.Sprintf("(select %s from %s where epoch_us(%s.%s::timestamptz) + %d < __tm_reached)", rowOf(1), pairs(behind), Aliases[0], operator.Ident(o.Times[0]), o.wait())
		}
		var anyLate bool
		rows, err = s.Sift(ctx, rows, operator.Work{Query: func(rows string) string { return "select count(*) from " + closed(rows) }, Run: func(query string) error {
			var count int64
			err := batch.EffectsOf(s).Each(ctx, query, []any{&count}, nil)
			anyLate = anyLate || count > 0
			return err
		}})
		if err == nil && anyLate {
			rows, err = batch.RejectLate(ctx, s, rows, operator.RowColumn+" in "+closed(rows), errPartnerClosed)
		}
	}
	if err != nil {
		return "", err
	}
	order := fmt.Sprintf("%s, %s.%s, %s", rowOf(side), Aliases[1-side], operator.Ident(o.Times[1-side]), rowOf(1-side))
	matches := func(rows string) string { return o.output(pairs(rows), order) }
	return s.Sift(ctx, rows, operator.Work{Query: matches, Run: emit})
}

// advance notes the event time of both sides, and gives it, unless one has none yet.
func (o *joiner) advance(s *operator.Step) (reached int64, ok bool) {
	switch {
	case s.Out.End:
		reached = forever
	case s.Out.EventTime.IsZero():
		return 0, false
	case o.state.Reached != nil:
		reached = max(s.Out.EventTime.UnixMicro(), *o.state.Reached)
	default:
		reached = s.Out.EventTime.UnixMicro()
	}
	o.state.Reached = &reached
	return reached, true
}

// expire emits the unmatched left rows whose bound has closed, and releases the rows that nothing can match any more.
func (o *joiner) expire(ctx context.Context, s *operator.Step, emit func(query string) error) error {
	reached, ok := o.advance(s)
	if o.Outer || !ok {
		s.Report.Waiting = batch.WaitsFor(s.Out)
	}
	if !ok {
		return nil
	}
	if !s.Out.End {
		s.Out.EventTime = time.UnixMicro(reached - o.reach())
	}
	left, err := s.Due(ctx, unmatched, reached-o.wait()-1)
	if err == nil && left != "" {
		err = o.emitUnmatched(ctx, s, left, emit)
	}
	for side, lifetime := range o.lifetimes() {
		s.Expire(o.side(side), reached-lifetime-1)
	}
	return err
}

func (o *joiner) emitUnmatched(ctx context.Context, s *operator.Step, left string, emit func(query string) error) error {
	right, err := o.partners(ctx, s, 0, left)
	if err != nil {
		return err
	}
	right = operator.Concat(right, "(from "+s.In[1].Rows+" where false)")
	from := fmt.Sprintf("%s %s left join %s %s on %s where %s is null", left, Aliases[0], right, Aliases[1], o.On, rowOf(1))
	return emit(o.output(from, Aliases[0]+"."+operator.Ident(o.Times[0])+", "+rowOf(0)))
}
