package engine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/running/segment"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/varying"
	"github.com/tidemark/tidemark/pkg/operator"
)

// mostInMemory is the bytes up to which the rows of a query stay packed. That is several times as fast as a table, but cannot spill.
const mostInMemory = 8 << 20

func (e *Engine) shape(columns operator.Schema) (_ *duck.Shape, err error) {
	var key strings.Builder
	for _, column := range columns {
		key.WriteString(column.Name + "\x00" + string(column.Type) + "\x00")
	}
	if e.shapes[key.String()] == nil {
		e.shapes[key.String()], err = e.session.Shape(columns)
	}
	return e.shapes[key.String()], err
}

func (e *Engine) lend(columns operator.Schema, data []byte, firstRow int64) (string, error) {
	shape, err := e.shape(columns)
	if err != nil {
		return "", err
	}
	return e.session.Lend(shape, data, firstRow)
}

func (s *step) Lend(columns operator.Schema, data []byte) (string, error) {
	s.handled += int64(len(data))
	return s.node.engine.lend(columns, data, 0)
}

// describe gives a query's columns, and asks DuckDB only about a new shape of query.
func (e *Engine) describe(ctx context.Context, query string) (columns operator.Schema, err error) {
	shape, values := varying.Parameterise(query)
	if len(values) == 0 {
		return e.DB.Describe(ctx, query)
	}
	columns, known := e.described.Take(shape)
	if !known {
		if columns, err = e.DB.Describe(ctx, varying.Typed(query)); err != nil {
			return nil, err
		}
	}
	e.described.Put(shape, columns, e.mostKept())
	return columns, nil
}

// mostKept is the number of statements that the engine keeps planned.
func (e *Engine) mostKept() int { return 16 * max(len(e.Nodes), 1) }

// query streams the rows of a projection, packed.
func (e *Engine) query(ctx context.Context, rows projection, visit func(packed.Chunk) error) error {
	shape, err := e.shape(rows.columns)
	if err != nil {
		return err
	}
	e.statements++
	list := rows.columns.Join(func(c operator.Column) string { return packed.Pack(rows.value(c), c.Type) })
	return e.session.Query(ctx, "select "+list+" from ("+rows.query+"\n)", shape.Layout, visit)
}

func inMemory(data []byte, rows int64) *segment.File {
	return &segment.File{Data: data, Rows: rows, Bytes: int64(len(data))}
}

// joined is one segment with the rows of some that are in memory.
func joined(files []*segment.File) *segment.File {
	if len(files) == 1 {
		return inMemory(files[0].Data, files[0].Rows)
	}
	pieces, rows := make([][]byte, len(files)), int64(0)
	for i, file := range files {
		pieces[i], rows = file.Data, rows+file.Rows
	}
	return inMemory(bytes.Join(pieces, nil), rows)
}

// collector gathers packed rows: in memory while they are few, and then in a table.
type collector struct {
	engine   *Engine
	columns  operator.Schema
	firstRow int64
	// most is the bytes that stay in memory, or 0 for mostInMemory.
	most int

	data []byte
	// count is of all rows, and spilled of those in the table.
	count, spilled int64
	table          string
}

// add takes one row.
func (c *collector) add(ctx context.Context, row []byte) error {
	c.data = append(c.room(), row...)
	return c.added(ctx)
}

// room is data, with room for a usual row. It grows faster than append has a large slice do, which would copy it five times over.
func (c *collector) room() []byte {
	if cap(c.data)-len(c.data) > 4*usualRow {
		return c.data
	}
	return slices.Grow(c.data, min(3*len(c.data), cmp.Or(c.most, mostInMemory)-len(c.data))+8*usualRow)
}

func (c *collector) added(ctx context.Context) error {
	if c.count++; len(c.data) > cmp.Or(c.most, mostInMemory) {
		return c.spill(ctx)
	}
	return nil
}

func (c *collector) spill(ctx context.Context) error {
	e := c.engine
	rows, err := e.lend(c.columns, c.data, c.firstRow+c.spilled)
	if err != nil {
		return err
	}
	defer e.session.ReclaimLast()
	statement := "insert into " + c.table + " from "
	if c.table == "" {
		c.table = e.tempTable()
		statement = "create table " + c.table + " as from "
	}
	_, err = e.DB.Exec(ctx, statement+rows)
	c.data, c.spilled = c.data[:0], c.count
	return err
}

// relation ends the gathering.
func (c *collector) relation(ctx context.Context) (string, error) {
	if c.table == "" {
		return c.engine.lend(c.columns, c.data, c.firstRow)
	}
	return c.table, c.spill(ctx)
}

// collect runs a query, whose values must have exactly the types of its columns.
func (e *Engine) collect(ctx context.Context, rows projection) (*collector, error) {
	c := &collector{engine: e, columns: rows.columns}
	return c, e.query(ctx, rows, func(chunk packed.Chunk) error {
		for row := range chunk.Count {
			c.data = chunk.Append(c.room(), row, 0, len(c.columns))
			if err := c.added(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// occasion is a kind of query of one node: what it is for, and whether its step has many rows.
type occasion struct {
	purpose  string
	manyRows bool
}

// usualRow is the bytes that a row is taken to have, when only the number of rows is known.
const usualRow = 200

// pack runs a query, and gives its rows as a segment in memory if they take no more than limit bytes.
// Otherwise it gives the rows for the caller to write elsewhere, and note, which wants to hear how many they were.
// A query that is expected to be large, as it was the last time, is not run.
func (s *step) pack(ctx context.Context, purpose string, rows projection, limit int) (file *segment.File, large projection, note func(count int64), err error) {
	n, now := s.node, occasion{purpose, s.size() > segment.LargestInline}
	wasLarge, known := n.wasLarge[now]
	if wasLarge || !known && s.size() > int64(limit) || !packed.Exact(rows.columns) {
		return nil, rows, func(count int64) { n.wasLarge[now] = count*usualRow > int64(limit) }, nil
	}
	c, err := n.engine.collect(ctx, rows)
	if err != nil {
		return nil, large, nil, err
	}
	n.wasLarge[now] = c.table != "" || len(c.data) > limit
	if !n.wasLarge[now] {
		return inMemory(c.data, c.count), large, nil, nil
	}
	relation, err := c.relation(ctx)
	return nil, unchanged(relation, rows.columns), func(int64) {}, err
}

// store gives a query's rows as a segment that can be logged: in memory up to limit bytes, and otherwise as Parquet.
// It returns nil if there are none.
func (s *step) store(ctx context.Context, purpose string, rows projection, limit int) (*segment.File, error) {
	file, large, note, err := s.pack(ctx, purpose, rows, limit)
	if file == nil && err == nil {
		if file, err = s.node.engine.writeParquet(ctx, large, s.size()); file == nil && err == nil {
			file = inMemory(nil, 0)
		}
		if err == nil {
			note(file.Rows)
		}
	}
	if err != nil || file.Rows == 0 {
		return nil, err
	}
	return file, nil
}

func (s *step) Materialize(ctx context.Context, query string) (relation string, count int64, err error) {
	e := s.node.engine
	query = "from (" + query + "\n)"
	columns, err := e.describe(ctx, query)
	if err != nil {
		return "", 0, err
	}
	file, large, note, err := s.pack(ctx, "materialize "+columns.List(), fitted(query, columns, columns), mostInMemory)
	if err != nil {
		return "", 0, err
	}
	if file != nil {
		relation, err = e.lend(columns, file.Data, 0)
		return relation, file.Rows, err
	}
	query = large.sql()
	if _, has := columns.Find(operator.RowColumn); !has {
		query = numbered(query, 0)
	}
	relation = e.tempTable()
	if count, err = s.DB.Exec(ctx, "create table "+relation+" as "+query); err == nil {
		note(count)
	}
	return relation, count, err
}

// numbered gives a query's rows a RowColumn that goes on after some.
func numbered(query string, after int64) string {
	return fmt.Sprintf("select *, %d + row_number() over () as %s from (%s)", after, operator.RowColumn, query)
}
