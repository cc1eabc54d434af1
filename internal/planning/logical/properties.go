package logical

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Properties is what is known of a table's rows before it runs.
type Properties struct {
	// Columns may lack those of an [Opaque] table.
	Columns []Column
	// Stream says that the rows come step by step, each with its hidden columns. Any other table is there whole.
	Stream bool
	// Endless says that the stream has neither an end nor marks, so that no SQL sees all of its rows.
	Endless bool
	Change  Change
	// Key is nil if the plan shows none.
	Key *Key
}

// Change says what may become of a row once it has gone out. The values rise with what a reader must cope with.
type Change int

const (
	// AppendOnly rows are final.
	AppendOnly Change = iota
	// Upserts replace the row with the same key. No key is ever lost.
	Upserts
	// Retracts says that a row may be deleted.
	Retracts
)

// Key is what tells rows apart: the keys of a GROUP BY, say. It goes on to the tables above even if they drop
// some of its columns, so that an error can name what is missing. A join may give one key
// several rows, which then change together.
type Key struct {
	// Parts has a name for each part, which [Column.KeyPart] repeats. A table of one row has none.
	Parts []string
	// Unique says that no two rows have the same key.
	Unique bool
}

// Column is a column with its lineage.
type Column struct {
	// Table is the alias by which expressions read the column, if it has one.
	Table, Name string
	// Type is known for a column that is passed on from a scan, and for the result of [Analysis.Output].
	Type  operator.Type
	Clock Clock
	// Varies says that an upsert may change the value.
	Varies bool
	// KeyPart is the part of the key that the column is, passed on or renamed. MadeOf has the parts that
	// it is worked out from: such a value may be the same for two keys.
	KeyPart string
	MadeOf  []string
	// SplitBy is set for a column by whose value a table before this one was dealt out to partitions. It names that key part.
	SplitBy []string
	// IsWindow is set for a window in a key, whose start, end or last instant tells rows apart as well as it does itself.
	IsWindow bool

	// origins has the columns of scans that it passes on. They are needed only if it is.
	origins []Origin
	// computed is the expression by which the nodes above read an aggregate's key or call, or a window function.
	computed Expr
}

// Origin is a column of a table that a plan scans. Both names are in lower case.
type Origin struct{ Table, Column string }

// TimeColumns lists the columns to which event time applies.
func (p Properties) TimeColumns() (names []string) {
	for _, column := range p.Columns {
		if name := column.TimeColumn(); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Column finds a column by its name, whatever its case.
func (p Properties) Column(name string) (Column, bool) {
	if i := slices.IndexFunc(p.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
		return p.Columns[i], true
	}
	return Column{}, false
}

// KeyColumns has a column for each part of the key, if there is a key and the table still has all of it.
func (p Properties) KeyColumns() (names []string, ok bool) {
	if p.Key == nil {
		return nil, false
	}
	for _, part := range p.Key.Parts {
		i := slices.IndexFunc(p.Columns, func(c Column) bool { return c.KeyPart == part })
		if i < 0 {
			return nil, false
		}
		names = append(names, cmp.Or(p.Columns[i].Name, part))
	}
	return names, true
}

// UniqueKey is KeyColumns for a key that no two rows share.
func (p Properties) UniqueKey() (names []string, ok bool) {
	names, ok = p.KeyColumns()
	return names, ok && p.Key.Unique
}

// Schema is the columns' names and types.
func (p Properties) Schema() (schema operator.Schema) {
	for _, column := range p.Columns {
		schema = append(schema, operator.Column{Name: column.Name, Type: column.Type})
	}
	return schema
}

// Keyed describes a stream. key names the columns that no two of its rows share, or is nil if there are none such.
func Keyed(schema operator.Schema, change Change, key *[]string) Properties {
	p := Properties{Stream: true, Endless: true, Change: change}
	if key != nil {
		p.Key = &Key{Parts: union(nil, *key), Unique: true}
	}
	for _, column := range schema {
		c := Column{Name: column.Name, Type: column.Type, Varies: change != AppendOnly}
		if key != nil && slices.Contains(*key, column.Name) {
			c.KeyPart, c.MadeOf, c.Varies = column.Name, []string{column.Name}, false
		}
		p.Columns = append(p.Columns, c)
	}
	return p
}
