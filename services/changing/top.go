package changing

import (
	"bytes"
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/zset"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Top gives the Kept columns of the first rows of each partition, and then their number if it is Numbered.
// Of rows that tie, those that are in the result stay there, and keep their order.
type Top struct {
	Partition []string `json:"partition,omitempty"`
	Order     []Sort   `json:"order,omitempty"`
	Kept      []string `json:"kept"`
	// Function is "row_number", "rank" or "dense_rank". The result has the rows to which it gives more than Offset, and at most Last.
	Function string `json:"function"`
	Offset   int64  `json:"offset,omitempty"`
	Last     int64  `json:"last"`
	Numbered bool   `json:"numbered,omitempty"`
}

// Operator implements [Settings].
func (Top) Operator() string { return operator.HiddenPrefix + "top" }

// topper stores each partition's leaders, the rows up to Last, as one value. The rest are in an index, from
// whose head the leaders are filled up again. Over append-only input they are dropped.
type topper struct {
	Top
	input
	partition, order, kept *columns
}

func (t Top) start(_ *operator.Env, node *operator.Node) stepper {
	in := inputOf(node, 0, t.Kept, t.Partition, sortColumns(t.Order))
	return &topper{t, in, pick(in.schema, t.Partition), pick(in.schema, sortColumns(t.Order)), pick(in.schema, t.Kept)}
}

// contender is one copy of a row.
type contender struct {
	sorted, sortKey, provenance []byte
	// inRest says that it has been read from the index.
	inRest bool
}

func contenderOf(sorted []byte) contender {
	sortKey, _ := splitSorted(sorted)
	return contender{sorted: sorted, sortKey: sortKey}
}

// contest is one partition in a step.
type contest struct {
	key []byte
	// before is the leaders as they were, and leaders those that are left.
	before, leaders, newcomers []contender
	// vacant is the number of places that deletes have left open.
	vacant int64
}

func (o *topper) step(ctx context.Context, s *step) error {
	g, err := o.groups(ctx, s, o.partition)
	if err != nil {
		return err
	}
	table, rest := s.Values("leaders"), s.Index("rest")
	values, err := stored(table, g.keys)
	if err != nil {
		return err
	}
	var arena zset.Arena
	var open []*contest
	for key, members := range g.members {
		c := &contest{key: g.keys[key]}
		for r := reader(values[key]); len(r) > 0; {
			c.before = append(c.before, contenderOf(r.bytes()))
		}
		if o.enter(s, c, g.changes, members, &arena); c.vacant > 0 {
			open = append(open, c)
		} else if c.leaders != nil || len(c.newcomers) > 0 {
			o.settle(s, c, table, rest)
		}
	}
	if err := o.refill(rest, open, &arena); err != nil {
		return err
	}
	for _, c := range open {
		o.settle(s, c, table, rest)
	}
	return nil
}

// enter sorts a partition's changes into those of its leaders, of the rest, and newcomers that may lead.
// It leaves the leaders nil if no delete has touched them.
func (o *topper) enter(s *step, c *contest, changes []zset.Change, members []int, arena *zset.Arena) {
	var sorted, row []byte
	var vacated []int
	isFull := len(c.before) > 0 && o.cut(append(slices.Clip(c.before), contender{sortKey: noBound})) == len(c.before)
	for _, deletes := range []bool{true, false} {
		for _, i := range members {
			change := changes[i]
			if deletes != (change.Weight < 0) {
				continue
			}
			values, _ := o.split(change.Row)
			sorted = o.order.appendSortKey(sorted[:0], values, o.Order)
			length := len(sorted)
			if !o.changing && isFull && bytes.Compare(sorted, c.before[len(c.before)-1].sortKey) > 0 {
				continue
			}
			row = o.kept.append(row[:0], values)
			sorted = appendSorted(sorted, row)
			s.Held += change.Weight
			if deletes {
				vacated = o.leave(s, c, sorted, -change.Weight, vacated)
				continue
			}
			kept := arena.Copy(sorted)
			for range change.Weight {
				vacated = c.join(contender{sorted: kept, sortKey: kept[:length], provenance: change.Provenance}, vacated)
			}
		}
	}
	c.vacant = int64(len(vacated))
	c.leaders = slices.DeleteFunc(c.leaders, func(leader contender) bool { return leader.sorted == nil })
}

// leave deletes copies of a row, and adds the places that they had among the leaders to a list.
func (o *topper) leave(s *step, c *contest, sorted []byte, copies int64, vacated []int) []int {
	sortKey, _ := splitSorted(sorted)
	place, _ := slices.BinarySearchFunc(c.before, sortKey, func(leader contender, key []byte) int { return bytes.Compare(leader.sortKey, key) })
	for ; copies > 0 && place < len(c.before) && bytes.Equal(c.before[place].sortKey, sortKey); place++ {
		if bytes.Equal(c.before[place].sorted, sorted) && (c.leaders == nil || c.leaders[place].sorted != nil) {
			if c.leaders == nil {
				c.leaders = slices.Clone(c.before)
			}
			c.leaders[place].sorted, vacated, copies = nil, append(vacated, place), copies-1
		}
	}
	if copies > 0 {
		s.Index("rest").Add(c.key, sorted, -copies)
	}
	return vacated
}

// join gives a row the first vacated place with its sort key, so that an update of another column does not move it.
func (c *contest) join(row contender, vacated []int) []int {
	i := slices.IndexFunc(vacated, func(place int) bool { return bytes.Equal(c.before[place].sortKey, row.sortKey) })
	if i < 0 {
		c.newcomers = append(c.newcomers, row)
		return vacated
	}
	c.leaders[vacated[i]] = row
	return slices.Delete(vacated, i, i+1)
}

// refill adds to the leaders as many of the rest as could take the vacant places: that many rows, or with ranks that many sets of ties.
func (o *topper) refill(rest zset.Index, open []*contest, arena *zset.Arena) error {
	keys := make([][]byte, len(open))
	for i, c := range open {
		keys[i] = c.key
	}
	// None of the rest comes before the last leader, and beginning there passes over those that were deleted.
	from := func(i int) []byte { return open[i].before[len(open[i].before)-1].sortKey }
	return rest.Seek(keys, from, func(i int, sorted []byte, weight int64) bool {
		c, row := open[i], contenderOf(arena.Copy(sorted))
		row.inRest = true
		for range weight {
			last := len(c.leaders) - 1
			if o.Function == "row_number" || last < 0 || !c.leaders[last].inRest || !bytes.Equal(c.leaders[last].sortKey, row.sortKey) {
				if c.vacant--; c.vacant < 0 {
					return false
				}
			}
			c.leaders = append(c.leaders, row)
		}
		return true
	})
}

// numbers visits sorted rows with what the function gives each, up to Last, and returns how many those are.
func (o *topper) numbers(rows []contender, visit func(row contender, number int64)) int {
	var number int64
	for i, row := range rows {
		switch tied := i > 0 && bytes.Equal(row.sortKey, rows[i-1].sortKey); {
		case o.Function == "row_number" || o.Function == "rank" && !tied:
			number = int64(i) + 1
		case !tied:
			number++
		}
		if number > o.Last {
			return i
		}
		if visit != nil {
			visit(row, number)
		}
	}
	return len(rows)
}

func (o *topper) cut(rows []contender) int { return o.numbers(rows, nil) }

// settle finds a partition's new leaders, stores them, and sends the difference.
func (o *topper) settle(s *step, c *contest, table zset.Values, rest zset.Index) {
	if c.leaders == nil {
		c.leaders = c.before
	}
	all := slices.Concat(c.leaders, c.newcomers)
	slices.SortStableFunc(all, func(a, b contender) int { return bytes.Compare(a.sortKey, b.sortKey) })
	cut := o.cut(all)
	for i, row := range all {
		switch {
		case i < cut && row.inRest:
			rest.Add(c.key, row.sorted, -1)
		case i >= cut && !o.changing:
			s.Held--
		case i >= cut && !row.inRest:
			rest.Add(c.key, row.sorted, 1)
		}
	}
	after := all[:cut]
	if slices.EqualFunc(c.before, after, func(a, b contender) bool { return bytes.Equal(a.sorted, b.sorted) }) {
		return
	}
	o.send(s, c.before, after)
	var value []byte
	for _, row := range after {
		value = packed.AppendText(value, row.sorted)
	}
	if value == nil {
		table.Delete(c.key)
	} else {
		table.Put(c.key, value, operator.All)
	}
}

// send sends the difference between two lists of leaders. What they begin with alike has the same numbers too.
func (o *topper) send(s *step, before, after []contender) {
	alike := 0
	for alike < min(len(before), len(after)) && bytes.Equal(before[alike].sorted, after[alike].sorted) {
		alike++
	}
	var spelled []byte
	for i, rows := range [][]contender{before, after} {
		place := 0
		o.numbers(rows, func(leader contender, number int64) {
			if place++; place <= alike || number <= o.Offset {
				return
			}
			if spelled = spelled[:0]; o.Numbered {
				spelled = packed.AppendWhole(spelled, number)
			}
			_, row := splitSorted(leader.sorted)
			s.add(int64(2*i-1), leader.provenance, row, spelled)
		})
	}
}
