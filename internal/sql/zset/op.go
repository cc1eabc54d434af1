package zset

// OpColumn is the column of text that says what a change does, in the messages that a flow reads and in those that it writes.
const OpColumn = "_op"

// Op is a value of the OpColumn.
type Op string

// A keyed load takes Insert, Update, Upsert and NULL alike.
const (
	Insert Op = "insert"
	Update Op = "update"
	Upsert Op = "upsert"
	Delete Op = "delete"
	// Truncate empties the table. Only a source can give it, as it is no text that a message is likely to hold.
	Truncate Op = "\x01truncate"
)
