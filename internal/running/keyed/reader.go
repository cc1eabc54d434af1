package keyed

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
)

const (
	checksumBytes = 4
	indexBytes    = 16 // for each block
	footerBytes   = 26
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// checked returns b without the checksum at its end, and whether that is right.
func checked(b []byte) ([]byte, bool) {
	body := b[:len(b)-checksumBytes]
	return body, checksum(body) == binary.LittleEndian.Uint32(b[len(body):])
}

// reader is an open run. Of a run in a file, only the index and the filter are in memory.
type reader struct {
	data     []byte
	file     *os.File // nil if the run is in data
	ordering ordering
	blocks   int
	index    []byte
	filter   filter
}

func (r *run) open(o ordering) error {
	if r.reader != nil {
		return nil
	}
	opened := &reader{data: r.file.Data, ordering: o}
	size := int64(len(opened.data))
	if size == 0 && r.file.Path != "" {
		file, err := os.Open(r.file.Path)
		if err != nil {
			return err
		}
		info, err := file.Stat()
		if err != nil {
			file.Close()
			return err
		}
		opened.file, size = file, info.Size()
	}
	r.reader = opened
	err := opened.load(size, r.file.Bytes)
	if err != nil {
		_ = r.close()
	}
	return err
}

func (r *run) close() error {
	opened := r.reader
	r.reader = nil
	if opened == nil || opened.file == nil {
		return nil
	}
	return opened.file.Close()
}

// load reads the index and the filter, and checks all that later reads rely on.
func (r *reader) load(size, expected int64) error {
	if size != expected || size < footerBytes {
		return damaged(fmt.Sprintf("a run of %d bytes has %d", expected, size))
	}
	footer, err := r.read(size-footerBytes, size, new([]byte))
	if err != nil {
		return err
	}
	if _, ok := checked(footer); !ok {
		return damaged("a run's footer has the wrong checksum")
	}
	if err := checkVersion(footer[21]); err != nil {
		return err
	}
	le := binary.LittleEndian
	first, blocks, lines := le.Uint64(footer), int64(le.Uint32(footer[8:])), int64(le.Uint32(footer[12:]))
	indexAt := size - footerBytes - lines*lineBytes - blocks*indexBytes
	if ordering(footer[20]) != r.ordering || blocks == 0 || indexAt < 0 || (lines == 0) != (r.ordering == byTime) {
		return damaged("a run's footer does not fit it")
	}
	tail, err := r.read(indexAt, size-footerBytes, new([]byte))
	if err != nil {
		return err
	}
	if checksum(tail) != le.Uint32(footer[16:]) {
		return damaged("a run's index has the wrong checksum")
	}
	r.blocks, r.index = int(blocks), tail[:blocks*indexBytes]
	last, end := first, int64(0)
	for block := range r.blocks {
		if r.last(block) < last || r.end(block) <= end+checksumBytes || r.end(block) > indexAt {
			return damaged("a run's index is out of order")
		}
		last, end = r.last(block), r.end(block)
	}
	r.filter = newFilter(tail[len(r.index):], first, last)
	return nil
}

// read returns a range of the run's bytes. If they come from a file they are in buffer, which grows to fit.
func (r *reader) read(from, to int64, buffer *[]byte) ([]byte, error) {
	if r.file == nil {
		return r.data[from:to], nil
	}
	*buffer = resized(*buffer, int(to-from))
	if _, err := r.file.ReadAt(*buffer, from); err != nil {
		return nil, fmt.Errorf("read a run of the state: %w", err)
	}
	return *buffer, nil
}

// resized returns a slice of n elements with any contents.
func resized[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n, max(n, cap(s)*3/2))
	}
	return s[:n]
}

// last returns the order of a block's last entry.
func (r *reader) last(block int) uint64 {
	return binary.LittleEndian.Uint64(r.index[block*indexBytes:])
}

func (r *reader) end(block int) int64 {
	return int64(binary.LittleEndian.Uint64(r.index[block*indexBytes+8:]))
}

func (r *reader) start(block int) int64 {
	if block == 0 {
		return 0
	}
	return r.end(block - 1)
}

// find returns the block of the first entry with at least this order, or r.blocks if there is none.
func (r *reader) find(order uint64) int {
	low, high := 0, r.blocks
	for low < high {
		if middle := (low + high) >> 1; r.last(middle) < order {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}
