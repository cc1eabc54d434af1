package query

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// UpTo is a node that gives the rows of one of the tables whose selects were fused into a row-by-row one.
// lookups has the columns of its lookup tables.
func UpTo(ctx context.Context, db *operator.DB, fused *operator.Node, table string, lookups map[string]operator.Schema) (*operator.Node, error) {
	node, s := new(*fused), Settings{}
	if err := fused.GetSettings(&s); err != nil {
		return node, err
	}
	tree, err := sqltree.Parse(ctx, db, s.SQL)
	if err != nil {
		return node, err
	}
	// The selects before the last are its common table expressions, each named by its node.
	selects, relation := tree.Child("cte_map").List("map"), ""
	for _, merged := range selects {
		name := strings.TrimSuffix(merged.Text("key"), "@flow")
		if name, _, _ = strings.Cut(name[strings.LastIndexByte(name, '/')+1:], "#"); strings.EqualFold(name, table) {
			relation = merged.Text("key")
		}
	}
	cut, err := sqltree.Parse(ctx, db, "from "+operator.Ident(relation))
	if err != nil {
		return node, err
	}
	cut["cte_map"] = tree["cte_map"]
	if s.SQL, err = sqltree.Print(ctx, db, cut); err != nil {
		return node, err
	}
	s.Picks, s.KeyFrom, s.Lookups, node.Name, node.Output.Changing = nil, nil, nil, table, fused.Inputs[0].Changing
	standIns := []string{operator.Ident(s.Inputs[0].Relation) + " as (" + slices.Concat(batch.Columns(fused.Inputs[0]), batch.Hidden).Empty() + ")"}
	for name, columns := range lookups {
		standIns = append(standIns, operator.Ident(name)+" as ("+columns.Empty()+")")
	}
	columns, err := db.Describe(ctx, "with "+strings.Join(standIns, ", ")+" from ("+s.SQL+"\n)")
	node.Output.Schema = slices.DeleteFunc(columns, func(c operator.Column) bool { return strings.HasPrefix(c.Name, operator.HiddenPrefix) })
	return node, errors.Join(err, node.SetSettings(s))
}
