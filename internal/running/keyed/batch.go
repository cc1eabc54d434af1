package keyed

import (
	"bytes"
	"cmp"
	"math/bits"
	"slices"
)

// batch is entries in memory, which are sorted once all are there.
type batch struct {
	data        []byte
	refs, spare []ref
	buckets     []uint32
	// weighted sorts the entries of a key by their rows, and not by their age.
	weighted bool
	scratch  []byte
}

type ref struct {
	order uint64
	at    int // where in data the entry starts, which is also its age
}

const refBytes = 16

func (b *batch) reset() { b.data, b.refs = b.data[:0], b.refs[:0] }

func (b *batch) memory() int { return len(b.data) + refBytes*len(b.refs) }

// room is data, with room for an entry of about that size. append would copy a large slice five times over as it grows.
func (b *batch) room(size int) []byte {
	const header = 32
	if cap(b.data)-len(b.data) >= size+header {
		return b.data
	}
	return slices.Grow(b.data, size+header+max(min(3*len(b.data), limits.spill-len(b.data)), 0))
}

// begin notes the order of the entry that is appended to data next.
func (b *batch) begin(order uint64) { b.refs = append(b.refs, ref{order, len(b.data)}) }

func (b *batch) key(r ref) []byte {
	var e entry
	e.parse(b.data, r.at)
	return e.keyIn(b.data)
}

func (b *batch) sameKey(x, y ref) bool {
	return x.order == y.order && bytes.Equal(b.key(x), b.key(y))
}

func (b *batch) compare(x, y ref) int {
	if x.order != y.order {
		return cmp.Compare(x.order, y.order)
	}
	place := bytes.Compare(b.key(x), b.key(y))
	if place == 0 && b.weighted {
		first, _ := b.weighed(x)
		second, _ := b.weighed(y)
		return bytes.Compare(first, second)
	}
	return cmp.Or(place, x.at-y.at)
}

// sort deals the refs into about as many buckets by their order, which leaves few to compare.
func (b *batch) sort() {
	if len(b.refs) < 2 {
		return
	}
	least, most := b.refs[0].order, b.refs[0].order
	for _, r := range b.refs {
		least, most = min(least, r.order), max(most, r.order)
	}
	width := min(bits.Len(uint(len(b.refs))), 17)
	shift := max(bits.Len64(most-least)-width, 0)
	next := resized(b.buckets, 1<<width+1)
	clear(next)
	for _, r := range b.refs {
		next[(r.order-least)>>shift+1]++
	}
	var sum uint32
	for i, count := range next {
		sum += count
		next[i] = sum
	}
	sorted := resized(b.spare, len(b.refs))
	for _, r := range b.refs {
		bucket := (r.order - least) >> shift
		sorted[next[bucket]] = r
		next[bucket]++
	}
	for i := 1; i < len(sorted); i++ {
		if sorted[i-1].order < sorted[i].order {
			continue
		}
		bucket := (sorted[i].order - least) >> shift
		var from uint32
		if bucket > 0 {
			from = next[bucket-1]
		}
		slices.SortFunc(sorted[from:next[bucket]], b.compare)
		i = int(next[bucket])
	}
	b.refs, b.spare, b.buckets = sorted, b.refs, next
}
