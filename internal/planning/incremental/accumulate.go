package incremental

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// accumulation spells aggregates by the few that [changing.Aggregate] keeps.
type accumulation struct {
	*planner
	from source
	// list is what the operator is given, and part has it work out a call and reads its value.
	list *logical.Projection
	part func(changing.Call, operator.Type) expr
	// inArrival says that no row is deleted, and that they come in the order which counts.
	inArrival bool
}

// incrementalAggregate fails if some aggregate needs all of its group's rows.
func (p *planner) incrementalAggregate(g *grouping) (Table, bool) {
	changes := p.properties(g.from, filler()).Change != logical.AppendOnly
	a := &accumulation{planner: p, from: g.from, list: &logical.Projection{}, inArrival: !changes && g.from.order == nil}
	var parts []changing.Call
	var results operator.Schema
	a.part = func(call changing.Call, t operator.Type) expr {
		i := slices.IndexFunc(parts, func(other changing.Call) bool { return fmt.Sprint(other) == fmt.Sprint(call) })
		if i < 0 {
			i, parts = len(parts), append(parts, call)
			results = append(results, operator.Column{Name: a.list.Reserve(string(call.Function)), Type: t})
		}
		return sqltree.ColumnReference(g.alias, results[i].Name)
	}
	addAll(a.list, "key", g.keys.exprs()...)
	types, values, names := p.typesOf(g.from, g.calls.exprs()...), make([]expr, len(g.calls)), []string(nil)
	for i, t := range g.calls {
		if values[i] = a.spell(t.expr); values[i] == nil {
			return Table{}, false
		}
		names = appendNew(names, t.expr.Function())
	}
	for i, t := range g.calls {
		t.readAs(p.cast(values[i], "", types[i]))
	}
	keys := g.addKeys(a.list)
	if len(keys)+len(parts) == 0 {
		a.part(changing.Call{Function: changing.Count}, operator.BigInt)
	}
	cost := Cost{Does: describeAggregate(names, keys), Holds: "a few values for each group", Bounded: len(keys) == 0}
	if slices.ContainsFunc(parts, func(c changing.Call) bool { return c.Distinct || changes && c.Function == changing.Pick }) {
		cost.Holds, cost.Bounded = "each distinct value of each group", false
	}
	input := p.table("rows", g.from, a.list)
	return p.add(p.graph.Operator(Operator{
		Role: "groups", Settings: changing.Aggregate{Keys: keys, Calls: parts}, Inputs: []Table{input}, Output: groupsOf(input, keys, results), Cost: cost,
	})), true
}

// spreads has each statistic over the sum of squared deviations and the count.
var spreads = map[string]string{
	"var_samp": "$1 / nullif($2 - 1, 0)", "stddev_samp": "sqrt($1 / nullif($2 - 1, 0))", "var_pop": "$1 / $2", "stddev_pop": "sqrt($1 / $2)",
}

// spell gives an aggregate's value over the operator's output, or nil.
func (a *accumulation) spell(call expr) expr {
	name, arguments := call.Function(), call.Arguments()
	if call.Order() != nil || len(arguments) > 2 || len(arguments) == 2 != strings.HasPrefix(name, "arg_") || len(arguments) == 0 != (name == "count_star") {
		return nil
	}
	// column gives a value that is NULL in the rows which the call's filter drops.
	column := func(e expr) string {
		if call.Filter() != nil {
			e = a.sql("case when $1 then $2 end", call.Filter(), e)
		}
		return a.list.Add(e, "value")
	}
	over := func(function changing.Function, e expr, t operator.Type) expr {
		return a.part(changing.Call{Function: function, Of: column(e), When: column(e), Distinct: call.IsDistinct()}, t)
	}
	filtered := ""
	if call.Filter() != nil {
		filtered = column(filler())
	}
	if name == "count_star" {
		return a.part(changing.Call{Function: changing.Count, When: filtered}, operator.BigInt)
	}
	value, types := arguments[0], a.typesOf(a.from, arguments...)
	last := len(arguments) - 1
	switch {
	case name == "count" && packed.Carrier(types[0]) == types[0]:
		return over(changing.Count, value, operator.BigInt)
	case (name == "sum" || name == "avg") && sumOf(types[0]) != "":
		if types[0] == operator.Float {
			value = a.cast(value, "", operator.Double)
		}
		if name == "sum" {
			return over(changing.Sum, value, sumOf(types[0]))
		}
		return a.sql("cast($1 as double) / $2", over(changing.Sum, value, sumOf(types[0])), over(changing.Count, value, operator.BigInt))
	case spreads[name] != "" && types[0].IsNumber():
		value = a.cast(value, types[0], operator.Double)
		return a.sql(spreads[name], over(changing.Spread, value, operator.Double), over(changing.Count, value, operator.BigInt))
	case !packed.Sortable(types[last]):
	case slices.Contains([]string{"min", "max", "bool_and", "bool_or", "arg_min", "arg_max", "arg_min_null", "arg_max_null"}, name):
		rank := arguments[last]
		if name == "arg_min" || name == "arg_max" {
			rank = a.sql("case when $1 is not null then $2 end", value, rank)
		}
		order := changing.Sort{Column: column(rank), Order: packed.Order{Descending: strings.Contains(name, "max") || name == "bool_or"}}
		return a.part(changing.Call{Function: changing.Pick, Of: column(value), When: order.Column, Order: []changing.Sort{order}}, types[0])
	case !a.inArrival || call.IsDistinct():
	case name == "any_value":
		return over(changing.Pick, value, types[0])
	case name == "first":
		return a.part(changing.Call{Function: changing.Pick, Of: column(value), When: filtered}, types[0])
	case name == "last":
		return a.part(changing.Call{Function: changing.Last, Of: column(value), When: filtered}, types[0])
	}
	return nil
}

// sumOf is the type that [changing.Sum] gives for a type, or "" if it cannot add that.
func sumOf(t operator.Type) operator.Type {
	switch _, scale, isDecimal := t.Decimal(); {
	case isDecimal:
		return operator.Type(fmt.Sprintf("DECIMAL(38,%d)", scale))
	case t.IsInteger() && packed.Sortable(t):
		return "HUGEINT"
	case t == operator.Float || t == operator.Double:
		return operator.Double
	}
	return ""
}
