package window

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// fixedCorrector is fixed windows that late rows correct. It holds open ones by time, as a [fixedGrouper] does,
// and closed ones by their start and key, so that a late row reads only its own groups.
type fixedCorrector struct{ fixedGrouper }

func (o *fixedCorrector) end() string { return fmt.Sprintf("%s + %d", startColumn, o.Fixed.Size) }

func (o *fixedCorrector) byWindow(name string) operator.Keyed {
	return operator.Keyed{Name: name, Key: append(idents(o.Keys), startColumn), Expires: o.end()}
}

func (o *fixedCorrector) closed() operator.Keyed { return o.byWindow("closed") }
func (o *fixedCorrector) sent() operator.Keyed   { return o.byWindow("sent") }

func (o *fixedCorrector) Step(ctx context.Context, s *operator.Step) error {
	dropInputDatasets(s)
	late, err := o.take(ctx, s)
	if err != nil {
		return err
	}
	closing := o.panes.close(s, o.parts(), &o.state.Closed)
	if in := s.In[0]; in.End {
		o.state.Final = -never
	} else if !in.EventTime.IsZero() {
		o.state.Final = max(o.state.Final, o.panes.lastEnd(in.EventTime.Add(-time.Duration(o.Lateness)*time.Microsecond), o.panes.zone))
	}
	if late != "" {
		if err := o.correct(ctx, s, late); err != nil {
			return err
		}
	}
	if closing != "" {
		if err := o.send(ctx, s, "", "", o.ofOneWindow(closing)); err != nil {
			return err
		}
	}
	if err := o.forget(s, o.closed(), o.sent()); err != nil {
		return err
	}
	return o.fold(ctx, s)
}

// take holds the parts that a step's rows add to open windows. It returns those that they add to closed ones, or "".
func (o *fixedCorrector) take(ctx context.Context, s *operator.Step) (late string, err error) {
	if s.In[0].Count == 0 {
		return "", nil
	}
	rows, columns, err := o.panes.admit(ctx, s, o.state.Final)
	if err != nil {
		return "", err
	}
	pieces, count, err := o.freshParts(ctx, s, rows, func(rows string) string { return o.makeParts(rows, columns...) })
	if err != nil || count == 0 {
		return "", err
	}
	fresh, lastClosed := operator.Concat(pieces...), operator.Varying(o.state.Closed-o.Fixed.Size)
	if err := s.Hold(ctx, o.parts(), o.panes.key(), fmt.Sprintf("from %s where %s > %s", fresh, lastStart, lastClosed)); err != nil {
		return "", err
	}
	late, count, err = s.Materialize(ctx, "from "+o.ofOneWindow(fmt.Sprintf("(select *, unnest(range(%[1]s, least(%[2]s, %[3]s) + 1, %[4]d)) as %[5]s from %[6]s where %[1]s <= %[3]s)",
		firstStart, lastStart, lastClosed, o.Fixed.Slide, startColumn, fresh)))
	if count == 0 {
		return "", err
	}
	return late, err
}

// ofOneWindow is parts with their startColumn, and without the other windows that they belong to.
func (o *fixedCorrector) ofOneWindow(parts string) string {
	columns := append(idents(o.Keys, o.Kept), startColumn)
	for _, partial := range o.Partials {
		columns = append(columns, operator.Ident(partial.Name))
	}
	return "(select " + commas(columns) + " from " + parts + ")"
}

// correct works out again the groups that have late parts.
func (o *fixedCorrector) correct(ctx context.Context, s *operator.Step, late string) error {
	earlier, err := s.Get(ctx, o.closed(), "from "+late)
	if err != nil {
		return err
	}
	sent, err := s.Get(ctx, o.sent(), "from "+late)
	if err == nil && sent != "" { // a group whose aggregate now fails has no row
		err = s.Delete(ctx, o.sent(), "from "+sent)
	}
	if err != nil {
		return err
	}
	return o.send(ctx, s, sent, earlier, late)
}

// send emits the groups of some fresh parts in place of the rows that were sent, and keeps those that are not final.
func (o *fixedCorrector) send(ctx context.Context, s *operator.Step, sent, earlier, fresh string) error {
	notFinal := func(rows string) string {
		return fmt.Sprintf("(from %s where %s > %s)", rows, o.end(), operator.Varying(o.state.Final))
	}
	parts := operator.Concat(earlier, fresh)
	results, err := o.results(ctx, s, parts, o.Fixed.Window(startColumn), startColumn)
	if err == nil {
		err = o.replace(ctx, s, sent, results, o.end())
	}
	if err == nil && results != "" {
		err = s.Put(ctx, o.sent(), "from "+notFinal(results))
	}
	if err != nil {
		return err
	}
	if !o.Rows { // a group that overflows keeps its parts
		if err := s.Put(ctx, o.closed(), o.mergeParts(notFinal(parts), startColumn)); !batch.Divisible(err) {
			return err
		}
	}
	return s.Add(ctx, o.closed(), "from "+notFinal(fresh))
}
