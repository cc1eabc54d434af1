package keyed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/tidemark/tidemark/internal/running/segment"
)

// run is what a manifest knows of a run.
type run struct {
	file segment.File
	// The rows with expires below floor are forgotten, and no row's is above latest. Floor starts at the least.
	floor, latest int64
	clears        int64 // the keys whose older rows it voids
	popped        int64 // in a queue, the bytes of the blocks before floor

	reader *reader // nil until it is first read
}

// spent reports whether no row is left. The run may still void older rows.
func (r *run) spent() bool { return r.latest < r.floor }

func (r *run) markSpent() { r.floor, r.latest = math.MaxInt64, math.MinInt64 }

func (r *run) size() int64 { return r.file.Bytes - r.popped }

// runs are in order of age, oldest first.
type runs []*run

func (rs runs) size() (bytes int64) {
	for _, r := range rs {
		bytes += r.size()
	}
	return bytes
}

func (rs runs) files() []*segment.File {
	files := make([]*segment.File, len(rs))
	for i, r := range rs {
		files[i] = &r.file
	}
	return files
}

func (rs runs) close() (err error) {
	for _, r := range rs {
		err = errors.Join(err, r.close())
	}
	return err
}

func (rs runs) discard(s Storage) {
	for _, r := range rs {
		_ = r.close() // it was only read
		s.Discard(&r.file)
	}
}

// part is the snapshot of the groups from the end of the part before it to its own.
type part struct {
	run      *run // nil if it has no rows
	end      int
	includes int // how many of the table's changes it includes
}

type parts []part

func (ps parts) start(i int) int {
	if i == 0 {
		return 0
	}
	return ps[i-1].end
}

func (ps parts) runs() runs {
	rs := make(runs, 0, len(ps))
	for _, p := range ps {
		if p.run != nil {
			rs = append(rs, p.run)
		}
	}
	return rs
}

// MarshalBinary spares each commit the names and the fixed-width numbers of msgpack.
func (rs runs) MarshalBinary() ([]byte, error) {
	b := append(make([]byte, 0, 1+32*len(rs)), version)
	for _, r := range rs {
		b = appendRun(b, r)
	}
	return b, nil
}

func (rs *runs) UnmarshalBinary(b []byte) error {
	*rs = nil
	d := newDecoder(b)
	for d.more() {
		r := d.run()
		if r == nil {
			return damaged("the manifest has a run of no bytes")
		}
		*rs = append(*rs, r)
	}
	return d.err
}

func (ps parts) MarshalBinary() ([]byte, error) {
	b := append(make([]byte, 0, 1+32*len(ps)), version)
	for _, p := range ps {
		b = appendRun(appendNumbers(b, uint64(p.end), uint64(p.includes)), p.run)
	}
	return b, nil
}

func (ps *parts) UnmarshalBinary(b []byte) error {
	*ps = nil
	d := newDecoder(b)
	for d.more() {
		*ps = append(*ps, part{end: int(d.count()), includes: int(d.count()), run: d.run()})
	}
	return d.err
}

// appendRun writes differences, which may wrap, so that a run whose rows never expire takes two bytes to say so.
func appendRun(b []byte, r *run) []byte {
	if r == nil {
		return append(b, 0)
	}
	return appendNumbers(b, uint64(r.file.Bytes), uint64(r.file.Rows), r.file.First, r.file.Last-r.file.First, uint64(r.file.Slot),
		uint64(never-r.floor), uint64(r.latest-r.floor), uint64(r.clears), uint64(r.popped))
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// decoder reads a list of a manifest, and keeps the first error.
type decoder struct {
	rest []byte
	err  error
}

func newDecoder(b []byte) *decoder {
	if len(b) == 0 {
		return &decoder{}
	}
	return &decoder{rest: b[1:], err: checkVersion(b[0])}
}

func checkVersion(stored byte) error {
	if stored != version {
		return fmt.Errorf("the stored state has version %d, and this program reads only version %d", stored, version)
	}
	return nil
}

func (d *decoder) more() bool { return d.err == nil && len(d.rest) > 0 }

func (d *decoder) number() uint64 {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.err = damaged("the manifest is cut short")
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

// count reads a number that is small enough for sums of it not to overflow.
func (d *decoder) count() int64 {
	value := d.number()
	if value > 1<<48 {
		d.err = damaged("a count in the manifest is too large")
		return 0
	}
	return int64(value)
}

func (d *decoder) run() *run {
	bytes := d.count()
	if bytes == 0 {
		return nil
	}
	r := &run{file: segment.File{Bytes: bytes, Rows: d.count(), First: d.number()}}
	r.file.Last, r.file.Slot = r.file.First+d.number(), int(d.count())
	r.floor = never - int64(d.number())
	r.latest = r.floor + int64(d.number())
	r.clears, r.popped = d.count(), d.count()
	if r.popped >= bytes {
		d.err = damaged("the manifest has a run that is popped beyond its end")
	}
	return r
}
