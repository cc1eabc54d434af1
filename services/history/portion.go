package history

import (
	"cmp"
	"slices"
	"sync"

	"github.com/tidemark/tidemark/internal/sql/zset"
)

// portion is the rows that a window takes at once, by key, and their results.
type portion struct {
	// first is the sequence of its first row, and no row follows below reached.
	first, reached int64
	keys           zset.Keys
	// byKey has the rows of each key together, up to that key's end. Their data is copied in that order too,
	// since going through rows that lie all over memory takes longer than the work on them.
	byKey []keyedRow
	ends  []int
	// heads has the stored value of each key, or nil.
	heads [][]byte
	// results has a place for each row, and after those the results of earlier rows.
	results []result
	store

	keyOf    []int32
	dataEnds []int
	data     []byte
}

// keyedRow is a row with its place in the portion.
type keyedRow struct {
	row
	place int
}

// portions lets a flow under load use their memory again, and an idle one give it back.
var portions = sync.Pool{New: func() any { return new(portion) }}

// fill begins the portion anew. What keyOf gives lasts until its next call.
func (p *portion) fill(rows []row, first, reached int64, keyOf func(row) []byte) {
	p.first, p.reached = first, reached
	p.reset()
	p.keys.Reset()
	p.results, p.keyOf, p.ends, p.dataEnds = p.results[:0], p.keyOf[:0], p.ends[:0], p.dataEnds[:0]
	for i, r := range rows {
		key := p.keys.Number(keyOf(r))
		if key == len(p.ends) {
			p.ends, p.dataEnds = append(p.ends, 0), append(p.dataEnds, 0)
		}
		p.ends[key]++
		p.dataEnds[key] += len(r.data)
		p.keyOf, p.results = append(p.keyOf, int32(key)), append(p.results, result{sequence: first + int64(i), row: r})
	}
	// The sizes become the places where the keys begin, which move on to their ends as they are filled.
	var count, size int
	for key := range p.ends {
		p.ends[key], count = count, count+p.ends[key]
		p.dataEnds[key], size = size, size+p.dataEnds[key]
	}
	p.byKey, p.data = slices.Grow(p.byKey[:0], count)[:count], slices.Grow(p.data[:0], size)[:size]
	for i, r := range rows {
		key := p.keyOf[i]
		data := p.data[p.dataEnds[key]:][:len(r.data)]
		p.dataEnds[key] += copy(data, r.data)
		p.byKey[p.ends[key]] = keyedRow{row{r.time, data}, i}
		p.ends[key]++
	}
}

// readHeads reads those of all keys.
func (p *portion) readHeads(table zset.Values) error {
	p.heads = slices.Grow(p.heads[:0], len(p.keys.List))[:len(p.keys.List)]
	clear(p.heads)
	err := table.Get(p.keys.List, func(key int, head []byte) { p.heads[key] = p.keep(head) })
	for key, head := range p.heads {
		p.heads[key] = p.inTurn(head)
	}
	return err
}

// inTurn copies a value to lie after the one before. A loop of such copies waits for many cache misses at once, where the work on each value would wait for one at a time.
func (p *portion) inTurn(value []byte) []byte {
	if value == nil {
		return nil
	}
	return p.keep(value)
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

// inOrder lists the results that have values.
func (p *portion) inOrder() []result {
	for i := range p.results {
		p.results[i].values = p.inTurn(p.results[i].values)
	}
	earlier := p.results[len(p.byKey):]
	fresh := slices.DeleteFunc(p.results[:len(p.byKey)], func(r result) bool { return r.values == nil })
	if len(earlier) == 0 {
		return fresh
	}
	slices.SortFunc(earlier, func(a, b result) int { return cmp.Compare(a.sequence, b.sequence) })
	// Earlier rows go first, in the same memory.
	return slices.Insert(fresh, 0, slices.Clone(earlier)...)
}
