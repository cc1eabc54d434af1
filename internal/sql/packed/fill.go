package packed

import (
	"encoding/binary"
	"errors"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"
)

var errNoRoom = errors.New("DuckDB has no room for a batch")

// Fill makes the rows the elements of each of count lists in a vector. Each is a struct of the columns and one more field,
// a BIGINT that counts from first. Long strings point into the rows' bytes, which must stay pinned while DuckDB reads them.
func (r *Rows) Fill(lists capi.Vector, count int, first int64) error {
	structs, err := reserve(lists, r.count)
	if err != nil {
		return err
	}
	columns := make([]vector, len(r.layout.columns))
	for i := range columns {
		if columns[i], err = r.prepare(&r.layout.columns[i], capi.StructVectorGetChild(structs, capi.IdxT(i))); err != nil {
			return err
		}
	}
	numbers := unsafe.Slice((*int64)(capi.VectorGetData(capi.StructVectorGetChild(structs, capi.IdxT(len(columns))))), r.count)
	data := r.data
	for row := range numbers {
		numbers[row] = first + int64(row)
		for i := range columns {
			data = columns[i].set(row, data)
		}
	}
	entries := unsafe.Slice((*listEntry)(capi.VectorGetData(lists)), count)
	for i := range entries {
		entries[i] = listEntry{0, uint64(r.count)}
	}
	return nil
}

func reserve(lists capi.Vector, elements int) (child capi.Vector, err error) {
	if capi.ListVectorReserve(lists, capi.IdxT(elements)) == capi.StateError || capi.ListVectorSetSize(lists, capi.IdxT(elements)) == capi.StateError {
		return child, errNoRoom
	}
	return capi.ListVectorGetChild(lists), nil
}

// prepare makes all the room first, as DuckDB moves a vector that grows.
func (r *Rows) prepare(s *shape, handle capi.Vector) (v vector, err error) {
	v = vector{shape: s, handle: handle, children: make([]vector, len(s.children))}
	for i := range s.children {
		var child capi.Vector
		if s.kind == record {
			child = capi.StructVectorGetChild(handle, capi.IdxT(i))
		} else if child, err = reserve(handle, r.elements[s.list]); err != nil {
			return v, err
		}
		if v.children[i], err = r.prepare(&s.children[i], child); err != nil {
			return v, err
		}
	}
	if s.kind != record {
		v.data = capi.VectorGetData(handle)
	}
	return v, nil
}

// set stores the value that data begins with, and returns the rest.
func (v *vector) set(row int, data []byte) []byte {
	if data[0] == 0 {
		v.setNull(row)
		return data[1:]
	}
	next := func() int64 {
		n, size := ReadWhole(data)
		data = data[size:]
		return n
	}
	switch v.kind {
	case whole:
		v.setBits(row, next())
	case wide:
		*at[hugeint](v, row) = hugeint{next(), next()}
	case interval:
		*at[period](v, row) = period{int32(next()), int32(next()), next()}
	case float:
		if v.width == 4 {
			v.setBits(row, int64(binary.LittleEndian.Uint32(data[1:])))
		} else {
			v.setBits(row, int64(binary.LittleEndian.Uint64(data[1:])))
		}
		return data[1+v.width:]
	case record:
		data = data[1:]
		for i := range v.children {
			data = v.children[i].set(row, data)
		}
	default:
		stored, size := binary.Uvarint(data)
		return v.setSequence(row, int(stored-1), data[size:])
	}
	return data
}

func (v *vector) setBits(row int, bits int64) {
	switch v.width {
	case 8:
		*at[int64](v, row) = bits
	case 4:
		*at[int32](v, row) = int32(bits)
	case 2:
		*at[int16](v, row) = int16(bits)
	default:
		*at[int8](v, row) = int8(bits)
	}
}

func (v *vector) setSequence(row, length int, data []byte) []byte {
	if v.kind == list {
		*at[listEntry](v, row) = listEntry{uint64(v.filled), uint64(length)}
		for range length {
			data = v.children[0].set(v.filled, data)
			v.filled++
		}
		return data
	}
	value := stringValue{length: uint32(length)}
	copy(value.bytes[:], data[:length])
	if length > longestInlined {
		binary.NativeEndian.PutUint64(value.bytes[4:], uint64(uintptr(unsafe.Pointer(&data[0]))))
	}
	*at[stringValue](v, row) = value
	return data[length:]
}

// setNull also clears the value, which some of DuckDB's code reads, and the fields of a struct, as DuckDB demands.
func (v *vector) setNull(row int) {
	if v.validity == nil {
		capi.VectorEnsureValidityWritable(v.handle)
		v.validity = capi.VectorGetValidity(v.handle)
	}
	*v.validityWord(row) &^= 1 << (row % 64)
	switch v.kind {
	case whole, float:
		v.setBits(row, 0)
	case record:
		for i := range v.children {
			v.children[i].setNull(row)
		}
	default: // all others take 16 bytes
		*at[hugeint](v, row) = hugeint{}
	}
}
