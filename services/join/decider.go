package join

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Kind is one of the joins that ask whether a row has a match. They take no row that lies behind event time,
// so nothing can match a row once its bound has passed.
type Kind string

const (
	// Semi gives a left row at its first match, and Anti one whose bound has passed without any.
	Semi Kind = "semi"
	Anti Kind = "anti"
	// Mark gives both, with a MatchedColumn.
	Mark Kind = "mark"
	// Full gives the pairs at once, and the rows of both sides whose bound has passed without any.
	Full Kind = "full"
)

// MatchedColumn is what the Columns of a [Mark] join may read of the left side beside its own.
const MatchedColumn = operator.HiddenPrefix + "matched"

// decider is a join with a [Kind]. It files the rows that the other side may look for, which for a semi join are only the
// left rows without a match so far. A row that may go out alone has a timer, and looks for its matches when that is due.
type decider struct {
	*joiner
	right operator.Schema
}

func (o decider) givesUnmatched(side int) bool {
	return o.Kind == Full || side == 0 && o.Kind != Semi
}

// after is how far the matches of a side's row can lie after it.
func (o decider) after(side int) int64 { return [2]int64{o.Most, -o.Least}[side] }

func timersOf(side int) string { return [2]string{"left open", "right open"}[side] }

func (o decider) Step(ctx context.Context, s *operator.Step) error {
	s.Out.Datasets, s.Out.Marks = nil, nil
	// The right side goes first, so that a left row which has its match in the same step is never stored.
	for _, side := range []int{1, 0} {
		if s.In[side].Count == 0 {
			continue
		}
		rows, err := o.admit(ctx, s, side)
		if err == nil {
			err = o.take(ctx, s, side, rows)
		}
		if err != nil {
			return err
		}
	}
	return o.close(ctx, s)
}

func (o decider) admit(ctx context.Context, s *operator.Step, side int) (string, error) {
	column, late := operator.Ident(o.Times[side]), o.time(side)+" < "+arrived(o.state.Reached)
	if o.Covered[side] {
		return batch.OnlyOnTime(s.In[side].Rows, column, late), nil
	}
	return batch.OnTime(ctx, s, s.In[side].Rows, column, late, batch.ItsPlace)
}

// take matches a side's new rows with the other's stored ones, and stores those that are still needed.
func (o decider) take(ctx context.Context, s *operator.Step, side int, rows string) (err error) {
	var partners string
	if o.Kind != Anti {
		if partners, err = o.partners(ctx, s, side, rows); err != nil {
			return err
		}
	}
	switch {
	case partners == "":
	case o.Kind == Full:
		rows, err = o.match(ctx, s, side, rows, partners, func(query string) error { return batch.EmitDataset(ctx, s, query) })
	case side == 0:
		rows, err = o.emitMatchedArrivals(ctx, s, rows, partners)
	default:
		rows, err = o.emitMatchedStored(ctx, s, rows, partners)
	}
	if err == nil && o.givesUnmatched(side) {
		err = s.Schedule(ctx, timersOf(side), o.time(side), "from "+rows)
	}
	if err != nil || o.Kind == Anti && side == 0 {
		return err
	}
	return o.file(ctx, s, side, "from "+o.thinned(side, rows))
}

// filtered is the rows of a side that have a match among others, with a semi join, or have none, with an anti join.
func (o decider) filtered(side int, rows string, kind Kind, others string) string {
	return fmt.Sprintf("(select %s.* from %s)", Aliases[side], o.joined(side, rows, kind, o.thinned(1-side, others)))
}

// thinned is as few of a side's rows as match the same rows of the other. Of right rows that differ only in their times, and lie
// within half a Span, a bound that takes in any takes in the first or the last. So a busy key costs a left row no more than a quiet one.
func (o decider) thinned(side int, rows string) string {
	if side == 0 || o.Span < 2 {
		return rows
	}
	others := []string{fmt.Sprintf("%s // %d as %s", o.time(1), o.Span/2, operator.HiddenPrefix+"stretch")}
	for _, name := range o.right.Names() {
		if name != o.Times[1] {
			others = append(others, operator.Ident(name))
		}
	}
	return fmt.Sprintf("(select %[1]s from (select * exclude (__tm_ends), unnest(list_distinct(__tm_ends)) as %[2]s from (select %[3]s, [min(%[2]s), max(%[2]s)] as __tm_ends from %[4]s group by all)))",
		o.right.List(), operator.Ident(o.Times[1]), strings.Join(others, ", "), rows)
}

// emitAlone emits rows of one side in the order of their times.
func (o decider) emitAlone(ctx context.Context, s *operator.Step, side int, rows string, matched bool) error {
	own := Aliases[side]
	from := fmt.Sprintf("(select *, %t as %s from %s) %s", matched, MatchedColumn, rows, own)
	if o.Kind == Full {
		from += fmt.Sprintf(" left join (from %s where false) %s on false", s.In[1-side].Rows, Aliases[1-side])
	}
	return batch.EmitDataset(ctx, s, fmt.Sprintf("select %[1]s, %[2]s.%[3]s, %[2]s.%[4]s from %[5]s order by %[2]s.%[6]s, %[7]s",
		strings.Join(o.Columns, ", "), own, operator.OriginColumn, operator.TimeColumn, from, operator.Ident(o.Times[side]), rowOf(side)))
}

// sifted runs work over a side's rows. If that fails on a value, it rejects the rows on which the condition fails, and runs it over the others.
// The work itself cannot be sifted, as it may stop at a row's first match, and must see all rows at once.
func (o decider) sifted(ctx context.Context, s *operator.Step, side int, rows, others string, work func(rows string) error) (string, error) {
	err := work(rows)
	if !batch.IsDataError(err) {
		return rows, err
	}
	rows, err = s.Sift(ctx, rows, operator.Work{
		Query: func(rows string) string { return "select count(*) from " + o.pairs(side, rows, others) },
		Run:   func(query string) error { return batch.EffectsOf(s).Each(ctx, query, []any{new(int64)}, nil) },
	})
	if err != nil {
		return "", err
	}
	return rows, work(rows)
}

// split emits the left rows that have a match among some right ones. It gives their number, and a relation of the rest.
func (o decider) split(ctx context.Context, s *operator.Step, left, right string) (count int64, rest string, err error) {
	matched, count, err := s.Materialize(ctx, "from "+o.filtered(0, left, Semi, right))
	if err != nil || count == 0 {
		return 0, left, err
	}
	rest = fmt.Sprintf("(from %s anti join %s using (%s) order by %[3]s)", left, matched, operator.RowColumn)
	return count, rest, o.emitAlone(ctx, s, 0, matched, true)
}

// emitMatchedArrivals emits the new left rows that have a match, and returns the others.
func (o decider) emitMatchedArrivals(ctx context.Context, s *operator.Step, left, right string) (rest string, err error) {
	_, err = o.sifted(ctx, s, 0, left, right, func(left string) (err error) {
		_, rest, err = o.split(ctx, s, left, right)
		return err
	})
	return rest, err
}

// emitMatchedStored emits and forgets the stored left rows that new right ones match. It returns those that it has not rejected.
func (o decider) emitMatchedStored(ctx context.Context, s *operator.Step, right, left string) (string, error) {
	var count int64
	var rest string
	right, err := o.sifted(ctx, s, 1, right, left, func(right string) (err error) {
		count, rest, err = o.split(ctx, s, left, right)
		return err
	})
	if err != nil || count == 0 {
		return right, err
	}
	if err := s.Delete(ctx, o.side(0), "from "+left); err != nil {
		return "", err
	}
	return right, s.Add(ctx, o.side(0), "from "+rest)
}

// close emits the rows whose bound has passed without a match, and releases those that nothing looks for any more.
func (o decider) close(ctx context.Context, s *operator.Step) error {
	if o.Kind != Semi {
		s.Report.Waiting = batch.WaitsFor(s.Out)
	}
	reached, ok := o.advance(s)
	if !ok {
		return nil
	}
	if !s.Out.End {
		s.Out.EventTime = time.UnixMicro(reached - o.wait())
	}
	for side := range s.In {
		if err := o.emitClosed(ctx, s, side, reached-o.after(side)-1); err != nil {
			return err
		}
	}
	for side := range s.In {
		lifetime := o.after(side)
		if o.givesUnmatched(1 - side) { // the other side's rows look for it once more as they close
			lifetime += max(o.after(1-side), 0)
		}
		s.Expire(o.side(side), reached-lifetime-1)
	}
	return nil
}

func (o decider) emitClosed(ctx context.Context, s *operator.Step, side int, upTo int64) error {
	closed, err := s.Due(ctx, timersOf(side), upTo)
	if err != nil || closed == "" {
		return err
	}
	others, err := o.partners(ctx, s, side, closed)
	if err != nil {
		return err
	}
	if others == "" {
		return o.emitAlone(ctx, s, side, closed, false)
	}
	_, err = o.sifted(ctx, s, side, closed, others, func(rows string) error {
		return o.emitAlone(ctx, s, side, o.filtered(side, rows, Anti, others), false)
	})
	return err
}
