package zset

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// OpColumn is the column of text that says what a change does, in the messages that a flow reads and in those that it writes.
const OpColumn = "_op"

// The options of a load that both its source and the planner go by.
const KeyOption, VersionOption, EnvelopeOption = "keyCol", "versionCol", "envelope"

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

// plainOps is all that a message may say.
var plainOps = []Op{Insert, Update, Upsert, Delete}

// IsPlain says whether a message may say this.
func (op Op) IsPlain() bool { return slices.Contains(plainOps, op) }

// OpAdvice follows the value of an OpColumn that is not plain.
const OpAdvice = "; it may be insert, update, upsert or delete, or be left out"

// IsAnyOf is SQL, never NULL, over the value of an OpColumn.
func IsAnyOf(value string, ops ...Op) string {
	literals := make([]string, len(ops))
	for i, op := range ops {
		literals[i] = operator.Literal(string(op))
	}
	return "(coalesce(" + value + ", '" + string(Upsert) + "') in (" + strings.Join(literals, ", ") + "))"
}

// IsUnknownOp is SQL for a value that is neither plain nor NULL.
func IsUnknownOp(value string) string { return "not " + IsAnyOf(value, plainOps...) }

// WhyUnknownOp is SQL for the error of such a value.
func WhyUnknownOp(value string) string {
	return "concat('" + OpColumn + " is ', to_json(left(" + value + ", 40))::varchar, '" + OpAdvice + "')"
}

const keepPrefix, keepSeparator = "\x02", "\x01"

// Keep is an upsert in which some columns keep the values of the key's last row, or are NULL if there is none. It counts only where [Truncate] does.
func Keep(columns []string) Op {
	if len(columns) == 0 {
		return Upsert
	}
	return Op(keepPrefix + amongKept(strings.Join(columns, keepSeparator)))
}

func amongKept(column string) string { return keepSeparator + strings.ToLower(column) + keepSeparator }

// IsKeep says that [Keep] gave it for some columns.
func (op Op) IsKeep() bool { return strings.HasPrefix(string(op), keepPrefix) }

// Keeps says whether a column is one of those.
func (op Op) Keeps(column string) bool { return strings.Contains(string(op), amongKept(column)) }

// KeepsColumn is [Op.Keeps] in SQL.
func KeepsColumn(value, column string) string {
	return "contains(" + value + ", " + operator.Literal(amongKept(column)) + ")"
}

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
