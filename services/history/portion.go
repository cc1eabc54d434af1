package history

import (
	"cmp"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/zset"
)

// portion is the rows that a window takes at once, by key, and their values.
//
// Going through values that lie all over memory takes longer than the work on them. So rows and values are each copied
// into the order in which they are needed, by a short loop that can wait for many misses of the processor's cache at once.
type portion struct {
	// first is the sequence of its first row, and no row follows below reached.
	first, reached int64
	keys           zset.Keys
	// byKey has the rows of each key together, up to that key's end.
	byKey []keyedRow
	ends  []int
	// heads has the stored value of each key that has one.
	heads []span
	// values has those of each row whose frames are whole. Rows of earlier portions come after the others, as earlier lists them.
	values  []span
	earlier []earlierRow

	// rowData has the data of byKey, and the store all else.
	rowData store
	store
	keyOf    []int32
	dataEnds []int
}

// keyedRow is a row with its place in the portion.
type keyedRow struct {
	row
	place int
}

// earlierRow is one that has waited for its frames. Its data is in the portion's store.
type earlierRow struct {
	sequence int64
	data     span
	// place is that of its values.
	place int
}

// fill begins the portion anew, with rows whose data is in a store. What keyOf gives lasts until its next call.
func (p *portion) fill(from *store, rows []row, first, reached int64, keyOf func(data []byte) []byte) {
	p.first, p.reached = first, reached
	p.reset()
	p.keys.Reset()
	p.values, p.earlier, p.keyOf, p.ends, p.dataEnds = zeroed(p.values, len(rows)), p.earlier[:0], p.keyOf[:0], p.ends[:0], p.dataEnds[:0]
	for _, r := range rows {
		key := p.keys.Number(keyOf(from.at(r.data)))
		if key == len(p.ends) {
			p.ends, p.dataEnds = append(p.ends, 0), append(p.dataEnds, 0)
		}
		p.ends[key]++
		p.dataEnds[key] += r.data.end - r.data.start
		p.keyOf = append(p.keyOf, int32(key))
	}
	// The sizes become the places where the keys begin, which move on to their ends as they are filled.
	var count, size int
	for key := range p.ends {
		p.ends[key], count = count, count+p.ends[key]
		p.dataEnds[key], size = size, size+p.dataEnds[key]
	}
	p.byKey, p.rowData.data = slices.Grow(p.byKey[:0], count)[:count], slices.Grow(p.rowData.data[:0], size)[:size]
	for i, r := range rows {
		key := p.keyOf[i]
		start := p.dataEnds[key]
		p.dataEnds[key] += copy(p.rowData.data[start:], from.at(r.data))
		p.byKey[p.ends[key]] = keyedRow{row{r.time, span{start, p.dataEnds[key]}}, i}
		p.ends[key]++
	}
}

func zeroed(spans []span, length int) []span {
	spans = slices.Grow(spans[:0], length)[:length]
	clear(spans)
	return spans
}

// readHeads reads those of all keys.
func (p *portion) readHeads(table zset.Values) error {
	p.heads = zeroed(p.heads, len(p.keys.List))
	return table.Get(p.keys.List, func(key int, head []byte) { p.heads[key] = p.add(head) })
}

// rowsOf is empty for a key that has been numbered since fill.
func (p *portion) rowsOf(key int) []keyedRow {
	switch {
	case key >= len(p.ends):
		return nil
	case key == 0:
		return p.byKey[:p.ends[0]]
	}
	return p.byKey[p.ends[key-1]:p.ends[key]]
}

// finish readies the values to be read in the order of their rows, and counts them.
func (p *portion) finish() (count int) {
	slices.SortFunc(p.earlier, func(a, b earlierRow) int { return cmp.Compare(a.sequence, b.sequence) })
	for i, values := range p.values {
		if values != (span{}) {
			p.values[i] = p.add(p.at(values))
			count++
		}
	}
	return count
}
