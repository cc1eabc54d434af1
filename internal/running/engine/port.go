package engine

import (
	"slices"

	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// port is one node's output in one step. Its rows are in a table, a view, segments, or nowhere.
type port struct {
	operator.Progress
	table string
	view  string
	files []*segment.File
	count int64
	// read is the relation of the files, once somebody has asked for it.
	read string
	// borrowed says that the table is another port's too.
	borrowed bool
	news     bool
	// isOwn says that the files are rows in memory which an operator of this engine has packed, and which need no check.
	isOwn bool
}

func (p *port) isPacked() bool { return p.table == "" && p.view == "" && allInMemory(p.files) }

// withHidden is the columns of a batch's files.
func withHidden(schema operator.Schema) operator.Schema { return slices.Concat(schema, batch.Stored) }

func (p *port) relation(e *Engine, schema operator.Schema) (_ string, err error) {
	switch {
	case p.table != "":
		return p.table, nil
	case p.view != "" && p.count > 0:
		return p.view, nil
	case p.read == "":
		p.read, err = e.read(p.files, withHidden(schema), 0)
	}
	return p.read, err
}

// read is a relation of the rows of some segments, with a RowColumn that rises from firstRow.
// Its SQL is the same for no segments as for any number in memory, so that one plan serves them all.
func (e *Engine) read(files []*segment.File, columns operator.Schema, firstRow int64) (string, error) {
	if len(files) == 0 {
		return e.lend(columns, nil, firstRow)
	}
	var relations []string
	for len(files) > 0 {
		alike := countAlike(files)
		if files[0].InMemory() {
			relation, err := e.lend(columns, joined(files[:alike]).Data, firstRow)
			if err != nil {
				return "", err
			}
			relations = append(relations, relation)
		} else {
			relations = append(relations, readParquet(files[:alike], columns, firstRow))
		}
		files, firstRow = files[alike:], firstRow+int64(alike)*rowsPerFile
	}
	if len(relations) == 1 {
		return relations[0], nil
	}
	return operator.Concat(relations...), nil
}

// countAlike is the number of leading segments that are all in memory, or all in files.
func countAlike(files []*segment.File) (alike int) {
	for alike < len(files) && files[alike].InMemory() == files[0].InMemory() {
		alike++
	}
	return alike
}

// size guesses how many bytes the rows take.
func (p *port) size() (total int64) {
	if len(p.files) == 0 {
		return p.count * usualRow
	}
	for _, file := range p.files {
		total += unpackedSize(file)
	}
	return total
}

// unpackedSize allows for Parquet, which may take next to nothing for a row.
func unpackedSize(file *segment.File) int64 { return max(file.Bytes, 32*file.Rows) }

// projection is the rows of a query as some columns. It is spelled late, as each layer of SQL adds to a step's time.
type projection struct {
	query   string
	columns operator.Schema
	// value is the SQL of a column over the query.
	value func(operator.Column) string
}

// unchanged picks columns that a relation has.
func unchanged(relation string, columns operator.Schema) projection {
	return fitted("from "+relation, columns, columns)
}

func (p projection) sql() string {
	return "select " + p.columns.Join(func(c operator.Column) string { return p.value(c) + " as " + operator.Ident(c.Name) }) + " from (" + p.query + "\n)"
}

// Delivery is what one port carries from one service to another: segments of rows, in order.
type Delivery struct {
	Files             []*segment.File `msgpack:"files,omitempty"`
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
	d.LastDataset, d.EventTime, d.Slowest, d.End = later.LastDataset, later.EventTime, later.Slowest, later.End
}

// Relation is SQL for the rows of a delivery, which lasts until the step is committed.
func (e *Engine) Relation(d Delivery, schema operator.Schema) (string, error) {
	return e.read(d.Files, withHidden(schema), 0)
}

// fitted gives a query the columns that were stored before, from those that it offers. An edit of the script may have dropped some.
func fitted(query string, stored, offered operator.Schema) projection {
	return projection{query, stored, func(c operator.Column) string {
		if _, ok := offered.Find(c.Name); !ok {
			return "null::" + string(c.Type)
		}
		return operator.Ident(c.Name) + "::" + string(c.Type)
	}}
}
