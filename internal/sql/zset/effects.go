package zset

import (
	"context"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Effects is what a step can do with packed rows. Bytes that are given to a visitor last only through the call.
// It may write state, collect and emit, and must neither run a query nor read state.
type Effects interface {
	// ReadInput visits the rows of an input, as its values, in order. The rows of an append-only table have the weight 1.
	ReadInput(ctx context.Context, input int, visit func(values [][]byte, provenance []byte, weight int64) error) error
	// Changes lists those of some columns of an input, given by their places, as [Consolidate] leaves them. They last through the step.
	Changes(ctx context.Context, input int, places []int) ([]Change, error)
	// Read visits some columns of a query's rows, which are cast to those types.
	Read(ctx context.Context, query string, columns operator.Schema, visit func(values [][]byte) error) error
	// Collect begins a relation, which gets a RowColumn from 0.
	Collect(ctx context.Context, columns operator.Schema) Collector
	// EmitChange adds a row of the output's columns to it. For an append-only output the weight is a number of copies.
	// An error ends the step.
	EmitChange(ctx context.Context, change Change)
	// PassPacked is [operator.Effects.Pass] for an output with the first input's types under other names. It is false if it cannot.
	PassPacked() bool
	// RejectChanges rejects rows of some columns, but for those that are deleted: they were rejected when they were inserted.
	// Return its error, as that of [operator.Effects.Reject].
	RejectChanges(ctx context.Context, columns operator.Schema, changes []Change, reason operator.Reason, why func(change int) error) error

	// These are the node's state, by names that its [operator.KeyedState] does not use.
	// A write is seen by any later read, and an error of one ends the step.
	Index(name string) Index
	Values(name string) Values
	Timers(name string) Timers

	// Rewrite replaces all of the Values or Timers of a name, some at a time. change gives a new value for each, and may run queries.
	Rewrite(name string, change func(values [][]byte) ([][]byte, error)) error
	// Recast gives rows other columns, by their names. A new one is NULL.
	Recast(ctx context.Context, rows [][]byte, from, to operator.Schema) ([][]byte, error)
}

// Dumper is implemented by an operator or a sink whose state has all of its table.
type Dumper interface {
	// Dump emits the table as inserts, and changes no state.
	Dump(context.Context, *operator.Step) error
}

// Refitter is implemented by an operator that stores the rows of its output as bytes.
type Refitter interface {
	// Refit is called in place of a step after an edit, with the columns that the output had before it.
	Refit(ctx context.Context, s *operator.Step, before operator.Schema) error
}

// Reader is implemented by an operator that may have no use for [operator.Batch.Rows].
type Reader interface {
	// ReadsPacked says that it takes its inputs only by [Effects.ReadInput] and [Effects.Changes].
	ReadsPacked() bool
}

// EffectsOf gives those of a step, which is always the engine's.
func EffectsOf(s *operator.Step) Effects { return s.Effects.(Effects) }

// Collector gathers packed rows for SQL to read. Many go to a table, which can spill.
type Collector interface {
	// Add copies a row, which may come in pieces. An error is kept for Relation.
	Add(row ...[]byte)
	// Relation lasts through the step.
	Relation() (string, error)
}

// Index holds weighted rows by key, and those of one key in the order of their bytes.
// A write costs the same however many rows its key has.
type Index interface {
	// Add adds to the weight of a row. One whose weights add up to 0 is gone.
	Add(key, row []byte, weight int64)
	// Seek visits the rows of distinct keys, which go by their places in the list, in any order of keys.
	// from, unless it is nil, gives the least row that is wanted of a key. Where visit returns false, that key's other rows are not read.
	Seek(keys [][]byte, from func(key int) []byte, visit func(key int, row []byte, weight int64) (more bool)) error
	// Scan visits all rows, each key's together. Its visitor may run queries, and read other state.
	Scan(visit func(key, row []byte, weight int64) error) error
}

// Values holds one value for each key. Between two reads, a key may be written once.
type Values interface {
	// Put stores a value. expires is for Expire, or [operator.All].
	Put(key, value []byte, expires int64)
	Delete(key []byte)
	// Get visits the values of those keys that have one, as [Index.Seek] does.
	Get(keys [][]byte, visit func(key int, value []byte)) error
	Scan(visit func(value []byte)) error
	// Expire forgets the values that expire at upTo or before. It costs nothing.
	Expire(upTo int64)
}

// Timers holds values by time.
type Timers interface {
	Add(time int64, value []byte)
	// Pop visits and forgets those up to a time, in the order of their times and then as they were added.
	// Unlike other visitors, this one may run queries and read state, but for these timers.
	Pop(upTo int64, visit func(value []byte)) error
	// Scan visits all in that order, and forgets none.
	Scan(visit func(value []byte)) error
}
