package query

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/watermark"
)

// key is what marks pair up by.
func (o *selection) key(mark watermark.Mark) int64 {
	if o.node.Output.Windowed {
		return mark.End.UnixMicro()
	}
	return mark.Number
}

// limits gives, for each input, the last mark that may go on: one that every input has finished.
func (o *selection) limits(s *operator.Step, ready bool) []int64 {
	limits := slices.Repeat([]int64{batch.Nothing}, len(s.In))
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
	held := false
	for i, in := range s.In {
		if !ready {
			break
		}
		if finished == operator.All {
			limits[i] = operator.All
			continue
		}
		limits[i] = 0
		for _, mark := range slices.Concat(o.state.Backlogs[i].Marks, in.Marks) {
			if o.key(mark) > finished {
				held = true
				break
			}
			limits[i] = mark.Number
		}
	}
	if ready && !held {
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
