package packed

import (
	"encoding/binary"
	"math"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// The functions of this file take rows that have been checked, or that DuckDB has just given.

// Split appends the values of the row that data begins with, and returns the rest of data. They are slices of it, so do not append to one.
func (l *Layout) Split(values [][]byte, data []byte) (_ [][]byte, rest []byte) {
	for i := range l.columns {
		size := l.columns[i].size(data)
		values, data = append(values, data[:size]), data[size:]
	}
	return values, data
}

// IsNull says whether a value is NULL.
func IsNull(value []byte) bool { return value[0] == 0 }

func wholeSize(data []byte) (size int) {
	for data[size] >= 0x80 {
		size++
	}
	return size + 1
}

func (s *shape) size(data []byte) (total int) {
	if data[0] == 0 {
		return 1
	}
	switch s.kind {
	case whole:
		return wholeSize(data)
	case wide, interval:
		for range 2 + int(s.kind-wide) {
			total += wholeSize(data[total:])
		}
		return total
	case float:
		return 1 + s.width
	case text, binaryText:
		stored, header := binary.Uvarint(data)
		return header + int(stored) - 1
	}
	return len(data) - len(s.eachChild(data, func(child *shape, value []byte) int { return child.size(value) }))
}

// eachChild visits the fields of a struct or the elements of a list, and returns what follows. visit returns the child's size.
func (s *shape) eachChild(data []byte, visit func(child *shape, data []byte) int) (rest []byte) {
	stored, header := binary.Uvarint(data)
	data = data[header:]
	if s.kind == list {
		for range stored - 1 {
			data = data[visit(&s.children[0], data):]
		}
		return data
	}
	for i := range s.children {
		data = data[visit(&s.children[i], data):]
	}
	return data
}

// ReadWide reads a whole number of up to 128 bits, which is a value that is not NULL.
func ReadWide(value []byte) (lower uint64, upper int64) {
	low, size := ReadWhole(value)
	if upper = low >> 63; size < len(value) {
		upper, _ = ReadWhole(value[size:])
	}
	return uint64(low), upper
}

// ReadFloat reads a float or a double that is not NULL.
func ReadFloat(value []byte) float64 {
	if len(value) == 5 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(value[1:])))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(value[1:]))
}

// ReadText reads text or bytes. It gives nil for NULL.
func ReadText(value []byte) []byte {
	if IsNull(value) {
		return nil
	}
	_, header := binary.Uvarint(value)
	return value[header:]
}

// readInterval gives an interval as it is compared: a month is 30 days, and a day 24 hours.
func readInterval(value []byte) (months, days, micros int64) {
	months, first := ReadWhole(value)
	days, second := ReadWhole(value[first:])
	micros, _ = ReadWhole(value[first+second:])
	days, micros = carry(days, micros, microsPerDay)
	months, days = carry(months, days, 30)
	return months, days, micros
}

// AppendKey appends a value of a column as [Chunk.AppendKey] would.
func (l *Layout) AppendKey(to []byte, column int, value []byte) []byte {
	return l.columns[column].appendKey(to, value)
}

func (s *shape) appendKey(to, value []byte) []byte {
	switch {
	case value[0] == 0:
	case s.kind == float && s.width == 4:
		return binary.LittleEndian.AppendUint32(append(to, 1), math.Float32bits(float32(canonical(ReadFloat(value)))))
	case s.kind == float:
		return AppendDouble(to, math.Float64bits(canonical(ReadFloat(value))))
	case s.kind == interval:
		months, days, micros := readInterval(value)
		return AppendWhole(AppendWhole(AppendWhole(to, months), days), micros)
	case s.kind == list || s.kind == record:
		to = append(to, value[:wholeSize(value)]...)
		s.eachChild(value, func(child *shape, data []byte) int {
			size := child.size(data)
			to = child.appendKey(to, data[:size])
			return size
		})
		return to
	}
	return append(to, value...)
}

// Order is the way in which a column is sorted.
type Order struct {
	Descending bool `json:"descending,omitempty"`
	NullsFirst bool `json:"nullsFirst,omitempty"`
}

// SQL is what follows the expression in a term of ORDER BY.
func (o Order) SQL() string {
	return map[bool]string{true: " desc"}[o.Descending] + map[bool]string{true: " nulls first", false: " nulls last"}[o.NullsFirst]
}

// Sortable says whether [Layout.AppendSortKey] follows DuckDB's order for a type.
func Sortable(t operator.Type) bool {
	return Carrier(t) == t && !strings.Contains(string(t), "UBIGINT") && !strings.Contains(string(t), "UHUGEINT")
}

// The first byte of a sort key. Inside a nested value NULL is the greatest, and a list that ends is less than one that goes on.
const (
	sortsFirst byte = iota
	sortsAsValue
	sortsLast
)

// AppendSortKey appends bytes that sort as a value of a column does. They are the same for equal values, and none begin with
// another's, so that more may follow. They are stored, and so must stay as they are.
func (l *Layout) AppendSortKey(to []byte, column int, value []byte, order Order) []byte {
	if value[0] == 0 && order.NullsFirst {
		return append(to, sortsFirst)
	}
	start := len(to) + 1
	to = l.columns[column].appendSortKey(to, value)
	if order.Descending {
		for i := start; i < len(to); i++ {
			to[i] = ^to[i]
		}
	}
	return to
}

func (s *shape) appendSortKey(to, value []byte) []byte {
	if value[0] == 0 {
		return append(to, sortsLast)
	}
	to = append(to, sortsAsValue)
	switch s.kind {
	case whole:
		n, _ := ReadWhole(value)
		return AppendSortedWhole(to, n)
	case wide:
		lower, upper := ReadWide(value)
		return binary.BigEndian.AppendUint64(AppendSortedWhole(to, upper), lower)
	case interval:
		months, days, micros := readInterval(value)
		return AppendSortedWhole(AppendSortedWhole(AppendSortedWhole(to, months), days), micros)
	case float: // NaN is the greatest
		bits := math.Float64bits(canonical(ReadFloat(value)))
		return binary.BigEndian.AppendUint64(to, bits^(uint64(int64(bits)>>63)|1<<63))
	case text, binaryText:
		for _, b := range ReadText(value) {
			if b <= 1 {
				to = append(to, 1)
			}
			to = append(to, b)
		}
		return append(to, 0)
	}
	s.eachChild(value, func(child *shape, data []byte) int {
		size := child.size(data)
		to = child.appendSortKey(to, data[:size])
		return size
	})
	return append(to, sortsFirst)
}

// AppendSortedWhole appends a whole number in bytes that sort as it does: one for its sign and length, and then its digits.
func AppendSortedWhole(to []byte, n int64) []byte {
	length := 0
	for rest := uint64(n ^ n>>63); rest != 0; rest >>= 8 {
		length++
	}
	if n < 0 {
		to = append(to, byte(0x7f-length))
	} else {
		to = append(to, byte(0x80+length))
	}
	for length > 0 {
		length--
		to = append(to, byte(n>>(8*length)))
	}
	return to
}

// Reader takes the packed values of a stored record in turn.
type Reader []byte

// Whole is 0 once nothing is left.
func (r *Reader) Whole() int64 {
	n, size := ReadWhole(*r)
	*r = (*r)[size:]
	return n
}

// Bytes takes text or bytes that are not NULL.
func (r *Reader) Bytes() []byte {
	length, header := binary.Uvarint(*r)
	end := header + int(length) - 1
	value := (*r)[header:end:end]
	*r = (*r)[end:]
	return value
}
