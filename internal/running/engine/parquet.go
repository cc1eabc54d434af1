package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/varying"
	"github.com/tidemark/tidemark/pkg/operator"
)

// rowsPerFile spaces the row numbers of successive files.
const rowsPerFile = 1 << 36

// readParquet is a relation of the files' rows, with a RowColumn that rises from firstRow.
func readParquet(files []*segment.File, columns operator.Schema, firstRow int64) string {
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = operator.Varying(file.Path)
	}
	var query strings.Builder
	query.WriteString("(select ")
	for i, column := range columns {
		query.WriteString("c" + strconv.Itoa(i))
		if !survivesParquet(column.Type) {
			query.WriteString("::" + string(column.Type))
		}
		query.WriteString(" as " + operator.Ident(column.Name) + ", ")
	}
	first := operator.Varying(firstRow)
	if len(files) > 1 {
		first += fmt.Sprint(" + file_index::bigint * ", rowsPerFile)
	}
	fmt.Fprintf(&query, "%s + file_row_number as %s from read_parquet([%s], hive_partitioning = false))", first, operator.RowColumn, strings.Join(paths, ", "))
	return query.String()
}

// The most that a column's dictionary holds. DuckDB clears room for all, which a small file is spared,
// and fills it before it gives up on text that never repeats.
const dictionaryEntries, dictionaryBytes = 4096, 64 << 10

// writeParquet stores rows under names that cannot clash with DuckDB's own. It returns nil if there are none.
func (e *Engine) writeParquet(ctx context.Context, rows projection, size int64) (*segment.File, error) {
	stored := make([]string, len(rows.columns))
	for i, column := range rows.columns {
		stored[i] = rows.value(column)
		if !survivesParquet(column.Type) {
			stored[i] += "::varchar"
		}
		stored[i] += " as c" + strconv.Itoa(i)
	}
	dictionary := dictionaryEntries
	if size < smallSegment {
		dictionary = 0
	}
	file := &segment.File{}
	write := func(path string) (err error) {
		file.Path = path
		file.Rows, err = e.Env.DB.Exec(ctx, fmt.Sprintf("copy (select %s from (%s\n)) to %s (format parquet, parquet_version 'v2', write_bloom_filter false, dictionary_size_limit %d, "+
			"string_dictionary_page_size_limit %d)",
			strings.Join(stored, ", "), rows.query, operator.Varying(path), dictionary, dictionaryBytes))
		if err != nil || file.Rows == 0 {
			_ = os.Remove(path)
		}
		return err
	}
	err := write(e.DB.Scratch.File(size))
	if failure := new(duckdb.Error); errors.As(err, &failure) && failure.Type == duckdb.ErrorTypeIO {
		err = write(e.DB.Scratch.OnDisk()) // the guess may have been too small for shared memory
	}
	if err != nil || file.Rows == 0 {
		return nil, err
	}
	info, err := os.Stat(file.Path)
	if err != nil {
		return nil, err
	}
	file.Bytes = info.Size()
	return file, nil
}

// WriteParquet stores some columns of a relation in a scratch file, for [ReadParquet]. It returns nil if there are no rows.
func (e *Engine) WriteParquet(ctx context.Context, relation string, columns operator.Schema) (*segment.File, error) {
	return e.writeParquet(ctx, unchanged(relation, columns), unknownSize)
}

// ReadParquet is a query of such a file.
func ReadParquet(path string, columns operator.Schema) string {
	return varying.Unmarked("select " + columns.List() + " from " + readParquet([]*segment.File{{Path: path}}, columns, 0))
}

// survivesParquet says whether a type comes back as it went. The others travel as text: Parquet
// makes a HUGEINT a DOUBLE, for one, and cuts intervals to milliseconds.
func survivesParquet(t operator.Type) bool {
	if element, ok := t.Element(); ok {
		return strings.HasSuffix(string(t), "[]") && survivesParquet(element)
	}
	if key, value, ok := t.Entry(); ok {
		return survivesParquet(key) && survivesParquet(value)
	}
	if fields, ok := t.Fields(); ok {
		return len(fields) > 0 && !slices.ContainsFunc(fields, func(f operator.Column) bool { return !survivesParquet(f.Type) })
	}
	switch t {
	case operator.Boolean, operator.Float, operator.Double, operator.String, operator.Binary, operator.Date,
		operator.Timestamp, operator.LocalTimestamp, operator.Void, "TIME", "UUID", "JSON", "VARIANT":
		return true
	}
	_, _, isDecimal := t.Decimal()
	return isDecimal || t.IsInteger() && !strings.HasSuffix(string(t), "HUGEINT")
}
