package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/window"
)

// extremeOver gives the min or max of a struct or an array as one of another column, or nil for any other call.
// The dialect spells those as an arg_min or arg_max by a sort key of the value, so one value is all that a part needs.
func extremeOver(call logical.Expr, column func(value logical.Expr) string) logical.Expr {
	call = call.Clone()
	name, arguments := call.Function(), call.Arguments()
	if name != "arg_min" && name != "arg_max" || len(arguments) != 2 || call.IsDistinct() || call.Order() != nil {
		return nil
	}
	value, uses, isSortKey, readsMore := arguments[0].Clone(), arguments[:1:1], false, false
	arguments[1].Walk(func(n sqltree.Node) bool {
		if sqltree.Same(n, value) {
			uses = append(uses, n)
			return false
		}
		isSortKey = isSortKey || n.Alias() == "known" || n.Text("name") == "known"
		readsMore = readsMore || len(n.Path()) > 0 && !isParameter(n)
		return true
	})
	if !isSortKey || readsMore || sqltree.IsConstant(value) {
		return nil
	}
	read := column(value)
	for _, use := range uses {
		use.ReadColumn(read)
	}
	return call
}

// isParameter says that a node reads a parameter of one of the dialect's lambdas.
func isParameter(n sqltree.Node) bool {
	return len(n.Path()) == 1 && strings.HasPrefix(n.ColumnName(), operator.HiddenPrefix+"p")
}

func isExtreme(call logical.Expr) bool {
	return extremeOver(call, func(logical.Expr) string { return "value" }) != nil
}

// addExtreme adds the part of such a call to a grouping, and the value that is made of it.
func (b *builder) addExtreme(ctx context.Context, g *window.Grouping, call logical.Expr) (err error) {
	part := window.Partial{Name: fmt.Sprint(operator.HiddenPrefix, "part_", len(g.Partials))}
	if part.Make, err = b.print(ctx, call); err != nil {
		return err
	}
	merge := extremeOver(call, func(logical.Expr) string { return part.Name })
	merge["filter"] = nil
	part.Merge, err = b.print(ctx, merge)
	g.Partials, g.Values, g.Finished = append(g.Partials, part), append(g.Values, part.Merge), append(g.Finished, part.Name)
	return err
}

// storedWithRank says that the stored flow has these aggregates, and holds the sort key of an extreme among them as a column,
// as format 1 does. Its state fits no other plan.
func (c *cutter) storedWithRank(calls []term) bool {
	return c.previous != nil && slices.ContainsFunc(c.previous.Nodes, func(node *plan.Node) bool {
		return node.Operator == window.Aggregate &&
			slices.EqualFunc(node.StateIdentity.Values("aggregates"), calls, func(stored string, call term) bool { return stored == call.text }) &&
			slices.ContainsFunc(node.StateIdentity.Values("columns"), func(column string) bool { return strings.Contains(column, "struct<known:boolean,key:") })
	})
}
