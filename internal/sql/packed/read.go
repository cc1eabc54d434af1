package packed

import (
	"encoding/binary"
	"math"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"
)

// The structs of duckdb.h that vectors hold.
type (
	listEntry struct{ offset, length uint64 }
	hugeint   struct{ lower, upper int64 }
	period    struct {
		months, days int32
		micros       int64
	}
	// stringValue has a short string in bytes. A longer one has its first four there, and then a pointer.
	stringValue struct {
		length uint32
		bytes  [longestInlined]byte
	}
)

const longestInlined = 12

// vector is a flat vector of DuckDB's, with its children.
type vector struct {
	*shape
	handle         capi.Vector
	data, validity unsafe.Pointer
	children       []vector
	// filled counts the elements that a list has been given.
	filled int
}

func at[T any](v *vector, row int) *T {
	var value T
	return (*T)(unsafe.Add(v.data, uintptr(row)*unsafe.Sizeof(value)))
}

func (v *vector) validityWord(row int) *uint64 { return (*uint64)(unsafe.Add(v.validity, row/64*8)) }

// Chunk packs the rows of one chunk of a result. It is valid for as long as DuckDB's chunk is.
type Chunk struct {
	Count   int
	columns []vector
}

// Open takes a chunk whose columns have the layout's types.
func (l *Layout) Open(chunk capi.DataChunk) Chunk {
	c := Chunk{Count: int(capi.DataChunkGetSize(chunk)), columns: make([]vector, len(l.columns))}
	for i := range l.columns {
		c.columns[i] = open(&l.columns[i], capi.DataChunkGetVector(chunk, capi.IdxT(i)))
	}
	return c
}

func open(s *shape, handle capi.Vector) vector {
	v := vector{shape: s, handle: handle, validity: capi.VectorGetValidity(handle)}
	switch s.kind {
	case record:
		for i := range s.children {
			v.children = append(v.children, open(&s.children[i], capi.StructVectorGetChild(handle, capi.IdxT(i))))
		}
		return v
	case list:
		v.children = []vector{open(&s.children[0], capi.ListVectorGetChild(handle))}
	}
	v.data = capi.VectorGetData(handle)
	return v
}

// Append appends the values of a row in the columns from first up to end.
func (c Chunk) Append(to []byte, row, first, end int) []byte {
	for i := first; i < end; i++ {
		to = c.columns[i].append(to, row, false)
	}
	return to
}

// AppendKey is Append, but values that SQL takes as equal get the same bytes: 0.0 and -0.0, or 1 day and 24 hours.
func (c Chunk) AppendKey(to []byte, row, first, end int) []byte {
	for i := first; i < end; i++ {
		to = c.columns[i].append(to, row, true)
	}
	return to
}

// BigInt is a row's value in a column of that type. ok is false for NULL.
func (c Chunk) BigInt(row, column int) (_ int64, ok bool) {
	v := &c.columns[column]
	return *at[int64](v, row), !v.isNull(row)
}

// Text is a row's value in a column of text, or nil for NULL. It is valid for as long as the chunk.
func (c Chunk) Text(row, column int) []byte {
	if v := &c.columns[column]; !v.isNull(row) {
		return v.text(row)
	}
	return nil
}

func (v *vector) text(row int) []byte {
	value := at[stringValue](v, row)
	if value.length <= longestInlined {
		return value.bytes[:value.length]
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&value.bytes[4])), value.length)
}

func (v *vector) isNull(row int) bool {
	return v.validity != nil && *v.validityWord(row)>>(row%64)&1 == 0
}

func (v *vector) append(to []byte, row int, asKey bool) []byte {
	if v.isNull(row) {
		return AppendNull(to)
	}
	switch v.kind {
	case whole:
		return AppendWhole(to, v.whole(row))
	case wide:
		value := at[hugeint](v, row)
		return AppendWhole(AppendWhole(to, value.lower), value.upper)
	case interval:
		value := at[period](v, row)
		months, days, micros := int64(value.months), int64(value.days), value.micros
		if asKey {
			days, micros = carry(days, micros, microsPerDay)
			months, days = carry(months, days, 30)
		}
		return AppendWhole(AppendWhole(AppendWhole(to, months), days), micros)
	case float:
		return v.appendFloat(to, row, asKey)
	case list:
		entry := at[listEntry](v, row)
		to = binary.AppendUvarint(to, entry.length+1)
		for i := range entry.length {
			to = v.children[0].append(to, int(entry.offset+i), asKey)
		}
		return to
	case record:
		to = append(to, 1)
		for i := range v.children {
			to = v.children[i].append(to, row, asKey)
		}
		return to
	}
	return AppendText(to, v.text(row))
}

// carry moves whole units from low to high, and leaves low from 0 up to a unit.
func carry(high, low, unit int64) (int64, int64) {
	high, low = high+low/unit, low%unit
	if low < 0 {
		return high - 1, low + unit
	}
	return high, low
}

func (v *vector) whole(row int) (n int64) {
	switch v.width {
	case 8:
		return *at[int64](v, row)
	case 4:
		n = int64(*at[int32](v, row))
	case 2:
		n = int64(*at[int16](v, row))
	default:
		n = int64(*at[int8](v, row))
	}
	if v.least == 0 {
		return n & v.most
	}
	return n
}

func (v *vector) appendFloat(to []byte, row int, asKey bool) []byte {
	if v.width == 4 {
		value := *at[float32](v, row)
		if asKey {
			value = float32(canonical(float64(value)))
		}
		return binary.LittleEndian.AppendUint32(append(to, 1), math.Float32bits(value))
	}
	value := *at[float64](v, row)
	if asKey {
		value = canonical(value)
	}
	return AppendDouble(to, math.Float64bits(value))
}

func canonical(value float64) float64 {
	switch {
	case value == 0:
		return 0
	case math.IsNaN(value):
		return math.Float64frombits(0x7ff8 << 48)
	}
	return value
}
