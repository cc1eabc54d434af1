package thrift

import "encoding/binary"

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
