// Package batch has the SQL and the routines that the engine, the planner and the built-in operators
// share for the rows of a step.
package batch

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Hidden lists the hidden columns of a batch, in the order in which they follow its own.
var Hidden = append(slices.Clip(Stored), operator.Column{Name: operator.RowColumn, Type: operator.BigInt})

// Stored is the hidden columns that a batch's files have. The order of rows is their place in the file.
var Stored = operator.Schema{
	{Name: operator.DatasetColumn, Type: operator.BigInt},
	{Name: operator.MarkColumn, Type: operator.BigInt},
	{Name: operator.OriginColumn, Type: operator.OriginType},
	{Name: operator.TimeColumn, Type: operator.Timestamp},
}

// Empty is a relation with the columns of a batch of that schema, and no rows.
func Empty(schema operator.Schema) string { return "(" + slices.Concat(schema, Hidden).Empty() + ")" }

// OptimizerBarrier keeps DuckDB from trying later filters on rows that a query leaves out, which would
// blame a good row for its neighbour: no filter is pushed below a limit.
func OptimizerBarrier(query string) string {
	return fmt.Sprintf("%s limit %d", query, int64(1)<<61)
}

// Numbers lists the rows or marks that are refused.
func Numbers(refusals []operator.Refusal) []int64 {
	numbers := make([]int64, len(refusals))
	for i, refusal := range refusals {
		numbers[i] = refusal.Number
	}
	return numbers
}

// RowIn is the condition that RowColumn is one of these.
func RowIn(rows []int64) string { return among(operator.RowColumn, rows) }

// MarkIn is the condition that MarkColumn is one of these.
func MarkIn(marks []int64) string { return among(operator.MarkColumn, marks) }

func among(column string, numbers []int64) string {
	if len(numbers) == 0 {
		return "false"
	}
	encoded, _ := json.Marshal(numbers) // as text they parse far faster than as literals
	return fmt.Sprintf("(%s in (select unnest('%s'::bigint[])))", column, encoded)
}
