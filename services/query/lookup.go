package query

import (
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Lookup is a bounded table that RowByRow SQL reads: a lookup table of its node, or a Whole input.
type Lookup struct {
	Table string `json:"table"`
	// Key is set if a row of the stream matches only the table's rows with the same key. It has expressions over two
	// queries, which read what the SQL reads: Rows gives the table's rows, and Wanted what the stream asks for.
	Key    []string `json:"key,omitempty"`
	Rows   string   `json:"rows,omitempty"`
	Wanted string   `json:"wanted,omitempty"`
}

// mostLookedUp is the rows of a step up to which finding their keys costs less than a pass over a table.
const mostLookedUp = 2048

// narrow puts the rows that a small step needs in place of each lookup table, so that its SQL reads nothing but memory.
// It changes the batches of Whole inputs, and returns definitions that hide the other tables.
func (o *selection) narrow(ctx context.Context, s *operator.Step, batches []operator.Batch) (definitions []string, _ error) {
	over := func(sql string) string {
		return o.withInputs(s, sql, batches, func(i int) string { return "from " + batches[i].Rows }, definitions)
	}
	for _, lookup := range o.Lookups {
		table := batch.Lookup{Name: lookup.Table, Whole: over("from " + operator.Ident(lookup.Table)), Key: lookup.Key}
		if lookup.Key != nil {
			table.Rows, table.Wanted = over(lookup.Rows), over(lookup.Wanted)
		}
		rows, err := batch.EffectsOf(s).LookUp(ctx, table)
		if err != nil {
			return nil, err
		}
		switch input := slices.IndexFunc(o.Inputs, func(in Input) bool { return in.Relation == lookup.Table }); {
		case rows == "":
		case input >= 0:
			batches[input].Rows = rows
		default:
			definitions = append(definitions, operator.Ident(lookup.Table)+" as not materialized "+rows)
		}
	}
	return definitions, nil
}
