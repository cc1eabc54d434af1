package keyed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
)

// density trades a run's memory against the cost of a lookup.
type density struct{ bitsPerKey, block int }

// changeDensity has the better filter, with about 0.2% false positives, since a lookup probes every change.
func changeDensity() density { return density{bitsPerKey: 16, block: limits.block} }

// partDensity has about 1.5% false positives. The parts hold most keys, so many of them also get a sparser index.
func partDensity(parts int) density {
	if parts > 16 {
		return density{bitsPerKey: 10, block: 2 * limits.block}
	}
	return density{bitsPerKey: 10, block: limits.block}
}

// writer writes runs, one after another. It keeps its first error for finish.
type writer struct {
	storage  Storage
	ordering ordering
	density  density
	estimate int64

	run     *run // nil until the first entry
	file    *os.File
	flushed int64
	err     error

	pending  []byte // what is not in the file yet
	blockAt  int    // where in pending the open block starts
	previous int    // where in pending the last entry starts
	index    []byte
	hashes   []uint64

	first, last uint64
}

var writers = sync.Pool{New: func() any { return new(writer) }}

func newWriter(s Storage, o ordering, d density, estimate int64) *writer {
	w := writers.Get().(*writer)
	w.storage, w.ordering, w.density, w.estimate = s, o, d, estimate
	return w
}

// release discards a run that is not finished.
func (w *writer) release() {
	if w.file != nil {
		w.file.Close()
	}
	if w.run != nil && w.run.file.Path != "" {
		w.storage.Discard(&w.run.file)
	}
	*w = writer{pending: w.pending[:0], index: w.index[:0], hashes: w.hashes[:0]}
	writers.Put(w)
}

func (w *writer) size() int64 { return w.flushed + int64(len(w.pending)) }

// role is an entry's place among those of its key.
type role byte

const (
	further  role = iota // not the key's first
	adding               // the first, of rows that follow those in older runs
	clearing             // the first, of rows that replace those in older runs
	deleting             // the only one: its row, if it has one, is left out
)

// add appends the entry e of data.
func (w *writer) add(order uint64, data []byte, e *entry, as role) {
	if w.run == nil {
		w.run, w.first = new(run), order
		w.run.markSpent()
	}
	if as == further {
		w.pending[w.previous] |= flagMore
	} else if w.ordering == byHash {
		w.hashes = append(w.hashes, order)
	}
	if len(w.pending)-w.blockAt >= w.density.block {
		w.endBlock()
		if len(w.pending) > max(limits.inline, limits.io) {
			w.flush()
		}
	}
	r := w.run
	w.previous, w.last = len(w.pending), order
	if as == deleting {
		w.pending = appendTombstone(w.pending, e.keyIn(data))
	} else {
		w.pending = append(w.pending, data[e.start:e.end]...)
		w.pending[w.previous] = e.head &^ (flagClears | flagMore)
		r.file.Rows++
		r.floor, r.latest = min(r.floor, e.expires), max(r.latest, e.expires)
	}
	if as >= clearing {
		w.pending[w.previous] |= flagClears
		r.clears++
	}
}

func (w *writer) endBlock() {
	le := binary.LittleEndian
	w.pending = le.AppendUint32(w.pending, checksum(w.pending[w.blockAt:]))
	w.blockAt = len(w.pending)
	w.index = le.AppendUint64(le.AppendUint64(w.index, w.last), uint64(w.size()))
}

func (w *writer) flush() {
	if w.file == nil && w.err == nil {
		w.run.file.Path = w.storage.Path(max(w.estimate, w.size()))
		w.file, w.err = os.OpenFile(w.run.file.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	}
	if w.err == nil {
		_, w.err = w.file.Write(w.pending)
	}
	w.flushed, w.pending, w.blockAt = w.size(), w.pending[:0], 0
}

// finish returns the run, or nil if it has no entries. Unless it fails, the next entry starts another run.
func (w *writer) finish() (*run, error) {
	r := w.run
	if r == nil {
		return nil, nil
	}
	w.endBlock()
	w.appendTail()
	r.file.Bytes = w.size()
	if r.file.Bytes <= int64(limits.inline) {
		r.file.Data = slices.Clone(w.pending)
	} else {
		w.flush()
		if w.file != nil {
			w.err = errors.Join(w.err, w.file.Close())
			w.file = nil
		}
	}
	if w.err != nil {
		return nil, fmt.Errorf("write a run of the state: %w", w.err)
	}
	w.run, w.flushed, w.blockAt = nil, 0, 0
	w.pending, w.index, w.hashes = w.pending[:0], w.index[:0], w.hashes[:0]
	return r, nil
}

// appendTail appends the index, the filter and the footer.
func (w *writer) appendTail() {
	le, indexAt := binary.LittleEndian, len(w.pending)
	b := append(w.pending, w.index...)
	if w.ordering == byHash {
		b = appendFilter(b, w.hashes, w.density.bitsPerKey)
	}
	footerAt := len(b)
	b = le.AppendUint64(b, w.first)
	b = le.AppendUint32(b, uint32(len(w.index)/indexBytes))
	b = le.AppendUint32(b, uint32((footerAt-indexAt-len(w.index))/lineBytes))
	b = le.AppendUint32(b, checksum(b[indexAt:footerAt]))
	b = append(b, byte(w.ordering), version)
	w.pending = le.AppendUint32(b, checksum(b[footerAt:]))
}
