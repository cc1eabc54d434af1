// Package batch has the SQL and the routines that the engine, the planner and the built-in operators
// share for the rows of a step.
package batch

import (
	"context"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/scalar"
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

// Weight is the column that the batches of a changing table have between their own and the hidden ones.
var Weight = operator.Column{Name: operator.WeightColumn, Type: operator.BigInt}

// Columns is those of a table's batches that come before the hidden ones.
func Columns(table operator.Table) operator.Schema {
	if table.Changing {
		return append(slices.Clip(table.Schema), Weight)
	}
	return table.Schema
}

// Empty is a relation with the columns of a batch of that schema, and no rows.
func Empty(schema operator.Schema) string { return "(" + slices.Concat(schema, Hidden).Empty() + ")" }

// Relabel is a query over rows with a new dataset and mark for each.
func Relabel(rows, dataset, mark string) string {
	return fmt.Sprintf("select * replace (%s as %s, %s as %s) from %s", dataset, operator.DatasetColumn, mark, operator.MarkColumn, rows)
}

// WithoutMarks is a query of the rows that have none of some marks, in their order.
func WithoutMarks(rows string, marks []int64) string {
	return fmt.Sprintf("from %s where not list_contains(%s, %s)", rows, scalar.BigInts(marks), operator.MarkColumn)
}

// VaryingText is [operator.Varying] for text that is to be cast. DuckDB would take the value to be of the cast's type, and plan again on getting text.
func VaryingText(text string) string { return operator.Varying(text) + "::varchar" }

// Origin is the item of a select list that gives the [operator.OriginColumn]: a subject and a sequence,
// or with inFile a file and a line.
func Origin(place, position string, inFile bool) string {
	fields := "{subject: %s, sequence: %s, file: null::varchar, line: null::bigint}"
	if inFile {
		fields = "{subject: null::varchar, sequence: null::bigint, file: %s, line: %s::bigint}"
	}
	return fmt.Sprintf(fields, place, position) + " as " + operator.OriginColumn
}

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
	return fmt.Sprintf("(%s in (select unnest(%s)))", column, scalar.BigInts(numbers))
}

// EmitDataset emits the rows of a query, if there are any, in the step's one dataset.
func EmitDataset(ctx context.Context, s *operator.Step, query string) error {
	before := s.Out
	if len(s.Out.Datasets) == 0 {
		s.NewDataset(0)
	}
	count, err := s.Emit(ctx, query)
	if count == 0 {
		s.Out = before
	}
	return err
}

// Migrate hands a query of a buffer's rows to store, and releases them. Format 1 held in buffers what is now kept by key.
func Migrate(s *operator.Step, buffer string, store func(query string) error) error {
	held := s.Held(buffer, operator.All)
	if held == "" {
		return nil
	}
	s.Release(buffer, operator.All)
	return store("from " + held)
}
