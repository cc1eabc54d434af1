package engine

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"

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
	smallSegment = 16 << 10
)

// Buffer is held rows: append-only Parquet segments, oldest first.
type Buffer struct {
	// Columns ends with the key.
	Columns  operator.Schema `msgpack:"columns"`
	Segments []Segment       `msgpack:"segments"`
	// offered is the columns that this instance holds. An edit of the script may have dropped some.
	offered operator.Schema
}

// Segment is a file of which the rows with keys from Low to High are live.
type Segment struct {
	File *File `msgpack:"file"`
	Low  int64 `msgpack:"low"`
	High int64 `msgpack:"high"`
	// Cut says that the file has released rows, below Low.
	Cut bool `msgpack:"cut,omitempty"`
}

func (s *step) Hold(ctx context.Context, name, key, query string) error {
	state := s.node.state
	keyed := fmt.Sprintf("select *, (%s)::bigint as %s from (%s\n)", key, keyColumn, query)
	buffer := state.Buffers[name]
	if buffer == nil || buffer.offered == nil {
		columns, err := s.DB.Describe(ctx, keyed)
		if err != nil {
			return err
		}
		if buffer == nil {
			buffer = &Buffer{Columns: slices.DeleteFunc(slices.Clone(columns), func(c operator.Column) bool { return c.Name == operator.RowColumn })}
		}
		buffer.offered = columns
	}
	typed := func(c operator.Column) string {
		if _, ok := buffer.offered.Find(c.Name); !ok {
			return "null::" + string(c.Type)
		}
		return operator.Ident(c.Name) + "::" + string(c.Type)
	}
	file, err := s.node.engine.writeParquet(ctx, projection{keyed, buffer.Columns, typed}, s.size())
	if file == nil {
		return err
	}
	segment := Segment{File: file}
	keys := fmt.Sprintf("select min(%[1]s), max(%[1]s) from %s", keyColumn, readParquet([]*File{file}, buffer.Columns, 0))
	if err := s.DB.Each(ctx, keys, []any{&segment.Low, &segment.High}, func() error { return nil }); err != nil {
		_ = os.Remove(file.Path)
		return fmt.Errorf("the key of held rows: %w", err)
	}
	if state.Buffers == nil {
		state.Buffers = map[string]*Buffer{}
	}
	buffer.Segments = append(buffer.Segments, segment)
	state.Buffers[name], s.changed = buffer, true
	return nil
}

func (s *step) Held(name string, upTo int64) string {
	buffer := s.node.state.Buffers[name]
	if buffer == nil {
		return ""
	}
	segments := slices.DeleteFunc(slices.Clone(buffer.Segments), func(g Segment) bool { return g.Low > upTo })
	if len(segments) == 0 {
		return ""
	}
	for _, segment := range segments {
		s.handled += segment.File.Bytes
	}
	return fmt.Sprintf("(select * exclude (%[1]s) from %[2]s where %[1]s <= %[3]s)", keyColumn, buffer.live(segments), operator.Varying(upTo))
}

func (s *step) HeldAtMost(name string) (rows int64) {
	if buffer := s.node.state.Buffers[name]; buffer != nil {
		for _, segment := range buffer.Segments {
			rows += segment.File.Rows
		}
	}
	return rows
}

// live is a relation of the segments' live rows.
func (b *Buffer) live(segments []Segment) string {
	// A release cuts all segments at one key, so neighbours mostly share a scan.
	var scans []string
	for start := 0; start < len(segments); {
		low, files := segments[start].Low, []*File{segments[start].File}
		for _, next := range segments[start+1:] {
			if next.Cut != segments[start].Cut || next.Cut && next.Low != low {
				break
			}
			low, files = min(low, next.Low), append(files, next.File)
		}
		scans = append(scans, fmt.Sprintf("(from %s where %s >= %s)", readParquet(files, b.Columns, firstHeldRow+int64(start)*rowsPerFile), keyColumn, operator.Varying(low)))
		start += len(files)
	}
	return operator.Concat(scans...)
}

func (s *step) Release(name string, upTo int64) {
	buffer := s.node.state.Buffers[name]
	if buffer == nil {
		return
	}
	var kept []Segment
	for _, segment := range buffer.Segments {
		s.changed = s.changed || segment.Low <= upTo
		if segment.High <= upTo {
			s.node.engine.files = append(s.node.engine.files, segment.File.Path)
			continue
		}
		if segment.Low <= upTo {
			segment.Low, segment.Cut = upTo+1, true
		}
		kept = append(kept, segment)
	}
	buffer.Segments = kept
	if len(kept) == 0 {
		delete(s.node.state.Buffers, name)
	}
}

// compact merges the newest segments of each buffer while enough of them are of a like size.
func (s *step) compact(ctx context.Context) error {
	e := s.node.engine
	for _, buffer := range s.node.state.Buffers {
		for tail := buffer.mergeable(); tail != nil; tail = buffer.mergeable() {
			merged := Segment{Low: math.MaxInt64, High: math.MinInt64}
			var size int64
			for _, segment := range tail {
				merged.Low, merged.High = min(merged.Low, segment.Low), max(merged.High, segment.High)
				size += segment.File.Bytes
			}
			var err error
			if merged.File, err = e.writeParquet(ctx, unchanged(buffer.live(tail), buffer.Columns), size); err != nil {
				return err
			}
			for _, segment := range tail {
				e.files = append(e.files, segment.File.Path)
			}
			buffer.Segments = append(buffer.Segments[:len(buffer.Segments)-len(tail)], merged)
		}
	}
	return nil
}

// mergeable is the longest run of newest segments, if there is one of mergeCount or more,
// in which no segment is more than a quarter of the whole.
func (b *Buffer) mergeable() []Segment {
	var run []Segment
	var total, largest int64
	for i := len(b.Segments) - 1; i >= 0 && b.Segments[i].File.Bytes < largeSegment; i-- {
		size := max(b.Segments[i].File.Bytes, smallSegment)
		total, largest = total+size, max(largest, size)
		if len(b.Segments)-i >= mergeCount && largest <= total/4 {
			run = b.Segments[i:]
		}
	}
	return run
}
