package keyed

import (
	"bytes"
	"slices"
	"sync"
)

// Keys is a set of keys to look up. The zero value is empty.
type Keys struct {
	batch  batch
	sorted bool
	added  int64
}

// Add copies a key, which goes by the number of calls before. Adding it again changes nothing.
func (k *Keys) Add(key []byte) {
	k.batch.begin(byHash.of(key, never))
	k.batch.data = appendRow(k.batch.data, key, nil, k.added) // its number stands in the place of when a row expires
	k.sorted, k.added = false, k.added+1
}

// Reset empties the set, and keeps its memory.
func (k *Keys) Reset() {
	k.batch.reset()
	k.added = 0
}

func (k *Keys) sort() {
	if !k.sorted {
		k.batch.sort()
		k.batch.refs, k.sorted = slices.CompactFunc(k.batch.refs, k.batch.sameKey), true
	}
}

// Get visits the live rows of the keys: each key's together and oldest first, and the keys in no useful order.
// A row is valid only during the call.
func (t *Table) Get(keys *Keys, visit func(row []byte) error) error {
	return t.GetEach(keys, func(_ int, row []byte) error { return visit(row) })
}

// GetEach is Get with the number of each row's key.
func (t *Table) GetEach(keys *Keys, visit func(key int, row []byte) error) error {
	return t.each(keys, func(key int, found []*cursor) error {
		for _, c := range slices.Backward(found) {
			if err := c.visitKey(key, visit); err != nil {
				return err
			}
		}
		return nil
	})
}

// each visits the keys that have entries, with cursors at the first in each run, newest first.
func (t *Table) each(keys *Keys, visit func(key int, found []*cursor) error) error {
	if err := t.check(); err != nil || t.Empty() {
		return err
	}
	keys.sort()
	l := lookups.Get().(*lookup)
	defer l.release()
	// The first cursor serves one part after another.
	l.cursors = resized(l.cursors, 1+len(t.Changes))
	rest := keys.batch.refs
	for _, p := range t.parts() {
		for len(rest) > 0 && groupOf(rest[0].order) < p.end {
			n := 1
			for n < min(len(rest), keysAtOnce) && groupOf(rest[n].order) < p.end {
				n++
			}
			if err := l.probe(rest[:n], p, t.Changes); err != nil {
				return err
			}
			if err := l.read(&keys.batch, rest[:n], visit); err != nil {
				return err
			}
			rest = rest[n:]
		}
	}
	return nil
}

const (
	// keysAtOnce keeps a lookup's lists in the processor's cache.
	keysAtOnce = 512
	// nearBlocks is how far apart blocks may be for one read to be cheaper than two.
	nearBlocks = 4
)

// lookup finds some keys of one part: first in all the filters, and then key by key in the runs that may have them.
type lookup struct {
	cursors    []cursor
	probes     []probe     // for each key
	candidates []candidate // by run, and then by key
	found      []*cursor
}

type probe struct {
	hash    uint64
	pattern pattern
	newest  int // the key's candidate in the newest run, or -1
}

// candidate is a block that may have a key.
type candidate struct {
	cursor, block int
	older         int // the same key's next candidate, or -1
}

var lookups = sync.Pool{New: func() any { return new(lookup) }}

func (l *lookup) release() {
	releaseAll(l.cursors)
	lookups.Put(l)
}

func (l *lookup) probe(keys []ref, p part, changes runs) error {
	l.probes, l.candidates = resized(l.probes, len(keys)), l.candidates[:0]
	for i, key := range keys {
		l.probes[i] = probe{key.order, patternOf(key.order), -1}
	}
	if p.run != nil {
		if err := l.probeRun(0, p.run); err != nil {
			return err
		}
	}
	for i := p.includes; i < len(changes); i++ {
		if err := l.probeRun(1+i, changes[i]); err != nil {
			return err
		}
	}
	return nil
}

func (l *lookup) probeRun(cursor int, r *run) error {
	if c := &l.cursors[cursor]; c.run != r {
		if err := r.open(byHash); err != nil {
			return err
		}
		c.reset(r)
	}
	reader, probes := r.reader, l.probes
	for i := range probes {
		p := &probes[i]
		if line := reader.filter.line(p.hash); line == nil || !p.pattern.in(line) {
			continue
		}
		if block := reader.find(p.hash); block < reader.blocks {
			l.candidates = append(l.candidates, candidate{cursor, block, p.newest})
			p.newest = len(l.candidates) - 1
		}
	}
	return nil
}

func (l *lookup) read(b *batch, keys []ref, visit func(key int, found []*cursor) error) error {
	var wanted entry
	for i, key := range keys {
		if l.probes[i].newest < 0 {
			continue
		}
		wanted.parse(b.data, key.at)
		if err := l.find(key.order, wanted.keyIn(b.data), l.probes[i].newest); err != nil {
			return err
		}
		if err := visit(int(wanted.expires), l.found); err != nil {
			return err
		}
	}
	return nil
}

// find sets found to cursors at the key's first entry in each run, from the newest to one that voids the rest.
func (l *lookup) find(hash uint64, key []byte, newest int) error {
	l.found = l.found[:0]
	for i := newest; i >= 0; i = l.candidates[i].older {
		c, block := &l.cursors[l.candidates[i].cursor], l.candidates[i].block
		if block > c.block && !c.holds(block) {
			c.ahead = l.lastNear(i)
		}
		c.seek(block, hash)
		place := -1
		for !c.done && c.order == hash {
			if place = bytes.Compare(c.currentKey(), key); place >= 0 {
				break
			}
			c.next()
		}
		if c.err != nil {
			return c.err
		}
		if place == 0 {
			l.found = append(l.found, c)
			if c.head&flagClears != 0 {
				break
			}
		}
	}
	return nil
}

// lastNear returns the last block that is worth reading together with a candidate's, for the keys that follow.
func (l *lookup) lastNear(i int) int {
	first := l.candidates[i]
	last := first.block
	for _, next := range l.candidates[i+1:] {
		if next.cursor != first.cursor || next.block > last+nearBlocks || (last-first.block)*limits.block > limits.io {
			break
		}
		last = next.block
	}
	return last
}

// visitKey visits the live rows of the current key, and stays on its last entry.
func (c *cursor) visitKey(key int, visit func(key int, row []byte) error) error {
	for c.err == nil {
		if c.live() {
			if err := visit(key, c.rowIn(c.data)); err != nil {
				return err
			}
		}
		if c.head&flagMore == 0 {
			break
		}
		c.next()
	}
	return c.err
}
