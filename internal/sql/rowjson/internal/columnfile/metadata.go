package columnfile

import "encoding/binary"

// The numbers here are those of parquet.thrift, in Thrift's compact protocol.
const (
	dataPage, plain, runLength, uncompressed = 0, 0, 3, 0
	optional, utf8, decimal                  = 1, 0, 5

	typeI32, typeI64, typeBinary, typeList, typeStruct = 5, 6, 8, 9, 12
)

func pageHeader(rows, size int) []byte {
	data := record{}.i32(1, rows).i32(2, plain).i32(3, runLength).i32(4, runLength)
	return record{}.i32(1, dataPage).i32(2, size).i32(3, size).child(5, data).end()
}

// fileMetadata describes columns whose pages lie between the offsets.
func fileMetadata(columns []*Column, offsets []int) []byte {
	rows := columns[0].rows
	schema := [][]byte{record{}.text(4, "rows").i32(5, len(columns)).end()}
	var chunks [][]byte
	for i, c := range columns {
		element := record{}.i32(1, int(c.Kind)).i32(3, optional).text(4, c.Name)
		if c.Kind == Text {
			element = element.i32(6, utf8)
		} else if c.Scale > 0 {
			element = element.i32(6, decimal).i32(7, c.Scale).i32(8, 18)
		}
		size := offsets[i+1] - offsets[i]
		chunk := record{}.i32(1, int(c.Kind)).list(2, typeI32, binary.AppendVarint(nil, plain)).list(3, typeBinary, appendText(nil, c.Name)).
			i32(4, uncompressed).i64(5, rows).i64(6, size).i64(7, size).i64(9, offsets[i])
		schema, chunks = append(schema, element.end()), append(chunks, record{}.i64(2, 0).child(3, chunk).end())
	}
	group := record{}.list(1, typeStruct, chunks...).i64(2, offsets[len(columns)]-offsets[0]).i64(3, rows)
	return record{}.i32(1, 1).list(2, typeStruct, schema...).i64(3, rows).list(4, typeStruct, group.end()).end()
}

// record is a Thrift struct being written. Its fields must come in the order of their numbers.
type record struct {
	bytes []byte
	last  byte
}

func (r record) field(number, kind byte, value []byte) record {
	return record{append(append(r.bytes, (number-r.last)<<4|kind), value...), number}
}

func (r record) i32(number byte, n int) record {
	return r.field(number, typeI32, binary.AppendVarint(nil, int64(n)))
}

func (r record) i64(number byte, n int) record {
	return r.field(number, typeI64, binary.AppendVarint(nil, int64(n)))
}

func (r record) text(number byte, text string) record {
	return r.field(number, typeBinary, appendText(nil, text))
}

func (r record) child(number byte, child record) record {
	return r.field(number, typeStruct, child.end())
}

func (r record) list(number, kind byte, items ...[]byte) record {
	value := binary.AppendUvarint([]byte{0xf0 | kind}, uint64(len(items)))
	for _, item := range items {
		value = append(value, item...)
	}
	return r.field(number, typeList, value)
}

func (r record) end() []byte { return append(r.bytes, 0) }

func appendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}
