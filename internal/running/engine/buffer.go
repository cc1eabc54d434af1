package engine

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/pkg/operator"
)

const (
	keyColumn = operator.HiddenPrefix + "key"
	// firstHeldRow puts held rows before those of any input.
	firstHeldRow = math.MinInt64 / 2

	// This many segments of a like size become one, so a buffer has few segments
	// and a row is rewritten few times. Large segments are left alone.
	mergeCount   = 8
	largeSegment = 8 << 20
	// smallSegment is the size below which a file costs the same whatever it holds, and tinySegment the same in memory.
	smallSegment = 16 << 10
	tinySegment  = 256
)

// Buffer is held rows: append-only segments, oldest first.
type Buffer struct {
	// Columns ends with the key.
	Columns  operator.Schema `msgpack:"columns"`
	Segments []Segment       `msgpack:"segments"`
}

// Segment is a file of which the rows with keys from Low to High are live.
type Segment struct {
	File *segment.File `msgpack:"file"`
	Low  int64         `msgpack:"low"`
	High int64         `msgpack:"high"`
	// Cut says that the file has released rows, below Low.
	Cut bool `msgpack:"cut,omitempty"`
}

// withoutRowColumn is the columns of a query that are stored. The order of rows is their place.
func withoutRowColumn(columns operator.Schema) operator.Schema {
	return slices.DeleteFunc(slices.Clone(columns), func(c operator.Column) bool { return c.Name == operator.RowColumn })
}

func (s *step) Hold(ctx context.Context, name, key, query string) error {
	state := s.node.state
	query = fmt.Sprintf("select *, (%s)::bigint as %s from (%s\n)", key, keyColumn, query)
	offered, err := s.node.engine.describe(ctx, query)
	if err != nil {
		return err
	}
	buffer := state.Buffers[name]
	if buffer == nil {
		buffer = &Buffer{Columns: withoutRowColumn(offered)}
	}
	if err := s.recastBuffer(ctx, buffer, buffer.Columns, s.widened(buffer.Columns, offered)); err != nil {
		return err
	}
	file, err := s.store(ctx, "hold "+name, fitted(query, buffer.Columns, offered), segment.LargestInline)
	if file == nil {
		return err
	}
	held, err := s.withKeys(ctx, file, buffer.Columns)
	if err != nil {
		s.node.engine.discard(file)
		return fmt.Errorf("the key of held rows: %w", err)
	}
	if state.Buffers == nil {
		state.Buffers = map[string]*Buffer{}
	}
	buffer.Segments = append(buffer.Segments, held)
	state.Buffers[name], s.changed = buffer, true
	return nil
}

// withKeys finds the range of a file's keys.
func (s *step) withKeys(ctx context.Context, file *segment.File, columns operator.Schema) (Segment, error) {
	held := Segment{File: file, Low: math.MaxInt64, High: math.MinInt64}
	if !file.InMemory() {
		keys := fmt.Sprintf("select min(%[1]s), max(%[1]s) from %s", keyColumn, readParquet([]*segment.File{file}, columns, 0))
		err := s.DB.Row(ctx, keys, &held.Low, &held.High)
		return held, err
	}
	shape, err := s.node.engine.shape(columns)
	if err == nil {
		err = shape.Each(file.Data, func(_ []byte, key int64) { held.Low, held.High = min(held.Low, key), max(held.High, key) })
	}
	return held, err
}

func (s *step) Held(name string, upTo int64) string { return s.held(s.node.state.Buffers[name], upTo) }

func (s *step) held(buffer *Buffer, upTo int64) string {
	if buffer == nil {
		return ""
	}
	segments := slices.DeleteFunc(slices.Clone(buffer.Segments), func(g Segment) bool { return g.Low > upTo })
	if len(segments) == 0 {
		return ""
	}
	for _, held := range segments {
		s.handled += unpackedSize(held.File)
	}
	live, err := s.live(buffer, segments)
	if err != nil {
		s.failure, live = err, "("+append(slices.Clip(buffer.Columns), operator.Column{Name: operator.RowColumn, Type: operator.BigInt}).Empty()+")"
	}
	return fmt.Sprintf("(select * exclude (%[1]s) from %[2]s where %[1]s <= %[3]s)", keyColumn, live, operator.Varying(upTo))
}

func (s *step) HeldAtMost(name string) (rows int64) {
	if buffer := s.node.state.Buffers[name]; buffer != nil {
		for _, held := range buffer.Segments {
			rows += held.File.Rows
		}
	}
	return rows
}

// live is a relation of the live rows of some of a buffer's segments.
func (s *step) live(b *Buffer, segments []Segment) (string, error) {
	var scans []string
	for start, end := 0, 0; start < len(segments); start = end {
		// A release cuts all segments at one key, so neighbours mostly share a scan.
		first, firstRow := segments[start], firstHeldRow+int64(start)*rowsPerFile
		low, files := first.Low, []*segment.File(nil)
		for ; end < len(segments); end++ {
			next := segments[end]
			if next.File.InMemory() != first.File.InMemory() || !first.File.InMemory() && (next.Cut != first.Cut || next.Cut && next.Low != low) {
				break
			}
			low, files = min(low, next.Low), append(files, next.File)
		}
		if !first.File.InMemory() {
			scans = append(scans, fmt.Sprintf("(from %s where %s >= %s)", readParquet(files, b.Columns, firstRow), keyColumn, operator.Varying(low)))
			continue
		}
		file, err := s.liveInMemory(b, segments[start:end])
		if err != nil {
			return "", err
		}
		scan, err := s.node.engine.lend(b.Columns, file.Data, firstRow)
		if err != nil {
			return "", err
		}
		scans = append(scans, scan)
	}
	return operator.Concat(scans...), nil
}

// liveInMemory is one segment with the live rows of some that are in memory.
func (s *step) liveInMemory(b *Buffer, segments []Segment) (*segment.File, error) {
	shape, err := s.node.engine.shape(b.Columns)
	if err != nil {
		return nil, err
	}
	var data []byte
	var rows int64
	for _, held := range segments {
		if !held.Cut {
			data, rows = append(data, held.File.Data...), rows+held.File.Rows
			continue
		}
		err := shape.Each(held.File.Data, func(row []byte, key int64) {
			if key >= held.Low {
				data, rows = append(data, row...), rows+1
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return inMemory(data, rows), nil
}

func (s *step) Release(name string, upTo int64) {
	buffer := s.node.state.Buffers[name]
	if buffer == nil {
		return
	}
	var kept []Segment
	for _, held := range buffer.Segments {
		s.changed = s.changed || held.Low <= upTo
		if held.High <= upTo {
			s.node.engine.discard(held.File)
			continue
		}
		if held.Low <= upTo {
			held.Low, held.Cut = upTo+1, true
		}
		kept = append(kept, held)
	}
	buffer.Segments = kept
	if len(kept) == 0 {
		delete(s.node.state.Buffers, name)
	}
}

// compact merges the newest segments of each buffer while enough of them are of a like size.
func (s *step) compact(ctx context.Context) error {
	for _, buffer := range s.node.state.Buffers {
		for tail := buffer.mergeable(); tail != nil; tail = buffer.mergeable() {
			merged, err := s.merge(ctx, buffer, tail)
			if err != nil {
				return err
			}
			for _, held := range tail {
				s.node.engine.discard(held.File)
			}
			buffer.Segments = append(buffer.Segments[:len(buffer.Segments)-len(tail)], merged)
		}
	}
	return nil
}

func (s *step) merge(ctx context.Context, b *Buffer, segments []Segment) (merged Segment, err error) {
	merged = Segment{Low: math.MaxInt64, High: math.MinInt64}
	size, packed := int64(0), true
	for _, held := range segments {
		merged.Low, merged.High = min(merged.Low, held.Low), max(merged.High, held.High)
		size, packed = size+held.File.Bytes, packed && held.File.InMemory()
	}
	if packed && size <= segment.LargestInline {
		merged.File, err = s.liveInMemory(b, segments)
		return merged, err
	}
	rows, err := s.live(b, segments)
	if err == nil {
		merged.File, err = s.node.engine.writeParquet(ctx, unchanged(rows, b.Columns), size)
	}
	return merged, err
}

// mergeable is the longest run of newest segments, if there is one of mergeCount or more,
// in which no segment is more than a quarter of the whole.
func (b *Buffer) mergeable() []Segment {
	var run []Segment
	var total, largest int64
	for i := len(b.Segments) - 1; i >= 0 && b.Segments[i].File.Bytes < largeSegment; i-- {
		file, least := b.Segments[i].File, int64(smallSegment)
		if file.InMemory() {
			least = tinySegment
		}
		size := max(file.Bytes, least)
		total, largest = total+size, max(largest, size)
		if len(b.Segments)-i >= mergeCount && largest <= total/4 {
			run = b.Segments[i:]
		}
	}
	return run
}
