package changing

import (
	"bytes"
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Join is a join of any kind, without a time bound. Its output has the Kept columns of the left side,
// and then those of the right if it has Pairs, or else a boolean if the left side is Marked.
type Join struct {
	Sides [2]Side `json:"sides"`
	// Pairs sends out each left row with each right row that it matches.
	Pairs bool `json:"pairs,omitempty"`
	// NullsMatch says, for each part of the key, whether NULL equals NULL.
	NullsMatch []bool `json:"nullsMatch,omitempty"`
	// Condition is what a match must meet beside the key, as SQL over the names in As.
	Condition string `json:"condition,omitempty"`
	// AsOfNow joins each left row once, to the right side as it stands.
	AsOfNow bool `json:"asOfNow,omitempty"`
}

// Side is one input of a join.
type Side struct {
	// Key has the same types on both sides.
	Key  []string `json:"key,omitempty"`
	Kept []string `json:"kept,omitempty"`
	// As names the Kept columns, apart from those of the other side.
	As    []string `json:"as,omitempty"`
	Alone Alone    `json:"alone,omitempty"`
}

// Alone says when a row of a side goes out without a partner.
type Alone string

// Unmatched is for outer and anti joins, Matched for semi joins, and Marked gives every row, with whether it has a match.
const (
	Unmatched Alone = "unmatched"
	Matched   Alone = "matched"
	Marked    Alone = "marked"
)

// Operator implements [Settings].
func (Join) Operator() string { return operator.HiddenPrefix + "changing join" }

type joiner struct {
	Join
	sides [2]joinSide
	// hasCaughtUp says that the right side has, since this instance started.
	hasCaughtUp bool
}

// joinSide has three indexes. rows is the side's rows by key. If the other side goes out alone, counts has their number
// for each key. With a Condition that is not enough, and matches has for each own row the number of pairs that it is in.
type joinSide struct {
	input
	key, kept             *columns
	rows, counts, matches string
	// unmatchable has the rows that have gone out alone for a NULL in their key. Only a dump reads it.
	unmatchable string
	// nulls is a row of the side that pads one of the other.
	nulls []byte
}

func (j Join) start(_ *operator.Env, node *operator.Node) stepper {
	o := &joiner{Join: j}
	for i, name := range []string{"left", "right"} {
		side := j.Sides[i]
		in := inputOf(node, i, side.Kept, side.Key)
		o.sides[i] = joinSide{in, pick(in.schema, side.Key), pick(in.schema, side.Kept), name, name + " counts", name + " matches", name + " unmatchable", make([]byte, len(side.Kept))}
	}
	return o
}

// joinRow is a changed or a stored row of a side.
type joinRow struct {
	zset.Change
	// key is its number in the step, or -1 if a NULL in it matches nothing.
	key int
}

// arrivals is the changes of one side in a step.
type arrivals struct {
	side int
	rows []joinRow
	keys [][]byte
}

func (o *joiner) step(ctx context.Context, s *step) error {
	if o.AsOfNow {
		return o.stepAsOfNow(ctx, s)
	}
	left, err := o.sides[0].changes(ctx, s)
	if err != nil {
		return err
	}
	right, err := o.sides[1].changes(ctx, s)
	if err != nil {
		return err
	}
	// Each lot of changes meets the other side as the lots before have left it. If the right inserts
	// come last, no row meets one that it never stood beside, on which the condition might fail.
	var last []zset.Change
	if o.Condition != "" && len(left) > 0 {
		last = slices.DeleteFunc(slices.Clone(right), func(c zset.Change) bool { return c.Weight < 0 })
		right = slices.DeleteFunc(right, func(c zset.Change) bool { return c.Weight > 0 })
	}
	for _, a := range []arrivals{o.arrive(1, right), o.arrive(0, left), o.arrive(1, last)} {
		if err := o.match(ctx, s, a, s.send); err != nil {
			return err
		}
		o.store(s, a)
	}
	return nil
}

// send is a [sender].
func (s *step) send(_ int, weight int64, provenance []byte, row ...[]byte) {
	s.add(weight, provenance, row...)
}

func (o *joiner) arrive(side int, changes []zset.Change) arrivals {
	own, a := &o.sides[side], arrivals{side: side, rows: make([]joinRow, len(changes))}
	var keys zset.Keys
	var key, kept []byte
	for i, change := range changes {
		values, _ := own.split(change.Row)
		a.rows[i] = joinRow{change, -1}
		if kept = own.kept.append(kept[:0], values); bytes.HasPrefix(change.Row, kept) {
			a.rows[i].Row = change.Row[:len(kept)]
		} else {
			a.rows[i].Row = keys.Copy(kept)
		}
		matchable := true
		for part, place := range own.key.places {
			matchable = matchable && (o.NullsMatch[part] || !packed.IsNull(values[place]))
		}
		if matchable {
			key = own.key.appendKey(key[:0], values)
			a.rows[i].key = keys.Number(key)
		}
	}
	a.keys = keys.List
	return a
}

// countsKeys says whether the rows of a side are counted by key.
func (o *joiner) countsKeys(side int) bool { return o.Condition == "" && o.Sides[1-side].Alone != "" }

func (o *joiner) store(s *step, a arrivals) {
	own := &o.sides[a.side]
	rows, counted := s.Index(own.rows), s.Index(own.counts)
	for _, row := range a.rows {
		if alone := o.Sides[a.side].Alone; row.key < 0 && alone != "" && alone != Matched {
			s.Index(own.unmatchable).Add(row.Row, row.Row, row.Weight)
		}
		if row.key < 0 {
			continue
		}
		if s.Held += row.Weight; o.Pairs || o.Condition != "" || o.Sides[a.side].Alone != "" {
			rows.Add(a.keys[row.key], row.Row, row.Weight)
		}
		if o.countsKeys(a.side) {
			counted.Add(a.keys[row.key], nil, row.Weight)
		}
	}
}

// sender takes a change of the output. cause is the place of the arrival that has brought it about, or -1.
type sender func(cause int, weight int64, provenance []byte, row ...[]byte)

// match sends what some arrivals change, against the other side's stored rows.
func (o *joiner) match(ctx context.Context, s *step, a arrivals, send sender) error {
	switch {
	case len(a.rows) == 0:
		return nil
	case o.Condition != "":
		return o.matchByCondition(ctx, s, a, send)
	}
	flips, err := o.flips(s, a)
	if err != nil {
		return err
	}
	wanted := func(key int) bool { return o.Pairs || flips[key] != 0 }
	partners, byKey, err := o.partners(s, a, wanted)
	if err != nil {
		return err
	}
	var found []int64
	if !o.Pairs && o.Sides[a.side].Alone != "" {
		if found, err = counts(s.Index(o.sides[1-a.side].counts), a.keys); err != nil {
			return err
		}
	}
	for i, row := range a.rows {
		matched := row.key >= 0 && (len(byKey[row.key]) > 0 || found != nil && found[row.key] > 0)
		if o.Pairs && matched {
			for _, partner := range byKey[row.key] {
				o.sendPair(send, a, i, partner)
			}
		}
		o.sendAlone(send, i, a.side, row.Change, matched)
	}
	for _, partner := range partners {
		if flip := flips[partner.key]; flip != 0 {
			o.sendFlip(send, 1-a.side, partner.Change, flip > 0)
		}
	}
	return nil
}

// flips has 1 for each key that some arrivals give its first row, and -1 for each whose last they take, if the other side cares.
func (o *joiner) flips(s *step, a arrivals) ([]int8, error) {
	flips := make([]int8, len(a.keys))
	if !o.countsKeys(a.side) {
		return flips, nil
	}
	before, err := counts(s.Index(o.sides[a.side].counts), a.keys)
	after := slices.Clone(before)
	for _, row := range a.rows {
		if row.key >= 0 {
			after[row.key] += row.Weight
		}
	}
	for key := range flips {
		flips[key] = int8(min(max(after[key], 0), 1) - min(max(before[key], 0), 1))
	}
	return flips, err
}

// partners reads the other side's rows of those keys that are wanted, and lists them by key too.
func (o *joiner) partners(s *step, a arrivals, wanted func(key int) bool) (rows []joinRow, byKey [][]joinRow, _ error) {
	var keys [][]byte
	var numbers []int
	for number, key := range a.keys {
		if wanted(number) {
			keys, numbers = append(keys, key), append(numbers, number)
		}
	}
	var arena zset.Arena
	err := s.Index(o.sides[1-a.side].rows).Seek(keys, nil, func(key int, row []byte, weight int64) bool {
		rows = append(rows, joinRow{zset.Change{Row: arena.Copy(row), Weight: weight}, numbers[key]})
		return true
	})
	byKey = make([][]joinRow, len(a.keys))
	for i, row := range rows {
		byKey[row.key] = rows[i-len(byKey[row.key]) : i+1]
	}
	return rows, byKey, err
}

func (o *joiner) sendPair(send sender, a arrivals, arrival int, partner joinRow) {
	row := a.rows[arrival]
	pair := [2][]byte{row.Row, partner.Row}
	send(arrival, row.Weight*partner.Weight, row.Provenance, pair[a.side], pair[1-a.side])
}

var marks = map[bool][]byte{false: packed.AppendWhole(nil, 0), true: packed.AppendWhole(nil, 1)}

// sendAlone sends a row of a side without a partner, if a row with or without a match goes out so.
func (o *joiner) sendAlone(send sender, cause, side int, row zset.Change, matched bool) {
	switch alone := o.Sides[side].Alone; {
	case alone == Marked:
		send(cause, row.Weight, row.Provenance, row.Row, marks[matched])
	case alone == "" || matched != (alone == Matched):
	case !o.Pairs:
		send(cause, row.Weight, row.Provenance, row.Row)
	case side == 0:
		send(cause, row.Weight, row.Provenance, row.Row, o.sides[1].nulls)
	default:
		send(cause, row.Weight, row.Provenance, o.sides[0].nulls, row.Row)
	}
}

// sendFlip is for a stored row that has got its first match, or lost its last.
func (o *joiner) sendFlip(send sender, side int, row zset.Change, matched bool) {
	o.sendAlone(send, -1, side, zset.Change{Row: row.Row, Weight: -row.Weight}, !matched)
	o.sendAlone(send, -1, side, row, matched)
}
