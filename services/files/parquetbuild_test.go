package files_test

import (
	"encoding/binary"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/sql/thrift"
)

// This file builds Parquet as other programs write it, and DuckDB does not. The numbers are those of parquet.thrift.

const (
	pqInt32, pqInt64, pqInt96, pqDouble, pqBytes, pqFixed = 1, 2, 3, 5, 6, 7
	required, optional, repeated                          = 0, 1, 2
)

// field is an element of a schema. A leaf has one page of values.
type field struct {
	element  thrift.Struct
	children []field
	// values are encoded. Without levels there are count of them, and all fields above are required.
	values                  string
	count                   int
	repetitions, definition []byte
	encoding, codec         int
	pack                    func([]byte) []byte
	secondVersion           bool
	statistics              thrift.Struct
}

func leaf(name string, physical int, values ...string) field {
	element := thrift.Struct{1: thrift.Int32(physical), 3: thrift.Int32(required), 4: thrift.String(name)}
	if physical == pqFixed {
		element[2] = thrift.Int32(len(values[0]))
	}
	return field{element: element, values: strings.Join(values, ""), count: len(values)}
}

func group(name string, repetition int, children ...field) field {
	return field{element: thrift.Struct{3: thrift.Int32(repetition), 4: thrift.String(name), 5: thrift.Int32(len(children))}, children: children}
}

func (f field) with(more thrift.Struct) field {
	f.element = maps.Clone(f.element)
	maps.Copy(f.element, more)
	return f
}

func (f field) converted(code int) field { return f.with(thrift.Struct{6: thrift.Int32(code)}) }

func (f field) logical(code int, details thrift.Struct) field {
	return f.with(thrift.Struct{10: thrift.Struct{code: details.Value()}.Value()})
}

func (f field) decimal(precision, scale int) field {
	return f.converted(5).with(thrift.Struct{7: thrift.Int32(scale), 8: thrift.Int32(precision)})
}

func (f field) levels(repetition int, repetitions, definition []byte) field {
	f.repetitions, f.definition, f.count = repetitions, definition, len(definition)
	return f.with(thrift.Struct{3: thrift.Int32(repetition)})
}

func le32(n int32) string     { return string(binary.LittleEndian.AppendUint32(nil, uint32(n))) }
func le64(n int64) string     { return string(binary.LittleEndian.AppendUint64(nil, uint64(n))) }
func double(x float64) string { return le64(int64(math.Float64bits(x))) }
func sized(s string) string   { return le32(int32(len(s))) + s }

// int96 is the nanoseconds of the day, and then its Julian number.
func int96(at time.Time) string {
	day := at.Truncate(24 * time.Hour)
	return le64(int64(at.Sub(day))) + le32(int32(day.Unix()/86400+2440588))
}

// runs encodes each level as a run of one.
func runs(levels []byte) (encoded string) {
	for _, level := range levels {
		encoded += string([]byte{2, level})
	}
	return encoded
}

func (f field) page(rows int) []byte {
	pack := f.pack
	if pack == nil {
		pack = func(plain []byte) []byte { return plain }
	}
	header := thrift.Struct{}
	var plain, stored string
	if f.secondVersion {
		levels := runs(f.repetitions) + runs(f.definition)
		plain, stored = levels+f.values, levels+string(pack([]byte(f.values)))
		header[1], header[8] = thrift.Int32(3), thrift.Struct{
			1: thrift.Int32(f.count), 2: thrift.Int32(strings.Count(string(f.definition), "\x00")), 3: thrift.Int32(rows), 4: thrift.Int32(f.encoding),
			5: thrift.Int32(2 * len(f.definition)), 6: thrift.Int32(2 * len(f.repetitions)),
		}.Value()
	} else {
		for _, levels := range [][]byte{f.repetitions, f.definition} {
			if levels != nil {
				plain += sized(runs(levels))
			}
		}
		plain += f.values
		stored = string(pack([]byte(plain)))
		header[1], header[5] = thrift.Int32(0), thrift.Struct{1: thrift.Int32(f.count), 2: thrift.Int32(f.encoding), 3: thrift.Int32(3), 4: thrift.Int32(3)}.Value()
	}
	header[2], header[3] = thrift.Int32(len(plain)), thrift.Int32(len(stored))
	return append(header.Encode(), stored...)
}

// parquet is a file of one row group.
func parquet(rows int, columns ...field) string { return parquetWith(nil, rows, columns...) }

// parquetWith adds fields to the footer.
func parquetWith(more thrift.Struct, rows int, columns ...field) string {
	file := []byte("PAR1")
	schema := []thrift.Value{thrift.Struct{4: thrift.String("m"), 5: thrift.Int32(len(columns))}.Value()}
	var chunks []thrift.Value
	var add func(f field, path []thrift.Value)
	add = func(f field, path []thrift.Value) {
		schema, path = append(schema, f.element.Value()), append(path, f.element[4])
		for _, child := range f.children {
			add(child, path)
		}
		if f.children != nil {
			return
		}
		page, offset := f.page(rows), thrift.Int64(int64(len(file)))
		metadata := thrift.Struct{
			1: f.element[1], 2: thrift.List(thrift.Int32(f.encoding)), 3: thrift.List(path...), 4: thrift.Int32(f.codec),
			5: thrift.Int64(int64(f.count)), 6: thrift.Int64(int64(len(page))), 7: thrift.Int64(int64(len(page))), 9: offset,
		}
		if f.statistics != nil {
			metadata[12] = f.statistics.Value()
		}
		file, chunks = append(file, page...), append(chunks, thrift.Struct{2: offset, 3: metadata.Value()}.Value())
	}
	for _, column := range columns {
		add(column, nil)
	}
	rowGroup := thrift.Struct{1: thrift.List(chunks...), 2: thrift.Int64(int64(len(file))), 3: thrift.Int64(int64(rows))}
	footer := thrift.Struct{1: thrift.Int32(1), 2: thrift.List(schema...), 3: thrift.Int64(int64(rows)), 4: thrift.List(rowGroup.Value())}
	maps.Copy(footer, more)
	encoded := string(footer.Encode())
	return string(file) + encoded + le32(int32(len(encoded))) + "PAR1"
}

// thriftField decodes the first field of a struct, for the types that Tidemark reads and never writes.
func thriftField(encoded ...byte) thrift.Value {
	s, _, _ := thrift.Read(append(encoded, 0))
	return s[1]
}

func thriftByte(b byte) thrift.Value { return thriftField(0x13, b) }
func thriftBool(b bool) thrift.Value { return thriftField(map[bool]byte{true: 0x11, false: 0x12}[b]) }
