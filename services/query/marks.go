package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// Below this many marks a query for each is as fast as one lateral join.
const fewestTogether = 8

func (o *selection) eachMark(ctx context.Context, s *operator.Step, batches []operator.Batch) error {
	var good []pairing
	for _, p := range o.pair(batches) {
		if o.node.Output.Marks != o.node.Inputs[0].Marks && o.node.Output.Windowed {
			o.state.Made++
			p.Number = o.state.Made
		}
		p.dataset = s.NewDataset(p.Number)
		s.Out.Datasets[len(s.Out.Datasets)-1].Failed = p.Status == watermark.Failed
		s.Out.Marks = append(s.Out.Marks, p.Mark)
		if p.Status == watermark.OK {
			good = append(good, p)
		}
	}
	var refusals []operator.Refusal
	alone := func(p pairing) error {
		err := o.emitAlone(ctx, s, batches, p)
		blamed := slices.IndexFunc(p.inputs, func(mark watermark.Mark) bool { return mark.Number > 0 })
		switch {
		case !batch.IsDataError(err):
			return err
		case blamed == 0 && p.inputs[0].Number == p.Number: // such marks are rejected together, which is far cheaper
			refusals = append(refusals, operator.Refusal{Number: p.Number, Reason: operator.FailedSQL, Err: err})
			return nil
		}
		number := p.inputs[blamed].Number
		return s.RejectMark(ctx, p.Number, marksBetween(batches[blamed].Rows, number, number), operator.FailedSQL, err)
	}
	if err := o.emitMarks(ctx, s, batches, good, alone); err != nil {
		return err
	}
	return batch.EffectsOf(s).RejectMarks(ctx, batches[0].Rows, refusals)
}

// emitMarks runs the SQL over many marks at once where it can, and hands the others to alone, in order.
func (o *selection) emitMarks(ctx context.Context, s *operator.Step, batches []operator.Batch, good []pairing, alone func(pairing) error) error {
	if o.Together && len(good) >= fewestTogether {
		done := 0
		err := batch.Bisect(0, len(good), func(first, end int) (err error) {
			if end-first >= fewestTogether {
				if err = o.emitTogether(ctx, s, batches, good[first:end]); err == nil {
					done = end
				}
				return err
			}
			for ; done < end; done++ {
				if err := alone(good[done]); err != nil {
					return err
				}
			}
			return nil
		}, func(i int, _ error) (err error) {
			if err = alone(good[i]); err == nil {
				done = i + 1
			}
			return err
		})
		if !cannotPlan(err) {
			return err
		}
		o.Together, good = false, good[done:]
	}
	for _, p := range good {
		if err := alone(p); err != nil {
			return err
		}
	}
	return nil
}

// cannotPlan says whether DuckDB failed to make a lateral join of a query. Over two aggregates side
// by side its planner fails an assertion, which leaves the database as it was.
func cannotPlan(err error) bool {
	failure, ok := errors.AsType[*duckdb.Error](err)
	return ok && (failure.Type == duckdb.ErrorTypeBinder || failure.Type == duckdb.ErrorTypeInternal)
}

// inlined is the SQL with a mark's number and variables put in where it has [Inline] names.
func (o *selection) inlined(number string, variable func(i int) string) string {
	pairs := []string{Inline(NumberColumn), number}
	for i := range o.node.Output.Variables {
		if name := Inline(VariableColumn(i)); strings.Contains(o.SQL, name) {
			pairs = append(pairs, name, "("+variable(i)+")")
		}
	}
	return strings.NewReplacer(pairs...).Replace(o.SQL)
}

// overMark puts the inputs in front of SQL. rows gives a query for the rows of a marked one, and current one for CurrentTable.
func (o *selection) overMark(sql string, batches []operator.Batch, rows func(input int) string, current string) string {
	read := func(i int, more string) string {
		from := batches[i].Rows
		if !o.Inputs[i].Whole {
			from = "(" + rows(i) + ")"
		}
		return "select " + o.node.Inputs[i].Schema.List() + more + " from " + from
	}
	definitions := []string{CurrentTable + " as not materialized " + current}
	for i, input := range o.Inputs {
		if input.Numbered != "" {
			definitions = append(definitions, operator.Ident(input.Numbered)+" as not materialized ("+read(i, ", "+operator.RowColumn)+")")
		}
	}
	return o.with(sql, func(i int) string { return read(i, "") }, definitions...)
}

func (o *selection) emitAlone(ctx context.Context, s *operator.Step, batches []operator.Batch, p pairing) error {
	rows := func(i int) string { return marksBetween(batches[i].Rows, p.inputs[i].Number, p.inputs[i].Number) }
	sql := o.inlined(operator.Varying(p.Number), func(i int) string {
		variable := o.node.Output.Variables[i]
		if text := asText(p.Variables[variable.Name]); text != nil {
			return fromText(batch.VaryingText(*text), variable.Type)
		}
		return "null"
	})
	sql = o.overMark(sql, batches, func(i int) string {
		if len(batches[i].Marks) == 1 && p.inputs[i].Number > 0 {
			return rows(i)
		}
		return batch.OptimizerBarrier(rows(i))
	}, marksRelation([]watermark.Mark{p.Mark}, o.node.Output.Variables))
	_, err := s.Emit(ctx, fmt.Sprintf("select *, %s as %s, %s as %s from (%s)",
		operator.Varying(p.dataset), operator.DatasetColumn, operator.Varying(p.Number), operator.MarkColumn, sql))
	return err
}

func (o *selection) emitTogether(ctx context.Context, s *operator.Step, batches []operator.Batch, pairs []pairing) error {
	const outer = operator.HiddenPrefix + "outer"
	// Each input's mark, and the dataset, ride along as variables.
	columns := append(slices.Clone(o.node.Output.Variables), operator.Column{Name: "\x00dataset", Type: operator.BigInt})
	for i := range o.Inputs {
		columns = append(columns, operator.Column{Name: "\x00" + strconv.Itoa(i), Type: operator.BigInt})
	}
	column := func(i int) string { return outer + "." + VariableColumn(len(o.node.Output.Variables)+i) }
	marks, first, last := make([]watermark.Mark, len(pairs)), slices.Repeat([]int64{operator.All}, len(o.Inputs)), make([]int64, len(o.Inputs))
	for j, p := range pairs {
		marks[j] = watermark.Mark{Number: p.Number, Variables: map[string]any{"\x00dataset": p.dataset}}
		maps.Copy(marks[j].Variables, p.Variables)
		for i, mark := range p.inputs {
			marks[j].Variables["\x00"+strconv.Itoa(i)] = mark.Number
			if mark.Number > 0 {
				first[i], last[i] = min(first[i], mark.Number), mark.Number
			}
		}
	}
	sql := o.inlined(outer+"."+NumberColumn, func(i int) string { return outer + "." + VariableColumn(i) })
	sql = o.overMark(sql, batches, func(i int) string {
		return fmt.Sprintf("from (%s) where %s = %s", marksBetween(batches[i].Rows, first[i], last[i]), operator.MarkColumn, column(1+i))
	}, "(select "+outer+".*)")
	_, err := s.Emit(ctx, fmt.Sprintf("select result.*, %s as %s, %s.%s as %s from %s %s, lateral (%s) result order by %s",
		column(0), operator.DatasetColumn, outer, NumberColumn, operator.MarkColumn, marksRelation(marks, columns), outer, sql,
		strings.Join(append([]string{operator.MarkColumn}, o.Order...), ", ")))
	return err
}

// key is what marks pair up by.
func (o *selection) key(mark watermark.Mark) int64 {
	if o.node.Output.Windowed {
		return mark.End.UnixMicro()
	}
	return mark.Number
}

// limits gives, for each input, the last mark that may go on: one that every input has finished.
func (o *selection) limits(s *operator.Step, ready bool) []int64 {
	finished := operator.All
	for i, in := range s.In {
		if n := len(in.Marks); n > 0 && len(s.In) > 1 {
			o.state.Finished[i] = o.key(in.Marks[n-1])
		}
		if o.node.Output.Windowed && !in.EventTime.IsZero() {
			o.state.Finished[i] = max(o.state.Finished[i], in.EventTime.UnixMicro())
		}
		if o.Mode == EachMark && len(s.In) > 1 && !in.End && !o.Inputs[i].Whole && o.state.Finished[i] < finished {
			finished, s.Report.Waiting = o.state.Finished[i], "the marks of "+o.node.Inputs[i].Name
		}
	}
	if !ready {
		return slices.Repeat([]int64{batch.Nothing}, len(s.In))
	}
	limits, held := make([]int64, len(s.In)), false
	for i, in := range s.In {
		if finished == operator.All {
			limits[i] = operator.All
			continue
		}
		for _, mark := range slices.Concat(o.state.Backlogs[i].Marks, in.Marks) {
			if o.key(mark) > finished {
				held = true
				break
			}
			limits[i] = mark.Number
		}
	}
	if !held {
		s.Report.Waiting = ""
	}
	return limits
}

// pairing is one mark of the output, and the mark of each input that goes into it; a missing one has the number 0.
type pairing struct {
	watermark.Mark
	dataset int64
	inputs  []watermark.Mark
}

// pair lines the inputs' marks up. The top input is the first, and wins a clash of variables.
func (o *selection) pair(batches []operator.Batch) []pairing {
	byKey := map[int64]*pairing{}
	for i, batch := range slices.Backward(batches) {
		for _, mark := range batch.Marks {
			p := byKey[o.key(mark)]
			if p == nil {
				p = &pairing{Mark: watermark.Mark{Status: watermark.OK, Variables: map[string]any{}}, inputs: make([]watermark.Mark, len(batches))}
				byKey[o.key(mark)] = p
			}
			p.inputs[i], p.Number, p.End = mark, mark.Number, mark.End
			if mark.Status == watermark.Failed {
				p.Status = watermark.Failed
			}
			for name, value := range mark.Variables {
				if o.owner(name) == i || o.node.Output.Windowed && (name == "windowStart" || name == "windowEnd") {
					p.Variables[name] = value
				}
			}
		}
	}
	var pairs []pairing
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		o.followMerges(byKey[key])
		pairs = append(pairs, *byKey[key])
	}
	return pairs
}

// followMerges says how far back a pairing's rows reach, and which are still to come, so that a trigger
// can tell which marks stand or fall together. Only inputs with the output's marks count in its numbers.
func (o *selection) followMerges(p *pairing) {
	if o.state.Pending == nil {
		o.state.Pending = map[int]int64{}
	}
	for i, mark := range p.inputs {
		if o.node.Inputs[i].Marks != o.node.Output.Marks {
			continue
		}
		pending := mark.Pending
		switch earlier := o.state.Pending[i]; {
		case mark.Number == 0: // only a merge takes a mark away
			pending = cmp.Or(earlier, p.Number)
			o.state.Pending[i] = pending
		case mark.Status == watermark.OK || earlier == 0 || cmp.Or(mark.First, mark.Number) <= earlier:
			o.state.Pending[i] = pending
		default: // a failed mark in the midst of a merge leaves that merge open
		}
		p.First, p.Pending = earliest(p.First, mark.First), earliest(p.Pending, pending)
	}
}

// earliest is the lesser of two marks, of which 0 is none.
func earliest(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// owner is the topmost input that has a variable. Where its mark is missing the variable is NULL.
func (o *selection) owner(variable string) int {
	return slices.IndexFunc(o.node.Inputs, func(t operator.Table) bool { return slices.Contains(t.Variables.Names(), variable) })
}
