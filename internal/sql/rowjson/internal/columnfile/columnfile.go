// Package columnfile hands columns to DuckDB as the simplest Parquet file there is: one row group,
// and for each column one page of plain values. Reading it is little more than a copy.
package columnfile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"iter"
	"math/bits"
	"os"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/thrift"
)

// Kind is a physical type of Parquet, by its number.
type Kind int

// The kinds. A Double is given as its bits.
const (
	Integer Kind = 2
	Double  Kind = 5
	Text    Kind = 6
)

// Column collects values of one kind. Its buffers serve one file after another.
type Column struct {
	Name string
	Kind Kind
	// Scale makes an Integer a DECIMAL(18, Scale), if it is not 0.
	Scale int

	// values leaves the NULLs out. nulls has a bit for each row, and may end after the last that is set.
	values, nulls []byte
	rows          int
}

// Extent is how far a column had got.
type Extent struct{ bytes, rows int }

// Extent is for a later [Column.Cut].
func (c *Column) Extent() Extent { return Extent{len(c.values), c.rows} }

// Cut drops what was added after an extent. The zero Extent empties the column.
func (c *Column) Cut(e Extent) {
	c.values, c.nulls, c.rows = c.values[:e.bytes], c.nulls[:min(len(c.nulls), (e.rows+7)/8)], e.rows
	if last := e.rows / 8; last < len(c.nulls) {
		c.nulls[last] &= 1<<(e.rows%8) - 1
	}
}

// Rows counts the values, NULLs included.
func (c *Column) Rows() int { return c.rows }

// Size is about the bytes that the column takes in a file.
func (c *Column) Size() int { return len(c.values) + c.rows/8 }

// AddNull adds a NULL to a column of any kind.
func (c *Column) AddNull() {
	for len(c.nulls) <= c.rows/8 {
		c.nulls = append(c.nulls, 0)
	}
	c.nulls[c.rows/8] |= 1 << (c.rows % 8)
	c.rows++
}

// AddNumber adds an Integer or a Double.
func (c *Column) AddNumber(n int64) {
	c.values = binary.LittleEndian.AppendUint64(c.values, uint64(n))
	c.rows++
}

// AddText adds a Text, which must be UTF-8. It may read the slice up to its capacity.
func (c *Column) AddText(text []byte) {
	const short = 32
	c.rows++
	// Copying a fixed size, and so more than the text, spares a call and a branch on its length.
	if end := len(c.values); len(text) <= short && cap(text) >= short && cap(c.values)-end >= 4+short {
		room := c.values[end : end+4+short]
		binary.LittleEndian.PutUint32(room, uint32(len(text)))
		*(*[short / 2]byte)(room[4:]), *(*[short / 2]byte)(room[4+short/2:]) = [short / 2]byte(text[:short]), [short / 2]byte(text[short/2:short])
		c.values = c.values[:end+4+len(text)]
		return
	}
	c.values = append(binary.LittleEndian.AppendUint32(c.values, uint32(len(text))), text...)
}

// AllNull says that no row has a value.
func (c *Column) AllNull() bool { return len(c.values) == 0 }

// Append adds the rows of another column of the same kind.
func (c *Column) Append(other *Column) {
	first := c.rows
	for i, eight := range other.nulls {
		for ; eight != 0; eight &= eight - 1 {
			c.rows = first + 8*i + bits.TrailingZeros8(eight)
			c.AddNull()
		}
	}
	c.values, c.rows = append(c.values, other.values...), first+other.rows
}

// Value is one row of a column.
type Value struct {
	Null bool
	// Number is an Integer, or the bits of a Double.
	Number int64
	// Text is valid until the column changes.
	Text []byte
}

// All gives each row's number and value, in order.
func (c *Column) All() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		rest := c.values
		for row := range c.rows {
			var v Value
			switch {
			case row/8 < len(c.nulls) && c.nulls[row/8]&(1<<(row%8)) != 0:
				v.Null = true
			case c.Kind == Text:
				end := 4 + binary.LittleEndian.Uint32(rest)
				v.Text, rest = rest[4:end:end], rest[end:]
			default:
				v.Number, rest = int64(binary.LittleEndian.Uint64(rest)), rest[8:]
			}
			if !yield(row, v) {
				return
			}
		}
	}
}

// Parse fills a column of numbers from one of texts, and says whether parse took them all.
func (c *Column) Parse(texts *Column, parse func(text []byte) (int64, bool)) bool {
	c.Cut(Extent{})
	numbers := slices.Grow(c.values, 8*texts.rows)
	c.values = numbers
	for rest := texts.values; len(rest) > 0; {
		end := 4 + binary.LittleEndian.Uint32(rest)
		n, ok := parse(rest[4:end])
		if !ok {
			return false
		}
		numbers, rest = binary.LittleEndian.AppendUint64(numbers, uint64(n)), rest[end:]
	}
	c.values = numbers
	c.nulls, c.rows = append(c.nulls, texts.nulls...), texts.rows
	return true
}

// levels says which rows have a value, after its own length: a bit for each, and then a run of ones for the rest.
func (c *Column) levels() []byte {
	runs := make([]byte, 4)
	if len(c.nulls) > 0 {
		runs = binary.AppendUvarint(runs, uint64(len(c.nulls))<<1|1)
		for _, eight := range c.nulls {
			runs = append(runs, ^eight)
		}
	}
	if rest := c.rows - 8*len(c.nulls); rest > 0 {
		runs = append(binary.AppendUvarint(runs, uint64(rest)<<1), 1)
	}
	binary.LittleEndian.PutUint32(runs, uint32(len(runs)-4))
	return runs
}

// Write stores columns, of which there is at least one, and which all have the same number of rows.
func Write(path string, columns []*Column) (err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	const magic = "PAR1"
	out, offsets := bufio.NewWriterSize(file, 16<<10), []int{len(magic)}
	_, _ = out.WriteString(magic) // Flush has the error
	for i, c := range columns {
		levels := c.levels()
		header := append(pageHeader(c.rows, len(levels)+len(c.values)), levels...)
		_, _ = out.Write(header)
		_, _ = out.Write(c.values)
		offsets = append(offsets, offsets[i]+len(header)+len(c.values))
	}
	metadata := fileMetadata(columns, offsets)
	_, _ = out.Write(append(binary.LittleEndian.AppendUint32(metadata, uint32(len(metadata))), magic...))
	return out.Flush()
}

// The values of parquet.thrift's enums. The numbers of the fields below are those of its structs.
const (
	dataPage, plain, runLength, uncompressed = 0, 0, 3, 0
	optional, utf8, decimal                  = 1, 0, 5
)

func pageHeader(rows, size int) []byte {
	data := thrift.Struct{1: thrift.Int32(rows), 2: thrift.Int32(plain), 3: thrift.Int32(runLength), 4: thrift.Int32(runLength)}
	return thrift.Struct{1: thrift.Int32(dataPage), 2: thrift.Int32(size), 3: thrift.Int32(size), 5: data.Value()}.Encode()
}

// fileMetadata describes columns whose pages lie between the offsets.
func fileMetadata(columns []*Column, offsets []int) []byte {
	i32, i64 := thrift.Int32, func(n int) thrift.Value { return thrift.Int64(int64(n)) }
	rows := i64(columns[0].rows)
	schema := []thrift.Value{thrift.Struct{4: thrift.String("rows"), 5: i32(len(columns))}.Value()}
	var chunks []thrift.Value
	for i, c := range columns {
		kind, name, size := i32(int(c.Kind)), thrift.String(c.Name), i64(offsets[i+1]-offsets[i])
		element := thrift.Struct{1: kind, 3: i32(optional), 4: name}
		if c.Kind == Text {
			element[6] = i32(utf8)
		} else if c.Scale > 0 {
			element[6], element[7], element[8] = i32(decimal), i32(c.Scale), i32(18)
		}
		chunk := thrift.Struct{1: kind, 2: thrift.List(i32(plain)), 3: thrift.List(name), 4: i32(uncompressed), 5: rows, 6: size, 7: size, 9: i64(offsets[i])}
		schema, chunks = append(schema, element.Value()), append(chunks, thrift.Struct{2: i64(0), 3: chunk.Value()}.Value())
	}
	group := thrift.Struct{1: thrift.List(chunks...), 2: i64(offsets[len(columns)] - offsets[0]), 3: rows}
	return thrift.Struct{1: i32(1), 2: thrift.List(schema...), 3: rows, 4: thrift.List(group.Value())}.Encode()
}
