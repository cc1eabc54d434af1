package planner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// checkCollations refuses a row-by-row select that hands a column with a collation to another operator.
// Rows travel without it, so that one would silently compare the text as it is.
func (b *builder) checkCollations(ctx context.Context, v *vertex, sql string) error {
	if !strings.Contains(sql, " COLLATE ") || !slices.ContainsFunc(v.readers, func(reader *vertex) bool { return !reader.IsSink() }) {
		return nil
	}
	for _, column := range v.Output.Schema {
		if column.Type != operator.String {
			continue
		}
		// Only the definition of a table shows a collation.
		table, definition := operator.HiddenPrefix+rand.Text(), ""
		if _, err := b.Env.DB.Exec(ctx, fmt.Sprintf("create table %s as select %s as c from (%s) limit 0", table, operator.Ident(column.Name), standIns(v, sql))); err != nil {
			return err
		}
		err := b.Env.DB.Row(ctx, "select sql from duckdb_tables() where table_name = "+operator.Literal(table), &definition)
		if _, dropped := b.Env.DB.Exec(ctx, "drop table "+table); err != nil || dropped != nil {
			return errors.Join(err, dropped)
		}
		if strings.Contains(definition, " COLLATE ") {
			return v.def.Fail(errors.New("in a flow a collation lasts only through row-by-row selects, so a key, an aggregate, a join of two streams or a later operator " +
				"would compare the text as it is; use lower(…) in its place, or put collate in the comparison that needs it"))
		}
	}
	return nil
}
