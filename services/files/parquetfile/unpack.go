package parquetfile

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// largestPage is a thousand times what writers aim for.
const largestPage = 1 << 30

// unpack unpacks a page that should have that size.
func unpack(codec int64, packed []byte, size int) ([]byte, error) {
	switch codec {
	case codecSnappy:
		if claimed, err := snappy.DecodedLen(packed); err != nil || claimed != size {
			return nil, errPageSize
		}
		return snappy.Decode(nil, packed)
	case codecGzip:
		in, err := gzip.NewReader(bytes.NewReader(packed))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(io.LimitReader(in, int64(size)+1))
	case codecZstd:
		in, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		defer in.Close()
		return io.ReadAll(io.LimitReader(in, int64(size)+1))
	case codecRawLZ4:
		return unpackRawLZ4(packed, size)
	case codecLZ4:
		return unpackHadoopLZ4(packed, size)
	}
	return packed, nil
}

// mostLZ4Gain bounds how many bytes one byte of LZ4 can stand for.
const mostLZ4Gain = 256

func unpackRawLZ4(packed []byte, size int) ([]byte, error) {
	page := make([]byte, min(size, mostLZ4Gain*len(packed)))
	n, err := lz4.UncompressBlock(packed, page)
	if err != nil {
		return nil, err
	}
	return page[:n], nil
}

// unpackHadoopLZ4 reads frames, each of which is its unpacked size and then blocks that start with their own.
// Old versions of Arrow wrote one bare block under the same name.
func unpackHadoopLZ4(packed []byte, size int) ([]byte, error) {
	page := make([]byte, min(size, mostLZ4Gain*len(packed)))
	rest, filled, frameEnd := packed, 0, 0
	for len(rest) >= 4 && frameEnd <= len(page) {
		length := int(binary.BigEndian.Uint32(rest))
		rest = rest[4:]
		if filled == frameEnd {
			frameEnd += length
			continue
		}
		if length > len(rest) {
			break
		}
		n, err := lz4.UncompressBlock(rest[:length], page[filled:frameEnd])
		if err != nil {
			break
		}
		rest, filled = rest[length:], filled+n
	}
	if len(rest) == 0 && filled == size {
		return page, nil
	}
	return unpackRawLZ4(packed, size)
}
