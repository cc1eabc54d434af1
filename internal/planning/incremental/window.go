package incremental

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

const rowNumber = "row_number"

// withoutCasts takes off those between whole numbers, which the dialect puts around a ranking function.
func withoutCasts(e expr) expr {
	for castTo(e) == "INTEGER" || castTo(e) == "BIGINT" {
		e = e.Child("child")
	}
	return e
}

func castTo(e expr) string { return strings.ToUpper(e.Child("type_expr").Text("type_name")) }

func isRanking(e expr) bool {
	return sqltree.IsWindowCall(e) && slices.Contains([]string{rowNumber, "rank", "dense_rank"}, e.Function())
}

// limitIn finds what a term allows to be at most some number. only says that it lets all from 1 up to that pass.
func limitIn(term expr) (limited expr, most int64, only bool) {
	comparison, operands := term.Comparison()
	if withoutCasts(operands[0]).Literal() != "" {
		comparison, operands = mirrored.Replace(comparison), [2]expr{operands[1], operands[0]}
	}
	most, err := strconv.ParseInt(withoutCasts(operands[1]).Literal(), 10, 64)
	if comparison == "LESSTHAN" {
		most--
	}
	if err != nil || most < 1 || comparison != "EQUAL" && !strings.HasPrefix(comparison, "LESSTHAN") {
		return nil, 0, false
	}
	return withoutCasts(operands[0]), most, comparison != "EQUAL" || most == 1
}

// windows plans a block's window functions, and has the expressions read their values. It names the items that are ranks with no limit.
func (p *planner) windows(b *block, from source, want demand) (_ source, ranks []string) {
	var found []expr
	for _, e := range b.above() {
		found = append(found, e.FindHere(sqltree.IsWindowCall)...)
	}
	from = p.subqueries(from, found, b.above())
	var calls terms
	for _, call := range found {
		for _, item := range b.by {
			call.Append("partitions", item.Named(""))
		}
		t := calls.add(call)
		t.uses = append(t.uses, call)
	}
	if len(calls) == 0 {
		return from, nil
	}
	timed, why := p.timedCalls(from, calls)
	if timed != nil {
		return p.history(from, timed, b.above()), nil
	}
	p.whyChanging = cmp.Or(p.whyChanging, why)
	if len(calls) == 1 && isRanking(calls[0].expr) {
		mayLimit := !b.distinct && b.distinctOn == nil && b.limit < 0
		if !mayLimit {
			want = demand{}
		}
		if ranked, ok := p.ranking(b, from, calls[0], want); ok {
			return ranked, nil
		}
		for _, item := range b.list.Items {
			if mayLimit && isRanking(withoutCasts(item)) {
				ranks = append(ranks, item.Alias())
			}
		}
	}
	for len(calls) > 0 {
		var alike, others terms
		for _, t := range calls {
			if slices.EqualFunc(t.expr.List("partitions"), calls[0].expr.List("partitions"), sqltree.Same) {
				alike = append(alike, t)
			} else {
				others = append(others, t)
			}
		}
		for _, t := range calls {
			t.readAs(filler())
		}
		from, calls = p.partitions(from, alike, slices.Concat(b.above(), others.exprs())), others
	}
	return from, ranks
}

// ranking plans a ranking function as a top list, if only its first rows are wanted.
func (p *planner) ranking(b *block, from source, t *term, want demand) (source, bool) {
	top := changing.Top{Function: t.expr.Function()}
	var unread []expr // the places that need no more than a number within the limit
	limit := func(use expr, most int64, only bool) {
		if top.Last == 0 || most < top.Last {
			top.Last = most
		}
		if only {
			unread = append(unread, use)
		}
	}
	for _, term := range b.qualify {
		if limited, most, only := limitIn(term); isRanking(limited) {
			limit(limited, most, only)
		}
	}
	for _, item := range b.list.Items {
		if most, ok := want.limits[item.Alias()]; ok && isRanking(withoutCasts(item)) {
			isSorted := slices.ContainsFunc(b.order, func(term changing.Sort) bool { return term.Column == item.Alias() })
			b.limited = append(b.limited, item.Alias())
			limit(withoutCasts(item), most, want.columns != nil && !sqltree.HasName(want.columns, item.Alias()) && !isSorted)
		}
	}
	var order []sorting
	for _, term := range t.expr.List("orders") {
		order = append(order, sorting{term.Child("expression"), orderOf(term)})
	}
	if top.Function == rowNumber {
		order = append(order, from.order...)
	}
	isUnsortable := func(t operator.Type) bool { return !packed.Sortable(t) }
	if top.Last == 0 || top.Last > math.MaxInt32 || slices.ContainsFunc(p.typesOf(from, source{order: order}.orderTerms()...), isUnsortable) {
		b.limited = nil
		return from, false
	}
	var list logical.Projection
	alias, number := p.alias("top"), ""
	top.Partition = addAll(&list, "key", t.expr.List("partitions")...)
	for _, term := range order {
		top.Order = append(top.Order, changing.Sort{Column: list.Add(term.by, "order"), Order: term.Order})
	}
	// The operator's number is an int, as Spark's is. Read without a cast, it is known to be part of a key.
	asInt := &term{}
	for _, e := range b.above() {
		asInt.uses = append(asInt.uses, e.FindHere(func(n sqltree.Node) bool { return isRanking(n.Child("child")) && castTo(n) == "INTEGER" })...)
	}
	take(&b.qualify, func(term expr) bool {
		limited, _, only := limitIn(term)
		return only && isRanking(limited)
	})
	t.readAs(p.sql("cast(1 as bigint)"))
	top.Kept = keep(b.above(), from, &list, alias)
	if top.Numbered = len(unread) < len(t.uses) && top.Last > 1; top.Numbered {
		number = list.Reserve(top.Function)
		t.readAs(p.cast(sqltree.ColumnReference(alias, number), operator.Integer, operator.BigInt))
		asInt.readAs(sqltree.ColumnReference(alias, number))
	} else if top.Kept == nil {
		top.Kept = []string{list.Add(filler(), "row")}
	}
	return scan(p.top(p.table("rows", from, &list), top, number), alias), true
}

// top adds the operator. number names the column of one that is numbered.
func (p *planner) top(input Table, top changing.Top, number string) Table {
	schema, change, key := input.columns(top.Kept...), logical.Retracts, keyAmong(input.Properties, top.Kept)
	if key != nil && input.changes() {
		top.Identity = *key
	}
	var order []string
	for _, term := range top.Order {
		need(packed.Sortable(input.columns(term.Column)[0].Type))
		order = append(order, term.Column)
	}
	isKept := !slices.ContainsFunc(top.Partition, func(name string) bool { return !slices.Contains(top.Kept, name) })
	isSingle := top.Function == rowNumber && top.Last-top.Offset == 1
	switch {
	case isKept && isSingle:
		key = &top.Partition
	case isKept && top.Function == rowNumber && top.Numbered && key == nil:
		key = new(append(slices.Clip(top.Partition), number))
	}
	if top.Numbered {
		schema = append(schema, operator.Column{Name: number, Type: operator.Integer})
	}
	cost := Cost{Does: fmt.Sprintf("top %d by %s", top.Last, listed(order, "arrival")), Holds: "its rows, in that order"}
	if len(top.Partition) > 0 {
		cost.Does += ", for each " + strings.Join(top.Partition, ", ")
	}
	if !input.changes() {
		cost.Holds, cost.Bounded = "only those rows", len(top.Partition) == 0
		if len(top.Order) == 0 {
			change = logical.AppendOnly
		} else if isKept && isSingle && len(top.Partition) > 0 {
			change = logical.Upserts
		}
	}
	return p.add(p.graph.Operator(Operator{Role: "top", Settings: top, Inputs: []Table{input}, Output: logical.Keyed(schema, change, key), Cost: cost}))
}

// goesByRows says that a window function tells rows apart that tie in its order.
func goesByRows(call expr) bool {
	byPeers := slices.Contains([]string{"rank", "dense_rank", "percent_rank", "cume_dist"}, call.Function())
	byPlace := slices.Contains([]string{rowNumber, "lag", "lead", "ntile"}, call.Function())
	return byPlace || !byPeers && strings.HasSuffix(call.Text("end"), "ROWS") && call.Text("exclude_clause") == "NO_OTHER"
}

// partitions plans window functions with one PARTITION BY, which are worked out again for each partition that changes.
func (p *planner) partitions(from source, calls terms, above []expr) source {
	var list logical.Projection
	alias, types := p.alias("windows"), p.typesOf(from, calls.exprs()...)
	table := changing.Table{Relation: "rows", Numbered: true, Key: appendNew(nil, addAll(&list, "key", calls[0].expr.List("partitions")...)...)}
	var items []expr
	var values operator.Schema
	var names []string
	for i, t := range calls {
		call := t.expr.Clone()
		operands := maps.Clone(call)
		delete(operands, "class")
		for _, operand := range operands.FindHere(sqltree.IsExpression) {
			overColumn(operand, &list)
		}
		for _, term := range call.List("orders") {
			if name := term.Child("expression").ColumnName(); name != "" {
				table.Ties = appendNew(table.Ties, name)
			}
		}
		if goesByRows(call) {
			call.Append("orders", sqltree.List(from.arrival(&list))...)
		} else if name := call.Function(); len(call.List("arg_orders")) == 0 && !call.IsDistinct() && (logical.FollowsArrival(name) || strings.HasSuffix(name, "_value")) {
			call.Append("arg_orders", sqltree.List(append(call.List("orders"), from.arrival(&list)...))...)
		}
		names = appendNew(names, call.Function())
		values = append(values, operator.Column{Name: list.Reserve(call.Function()), Type: types[i]})
		items = append(items, call.Named(values[i].Name))
	}
	kept := appendNew(keep(slices.Concat(above, from.orderTerms()), from, &list, alias), table.Key...)
	for i, t := range calls {
		t.readAs(sqltree.ColumnReference(alias, values[i].Name))
	}
	input := p.table("rows", from, &list)
	table.Columns = namesOf(list.Items)
	if key := keyAmong(input.Properties, table.Columns); key != nil {
		table.Ties = appendNew(table.Ties, *key...)
	}
	query := &logical.Project{Input: &logical.Scan{Table: table.Relation}, Items: append(references(table.Relation, kept...), items...)}
	result := scan(p.add(p.graph.Operator(Operator{
		Role: "windows", Settings: changing.Recompute{Inputs: []changing.Table{table}, Key: table.Key}, Query: p.tree(query), Inputs: []Table{input},
		Output: logical.Keyed(append(input.columns(kept...), values...), logical.Retracts, keyAmong(input.Properties, kept)),
		Cost:   Cost{Does: "over " + strings.Join(names, ", "), Holds: "its rows, and its result", Redoes: touched("partition", table.Key)},
	})), alias)
	result.order = from.order
	return result
}
