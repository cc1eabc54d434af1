package keyed

import (
	"encoding/binary"
	"slices"
)

const lineBytes = 32

// filter is a blocked Bloom filter. A hash's high half picks a line, in proportion to its place between the run's
// first and last hash, so sorted probes walk memory in order. Its pattern is set in that line.
type filter struct {
	lines              []byte
	first, span, scale uint64
}

// pattern is two bits in each of a line's four words. It is the same for every run, so a lookup computes it once.
type pattern struct{ a, b, c, d uint64 }

func patternOf(hash uint64) pattern {
	x := hash * 0x9e3779b97f4a7c15
	return pattern{
		1<<(x>>58) | 1<<(x>>52&63), 1<<(x>>46&63) | 1<<(x>>40&63),
		1<<(x>>34&63) | 1<<(x>>28&63), 1<<(x>>22&63) | 1<<(x>>16&63),
	}
}

func newFilter(lines []byte, first, last uint64) filter {
	span := last>>32 - first>>32
	return filter{lines: lines, first: first >> 32, span: span, scale: uint64(len(lines)/lineBytes) << 32 / (span + 1)}
}

// line returns nil for a hash outside the run's range.
func (f *filter) line(hash uint64) *[lineBytes]byte {
	place := hash>>32 - f.first
	if place > f.span {
		return nil
	}
	return (*[lineBytes]byte)(f.lines[place*f.scale>>32*lineBytes:])
}

func (p *pattern) in(line *[lineBytes]byte) bool {
	le := binary.LittleEndian
	return p.a&^le.Uint64(line[:])|p.b&^le.Uint64(line[8:])|p.c&^le.Uint64(line[16:])|p.d&^le.Uint64(line[24:]) == 0
}

// appendFilter appends the filter of some sorted hashes.
func appendFilter(b []byte, hashes []uint64, bitsPerKey int) []byte {
	start, size := len(b), (len(hashes)*bitsPerKey/(8*lineBytes)+1)*lineBytes
	b = slices.Grow(b, size)[:start+size]
	clear(b[start:])
	f, le := newFilter(b[start:], hashes[0], hashes[len(hashes)-1]), binary.LittleEndian
	for _, hash := range hashes {
		line, p := f.line(hash), patternOf(hash)
		le.PutUint64(line[:], le.Uint64(line[:])|p.a)
		le.PutUint64(line[8:], le.Uint64(line[8:])|p.b)
		le.PutUint64(line[16:], le.Uint64(line[16:])|p.c)
		le.PutUint64(line[24:], le.Uint64(line[24:])|p.d)
	}
	return b
}
