package batch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidemark/tidemark/pkg/operator"
)

// RejectLate rejects the rows for which a condition holds as late, and returns a relation of the others.
func RejectLate(ctx context.Context, s *operator.Step, rows, isLate string, why error) (string, error) {
	inOrder := " order by " + operator.RowColumn
	return "(from " + rows + " where not " + isLate + inOrder + ")", s.RejectRows(ctx, "from "+rows+" where "+isLate+inOrder, operator.Late, why)
}

// verdictOn is SQL for 0, or for a bit with the place in [Untimely] of the first reason that applies to a row.
func verdictOn(value, late string) string {
	return fmt.Sprintf("case when %[1]s is null then %[4]d when %[2]s = 'infinity' or isinf(%[1]s) then %[5]d when %[3]s then %[6]d else 0 end",
		value, operator.TimeColumn, late, 1<<Timeless, 1<<TooFarAhead, 1<<TooLate)
}

// OnTime rejects the input rows that an operator on event time cannot use, and returns a relation
// of the others: those for which the time that value spells is NULL, those from the future, and those for which
// the condition late holds. closed says what they came too late for.
func OnTime(ctx context.Context, s *operator.Step, rows, value, late, closed string) (string, error) {
	verdict, column := verdictOn(value, late), strings.ReplaceAll(value, `"`, "")
	var found int64
	if err := EffectsOf(s).Each(ctx, "select coalesce(bit_or("+verdict+"), 0) from "+rows, []any{&found}, nil); err != nil || found == 0 {
		return rows, err
	}
	for i, refusal := range Untimely(column, closed) {
		if found&(1<<i) == 0 {
			continue
		}
		if err := s.RejectRows(ctx, fmt.Sprintf("from %s where %s = %d", rows, verdict, 1<<i), refusal.Reason, refusal.Err); err != nil {
			return rows, err
		}
	}
	return OnlyOnTime(rows, value, late), nil
}

// OnlyOnTime is [OnTime] without the rejects.
func OnlyOnTime(rows, value, late string) string {
	return "(" + OptimizerBarrier("from "+rows+" where "+verdictOn(value, late)+" = 0") + ")"
}

// ItsPlace is what has closed for any row that lies behind event time.
const ItsPlace = "its place in the order of time"

// The reasons for which an operator on event time cannot use a row, as places in [Untimely].
const (
	Timeless = iota
	TooFarAhead
	TooLate
)

// Untimely spells each, for a time in that column. closed is what a late row came too late for.
func Untimely(column, closed string) [3]operator.Refusal {
	return [3]operator.Refusal{
		Timeless:    {Reason: operator.WrongType, Err: errors.New("the row has no time in " + column + "; filter such rows out, or give them one")},
		TooFarAhead: {Reason: operator.Future, Err: errors.New(column + " lies too far past the time the row was stored; maxAhead says how far it may")},
		TooLate:     {Reason: operator.Late, Err: errors.New(closed + " had closed when the row arrived; a longer delay waits for such rows")},
	}
}

// WaitsFor is the [operator.Report.Waiting] of an operator that holds rows until an event time moves on.
func WaitsFor(p operator.Progress) string {
	from := ""
	if p.Slowest != "" {
		from = " from " + p.Slowest
	}
	if p.EventTime.IsZero() {
		return "a first event" + from
	}
	return "events" + from + " that move event time past " + p.EventTime.UTC().Format(time.RFC3339Nano)
}
