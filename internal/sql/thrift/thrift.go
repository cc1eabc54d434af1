// Package thrift reads and writes structs in Thrift's compact protocol, in which Parquet describes
// its files and pages. It needs no generated code, and keeps the fields that its caller does not know.
package thrift

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
)

// The protocol's codes for types. A field that is a boolean has its value in its code.
const (
	stop byte = iota
	kindTrue
	kindFalse
	kindByte
	kindInt16
	kindInt32
	kindInt64
	kindDouble
	kindBinary
	kindList
	kindSet
	kindMap
	kindStruct
)

// deepest is far more than Parquet's structs nest.
const deepest = 32

// ErrMalformed is for bytes that are no struct.
var ErrMalformed = errors.New("malformed Thrift")

// Struct is fields by their number.
type Struct map[int]Value

// Value is a field, still encoded. Asked for another type than it has, it gives the zero value, as a missing field does.
type Value struct {
	kind    byte
	encoded []byte
}

// Read decodes the struct at the start of data, and returns what follows it.
func Read(data []byte) (s Struct, rest []byte, err error) {
	s = Struct{}
	c := cursor{data: data}
	c.fields(0, func(number int, v Value) { s[number] = v })
	if c.failed {
		return nil, nil, ErrMalformed
	}
	return s, c.data, nil
}

// Has says whether a field is set.
func (s Struct) Has(number int) bool { return s[number].kind != stop }

// Encode is the inverse of [Read].
func (s Struct) Encode() []byte {
	var out []byte
	last := 0
	for _, number := range slices.Sorted(maps.Keys(s)) {
		if step := number - last; step > 0 && step < 16 {
			out = append(out, byte(step)<<4|s[number].kind)
		} else {
			out = binary.AppendVarint(append(out, s[number].kind), int64(number))
		}
		out, last = append(out, s[number].encoded...), number
	}
	return append(out, stop)
}

// Value is the struct as a field of another.
func (s Struct) Value() Value { return Value{kindStruct, s.Encode()} }

// Int32 makes a field, which may be an enum.
func Int32(n int) Value { return Value{kindInt32, binary.AppendVarint(nil, int64(n))} }

// Int64 makes a field.
func Int64(n int64) Value { return Value{kindInt64, binary.AppendVarint(nil, n)} }

// String makes a field of text or bytes.
func String(text string) Value {
	return Value{kindBinary, append(binary.AppendUvarint(nil, uint64(len(text))), text...)}
}

// List makes a field of values that are of one type, and not booleans.
func List(items ...Value) Value {
	kind := kindStruct
	if len(items) > 0 {
		kind = items[0].kind
	}
	out := []byte{byte(min(len(items), 15))<<4 | kind}
	if len(items) >= 15 {
		out = binary.AppendUvarint(out, uint64(len(items)))
	}
	for _, item := range items {
		out = append(out, item.encoded...)
	}
	return Value{kindList, out}
}

// Bool reads a boolean.
func (v Value) Bool() bool { return v.kind == kindTrue }

// Int reads an enum or an integer.
func (v Value) Int() int64 {
	if v.kind == kindByte {
		return int64(int8(v.encoded[0]))
	}
	if v.kind < kindInt16 || v.kind > kindInt64 {
		return 0
	}
	n, _ := binary.Varint(v.encoded)
	return n
}

// Text reads text or bytes.
func (v Value) Text() string {
	if v.kind != kindBinary {
		return ""
	}
	c := cursor{data: v.encoded}
	return string(c.take(c.varint()))
}

// Struct reads a struct.
func (v Value) Struct() Struct {
	if v.kind != kindStruct {
		return Struct{}
	}
	s, _, _ := Read(v.encoded) // it was checked with the struct around it
	return s
}

// List reads a list.
func (v Value) List() (items []Value) {
	if v.kind == kindList {
		c := cursor{data: v.encoded}
		c.items(0, func(item Value) { items = append(items, item) })
	}
	return items
}

// cursor walks encoded values. Once it has failed it gives zeros, which end every loop.
type cursor struct {
	data   []byte
	failed bool
}

func (c *cursor) fail() { c.data, c.failed = nil, true }

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.data)) {
		c.fail()
		return []byte{0}
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

func (c *cursor) varint() uint64 {
	n, size := binary.Uvarint(c.data)
	if size <= 0 {
		c.fail()
		return 0
	}
	c.data = c.data[size:]
	return n
}

func (c *cursor) fields(depth int, visit func(int, Value)) {
	for number := 0; ; {
		head := c.take(1)[0]
		kind := head & 15
		if kind == stop {
			return
		}
		if number += int(head >> 4); head>>4 == 0 {
			zigzag := uint16(c.varint())
			number = int(zigzag>>1) ^ -int(zigzag&1)
		}
		if kind == kindTrue || kind == kindFalse {
			visit(number, Value{kind: kind})
		} else {
			visit(number, c.value(kind, depth+1))
		}
	}
}

func (c *cursor) items(depth int, visit func(Value)) {
	head := c.take(1)[0]
	count := uint64(head >> 4)
	if count == 15 {
		count = c.varint()
	}
	for ; count > 0 && !c.failed; count-- {
		visit(c.value(head&15, depth+1))
	}
}

// value takes at least one byte, or fails.
func (c *cursor) value(kind byte, depth int) Value {
	start := c.data
	if depth > deepest {
		c.fail()
	}
	switch kind {
	case kindTrue, kindFalse, kindByte:
		c.take(1)
	case kindInt16, kindInt32, kindInt64:
		c.varint()
	case kindDouble:
		c.take(8)
	case kindBinary:
		c.take(c.varint())
	case kindList, kindSet:
		c.items(depth, func(Value) {})
	case kindStruct:
		c.fields(depth, func(int, Value) {})
	default: // Parquet has no maps
		c.fail()
	}
	return Value{kind, start[:len(start)-len(c.data)]}
}
