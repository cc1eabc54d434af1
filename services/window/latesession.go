package window

import (
	"context"
	"fmt"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Sessions that late rows correct stay open in the state until they are final. The table has those that have closed:
// one that a late row extends past event time, or joins to an open one, leaves it until it closes again.

// touches is the timers that each name a key and a time, at which a session has closed or a closed one has changed.
const touches = "touches"

// sent has the rows of the sessions that have closed, and are not final.
func (o sessionGrouper) sent() operator.Keyed {
	return operator.Keyed{Name: "sent", Key: idents(o.Keys), Expires: sessionEnd}
}

// touch has the sessions of fresh parts looked at when they end, and at once if they may have joined a closed one.
func (o sessionGrouper) touch(ctx context.Context, s *operator.Step, fresh string) error {
	times := fmt.Sprintf("unnest([%[1]s, if(%[2]s <= %[3]s, %[2]s, %[1]s)]) as __tm_touch", endColumn, startColumn, operator.Varying(o.state.Closed))
	return s.Schedule(ctx, touches, "__tm_touch", "select distinct * from (select "+commas(idents(o.Keys), []string{times})+" from "+fresh+")")
}

// correct emits the changes of the sessions that have been touched, and then makes final those that end up to a time.
func (o sessionGrouper) correct(ctx context.Context, s *operator.Step, final int64) error {
	if err := o.sendTouched(ctx, s); err != nil {
		return err
	}
	if final > o.state.Final {
		o.state.Final = final
		if err := o.close(ctx, s, final); err != nil {
			return err
		}
	}
	return o.forget(s, o.sent())
}

func (o sessionGrouper) sendTouched(ctx context.Context, s *operator.Step) error {
	due, err := s.Due(ctx, touches, o.state.Closed)
	if err != nil || due == "" {
		return err
	}
	parts, err := s.Get(ctx, o.open(), "from "+due)
	if err != nil || parts == "" {
		return err
	}
	lastTouch := o.withGreatest(operator.Concat(o.sessions(parts), due), "__tm_touch", "coalesce(__tm_touch, "+sessionEnd+")")
	touched, _, err := s.Materialize(ctx, "from "+lastTouch+" where __tm_greatest >= "+sessionStart)
	if err != nil {
		return err
	}
	closed := fmt.Sprintf("(from %s where %s <= %s)", touched, sessionEnd, operator.Varying(o.state.Closed))
	results, err := o.results(ctx, s, closed, sessionWindow, sessionEnd, sessionStart)
	if err != nil {
		return err
	}
	stale, others, err := o.takeSent(ctx, s, due, touched)
	if err != nil {
		return err
	}
	if kept := operator.Concat(others, results); kept != "" {
		if err := s.Add(ctx, o.sent(), "select "+commas([]string{o.node.Output.Schema.List(), sessionStart, sessionEnd})+" from "+kept); err != nil {
			return err
		}
	}
	return o.replace(ctx, s, stale, results, sessionEnd)
}

// takeSent takes the rows that were sent for some keys out of the state: those that lie within the sessions of the touched parts, and the others.
func (o sessionGrouper) takeSent(ctx context.Context, s *operator.Step, keys, touched string) (stale, others string, err error) {
	sent, err := s.Get(ctx, o.sent(), "from "+keys)
	if err != nil || sent == "" {
		return "", "", err
	}
	spans := "(select distinct " + commas(idents(o.Keys), []string{sessionStart, sessionEnd + " as __tm_until"}) + " from " + touched + ")"
	sorted, _, err := s.Materialize(ctx, fmt.Sprintf("select *, coalesce(%s <= __tm_greatest, false) as __tm_stale from %s where __tm_until is null",
		sessionEnd, o.withGreatest(operator.Concat(sent, spans), "__tm_until", sessionStart)))
	if err != nil {
		return "", "", err
	}
	return "(from " + sorted + " where __tm_stale)", "(from " + sorted + " where not __tm_stale)", s.Delete(ctx, o.sent(), "from "+sent)
}

// withGreatest gives each row, as __tm_greatest, the greatest value of its key's rows up to its time.
// An ASOF join would say the same, but DuckDB compares every pair for one over rows that it takes to be few.
func (o sessionGrouper) withGreatest(rows, value, time string) string {
	return fmt.Sprintf("(select *, max(%s) over (partition by %s order by %s) as __tm_greatest from %s)", value, commas([]string{"true"}, idents(o.Keys)), time, rows)
}
