// Package keyed stores an operator's state as immutable sorted runs: rows by key in a [Table], and rows by time in a [Queue].
//
// A run is one [segment.File], and is both a record of the log and the local index. A Table or a Queue is only the
// manifest of its runs, and is stored as msgpack. To recover, decode it and fill in the Data or the Path of each of its
// Files. Nothing is replayed or rebuilt. Nothing here is safe for concurrent use.
//
// # A table's runs
//
// Each [Change] adds a run to the table's changes. The newest changes are merged in size tiers, until they are large
// enough to be sealed. Under them lies the snapshot, whose parts each cover a range of key groups. Compaction rewrites
// the parts in turn, each with its share of the sealed runs, and drops a sealed run once every part includes it.
//
// # The format of a run
//
// Fixed-width numbers are little-endian, and checksums are CRC-32C.
//
//	run     block... index filter footer
//	block   entry... checksum:4
//	index   for each block: its last entry's order:8, the offset of its end:8
//	filter  a Bloom filter of the keys, in lines of 32 bytes; none in a queue
//	footer  the first entry's order:8, blocks:4, lines:4, checksum of index and filter:4,
//	        ordering:1, version:1, checksum of the footer:4
//	entry   head:1 [key length - 15:uvarint] size:uvarint [expires:8] key rest
//
// Entries are sorted by order, then by key, then oldest first. In a table (ordering 0) the order is the key's XXH64.
// In a queue (ordering 1) it is the time, held in expires, with its sign bit flipped.
//
// The low four bits of head are the key's length, or 15 if that follows. Size is one more than the length of rest,
// or 0 in a tombstone, which has no row. The high bits of head are flags:
//
//	0x10  the key's rows in older runs are void; only on its first entry
//	0x20  the next entry has the same order and key
//	0x40  the row is key and rest; otherwise it is rest alone
//	0x80  expires is present; otherwise it is math.MaxInt64
//
// In a weighted table each row ends with its weight: a signed byte, or eight bytes and then 0x80. A key's entries are
// sorted by the rest of their rows, which differ within a run. Merging sums the weights, and drops a row at 0.
//
// In the manifest a list of runs is one string of bytes: the version, and then some uvarints for each run.
package keyed

import (
	"errors"
	"fmt"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/tidemark/tidemark/internal/running/segment"
)

// Storage gives paths for new runs, and takes the files that are no longer needed.
type Storage interface {
	// Path names a file that does not exist yet. The size is an estimate.
	Path(size int64) string
	// Discard is called once for each run that is dropped, even if it is inline or Files never listed it.
	Discard(*segment.File)
}

// ErrDamaged is wrapped by the error for a run or a manifest that is not as it was written.
var ErrDamaged = errors.New("the stored state is damaged")

func damaged(what string) error { return fmt.Errorf("%w: %s", ErrDamaged, what) }

const (
	version = 1
	never   = math.MaxInt64

	groupBits = 10
	// Groups is the number of key groups.
	Groups = 1 << groupBits
)

// Group returns the key's group, from 0 to Groups-1. It never changes.
func Group(key []byte) int { return groupOf(xxhash.Sum64(key)) }

func groupOf(hash uint64) int { return int(hash >> (64 - groupBits)) }

// firstHash returns the least hash in a group. For Groups it wraps to 0, so that one less is the greatest hash.
func firstHash(group int) uint64 { return uint64(group) << (64 - groupBits) }

// ordering says what a run is sorted by.
type ordering byte

const (
	byHash ordering = iota
	byTime
)

func (o ordering) of(key []byte, expires int64) uint64 {
	if o == byTime {
		return timeOrder(expires)
	}
	return xxhash.Sum64(key)
}

func timeOrder(time int64) uint64 { return uint64(time) ^ 1<<63 }

// thresholds are sizes in bytes. No reader depends on them.
type thresholds struct {
	block  int   // a block ends with the entry that takes it to this
	io     int   // one read or write, unless a block is larger
	inline int   // the largest run that is kept in memory
	spill  int   // the memory of a Change
	seal   int64 // changes are sealed at half of this to all of it
	part   int64 // a larger part is split, unless it is one group
}

// limits is a variable so that tests can reach every case with little data.
var limits = thresholds{block: 1 << 10, io: 64 << 10, inline: segment.LargestInline, spill: 16 << 20, seal: 16 << 20, part: 24 << 20}
