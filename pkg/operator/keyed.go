package operator

import "context"

// Keyed describes a table of rows that an operator keeps by key. Its columns are those of the first query that
// is stored in it. A step pays for the keys that it touches, however many the table has, and they need not fit in memory.
type Keyed struct {
	Name string
	// Key has SQL expressions over the columns of a query. Rows have one key if GROUP BY would put them together.
	Key []string
	// Expires is a BIGINT expression over the columns of a stored query, for [KeyedState.Expire].
	// If it is "" or NULL, the row stays until it is replaced or deleted.
	Expires string
}

// KeyedState is the part of [Effects] that keeps rows by key, a batch at a time: Get the rows of a step's keys,
// merge them with the new ones in SQL, and Put the result. Like all effects it outlives the step and any crash.
//
// A relation that it returns is "" if it has no rows, and otherwise lasts through the step unchanged.
// Its RowColumn is below that of any input.
type KeyedState interface {
	// Get gives the stored rows of the keys that a query has. Those of one key come in the order they were stored.
	Get(ctx context.Context, table Keyed, query string) (string, error)
	// Put stores the rows of a query in place of all that their keys had.
	Put(ctx context.Context, table Keyed, query string) error
	// Add stores the rows of a query beside those that their keys have.
	Add(ctx context.Context, table Keyed, query string) error
	// Delete forgets the rows of the keys that a query has.
	Delete(ctx context.Context, table Keyed, query string) error
	// Scan gives all of a table's rows.
	Scan(ctx context.Context, table Keyed) (string, error)
	// Expire forgets the rows whose Expires is at most upTo. It costs nothing.
	Expire(table Keyed, upTo int64)
	// IsEmpty says that a table has no rows. After a Delete it may take a while to find out.
	IsEmpty(table Keyed) bool

	// Schedule adds the rows of a query to a named set of timers. time is a BIGINT expression over its columns, and never NULL.
	Schedule(ctx context.Context, timers, time, query string) error
	// Due gives and forgets the rows whose time is at most upTo, in the order of their times.
	Due(ctx context.Context, timers string, upTo int64) (string, error)
}
