package keyed

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"sync"
)

// merger reads several runs as one.
type merger struct {
	cursors []cursor // oldest run first
	// heads are the cursors that are not done, by order, key and age. A sorted list beats a heap here:
	// there are few, and the one in front often stays there.
	heads []head

	// weighted sums the weights of a key's rows. summed then stands in for a cursor at such a sum.
	weighted bool
	atKey    []*cursor
	summed   cursor
}

type head struct {
	order  uint64
	cursor int
}

var mergers = sync.Pool{New: func() any { return new(merger) }}

func newMerger(weighted bool) *merger {
	m := mergers.Get().(*merger)
	m.weighted = weighted
	return m
}

func (m *merger) release() {
	releaseAll(m.cursors)
	mergers.Put(m)
}

// releaseAll also reaches the cursors of an earlier, longer use of the slice.
func releaseAll(cursors []cursor) {
	cursors = cursors[:cap(cursors)]
	for i := range cursors {
		if cursors[i].run != nil {
			cursors[i].release()
		}
	}
}

// merge calls emit, in order, with a cursor at each live row whose order is between from and to, inclusive.
// For a key that voids older rows and has no live ones, it calls it once with deleting.
// It leaves each cursor at its first entry beyond to.
func (m *merger) merge(rs runs, o ordering, from, to uint64, emit func(*cursor, role) error) error {
	m.cursors, m.heads = resized(m.cursors, len(rs)), m.heads[:0]
	for i, r := range rs {
		if err := r.open(o); err != nil {
			return err
		}
		c, start := &m.cursors[i], from
		if o == byTime {
			start = max(from, timeOrder(r.floor))
		}
		c.reset(r)
		c.ahead = c.reader.find(to)
		c.seek(c.reader.find(start), start)
		if c.err != nil {
			return c.err
		}
		if !c.done {
			m.heads = append(m.heads, head{c.order, i})
		}
	}
	slices.SortFunc(m.heads, m.compare)
	for len(m.heads) > 0 && m.heads[0].order <= to {
		n := 1
		for n < len(m.heads) && m.heads[n].order == m.heads[0].order && m.compareKeys(m.heads[0], m.heads[n]) == 0 {
			n++
		}
		if err := m.emitKey(m.heads[:n], emit); err != nil {
			return err
		}
		for n--; n >= 0; n-- {
			m.sink(n)
		}
	}
	return nil
}

// emitKey takes the cursors that are at one key past it.
func (m *merger) emitKey(heads []head, emit func(*cursor, role) error) error {
	if m.weighted && len(heads) > 1 {
		return m.emitSums(heads, emit)
	}
	oldest, as := 0, adding
	for i, h := range heads {
		if m.cursors[h.cursor].head&flagClears != 0 {
			oldest, as = i, clearing
		}
	}
	for i, h := range heads {
		c := &m.cursors[h.cursor]
		for more := true; more; {
			more = c.head&flagMore != 0
			var err error
			if i >= oldest && c.live() {
				err = emit(c, as)
				as = further
			} else if as == clearing && !more && i == len(heads)-1 {
				err = emit(c, deleting)
			}
			if err != nil {
				return err
			}
			c.next()
			if c.err != nil {
				return c.err
			}
		}
	}
	return nil
}

// sink moves a head whose cursor has advanced to its place among the later ones.
func (m *merger) sink(i int) {
	heads := m.heads
	h := heads[i]
	c := &m.cursors[h.cursor]
	if c.done {
		m.heads = slices.Delete(heads, i, i+1)
		return
	}
	h.order = c.order
	for ; i+1 < len(heads) && heads[i+1].order < h.order; i++ {
		heads[i] = heads[i+1]
	}
	for ; i+1 < len(heads) && heads[i+1].order == h.order && m.compare(heads[i+1], h) < 0; i++ {
		heads[i] = heads[i+1]
	}
	heads[i] = h
}

func (m *merger) compareKeys(x, y head) int {
	return bytes.Compare(m.cursors[x.cursor].currentKey(), m.cursors[y.cursor].currentKey())
}

func (m *merger) compare(x, y head) int {
	if x.order != y.order {
		return cmp.Compare(x.order, y.order)
	}
	return cmp.Or(m.compareKeys(x, y), x.cursor-y.cursor)
}

// visitRows adapts a visitor of rows to merge.
func visitRows(visit func(row []byte) error) func(*cursor, role) error {
	return func(c *cursor, as role) error {
		if as == deleting {
			return nil
		}
		return visit(c.rowIn(c.data))
	}
}

func visitEntries(visit func(key, row []byte, expires int64) error) func(*cursor, role) error {
	return func(c *cursor, as role) error {
		if as == deleting {
			return nil
		}
		return visit(c.currentKey(), c.rowIn(c.data), c.expires)
	}
}

// mergeRange replaces the runs from one index up to another with one run, or with none if nothing is left of them.
func (rs *runs) mergeRange(s Storage, o ordering, weighted bool, from, to int) error {
	sources := (*rs)[from:to]
	m, w := newMerger(weighted), newWriter(s, o, changeDensity(), sources.size())
	defer m.release()
	defer w.release()
	err := m.merge(sources, o, 0, math.MaxUint64, func(c *cursor, as role) error {
		w.add(c.order, c.data, &c.entry, as)
		return w.err
	})
	if err != nil {
		return err
	}
	merged, err := w.finish()
	if err != nil {
		return err
	}
	sources.discard(s)
	if merged != nil {
		(*rs)[from] = merged
		from++
	}
	*rs = slices.Delete(*rs, from, to)
	return nil
}

// tierWidth is how many runs of a size make one of the next.
const tierWidth = 4

// fullTier returns the index from which the runs are due to be merged, or len(rs). That is the oldest run that the
// newer ones have outgrown, so a merge that would fill the next tier takes that in at once.
func (rs runs) fullTier() int {
	from, newer := len(rs), int64(0)
	for i, r := range slices.Backward(rs) {
		if newer+r.size() > 2*limits.seal {
			break
		}
		// Half a run of slack allows for sizes that vary, and that shrink in a merge.
		if len(rs)-i >= tierWidth && 2*newer >= (2*tierWidth-3)*r.size() {
			from = i
		}
		newer += r.size()
	}
	return from
}

// large reports whether the run has left the tiers.
func (r *run) large() bool { return r.size() >= limits.seal/2 }
