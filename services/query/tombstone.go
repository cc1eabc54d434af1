package query

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// deleteFailed emits a delete for each key whose last row of the step has failed, so that a keyed sink does not keep that key's old row.
// rows is the input, of which only those in left have gone out.
func (o *selection) deleteFailed(ctx context.Context, s *operator.Step, rows, left string) error {
	var key, same []string
	list := o.node.Output.Schema.Join(func(c operator.Column) string {
		from, isKey := o.KeyFrom[c.Name]
		if !isKey {
			return "null as " + operator.Ident(c.Name)
		}
		key = append(key, operator.Ident(from))
		return operator.Ident(from) + " as " + operator.Ident(c.Name)
	})
	for _, column := range append(key, "__tm_last") {
		same = append(same, fmt.Sprintf("__tm_a.%[1]s is not distinct from __tm_b.%[1]s", column))
	}
	// Sift numbers the rows that it leaves by their places, from 0.
	last := func(rows, place string) string {
		return fmt.Sprintf("(select %s from (select *, %s as __tm_place from %s) group by all)", strings.Join(append(key, "max(__tm_place) as __tm_last"), ", "), place, rows)
	}
	_, err := s.Emit(ctx, fmt.Sprintf("select %s, -1 as %s from %s __tm_a anti join %s __tm_b on %s where __tm_last is not null",
		list, operator.WeightColumn, last(rows, "row_number() over () - 1"), last(left, operator.RowColumn), strings.Join(same, " and ")))
	return err
}
