// Package scalar spells the DuckDB expressions that operators share for single values.
// Stored plans and state identities hold this text, so a spelling must not change.
package scalar

import (
	"encoding/json"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Let works a value out once, for a body that reads it by name.
func Let(name, value, body string) string { return "(" + Transform("["+value+"]", name, body) + "[1])" }

// Transform is a list with body in place of each item, which body reads by name.
func Transform(list, name, body string) string {
	return "list_transform(" + list + ", lambda " + name + ": " + body + ")"
}

// Field is one field of a struct.
func Field(record, name string) string {
	return "struct_extract(" + record + ", " + operator.Literal(name) + ")"
}

// Micros is a time of any type as microseconds since 1970.
func Micros(time string) string { return "epoch_us(" + time + "::timestamptz)" }

// BigInts is a list of numbers. As text it parses far faster than as a list of literals.
func BigInts(numbers []int64) string {
	encoded, _ := json.Marshal(numbers) // numbers always encode
	return "'" + string(encoded) + "'::bigint[]"
}
