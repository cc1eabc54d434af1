package zset

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// OpColumn is the column of text that says what a change does, in the messages that a flow reads and in those that it writes.
const OpColumn = "_op"

// The options of any load that its source sees too.
const KeyOption, VersionOption = "keyCol", "versionCol"

// Op is a value of the OpColumn.
type Op string

// A keyed load takes Insert, Update, Upsert and NULL alike.
const (
	Insert Op = "insert"
	Update Op = "update"
	Upsert Op = "upsert"
	Delete Op = "delete"
	// Truncate empties the table. It counts only where the source writes the column itself, and no message can.
	Truncate Op = "\x01truncate"
)

// WithOpColumn gives the columns of a keyed load an OpColumn of text, so that a script need not declare it.
func WithOpColumn(schema operator.Schema) operator.Schema {
	schema = slices.Clone(schema)
	if i := slices.IndexFunc(schema, IsOpColumn); i >= 0 {
		schema[i].Type = operator.String
		return schema
	}
	return append(schema, operator.Column{Name: OpColumn, Type: operator.String})
}

// IsOpColumn ignores case, as all names do.
func IsOpColumn(c operator.Column) bool { return strings.EqualFold(c.Name, OpColumn) }
