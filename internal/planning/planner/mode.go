package planner

import (
	"context"
	"errors"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/query"
)

// chooseMode finds how often the select must run to mean what it means over files.
func (b *builder) chooseMode(ctx context.Context, v *vertex, onlyRowByRow bool) error {
	s, top := v.selection, v.Inputs[0]
	if top.Marks != "" && (countInputs(v, func(t operator.Table) bool { return t.Marks != "" }) > 1 || s.tree.Contains(isUnion)) {
		return b.eachMark(ctx, v)
	}
	isStream := func(i int) bool { return i == 0 || v.Inputs[i].Unbounded }
	err := b.rowByRow(ctx, v, isStream)
	if errors.Is(err, errNotRowByRow) && top.Unbounded && top.Marks == "" && s.tree.Contains(isUnion) {
		err = b.rowByRow(ctx, v, func(int) bool { return true })
	}
	switch {
	case !errors.Is(err, errNotRowByRow) || onlyRowByRow:
		return err
	case top.Marks != "":
		return b.eachMark(ctx, v)
	case top.Unbounded:
		return err
	}
	v.setInputs(func(int) bool { return true })
	v.Output.Timed, v.Output.TimeColumns = false, inheritedTime(v.def, v.Output.Schema)
	s.Mode = query.AtEnd
	s.SQL, err = sqltree.Print(ctx, b.Env.DB, s.tree)
	return err
}

func countInputs(v *vertex, is func(operator.Table) bool) (n int) {
	for _, in := range v.Inputs {
		if is(in) {
			n++
		}
	}
	return n
}

func (v *vertex) setInputs(isStream func(input int) bool) {
	v.selection.Inputs = nil
	for i, input := range v.inputs {
		v.selection.Inputs = append(v.selection.Inputs, query.Input{Relation: input.relation(), Whole: !isStream(i)})
	}
}

// rowByRow makes the select pass the hidden columns of its streams on, if it can.
func (b *builder) rowByRow(ctx context.Context, v *vertex, isStream func(input int) bool) error {
	s, db := v.selection, b.Env.DB
	v.setInputs(isStream)
	tree, streams := s.tree.Clone(), map[string]bool{}
	for i, input := range v.inputs {
		streams[strings.ToLower(input.relation())] = isStream(i)
	}
	if carried, err := carry(tree, streams); err != nil || !carried {
		return errNotRowByRow
	}
	variable := "(select %s from " + query.MarksTable + " where " + query.NumberColumn + " = " + operator.MarkColumn + ")"
	if err := b.fillPlaceholders(ctx, tree, operator.MarkColumn, variable); err != nil {
		return err
	}
	sql, err := sqltree.Print(ctx, db, tree)
	if err != nil {
		return err
	}
	// An aggregate, even one that a macro hides, cannot stand beside the hidden columns.
	schema, err := db.Describe(ctx, standIns(v, sql))
	if err != nil || len(schema) != len(v.Output.Schema)+len(carriedColumns) {
		return errors.Join(ctx.Err(), errNotRowByRow)
	}
	s.Mode, s.SQL, s.Reorders = query.RowByRow, sql, tree.Contains(reorders)
	v.Output.Timed = countInputs(v, func(t operator.Table) bool { return t.Timed }) > 0
	v.Output.TimeColumns = timeColumns(v)
	return nil
}

// standIns puts empty tables in front of a select's SQL, so that it can be described.
func standIns(v *vertex, sql string) string {
	marks := operator.Schema{{Name: query.NumberColumn, Type: operator.BigInt}}
	for i, variable := range v.Output.Variables {
		marks = append(marks, operator.Column{Name: query.VariableColumn(i), Type: variable.Type})
	}
	tables := []string{query.MarksTable + " as (" + marks.Empty() + ")"}
	for i, input := range v.selection.Inputs {
		rows := batch.Empty(v.Inputs[i].Schema)
		if input.Whole {
			rows = "(" + v.Inputs[i].Schema.Empty() + ")"
		}
		tables = append(tables, operator.Ident(input.Relation)+" as (from "+rows+")")
	}
	for _, lookup := range v.Lookups {
		tables = append(tables, operator.Ident(lookup.Table)+" as ("+lookup.Query.Schema.Empty()+")")
	}
	return "with " + strings.Join(tables, ", ") + " from (" + sql + ")"
}
