package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
	"github.com/tidemark/tidemark/internal/language/dialect/expr"
)

// clauses translates what an aggregate or a window function has beside its arguments.
func (r *rewriter) clauses(n node, s *scope) builtin.Clauses {
	filter, orders := n.Child("filter"), n.Child("order_bys").List("orders")
	made := builtin.Clauses{
		Distinct:    n.Bool("distinct"),
		IgnoreNulls: slices.ContainsFunc(arguments(n), func(argument node) bool { return functionName(argument) == "ignore nulls" }),
	}
	if n.Text("class") == "WINDOW" {
		filter, orders = n.Child("filter_expr"), n.List("arg_orders")
		made.Over = new(window(n, func(part node) string { return r.Key(r.expression(part, s)).SQL }, func(key node) string { return r.SortKey(r.expression(key, s)).SQL }))
	}
	made.Order, made.Filter = r.orders(orders, s), r.optional(filter, s)
	if s.filter != "" && s.aggregated {
		made.Filter = s.filter + clause(" and ", made.Filter)
	}
	return made
}

// window spells the inside of OVER (…), without a frame that is the default.
func window(n node, spell, spellOrder func(node) string) string {
	orders := expr.Map(n.List("orders"), func(order node) string { return spellOrder(order.Child("expression")) + " " + direction(order) })
	sql := clause(" partition by ", strings.Join(expr.Map(n.List("partitions"), spell), ", ")) + clause(" order by ", strings.Join(orders, ", "))
	return strings.TrimSpace(sql + clause(" ", frame(n, spell)))
}

func frame(n node, spell func(node) string) string {
	exclusion := map[string]string{"CURRENT_ROW": "current row", "GROUP": "group", "TIES": "ties"}[n.Text("exclude_clause")]
	if n.Text("start") == "UNBOUNDED_PRECEDING" && n.Text("end") == "CURRENT_ROW_RANGE" && exclusion == "" {
		return ""
	}
	unit := "rows"
	// A bound is such as UNBOUNDED_PRECEDING, CURRENT_ROW_RANGE or EXPR_FOLLOWING_ROWS.
	bounds := expr.Map([]string{"start", "end"}, func(side string) string {
		words := strings.Split(strings.ToLower(n.Text(side)), "_")
		if len(words) == 3 {
			unit = words[2]
		}
		if words[0] == "expr" {
			words[0] = spell(n.Child(side + "_expr"))
		}
		return words[0] + " " + words[1]
	})
	return unit + " between " + bounds[0] + " and " + bounds[1] + clause(" exclude ", exclusion)
}
