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
	// Identity, among the Kept columns, tells the update of a row from another row that ties with it.
	Identity []string `json:"identity,omitempty"`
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
	changing               bool
	partition, order, kept *columns
	identity               *columns
	// value is reused for each partition.
	value []byte
}

func (t Top) start(_ *operator.Env, node *operator.Node) stepper {
	in := node.Inputs[0]
	o := &topper{Top: t, changing: in.Changing, partition: pick(in.Schema, t.Partition), order: pick(in.Schema, sortColumns(t.Order)), kept: pick(in.Schema, t.Kept)}
	o.identity = pick(o.kept.schema, t.Identity)
	return o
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
	// changes has those of a changing input, as sorted rows.
	changes []zset.Change
	// bar, unless it is nil, is the sort key from which no more rows of append-only input can lead. trimAt spaces out the sorting for it.
	bar    []byte
	trimAt int
	// before is the leaders as they were, and leaders those that are left.
	before, leaders, newcomers []contender
	// vacant is the number of places that deletes have left open.
	vacant int64
}

func (o *topper) step(ctx context.Context, s *step) error {
	var keys zset.Keys
	contests, err := o.read(ctx, s, &keys)
	if err != nil {
		return err
	}
	table, rest := s.Values("leaders"), s.Index("rest")
	values, err := stored(table, keys.List)
	if err != nil {
		return err
	}
	var open []*contest
	for key, value := range values {
		c := &contests[key]
		for r := packed.Reader(value); len(r) > 0; {
			c.before = append(c.before, contenderOf(r.Bytes()))
		}
		if o.enter(s, c); c.vacant > 0 {
			open = append(open, c)
		} else if c.leaders != nil || len(c.newcomers) > 0 {
			o.settle(s, c, table, rest)
		}
	}
	if err := o.refill(rest, open, &keys.Arena); err != nil {
		return err
	}
	for _, c := range open {
		o.settle(s, c, table, rest)
	}
	return nil
}

// read deals the step's rows out to their partitions. Most rows of a busy one cannot lead, and if none is ever deleted they are not even copied.
func (o *topper) read(ctx context.Context, s *step, keys *zset.Keys) (contests []contest, _ error) {
	var key, sorted, row []byte
	err := s.ReadInput(ctx, 0, func(values [][]byte, provenance []byte, weight int64) error {
		key = o.partition.appendKey(key[:0], values)
		number := keys.Number(key)
		if number == len(contests) {
			contests = append(contests, contest{key: keys.List[number]})
		}
		c := &contests[number]
		sorted = o.order.appendSortKey(sorted[:0], values, o.Order)
		if c.bar != nil && bytes.Compare(sorted, c.bar) >= 0 {
			return nil
		}
		row = o.kept.append(row[:0], values)
		sorted = appendSorted(sorted, row)
		if o.changing {
			c.changes = append(c.changes, zset.Change{Row: keys.Copy(sorted), Provenance: keys.Copy(provenance), Weight: weight})
			return nil
		}
		newcomer := contenderOf(keys.Copy(sorted))
		newcomer.provenance = keys.Copy(provenance)
		if c.newcomers = append(c.newcomers, newcomer); int64(len(c.newcomers)-c.trimAt)/2 > o.Last {
			sortContenders(c.newcomers)
			cut := o.cut(c.newcomers)
			if c.trimAt = 2 * cut; cut < len(c.newcomers) {
				c.bar, c.newcomers = c.newcomers[cut].sortKey, c.newcomers[:cut]
			}
		}
		return nil
	})
	return contests, err
}

func sortContenders(rows []contender) {
	slices.SortStableFunc(rows, func(a, b contender) int { return bytes.Compare(a.sortKey, b.sortKey) })
}

// enter sorts a partition's changes into those of its leaders, of the rest, and newcomers that may lead.
// It leaves the leaders nil if no delete has touched them.
func (o *topper) enter(s *step, c *contest) {
	s.Held += int64(len(c.newcomers))
	changes := zset.Consolidate(c.changes)
	vacated := o.leave(s, c, changes)
	for _, change := range changes {
		s.Held += change.Weight
		row := contenderOf(change.Row)
		row.provenance = change.Provenance
		for range change.Weight {
			o.join(c, row, vacated)
		}
	}
	c.leaders = slices.DeleteFunc(c.leaders, func(leader contender) bool { return leader.sorted == nil })
}

// tie is what a row must share with a deleted leader to take its place.
func (o *topper) tie(row contender) string {
	_, kept := splitSorted(row.sorted)
	values, _ := o.kept.split(kept)
	return string(o.identity.appendKey(slices.Clip(row.sortKey), values))
}

// leave applies the deletes, and gives the places that they have left open among the leaders, by their ties.
func (o *topper) leave(s *step, c *contest, changes []zset.Change) (vacated map[string][]int) {
	if !slices.ContainsFunc(changes, func(change zset.Change) bool { return change.Weight < 0 }) {
		return nil
	}
	copies := map[string]int64{}
	for _, change := range changes {
		if change.Weight < 0 {
			copies[zset.Text(change.Row)] = -change.Weight
		}
	}
	for place, leader := range c.before {
		if copies[zset.Text(leader.sorted)] == 0 {
			continue
		}
		if c.leaders == nil {
			c.leaders, vacated = slices.Clone(c.before), map[string][]int{}
		}
		copies[zset.Text(leader.sorted)]--
		tie := o.tie(leader)
		c.leaders[place].sorted, vacated[tie] = nil, append(vacated[tie], place)
		c.vacant++
	}
	for _, change := range changes {
		if left := copies[zset.Text(change.Row)]; left > 0 {
			s.Index("rest").Add(c.key, change.Row, -left)
		}
	}
	return vacated
}

// join gives a row the first open place of its tie, so that an update of another column does not move it.
func (o *topper) join(c *contest, row contender, vacated map[string][]int) {
	if c.vacant > 0 {
		if tie := o.tie(row); len(vacated[tie]) > 0 {
			c.leaders[vacated[tie][0]], vacated[tie] = row, vacated[tie][1:]
			c.vacant--
			return
		}
	}
	c.newcomers = append(c.newcomers, row)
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
	all := c.newcomers
	if len(c.leaders) > 0 {
		all = slices.Concat(c.leaders, all)
	}
	sortContenders(all)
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
	o.value = o.value[:0]
	for _, row := range after {
		o.value = packed.AppendText(o.value, row.sorted)
	}
	if len(after) == 0 {
		table.Delete(c.key)
	} else {
		table.Put(c.key, o.value, operator.All)
	}
}

// send sends the difference between two lists of leaders. What they begin with alike has the same numbers too.
func (o *topper) send(s *step, before, after []contender) {
	alike := 0
	for alike < min(len(before), len(after)) && bytes.Equal(before[alike].sorted, after[alike].sorted) {
		alike++
	}
	var spelled []byte
	mayCancel := alike < len(before)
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
			if change := s.change(int64(2*i-1), leader.provenance, row, spelled); mayCancel {
				s.output.Add(change)
			} else {
				s.emit(change)
			}
		})
	}
}
