package window

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/scalar"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

const (
	startVariable, endVariable = "windowStart", "windowEnd"
	openRows                   = "rows"
)

// windowsOf reads AddWaterMark's options.
func windowsOf(node *operator.Node) (panes, error) {
	field, err := node.Inputs[0].TimeField()
	if err != nil {
		return panes{}, err
	}
	size := node.Options.Duration("window").Microseconds()
	p := panes{Fixed: Fixed{Size: size, Slide: size, Type: field.Type}, time: field.SQL()}
	if node.Options.Has("slide") {
		p.Slide = node.Options.Duration("slide").Microseconds()
	}
	return p, p.Check()
}

func planMarks(_ context.Context, env *operator.Env, node *operator.Node) error {
	p, err := windowsOf(node)
	if node.Options.Has("by") {
		err = errors.New("AddWaterMark takes by or window, not both; group by the column in the select that follows")
	}
	if err != nil {
		return &operator.OptionError{Name: "window", Err: err}
	}
	out := &node.Output
	out.Marks, out.Windowed, out.Timed, out.TimeColumns = node.Name, true, false, nil
	out.Variables = operator.Schema{{Name: startVariable, Type: operator.Timestamp}, {Name: endVariable, Type: operator.Timestamp}}
	node.StateIdentity = p.identity("marks for windows", env.Zone)
	return nil
}

// marker makes a mark of each window that has rows.
type marker struct {
	panes
	state struct {
		Closed int64 `msgpack:"closed"`
	}
}

func newMarker(_ context.Context, env *operator.Env, node *operator.Node) (operator.Operator, error) {
	p, err := windowsOf(node)
	o := &marker{panes: p}
	o.zone, o.state.Closed = env.Zone, never
	return o, err
}

func (o *marker) State() any { return &o.state }

func (o *marker) Step(ctx context.Context, s *operator.Step) error {
	dropInputDatasets(s)
	if s.In[0].Count > 0 {
		rows, columns, err := o.admit(ctx, s, o.state.Closed)
		if err != nil {
			return err
		}
		if err := s.Hold(ctx, openRows, o.key(), "select *, "+commas(columns)+" from "+rows); err != nil {
			return err
		}
	}
	closing := o.close(s, openRows, &o.state.Closed)
	if closing == "" {
		return nil
	}
	before := s.Out.LastDataset
	var from, until int64
	windows := fmt.Sprintf("select %s, %s from (select %s as w from (select distinct %[4]s from %[5]s) order by %[4]s)",
		scalar.Micros(`w."start"`), scalar.Micros(`w."end"`), o.Window(startColumn), startColumn, closing)
	err := batch.EffectsOf(s).Each(ctx, windows, []any{&from, &until}, func() error {
		start, end := time.UnixMicro(from).UTC(), time.UnixMicro(until).UTC()
		s.Out.Marks = append(s.Out.Marks, watermark.Mark{
			Number: s.NewDataset(s.Out.LastDataset + 1), Status: watermark.OK, End: end,
			Variables: map[string]any{startVariable: start, endVariable: end},
		})
		return nil
	})
	if err != nil || len(s.Out.Marks) == 0 {
		return err
	}
	_, err = s.Emit(ctx, fmt.Sprintf("select * replace (__tm_number as %s, __tm_number as %s, null as %s) from "+
		"(select *, %s + dense_rank() over (order by %s) as __tm_number from %s) order by __tm_number, %s",
		operator.DatasetColumn, operator.MarkColumn, operator.TimeColumn, operator.Varying(before), startColumn, closing, operator.RowColumn))
	return err
}
