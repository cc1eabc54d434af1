package incremental

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// term is a key, an aggregate or a window function, with the places in which it stands.
type term struct {
	expr expr
	uses []expr
}

// terms collects those that are not the same.
type terms []*term

func (ts *terms) add(e expr) *term {
	if t := ts.find(e); t != nil {
		return t
	}
	*ts = append(*ts, &term{expr: e.Named("")})
	return (*ts)[len(*ts)-1]
}

func (ts terms) find(e expr) *term {
	if i := slices.IndexFunc(ts, func(t *term) bool { return sqltree.Same(t.expr, e) }); i >= 0 {
		return ts[i]
	}
	return nil
}

func (ts terms) exprs() (all []expr) {
	for _, t := range ts {
		all = append(all, t.expr)
	}
	return all
}

// readAs has all places read another expression.
func (t *term) readAs(e expr) {
	for _, use := range t.uses {
		replace(use, e)
	}
}

// grouping is a GROUP BY while it is being planned.
type grouping struct {
	keys, calls terms
	// groupings has the calls of grouping(…).
	groupings []expr
	from      source
	alias     string
}

// find notes where an expression above the aggregate reads its terms. A subquery has aggregates of its own, and reads only keys that are columns.
func (p *planner) find(g *grouping, e expr, inSubquery, hasSets bool) {
	e.Walk(func(n sqltree.Node) bool {
		switch key := g.keys.find(n); {
		case sqltree.IsQuery(n):
			p.find(g, n.Body(), true, hasSets)
		case key != nil && (n.ColumnName() != "" || !inSubquery && (hasSets || !sqltree.IsConstant(n) || n.Contains(sqltree.IsCall))):
			key.uses = append(key.uses, n)
		case inSubquery:
			return true
		case n.Text("type") == "GROUPING_FUNCTION":
			g.groupings = append(g.groupings, n)
		case p.functions.IsAggregate(n):
			call := g.calls.add(n)
			call.uses = append(call.uses, n)
		default:
			return true
		}
		return false
	})
}

// aggregate plans a block's GROUP BY, and has the expressions above it read the groups.
func (p *planner) aggregate(b *block, from source) source {
	g := &grouping{from: from, alias: p.alias("groups")}
	places := make([]*term, len(b.aggregate.Keys))
	for i, key := range b.aggregate.Keys {
		places[i] = g.keys.add(key)
	}
	var always terms
	for _, item := range b.by {
		always = append(always, g.keys.add(item))
	}
	for _, e := range b.above() {
		p.find(g, e, false, b.aggregate.HasSets())
	}
	if b.aggregate.Window != nil {
		return p.closingWindows(g, ErrNotFinal)
	}
	if !b.aggregate.HasSets() && p.groupsWindows(g) {
		return p.closingWindows(g, ErrNoRule)
	}
	for _, call := range g.groupings { // their keys are told by their text, which the next line may change
		call["children"] = sqltree.List(g.placesOf(call))
	}
	g.from = p.subqueries(g.from, slices.Concat(g.keys.exprs(), g.calls.exprs()), nil)
	p.groupingSets(g, b.aggregate, places, always)
	if t, ok := p.incrementalAggregate(g); ok {
		return scan(t, g.alias)
	}
	return scan(p.recomputedAggregate(g), g.alias)
}

// placesOf gives the arguments of grouping(…) as the places of their keys.
func (g *grouping) placesOf(call expr) (places []expr) {
	for _, argument := range call.List("children") {
		place := slices.Index(g.keys, g.keys.find(argument))
		need(place >= 0)
		places = append(places, sqltree.Node{"place": place})
	}
	return places
}

// groupingSets has each row come once for each set, with the keys NULL that are not in that set.
func (p *planner) groupingSets(g *grouping, n *logical.Aggregate, places []*term, always terms) {
	if !n.HasSets() {
		for _, call := range g.groupings {
			replace(call, p.sql("cast(0 as bigint)"))
		}
		return
	}
	sets, alias := n.Sets(), p.alias("set")
	has := func(set []int, key *term) bool {
		return slices.Contains(always, key) || slices.ContainsFunc(set, func(place int) bool { return places[place] == key })
	}
	// bySet is a list in SQL with a value for each set.
	bySet := func(value func(set []int) any) string {
		var values []string
		for _, set := range sets {
			values = append(values, fmt.Sprint(value(set)))
		}
		return "[" + strings.Join(values, ", ") + "][$1]"
	}
	number := &term{expr: sqltree.ColumnReference(alias, "set")}
	for _, call := range g.groupings {
		arguments := call.List("children")
		replace(call, p.sql("cast("+bySet(func(set []int) any {
			bits := 0
			for _, argument := range arguments {
				if bits <<= 1; !has(set, g.keys[argument["place"].(int)]) {
					bits++
				}
			}
			return bits
		})+" as bigint)", number.expr))
		number.uses = append(number.uses, referencesTo(call, alias)...)
	}
	for _, key := range g.keys {
		key.expr = p.sql("case when "+bySet(func(set []int) any { return has(set, key) })+" then $2 end", number.expr, key.expr)
	}
	g.keys = append(g.keys, number)
	numbers := &logical.Project{Input: logical.NoTable(), Items: []expr{p.sql(fmt.Sprintf("unnest(generate_series(1, %d))", len(sets))).Named("set")}}
	g.from.from = logical.NewJoin(g.from.from, logical.Subquery(numbers, alias), logical.Inner, "", nil)
}

// groupsWindows says that the rows are final windows, and that a key tells those apart.
func (p *planner) groupsWindows(g *grouping) bool {
	if len(g.keys) == 0 || !p.canClose(g) {
		return false
	}
	keys := p.properties(g.from, g.keys.exprs()...)
	return keys.Change == logical.AppendOnly && slices.ContainsFunc(keys.Columns, func(c logical.Column) bool { return c.Clock.OfWindow })
}

func (p *planner) canClose(g *grouping) bool {
	return g.groupings == nil && !slices.ContainsFunc(slices.Concat(g.keys, g.calls).exprs(), p.readsStream)
}

// closingWindows plans a GROUP BY with a window of event time, whose groups go out as that closes them. It wraps misfit if it cannot.
func (p *planner) closingWindows(g *grouping, misfit error) source {
	all := slices.Concat(g.keys, g.calls)
	if !p.canClose(g) {
		must(true, misfit)
	}
	var list logical.Projection
	for _, t := range all {
		list.Items = append(list.Items, t.expr.Named(list.Reserve("value")))
		t.readAs(sqltree.ColumnReference(g.alias, list.Items[len(list.Items)-1].Alias()))
	}
	t, err := p.graph.Final("windows", p.tree(&logical.Project{Input: logical.GroupBy(g.from.selecting().Input, g.keys.exprs()), Items: list.Items}))
	if errors.Is(err, ErrNoRule) {
		err = fmt.Errorf("%w: %s", misfit, err.Error())
	}
	return scan(p.add(t, err), g.alias)
}

// addKeys adds the keys to a projection, and has the expressions above read them.
func (g *grouping) addKeys(list *logical.Projection) (names []string) {
	for _, key := range g.keys {
		name := list.Add(key.expr, "key")
		names = appendNew(names, name)
		key.readAs(sqltree.ColumnReference(g.alias, name))
	}
	return names
}

// groupsOf describes the output of an aggregate, which loses no key unless its input can.
func groupsOf(input Table, keys []string, values operator.Schema) logical.Properties {
	change := logical.Upserts
	for _, key := range keys {
		if column, _ := input.Column(key); input.Change == logical.Retracts || column.Varies {
			change = logical.Retracts
		}
	}
	return logical.Keyed(slices.Concat(input.columns(keys...), values), change, &keys)
}

// goesByOrder says that an aggregate's answer depends on the order of its rows.
func goesByOrder(call expr) bool {
	return logical.FollowsArrival(call.Function()) && !call.IsDistinct()
}

// recomputedAggregate is for aggregates that need all of a group's rows.
func (p *planner) recomputedAggregate(g *grouping) Table {
	var list logical.Projection
	types := p.typesOf(g.from, g.calls.exprs()...)
	keys, items := g.addKeys(&list), []expr(nil)
	for _, name := range keys {
		items = append(items, sqltree.ColumnReference(name))
	}
	query := &logical.Project{Input: logical.GroupBy(&logical.Scan{Table: "rows"}, slices.Clone(items)), Items: items}
	var values operator.Schema
	var names []string
	for i, t := range g.calls {
		call := t.expr.Clone()
		for _, part := range slices.Concat(call.Arguments(), []expr{call.Filter()}, call.Order()) {
			overColumn(part, &list)
		}
		if goesByOrder(call) {
			call.Child("order_bys").Append("orders", sqltree.List(g.from.arrival(&list))...)
		}
		names = appendNew(names, call.Function())
		values = append(values, operator.Column{Name: list.Reserve(call.Function()), Type: types[i]})
		query.Items = append(query.Items, call.Named(values[i].Name))
		t.readAs(sqltree.ColumnReference(g.alias, values[i].Name))
	}
	input := p.table("rows", g.from, &list)
	return p.add(p.graph.Operator(Operator{
		Role: "groups", Query: p.tree(query), Inputs: []Table{input}, Output: groupsOf(input, keys, values),
		Settings: changing.Recompute{Inputs: []changing.Table{{Relation: "rows", Columns: namesOf(list.Items), Key: keys, Numbered: true}}, Key: keys},
		Cost:     Cost{Does: describeAggregate(names, keys), Holds: "the arguments of each row, and its result", Redoes: touched("group", keys)},
	}))
}

// overColumn has an operand of a call be worked out before the operator, unless it is a constant.
func overColumn(operand expr, list *logical.Projection) {
	if operand != nil && (!sqltree.IsConstant(operand) || operand.Contains(isVolatileCall)) {
		operand.ReadColumn(list.Add(operand, "value"))
	}
}

func isVolatileCall(n sqltree.Node) bool {
	return sqltree.IsCall(n) && len(n.Arguments()) == 0 && n.Function() != "list_value"
}

// arrival spells the order in which a file of the source's rows would have them, as terms over a projection.
func (s source) arrival(list *logical.Projection) (order []expr) {
	for _, term := range s.order {
		sorted := sqltree.Ascending(list.Add(term.by, "order"))
		if sorted["null_order"] = "NULLS LAST"; term.NullsFirst {
			sorted["null_order"] = "NULLS FIRST"
		}
		if term.Descending {
			sorted["type"] = "DESCENDING"
		}
		order = append(order, sorted)
	}
	return append(order, sqltree.Ascending(operator.RowColumn))
}

func describeAggregate(functions, keys []string) string {
	return strings.TrimSpace("aggregate "+strings.ReplaceAll(strings.Join(functions, ", "), "count_star", "count")) + " by " + listed(keys, "nothing")
}

// touched says what a [changing.Recompute] by some key works out again.
func touched(part string, key []string) string {
	if len(key) == 0 {
		return WholeTable
	}
	return "each " + part + " that it touches (" + strings.Join(key, ", ") + ")"
}
