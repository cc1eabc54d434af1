package window

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A held row or part belongs to the windows that start from firstStart to lastStart, so it is
// stored once however many they are. startColumn is the one that it goes out in.
const (
	firstStart  = operator.HiddenPrefix + "first"
	lastStart   = operator.HiddenPrefix + "last"
	startColumn = operator.HiddenPrefix + "start"
)

// panes sorts rows into fixed windows, and takes those out that have closed.
type panes struct {
	Fixed
	column string
	zone   *time.Location
}

// admit rejects the rows that are too late for all their windows. It returns the others, and the
// columns that name their open windows. closed is the end up to which windows have gone out.
func (p panes) admit(ctx context.Context, s *operator.Step, closed int64) (rows string, columns []string, err error) {
	count := p.Count(operator.Ident(p.column))
	reached := fmt.Sprintf("greatest(%s, %d)", p.Count(operator.TimeColumn), closed)
	last := p.Latest(count)
	first := last
	if p.Slide < p.Size {
		first = fmt.Sprintf("%s + %d", p.Latest(fmt.Sprintf("(greatest(%s, %s) - %d)", count, reached, p.Size)), p.Slide)
	}
	rows, err = batch.OnTime(ctx, s, s.In[0].Rows, p.column, fmt.Sprintf("%s + %d <= %s", last, p.Size, reached), "its window")
	return rows, []string{first + " as " + firstStart, last + " as " + lastStart}, err
}

// key is SQL for the end of a row's last window, at which it is released.
func (p panes) key() string { return fmt.Sprintf("%s + %d", lastStart, p.Size) }

// close moves closed on to the input's event time. It returns a relation with each held row once for
// each of its windows that this closes, or "".
func (p panes) close(s *operator.Step, buffer string, closed *int64) (rows string) {
	after, upTo := *closed, p.lastEnd(s.In[0].EventTime, p.zone)
	if s.In[0].End {
		upTo = -never
	}
	if upTo > after {
		rows, *closed = s.Held(buffer, upTo+(p.Size-1)/p.Slide*p.Slide), upTo
		s.Release(buffer, upTo)
	}
	if s.HeldAtMost(buffer) > 0 {
		s.Report.Waiting = waitsFor(s.In[0].EventTime)
	}
	switch {
	case rows == "":
		return ""
	case p.Slide == p.Size:
		return fmt.Sprintf("(select *, %s as %s from %s)", lastStart, startColumn, rows)
	}
	next := p.Latest(fmt.Sprintf("(%d)", after-p.Size+p.Slide))
	return fmt.Sprintf("(select *, unnest(range(greatest(%s, %s), least(%s, %d) + 1, %d)) as %s from %s)",
		firstStart, next, lastStart, upTo-p.Size, p.Slide, startColumn, rows)
}

type fixedGrouper struct {
	*grouper
	panes panes
}

func (o *fixedGrouper) Step(ctx context.Context, s *operator.Step) error {
	ownDatasets(s)
	if s.In[0].Count > 0 {
		rows, columns, err := o.panes.admit(ctx, s, o.state.Closed)
		if err != nil {
			return err
		}
		if err := o.holdParts(ctx, s, rows, o.panes.key(), func(rows string) string { return o.makeParts(rows, columns...) }); err != nil {
			return err
		}
	}
	if closing := o.panes.close(s, o.parts(), &o.state.Closed); closing != "" {
		if err := o.emitGroups(ctx, s, closing, o.Fixed.Window(startColumn), startColumn); err != nil {
			return err
		}
	}
	return o.fold(ctx, s, o.panes.key(), firstStart, lastStart)
}
