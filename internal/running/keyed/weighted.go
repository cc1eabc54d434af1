package keyed

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"
)

// wideWeight is the last byte of an entry whose weight does not fit in that byte, and so has the eight before it.
const wideWeight = 0x80

func appendWeight(row []byte, weight int64) []byte {
	if weight >= -127 && weight <= 127 {
		return append(row, byte(weight))
	}
	return append(binary.LittleEndian.AppendUint64(row, uint64(weight)), wideWeight)
}

// splitWeight is the inverse of appendWeight. An entry that is too short for one has the weight 0.
func splitWeight(stored []byte) (row []byte, weight int64) {
	switch n := len(stored); {
	case n > 0 && stored[n-1] != wideWeight:
		return stored[: n-1 : n-1], int64(int8(stored[n-1]))
	case n > 8:
		return stored[: n-9 : n-9], int64(binary.LittleEndian.Uint64(stored[n-9:]))
	}
	return nil, 0
}

// Adjust starts a change of the weights of rows, by [Change.Weigh]. A table takes either these changes or the others.
func (t *Table) Adjust(s Storage) *Change {
	t.Weighted = true
	c := newChange(s, byHash, false, t.commit)
	c.batch.weighted = true
	return c
}

// Weigh adds to the weight of one of a key's rows. A row whose weights add up to 0 is gone.
func (c *Change) Weigh(key, row []byte, weight int64) {
	if c.err == nil {
		c.batch.scratch = appendWeight(append(c.batch.scratch[:0], row...), weight)
		c.Row(key, c.batch.scratch, never)
	}
}

// weighed is the row and the weight of an entry.
func (b *batch) weighed(r ref) ([]byte, int64) {
	var e entry
	e.parse(b.data, r.at)
	return splitWeight(e.rowIn(b.data))
}

// sumWeights leaves one entry of a sorted batch for each row, and none for a row whose weights cancel.
func (b *batch) sumWeights() {
	kept := b.refs[:0]
	for i := 0; i < len(b.refs); {
		first, count := b.refs[i], 1
		row, sum := b.weighed(first)
		for ; i+count < len(b.refs) && b.sameKey(first, b.refs[i+count]); count++ {
			other, weight := b.weighed(b.refs[i+count])
			if !bytes.Equal(row, other) {
				break
			}
			sum += weight
		}
		if i += count; count > 1 && sum != 0 {
			b.scratch = appendWeight(append(b.scratch[:0], row...), sum)
			key := b.key(first)
			first.at = len(b.data)
			b.data = appendRow(b.data, key, b.scratch, never)
		}
		if sum != 0 {
			kept = append(kept, first)
		}
	}
	b.refs = kept
}

// Seek visits the rows of some keys of a weighted table, each key's together and in the order of their bytes.
// A key goes by its place among those that were added to keys. from, unless it is nil, gives the least row that is wanted
// of a key. Where visit returns false, the rest of that key's rows are not read. A row is valid only during the call.
func (t *Table) Seek(keys *Keys, from func(key int) []byte, visit func(key int, row []byte, weight int64) (more bool, _ error)) error {
	return t.each(keys, func(key int, found []*cursor) error {
		if from != nil {
			least := from(key)
			found = slices.DeleteFunc(found, func(c *cursor) bool { return !c.skipTo(least) && c.err == nil })
		}
		return sumRows(found, func(_ *cursor, row []byte, weight int64) (bool, error) { return visit(key, row, weight) })
	})
}

// ScanWeights visits all rows of a weighted table, as Seek would.
func (t *Table) ScanWeights(visit func(key, row []byte, weight int64) error) error {
	return t.Entries(func(key, stored []byte, _ int64) error {
		row, weight := splitWeight(stored)
		return visit(key, row, weight)
	})
}

// sumRows merges the rows of cursors that are at one key, and visits those whose weights do not cancel.
// It reorders the list, and takes no cursor beyond the key's last entry.
func sumRows(cursors []*cursor, visit func(c *cursor, row []byte, weight int64) (more bool, _ error)) error {
	for len(cursors) > 0 {
		// Those at the least row come to the front.
		var least []byte
		var alike int
		var sum int64
		for i, c := range cursors {
			if c.err != nil {
				return c.err
			}
			row, weight := splitWeight(c.rowIn(c.data))
			place := -1
			if i > 0 {
				place = bytes.Compare(row, least)
			}
			if place < 0 {
				least, alike, sum = row, 0, 0
			}
			if place <= 0 {
				cursors[alike], cursors[i] = c, cursors[alike]
				alike, sum = alike+1, sum+weight
			}
		}
		if sum != 0 {
			if more, err := visit(cursors[0], least, sum); err != nil || !more {
				return err
			}
		}
		for i, c := range slices.Backward(cursors[:alike]) {
			if last := len(cursors) - 1; c.head&flagMore == 0 {
				cursors[i], cursors[last] = cursors[last], c
				cursors = cursors[:last]
			} else {
				c.next()
			}
		}
	}
	return nil
}

// emitSums is emitKey for a weighted table.
func (m *merger) emitSums(heads []head, emit func(*cursor, role) error) error {
	m.atKey = m.atKey[:0]
	for _, h := range heads {
		m.atKey = append(m.atKey, &m.cursors[h.cursor])
	}
	as, summed := adding, &m.summed
	err := sumRows(m.atKey, func(c *cursor, row []byte, weight int64) (bool, error) {
		if _, own := splitWeight(c.rowIn(c.data)); own != weight {
			summed.buffer = appendWeight(append(summed.buffer[:0], row...), weight)
			summed.data, summed.order = appendRow(summed.data[:0], c.currentKey(), summed.buffer, never), c.order
			summed.parse(summed.data, 0)
			c = summed
		}
		err := emit(c, as)
		as = further
		return true, err
	})
	for _, c := range m.atKey {
		if err == nil {
			c.next()
			err = c.err
		}
	}
	return err
}

// skipTo moves on to the current key's first row that is not below least, and reports whether it has one.
// A key may span any number of blocks, so those are searched by halving.
func (c *cursor) skipTo(least []byte) bool {
	isBelow := func(e *entry, data []byte) bool {
		row, _ := splitWeight(e.rowIn(data))
		return bytes.Compare(row, least) < 0
	}
	if !isBelow(&c.entry, c.data) {
		return true
	}
	r, key := c.reader, slices.Clone(c.currentKey())
	later := sort.Search(r.blocks-c.block-1, func(i int) bool { return r.last(c.block+i) != c.order })
	var buffer []byte
	passed := sort.Search(later, func(i int) bool {
		block, err := r.read(r.start(c.block+1+i), r.end(c.block+1+i), &buffer)
		var first entry
		// A block that cannot be read is not skipped, and so fails when it is entered.
		if err != nil {
			return true
		}
		data, ok := checked(block)
		return !ok || !first.parse(data, 0) || !bytes.Equal(first.keyIn(data), key) || !isBelow(&first, data)
	})
	if passed > 0 {
		c.seek(c.block+passed, c.order)
	}
	for c.err == nil && isBelow(&c.entry, c.data) {
		if c.head&flagMore == 0 {
			return false
		}
		c.next()
	}
	return c.err == nil
}
