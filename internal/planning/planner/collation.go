package planner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Rows travel without their collation, so an operator that got such a column would silently compare the text as it is.

// checkCollations refuses a row-by-row select that hands one to another statement's operator. If the operator is
// part of the same select, that is planned again, to be run whole.
func (b *builder) checkCollations(ctx context.Context, v *vertex, sql string) (err error) {
	reader := slices.IndexFunc(v.readers, func(reader *vertex) bool { return reader.def.Node.Verb != operator.Save })
	if reader < 0 {
		return nil
	}
	collated := v.isCollated
	if !collated {
		collated, err = b.hasCollation(ctx, v, sql)
	}
	switch {
	case !collated:
		return err
	case v.readers[reader].def == v.def && !b.retracts[v.def] && v.runningAggregate == nil && v.endless():
		return b.needChanges(v)
	}
	return v.def.Fail(errors.New("in a flow a collation lasts only through row-by-row selects, so a key, an aggregate, a join of two streams or a later operator " +
		"would compare the text as it is; use lower(…) in its place, or put collate in the select that needs it"))
}

// givesCollation says whether a select that has been translated has a column with one.
func (b *builder) givesCollation(ctx context.Context, v *vertex) (bool, error) {
	if !v.selection.tree.Contains(sqltree.IsCollation) {
		return false, nil
	}
	sql, err := sqltree.Print(ctx, b.Env.DB, v.selection.tree)
	if err != nil {
		return false, err
	}
	v.setInputs(func(int) bool { return false })
	return b.hasCollation(ctx, v, sql)
}

func (b *builder) hasCollation(ctx context.Context, v *vertex, sql string) (bool, error) {
	for _, column := range v.Output.Schema {
		if column.Type != operator.String || !strings.Contains(sql, " COLLATE ") {
			continue
		}
		// Only the definition of a table shows a collation.
		table, definition := operator.HiddenPrefix+rand.Text(), ""
		if _, err := b.Env.DB.Exec(ctx, fmt.Sprintf("create table %s as select %s as c from (%s) limit 0", table, operator.Ident(column.Name), standIns(v, sql))); err != nil {
			return false, err
		}
		err := b.Env.DB.Row(ctx, "select sql from duckdb_tables() where table_name = "+operator.Literal(table), &definition)
		if _, dropped := b.Env.DB.Exec(ctx, "drop table "+table); err != nil || dropped != nil || strings.Contains(definition, " COLLATE ") {
			return err == nil && dropped == nil, errors.Join(err, dropped)
		}
	}
	return false, nil
}
