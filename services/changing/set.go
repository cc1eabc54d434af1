package changing

import (
	"context"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Set is DISTINCT over one input, or INTERSECT or EXCEPT of two.
type Set struct {
	// Operation is "distinct", "intersect" or "except".
	Operation string `json:"operation"`
	All       bool   `json:"all,omitempty"`
	// Columns has those of each input, with the same types.
	Columns [][]string `json:"columns"`
}

// Operator implements [Settings].
func (Set) Operator() string { return operator.HiddenPrefix + "set" }

// copies is how often the result has a row that the inputs have so often.
func (o Set) copies(counts [2]int64) int64 {
	if !o.All {
		counts = [2]int64{min(counts[0], 1), min(counts[1], 1)}
	}
	if o.Operation == "intersect" {
		return max(min(counts[0], counts[1]), 0)
	}
	return max(counts[0]-counts[1], 0)
}

type setOperator struct {
	Set
	inputs []input
	rows   []*columns
	// final says that no input deletes rows.
	final bool
}

func (s Set) start(_ *operator.Env, node *operator.Node) stepper {
	o := &setOperator{Set: s, final: true}
	for i, names := range s.Columns {
		in := inputOf(node, i, names)
		o.inputs, o.rows, o.final = append(o.inputs, in), append(o.rows, pick(in.schema, names)), o.final && !in.changing
	}
	return o
}

// member is the first of some equal rows, and how many of them each input has gained.
type member struct {
	zset.Change
	gained [2]int64
}

func (o *setOperator) step(ctx context.Context, s *step) error {
	var keys zset.Keys
	var members []member
	var spelled []byte
	for side, in := range o.inputs {
		changes, err := in.changes(ctx, s)
		if err != nil {
			return err
		}
		for _, change := range changes {
			values, _ := in.split(change.Row)
			spelled = o.rows[side].appendKey(spelled[:0], values)
			key := keys.Number(spelled)
			if key == len(members) {
				spelled = o.rows[side].append(spelled[:0], values)
				members = append(members, member{Change: zset.Change{Row: keys.Copy(spelled), Provenance: change.Provenance}})
			}
			members[key].gained[side] += change.Weight
		}
	}
	table := s.Values("rows")
	known, err := stored(table, keys.List)
	for key, m := range members {
		var before [2]int64
		if r := packed.Reader(known[key]); r != nil { // equal rows may be spelled differently, as 0.0 and -0.0 are
			before[0], before[1] = r.Whole(), r.Whole()
			m.Row = r
			s.Held--
		}
		after := [2]int64{before[0] + m.gained[0], before[1] + m.gained[1]}
		if o.final && !o.All { // so a repeat writes nothing
			after = [2]int64{min(after[0], 1), min(after[1], 1)}
		}
		if m.Weight = o.copies(after) - o.copies(before); m.Weight != 0 {
			s.emit(m.Change)
		}
		if after == [2]int64{} {
			table.Delete(keys.List[key])
			continue
		}
		if s.Held++; after != before {
			spelled = append(packed.AppendWhole(packed.AppendWhole(spelled[:0], after[0]), after[1]), m.Row...)
			table.Put(keys.List[key], spelled, operator.All)
		}
	}
	return err
}
