package planner

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/services/query"
)

// prune notes the columns that nothing reads, so that sources need not decode them.
func prune(vertices []*vertex) {
	needs := map[*vertex]func(input *vertex, column string) bool{}
	for _, v := range slices.Backward(vertices) {
		wanted := func(column string) bool {
			return len(v.readers) == 0 || v.IsSink() || slices.ContainsFunc(v.readers, func(reader *vertex) bool { return needs[reader](v, column) })
		}
		needed := map[string]bool{}
		v.Output.Unused = nil
		for _, column := range v.Output.Schema {
			needed[column.Name] = wanted(column.Name)
			if !needed[column.Name] && (v.IsSource() || v.selection != nil || v.passesColumns != nil) {
				v.Output.Unused = append(v.Output.Unused, column.Name)
			}
		}
		needs[v] = v.needs(needed)
	}
	for _, v := range vertices {
		for i, input := range v.inputs {
			v.Inputs[i].Unused = input.Output.Unused
		}
	}
}

// needs gives the test for whether a vertex reads a column of an input, in order to give those that are wanted of it.
// Only a select is known to leave columns alone. Rows that are held keep them all, as an edit may want them.
func (v *vertex) needs(wanted map[string]bool) func(input *vertex, column string) bool {
	s := v.selection
	switch {
	case v.passesColumns != nil:
		return func(_ *vertex, column string) bool { return wanted[column] || sqltree.HasName(v.passesColumns, column) }
	case s == nil || s.Mode == query.AtEnd,
		len(v.inputs) > 1 && (s.Mode != query.RowByRow || slices.ContainsFunc(s.Inputs, func(in query.Input) bool { return in.Whole })):
		return func(*vertex, string) bool { return true }
	}
	read := s.analysis.Needs(v.Output.Schema, func(column string) bool { return wanted[column] })
	return func(input *vertex, column string) bool {
		return read[logical.Origin{Table: strings.ToLower(input.relation()), Column: strings.ToLower(column)}]
	}
}
