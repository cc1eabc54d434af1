package operator

import "context"

// Keyed describes a table of rows that an operator keeps by key. A step pays for the keys that it touches,
// however many the table has, and they need not fit in memory.
//
// The first query that is stored in an empty table fixes its columns, hidden ones too, and the types of its key.
// Later queries are cast to those by name: a column that a query lacks is NULL, and one that the table lacks is dropped.
// The same goes for a set of timers. A key that the cast would change has no rows, and storing it fails.
type Keyed struct {
	// Name tells the tables of one operator apart.
	Name string
	// Key has SQL expressions over the columns of a query. Rows have one key if GROUP BY would put them together,
	// so NULL is a key like any other, but collations do not count. With no expressions all rows have one key.
	Key []string
	// Expires is a BIGINT expression over the columns of a stored query, for [KeyedState.Expire].
	// If it is "" or NULL, the row stays until it is replaced or deleted, or [All] expires.
	Expires string
}

// KeyedState is the part of [Effects] that keeps rows by key, a batch at a time: Get the rows of a step's keys,
// merge them with the new ones in SQL, and Put the result. Like all effects it outlives the step and any crash.
//
// A relation that it returns is "" if it has no rows, and otherwise lasts through the step unchanged.
// Its RowColumn is below that of any input. [Concat] leaves out a relation that is "".
type KeyedState interface {
	// Get gives the stored rows of the keys that a query has. Those of one key come in the order they were stored,
	// and the keys in any order. The query needs only the columns that Key reads.
	Get(ctx context.Context, table Keyed, query string) (string, error)
	// Put stores the rows of a query in place of all that their keys had.
	Put(ctx context.Context, table Keyed, query string) error
	// Add stores the rows of a query beside those that their keys have.
	Add(ctx context.Context, table Keyed, query string) error
	// Delete forgets the rows of the keys that a query has.
	Delete(ctx context.Context, table Keyed, query string) error
	// Scan gives all of a table's rows, in the order that Get would.
	Scan(ctx context.Context, table Keyed) (string, error)
	// Expire forgets the rows whose Expires is at most upTo, but none that are stored later. It costs nothing.
	Expire(table Keyed, upTo int64)
	// IsEmpty is true only if a table has no rows. It may stay false after the last has gone, so use it only to save work.
	IsEmpty(table Keyed) bool

	// Schedule adds the rows of a query to a named set of timers. time is a BIGINT expression over its columns.
	// NULL stands for [All]. A timer cannot be taken back, and two that are alike are both due.
	Schedule(ctx context.Context, timers, time, query string) error
	// Due gives and forgets the rows whose time is at most upTo, in the order of their times and then as they were added.
	Due(ctx context.Context, timers string, upTo int64) (string, error)
}
