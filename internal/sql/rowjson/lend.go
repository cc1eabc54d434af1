package rowjson

import (
	"fmt"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/rowjson/internal/columnfile"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Up to this many rows and bytes, packing them costs less than a file and the planning of a query over it.
const mostLentRows, mostLentBytes = 2048, 512 << 10

// lend gives the step some columns in memory, as a relation that numbers its rows as a Parquet file's does.
func lend(step *operator.Step, columns []*columnfile.Column) (string, error) {
	schema, rows := make(operator.Schema, len(columns)), columns[0].Rows()
	// The values come by column. So each column is packed on its own, with the offset of each value, and then they are interleaved.
	var values []byte
	offsets := make([]int32, 1, 1+rows*len(columns))
	for i, column := range columns {
		schema[i] = operator.Column{Name: column.Name, Type: typeOf(column)}
		for _, value := range column.All() {
			switch {
			case value.Null:
				values = packed.AppendNull(values)
			case column.Kind == columnfile.Text:
				values = packed.AppendText(values, value.Text)
			case column.Kind == columnfile.Double:
				values = packed.AppendDouble(values, uint64(value.Number))
			default:
				values = packed.AppendWhole(values, value.Number)
			}
			offsets = append(offsets, int32(len(values)))
		}
	}
	data := make([]byte, 0, len(values))
	for row := range rows {
		for at := row; at < len(offsets)-1; at += rows {
			data = append(data, values[offsets[at]:offsets[at+1]]...)
		}
	}
	relation, err := batch.EffectsOf(step).Lend(schema, data)
	return "(select * rename (" + operator.RowColumn + " as file_row_number) from " + relation + ")", err
}

func typeOf(column *columnfile.Column) operator.Type {
	switch {
	case column.Kind == columnfile.Text:
		return operator.String
	case column.Kind == columnfile.Double:
		return operator.Double
	case column.Scale > 0:
		return operator.Type(fmt.Sprintf("DECIMAL(18,%d)", column.Scale))
	}
	return operator.BigInt
}
