package parquetfile

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// largestPage is a thousand times what writers aim for.
const largestPage = 1 << 30

// unpackFunc unpacks a page that should have that size.
type unpackFunc func(packed []byte, size int) ([]byte, error)

func unpacker(codec int64) (unpackFunc, error) {
	switch codec {
	case codecNone:
		return func(packed []byte, _ int) ([]byte, error) { return packed, nil }, nil
	case codecSnappy:
		return unpackSnappy, nil
	case codecGzip:
		return unpackGzip, nil
	case codecZstd:
		return unpackZstd, nil
	case codecRawLZ4:
		return unpackRawLZ4, nil
	case codecLZ4:
		return unpackHadoopLZ4, nil
	case codecLZO:
		return nil, errors.New("it is packed with LZO, which is not read; write the file again with snappy or zstd")
	}
	return nil, errors.New("BYTE_STREAM_SPLIT of a decimal or other value of fixed length is not read with brotli; write the file again with snappy or zstd")
}

func unpackSnappy(packed []byte, size int) ([]byte, error) {
	if claimed, err := snappy.DecodedLen(packed); err != nil || claimed != size {
		return nil, errPageSize
	}
	return snappy.Decode(nil, packed)
}

func unpackGzip(packed []byte, size int) ([]byte, error) {
	in, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(in, int64(size)+1))
}

func unpackZstd(packed []byte, size int) ([]byte, error) {
	in, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return io.ReadAll(io.LimitReader(in, int64(size)+1))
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
