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

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// port is one node's output in one step. Its rows are in a table, a view, Parquet files, or nowhere.
type port struct {
	operator.Progress
	table string
	view  string
	files []*File
	count int64
	// borrowed says that the table is another port's too.
	borrowed bool
	news     bool
}

// withHidden is the columns of a batch's files.
func withHidden(schema operator.Schema) operator.Schema { return slices.Concat(schema, batch.Stored) }

func (p *port) relation(schema operator.Schema) string {
	switch {
	case p.table != "":
		return p.table
	case p.count == 0:
		return batch.Empty(schema)
	case p.view != "":
		return p.view
	}
	return readParquet(p.files, withHidden(schema), 0)
}

// size guesses how many bytes the rows take in a file.
func (p *port) size() int64 {
	const bytesPerRow = 200
	if len(p.files) == 0 {
		return p.count * bytesPerRow
	}
	var total int64
	for _, file := range p.files {
		total += file.Bytes
	}
	return total
}

// rowsPerFile spaces the row numbers of successive files.
const rowsPerFile = 1 << 36

// readParquet is a relation of the files' rows, with a RowColumn that rises from firstRow.
func readParquet(files []*File, columns operator.Schema, firstRow int64) string {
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

// dictionaryEntries is the most that a column's dictionary holds. DuckDB clears room for all, which a small file is spared.
const dictionaryEntries = 4096

// projection is the rows of a query as some columns. It is spelled late, as each layer of SQL adds to a step's time.
type projection struct {
	query   string
	columns operator.Schema
	// value is the SQL of a column over the query.
	value func(operator.Column) string
}

// unchanged picks columns that a relation has.
func unchanged(relation string, columns operator.Schema) projection {
	return projection{"from " + relation, columns, func(c operator.Column) string { return operator.Ident(c.Name) }}
}

func (p projection) sql() string {
	return "select " + p.columns.Join(func(c operator.Column) string { return p.value(c) + " as " + operator.Ident(c.Name) }) + " from (" + p.query + "\n)"
}

// writeParquet stores rows under names that cannot clash with DuckDB's own. It returns nil if there are none.
func (e *Engine) writeParquet(ctx context.Context, rows projection, size int64) (*File, error) {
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
	file := &File{}
	write := func(path string) (err error) {
		file.Path = path
		file.Rows, err = e.Env.DB.Exec(ctx, fmt.Sprintf("copy (select %s from (%s\n)) to %s (format parquet, parquet_version 'v2', write_bloom_filter false, dictionary_size_limit %d)",
			strings.Join(stored, ", "), rows.query, operator.Varying(path), dictionary))
		if err != nil || file.Rows == 0 {
			_ = os.Remove(path)
		}
		return err
	}
	err := write(e.Scratch.File(size))
	if failure := new(duckdb.Error); errors.As(err, &failure) && failure.Type == duckdb.ErrorTypeIO {
		err = write(e.Scratch.OnDisk()) // the guess may have been too small for shared memory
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

// File is a scratch file, and its place in a log once it is stored.
type File struct {
	Path  string `msgpack:"-"`
	Rows  int64  `msgpack:"rows,omitempty"`
	Bytes int64  `msgpack:"bytes"`
	First uint64 `msgpack:"first"`
	Last  uint64 `msgpack:"last"`
}

// Delivery is what one port carries from one service to another: Parquet files, in order.
type Delivery struct {
	Files             []*File `msgpack:"files,omitempty"`
	operator.Progress `msgpack:",inline"`
}

// Add appends what the same port carried later.
func (d *Delivery) Add(later Delivery) {
	d.Files = append(d.Files, later.Files...)
	datasets := later.Datasets
	if n := len(d.Datasets); n > 0 && len(datasets) > 0 && d.Datasets[n-1].Number == datasets[0].Number {
		datasets = datasets[1:]
	}
	d.Datasets = append(d.Datasets, datasets...)
	d.Marks = append(d.Marks, later.Marks...)
	if later.Streams != nil {
		d.Streams = later.Streams
	}
	d.LastDataset, d.EventTime, d.End = later.LastDataset, later.EventTime, later.End
}

// Relation is SQL for the rows of a delivery that has files.
func (d Delivery) Relation(schema operator.Schema) string {
	return readParquet(d.Files, withHidden(schema), 0)
}
