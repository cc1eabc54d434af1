package parquetfile

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tidemark/tidemark/internal/sql/thrift"
)

// The numbers of fields in a page's header, and in its part for each of the two versions of data pages.
const (
	pageUnpackedSize, pageSize, pageChecksum, pageV1, pageDictionary, pageV2 = 2, 3, 4, 5, 7, 8

	v1Encoding, v1DefinitionEncoding, v1RepetitionEncoding = 2, 3, 4

	v2Encoding, v2DefinitionSize, v2RepetitionSize, v2Packed = 4, 5, 6, 7
)

// The fields of a column chunk that point at its page indexes.
var chunkIndexes = []int{4, 5, 6, 7}

var errPageSize = errors.New("a page is not of the size that its header gives")

// needsRecoding says whether DuckDB refuses a column chunk: it has Hadoop's LZ4, which is what Spark and
// Hive mean by lz4, or values of fixed length in BYTE_STREAM_SPLIT.
func needsRecoding(metadata thrift.Struct) bool {
	isSplit := func(encoding thrift.Value) bool { return encoding.Int() == encodingSplit }
	codec := metadata[columnCodec].Int()
	return codec == codecLZ4 || codec == codecLZO ||
		metadata[columnType].Int() == typeFixed && slices.ContainsFunc(metadata[columnEncodings].List(), isSplit)
}

// Recode copies a file, with its schema in today's spelling. The column chunks that need it are added at the
// end, unpacked and in plain encoding, so that all others stay where they are.
func (f *Footer) Recode(out io.Writer, file io.ReaderAt) error {
	end, err := io.Copy(out, io.NewSectionReader(file, 0, f.start))
	if err != nil {
		return err
	}
	groups := f.fields[fileRowGroups].List()
	for g := range groups {
		group := groups[g].Struct()
		chunks := group[groupChunks].List()
		for i, c := range f.columns {
			chunk := chunks[i].Struct()
			metadata := chunk[chunkMetadata].Struct()
			if !needsRecoding(metadata) {
				continue
			}
			pages, err := c.recodeChunk(io.NewSectionReader(file, 0, f.start), metadata, end)
			if err != nil {
				return fmt.Errorf("column %s: %w", c.name, err)
			}
			if _, err := out.Write(pages); err != nil {
				return err
			}
			for _, index := range chunkIndexes {
				delete(chunk, index)
			}
			chunk[chunkMetadata] = metadata.Value()
			chunks[i], end = chunk.Value(), end+int64(len(pages))
		}
		group[groupChunks] = thrift.List(chunks...)
		groups[g] = group.Value()
	}
	f.fields[fileRowGroups] = thrift.List(groups...)
	footer := f.fields.Encode()
	_, err = out.Write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...))
	return err
}

// recodeChunk gives a chunk's new pages, and changes its metadata to find them at an offset.
func (c column) recodeChunk(file *io.SectionReader, metadata thrift.Struct, offset int64) (pages []byte, err error) {
	codec := metadata[columnCodec].Int()
	switch codec {
	case codecNone, codecSnappy, codecGzip, codecZstd, codecRawLZ4, codecLZ4:
	case codecLZO:
		return nil, errors.New("it is packed with LZO, which is not read; write the file again with snappy or zstd")
	default:
		return nil, errors.New("BYTE_STREAM_SPLIT of a decimal or other value of fixed length is not read with brotli; write the file again with snappy or zstd")
	}
	start, size := metadata[columnDataOffset].Int(), metadata[columnSize].Int()
	if dictionary := metadata[columnDictionaryOffset].Int(); dictionary > 0 && (dictionary < start || start == 0) {
		start = dictionary
	}
	if start < 0 || size < 0 || size > file.Size()-start {
		return nil, damaged(errors.New("its pages lie outside the file"))
	}
	stored := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(file, start, size), stored); err != nil {
		return nil, err
	}
	for _, field := range []int{columnDictionaryOffset, columnIndexOffset, columnEncodingStats} {
		delete(metadata, field)
	}
	metadata[columnDataOffset] = thrift.Int64(offset)
	for len(stored) > 0 {
		header, rest, err := thrift.Read(stored)
		size := header[pageSize].Int()
		if err != nil || size < 0 || size > int64(len(rest)) {
			return nil, damaged(errPageSize)
		}
		body, err := c.recodePage(header, rest[:size], codec)
		if err != nil {
			return nil, damaged(err)
		}
		stored, pages = rest[size:], append(append(pages, header.Encode()...), body...)
		if header.Has(pageDictionary) {
			metadata[columnDictionaryOffset], metadata[columnDataOffset] = thrift.Int64(offset), thrift.Int64(offset+int64(len(pages)))
		}
	}
	metadata[columnCodec] = thrift.Int32(codecNone)
	metadata[columnSize], metadata[columnUnpackedSize] = thrift.Int64(int64(len(pages))), thrift.Int64(int64(len(pages)))
	return pages, nil
}

// recodePage gives a page's new body, and changes its header to match.
func (c column) recodePage(header thrift.Struct, stored []byte, codec int64) (body []byte, err error) {
	v1, v2 := header[pageV1].Struct(), header[pageV2].Struct()
	// The second version does not pack its levels.
	size, levels := header[pageUnpackedSize].Int(), v2[v2DefinitionSize].Int()+v2[v2RepetitionSize].Int()
	if levels < 0 || levels > min(size, int64(len(stored))) || size > largestPage {
		return nil, errPageSize
	}
	values := stored[levels:]
	if len(values) > 0 && (!v2.Has(v2Packed) || v2[v2Packed].Bool()) {
		if values, err = unpack(codec, values, int(size-levels)); err != nil {
			return nil, err
		}
	}
	if body = slices.Concat(stored[:levels], values); int64(len(body)) != size {
		return nil, errPageSize
	}
	delete(header, pageChecksum)
	header[pageSize] = header[pageUnpackedSize]
	switch {
	case c.width <= 0:
	case v1[v1Encoding].Int() == encodingSplit:
		if levels, err = c.levelsSize(v1, body); err != nil {
			return nil, err
		}
		v1[v1Encoding] = thrift.Int32(encodingPlain)
		header[pageV1] = v1.Value()
		return body, joinStreams(body[levels:], c.width)
	case v2[v2Encoding].Int() == encodingSplit:
		v2[v2Encoding] = thrift.Int32(encodingPlain)
		header[pageV2] = v2.Value()
		return body, joinStreams(body[levels:], c.width)
	}
	return body, nil
}

// levelsSize measures the levels that start a page of the first version. Each run starts with its length.
func (c column) levelsSize(v1 thrift.Struct, body []byte) (size int64, err error) {
	for _, field := range []int{v1DefinitionEncoding, v1RepetitionEncoding}[:c.levels] {
		if v1[field].Int() != encodingRLE || size+4 > int64(len(body)) {
			return 0, errors.New("a page's levels cannot be read")
		}
		if size += 4 + int64(binary.LittleEndian.Uint32(body[size:])); size > int64(len(body)) {
			return 0, errPageSize
		}
	}
	return size, nil
}

// joinStreams undoes BYTE_STREAM_SPLIT, which stores the first bytes of all values, then their second bytes, and so on.
func joinStreams(values []byte, width int) error {
	if len(values)%width != 0 {
		return errPageSize
	}
	count := len(values) / width
	for i, b := range slices.Clone(values) {
		values[i%count*width+i/count] = b
	}
	return nil
}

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
