package history

import (
	"context"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A window's values for one row are one of these bytes, and then the packed values or the text of an error.
const (
	worked byte = iota
	failed
)

func failure(why error) []byte { return append([]byte{failed}, why.Error()...) }

// assembly brings together what the windows have given for one portion. It emits the rows that have all their values,
// and stores the values of the others by their sequences.
type assembly struct {
	*over
	step       *sorter
	ctx        context.Context
	unfinished zset.Values
	// parts has the values of the row at hand, or nothing, for each window.
	parts [][]byte
	// failures has the rows that have no value, for those reasons. They stay in the frames of their neighbours.
	failures []zset.Change
	reasons  []error
}

// assemble is given the rows that each window has taken.
func (o *over) assemble(ctx context.Context, s *sorter, rows []row) error {
	portions := s.taken
	a := &assembly{over: o, step: s, ctx: ctx, unfinished: s.Values("unfinished"), parts: make([][]byte, len(portions))}
	if err := a.takeEarlier(portions); err != nil {
		return err
	}
	for i, r := range rows {
		for w := range portions {
			a.parts[w] = portions[w].at(portions[w].values[i])
		}
		a.take(portions[0].first+int64(i), s.at(r.data))
	}
	return s.RejectChanges(ctx, o.schema, a.failures, operator.FailedSQL, func(i int) error { return a.reasons[i] })
}

func sequenceKey(sequence int64) []byte { return packed.AppendWhole(nil, sequence) }

// takeEarlier goes through the rows that have waited in some window, with the values that the others gave before.
func (a *assembly) takeEarlier(portions []portion) error {
	var sequences []int64
	for w := range portions {
		for _, r := range portions[w].earlier {
			sequences = append(sequences, r.sequence)
		}
	}
	slices.Sort(sequences)
	sequences = slices.Compact(sequences)
	var keys zset.Keys
	for i := 0; len(portions) > 1 && i < len(sequences); i++ {
		keys.Number(sequenceKey(sequences[i]))
	}
	stored := make([]packed.Reader, len(sequences))
	if err := a.unfinished.Get(keys.List, func(i int, value []byte) { stored[i] = keys.Copy(value) }); err != nil {
		return err
	}
	next := make([]int, len(portions))
	for i, sequence := range sequences {
		var data []byte
		wasStored := stored[i] != nil
		for w := range portions {
			p := &portions[w]
			if a.parts[w] = nil; wasStored {
				a.parts[w] = stored[i].Bytes()
			}
			if next[w] < len(p.earlier) && p.earlier[next[w]].sequence == sequence {
				r := p.earlier[next[w]]
				a.parts[w], data, next[w] = p.at(p.values[r.place]), p.at(r.data), next[w]+1
			}
		}
		if a.take(sequence, data) && wasStored {
			a.unfinished.Delete(keys.List[i])
		}
	}
	return nil
}

// take deals with the row at hand, and says whether that is done with.
func (a *assembly) take(sequence int64, data []byte) bool {
	given := 0
	for _, part := range a.parts {
		given += min(len(part), 1)
	}
	if a.row = a.row[:0]; given < len(a.parts) {
		for _, part := range a.parts {
			a.row = packed.AppendText(a.row, part)
		}
		if given > 0 {
			a.unfinished.Put(sequenceKey(sequence), a.row, operator.All)
		}
		return false
	}
	var provenance []byte
	a.step.values, provenance = a.layout.Split(a.step.values[:0], data)
	a.row = a.kept.append(a.row, a.step.values)
	for _, part := range a.parts {
		if part[0] == failed {
			a.failures = append(a.failures, zset.Change{Row: data[:len(data)-len(provenance)], Provenance: provenance, Weight: 1})
			a.reasons = append(a.reasons, errors.New(string(part[1:])))
			return true
		}
		a.row = append(a.row, part[1:]...)
	}
	a.step.EmitChange(a.ctx, zset.Change{Row: a.row, Provenance: provenance, Weight: 1})
	return true
}
