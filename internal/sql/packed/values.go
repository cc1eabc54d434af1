package packed

import (
	"encoding/binary"
	"errors"
	"unicode/utf8"
)

// ErrDamaged says that bytes are not rows of their layout.
var ErrDamaged = errors.New("stored rows are damaged")

// AppendNull appends a NULL of any type.
func AppendNull(row []byte) []byte { return append(row, 0) }

// AppendWhole appends a whole number.
func AppendWhole(row []byte, n int64) []byte {
	zigzag := uint64(n<<1 ^ n>>63)
	first := byte(zigzag&0x3f)<<1 | 1
	if zigzag < 0x40 {
		return append(row, first)
	}
	return binary.AppendUvarint(append(row, first|0x80), zigzag>>6)
}

// AppendDouble appends a double, by its bits.
func AppendDouble(row []byte, bits uint64) []byte {
	return binary.LittleEndian.AppendUint64(append(row, 1), bits)
}

// AppendText appends text or bytes.
func AppendText(row, text []byte) []byte {
	return append(binary.AppendUvarint(row, uint64(len(text))+1), text...)
}

// ReadWhole reads the whole number that some bytes begin with. size is 0 if they begin with none.
func ReadWhole(data []byte) (n int64, size int) {
	if len(data) == 0 || data[0]&1 == 0 {
		return 0, 0
	}
	zigzag := uint64(data[0] >> 1 & 0x3f)
	if data[0] >= 0x80 {
		var rest uint64
		if rest, size = binary.Uvarint(data[1:]); size <= 0 || rest>>58 != 0 {
			return 0, 0
		}
		zigzag |= rest << 6
	}
	return int64(zigzag>>1) ^ -int64(zigzag&1), size + 1
}

// Rows is packed rows that have been checked against their layout.
type Rows struct {
	layout *Layout
	data   []byte
	count  int
	// elements has the total length of each of the layout's lists.
	elements []int
}

// Check makes sure that data is whole rows, with nothing in them that DuckDB could not hold. They must not change afterwards.
func (l *Layout) Check(data []byte) (*Rows, error) {
	rows := &Rows{layout: l, data: data, elements: make([]int, l.lists)}
	for ; len(data) > 0; rows.count++ {
		size := measure(l.columns, data, rows.elements)
		if size == 0 {
			return nil, ErrDamaged
		}
		data = data[size:]
	}
	return rows, nil
}

// Count is the number of rows.
func (r *Rows) Count() int { return r.count }

// Each visits each row of data with its last value, which must be a whole number.
func (l *Layout) Each(data []byte, visit func(row []byte, last int64)) error {
	others, elements := l.columns[:len(l.columns)-1], make([]int, l.lists)
	for len(data) > 0 {
		before := measure(others, data, elements)
		last, size := ReadWhole(data[before:])
		if size == 0 || before == 0 && len(others) > 0 {
			return ErrDamaged
		}
		visit(data[:before+size], last)
		data = data[before+size:]
	}
	return nil
}

// measure is the size of a value of each shape in turn, or 0 if data does not begin with such values.
func measure(shapes []shape, data []byte, elements []int) (total int) {
	for i := range shapes {
		size := shapes[i].measure(data[total:], elements)
		if size == 0 {
			return 0
		}
		total += size
	}
	return total
}

var (
	halves    = []shape{required(signed(8)), required(signed(8))}
	intervals = []shape{required(signed(4)), required(signed(4)), required(signed(8))}
)

func required(s shape) shape {
	s.required = true
	return s
}

func (s *shape) measure(data []byte, elements []int) int {
	switch {
	case len(data) == 0 || data[0] == 0 && s.required:
		return 0
	case data[0] == 0:
		return 1
	}
	switch s.kind {
	case whole:
		if n, size := ReadWhole(data); n >= s.least && n <= s.most {
			return size
		}
	case wide:
		return measure(halves, data, nil)
	case interval:
		return measure(intervals, data, nil)
	case float:
		if data[0] == 1 && len(data) > s.width {
			return 1 + s.width
		}
	case record:
		if size := measure(s.children, data[1:], elements); data[0] == 1 && size > 0 {
			return 1 + size
		}
	default:
		return s.measureSequence(data, elements)
	}
	return 0
}

// measureSequence is measure for a value that begins with its length.
func (s *shape) measureSequence(data []byte, elements []int) int {
	stored, total := binary.Uvarint(data)
	if total <= 0 || stored-1 > uint64(len(data)-total) { // each element takes a byte at least
		return 0
	}
	length := int(stored - 1)
	if s.kind != list {
		if s.kind == text && !utf8.Valid(data[total:total+length]) {
			return 0
		}
		return total + length
	}
	elements[s.list] += length
	for range length {
		size := s.children[0].measure(data[total:], elements)
		if size == 0 {
			return 0
		}
		total += size
	}
	return total
}
