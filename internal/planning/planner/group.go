package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/window"
)

const groupsAlias = operator.HiddenPrefix + "groups"

// grouping is a GROUP BY over a stream while it is being planned.
type grouping struct {
	window.Grouping
	query sqltree.Node
	// window reads the column that the dialect has made of window(…), if there is one.
	window      sqltree.Node
	keys, calls []term
	before      projection
}

// term is a key or an aggregate.
type term struct {
	expression sqltree.Node
	// text is the same whatever the tables are called, and column is its name in the operator's output.
	text, column string
}

// cutGroups makes three steps of a grouped select: keys and arguments, the aggregate, and the rest.
func (c *cutter) cutGroups(ctx context.Context, query sqltree.Node, in scope) (err error) {
	g := &grouping{query: query, before: projection{taken: []string{window.Column}}}
	isAggregate, err := c.aggregates(ctx)
	if err != nil {
		return err
	}
	var calls []sqltree.Node
	g.result().Walk(func(n sqltree.Node) bool {
		if isAggregate(n) {
			calls = append(calls, n.Clone())
		}
		return !isAggregate(n) && !sqltree.IsQuery(n)
	})
	if len(calls) == 0 && !isGrouped(query) {
		return nil
	}
	if sets, _ := query["group_sets"].([]any); len(sets) > 1 || query.Child("sample") != nil {
		return errNotRowByRow
	}
	keys := query.List("group_expressions")
	if query.Text("aggregate_handling") == "FORCE_AGGREGATES" {
		keys = slices.DeleteFunc(query.List("select_list"), func(item sqltree.Node) bool { return containsHere(item, isAggregate) || isConstant(item) })
	}
	if keys, err = g.takeWindow(keys, calls); err != nil {
		return err
	}
	if g.keys, err = c.terms(ctx, query, keys); err != nil {
		return err
	}
	if g.calls, err = c.terms(ctx, query, calls); err != nil {
		return err
	}
	groups, err := c.aggregate(ctx, g, in)
	if err != nil {
		return err
	}
	c.offer(groups, in)
	g.readGroups(groups)
	return nil
}

// result is the parts of the query that are worked out after grouping.
func (g *grouping) result() sqltree.Node {
	return sqltree.Node{"select": g.query["select_list"], "having": g.query["having"]}
}

func isStreamWindow(n sqltree.Node) bool { return n.Text("function_name") == dialect.StreamWindow }

// takeWindow reads the window's lengths, leaves its time in its place, and returns the other keys.
func (g *grouping) takeWindow(keys, calls []sqltree.Node) ([]sqltree.Node, error) {
	from := g.query.Child("from_table")
	items := from.Child("subquery").Child("node").List("select_list")
	if len(items) == 0 || !isStreamWindow(items[len(items)-1].Child("child")) {
		return keys, nil
	}
	item := items[len(items)-1]
	arguments := argumentsOf(item.Child("child"))
	var lengths [3]int64
	for i := range lengths {
		lengths[i], _ = strconv.ParseInt(arguments[i+1].Child("literal").Text("text"), 10, 64)
	}
	if g.Gap = lengths[0]; lengths[1] > 0 {
		g.Gap, g.Fixed = 0, &window.Fixed{Size: lengths[0], Slide: lengths[1], Offset: lengths[2]}
	}
	g.window = sqltree.ColumnReference(from.Text("alias"), item.Text("alias"))
	item.Become(named(arguments[0], item.Text("alias")))
	g.Time = g.before.reserve(cmp.Or(columnName(arguments[0]), "time"))
	g.before.items = append(g.before.items, named(g.window, g.Time))

	isWindow := func(n sqltree.Node) bool { return n.Text("class") == "COLUMN_REF" && sameExpression(n, g.window) }
	isOther := func(n sqltree.Node) bool { return n.Text("class") == "COLUMN_REF" && !isWindow(n) }
	others := slices.DeleteFunc(slices.Clone(keys), func(key sqltree.Node) bool { return key.Contains(isWindow) && !key.Contains(isOther) })
	if !slices.ContainsFunc(keys, isWindow) || slices.ContainsFunc(slices.Concat(others, calls), func(n sqltree.Node) bool { return n.Contains(isWindow) }) {
		return nil, errors.New("over a stream the window must be a key of its own, and no aggregate or other key can read it. " + overStoredRows)
	}
	return others, nil
}

// terms puts expressions in an order that does not depend on the script's, so that an edit may shuffle them.
func (c *cutter) terms(ctx context.Context, query sqltree.Node, expressions []sqltree.Node) (terms []term, err error) {
	for _, expression := range expressions {
		if slices.ContainsFunc(terms, func(t term) bool { return sameExpression(t.expression, expression) }) {
			continue
		}
		t := term{expression: expression.Clone()}
		if t.text, err = c.print(ctx, unqualified(dialect.Unguarded(expression), aliasesIn(query.Child("from_table"))...)); err != nil {
			return nil, err
		}
		terms = append(terms, t)
	}
	slices.SortStableFunc(terms, func(a, b term) int { return strings.Compare(a.text, b.text) })
	return terms, nil
}

// aggregate plans the select before the operator, and the operator.
func (c *cutter) aggregate(ctx context.Context, g *grouping, in scope) (*vertex, error) {
	for i, key := range g.keys {
		g.keys[i].column = g.before.add(key.expression, "key")
		g.Keys = append(g.Keys, g.keys[i].column)
	}
	calls := make([]sqltree.Node, len(g.calls))
	for i, call := range g.calls {
		calls[i] = overColumns(call.expression, &g.before)
	}
	if len(g.before.items) == 0 {
		g.before.add(sqltree.Constant("INTEGER", "1"), "row")
	}
	rows, err := c.rows(ctx, "rows", selectOf(g.before.items, g.query.Child("from_table"), g.query.Child("where_clause")), in)
	if err != nil {
		return nil, err
	}
	output, err := g.keyColumns(rows)
	if err != nil {
		return nil, err
	}
	values, err := c.splitAggregates(ctx, &g.Grouping, calls, rows.Output.Schema)
	if err != nil {
		return nil, err
	}
	for i, value := range values {
		g.calls[i].column = g.before.reserve("aggregate")
		output = append(output, operator.Column{Name: g.calls[i].column, Type: value.Type})
	}
	groups, err := c.keyed(ctx, keyedOperator{
		role: "groups", name: window.Aggregate, settings: g.Grouping, identity: g.identity(rows.Output.Schema, c.Env.Zone),
		inputs: []*vertex{rows}, keys: [][]string{g.Keys}, schema: output, windows: g.window != nil,
	}, in)
	if err != nil {
		return nil, err
	}
	if groups.Output.Timed, groups.Output.TimeColumns = true, []string{window.Column}; g.window == nil {
		groups.Output.Timed, groups.Output.TimeColumns, groups.changesBy = false, nil, g.varyingKeys()
	}
	return groups, nil
}

// varyingKeys is the columns that tell groups apart, which a constant does not. It is never nil.
func (g *grouping) varyingKeys() []string {
	columns := []string{}
	for _, key := range g.keys {
		isCall := func(n sqltree.Node) bool { return n.Text("class") == "FUNCTION" } // such as rand() or now()
		if !isConstant(key.expression) || key.expression.Contains(isCall) {
			columns = append(columns, key.column)
		}
	}
	return columns
}

// keyColumns is the window and the keys, as the operator gives them.
func (g *grouping) keyColumns(rows *vertex) (columns operator.Schema, err error) {
	if g.window != nil {
		if !hasName(rows.Output.TimeColumns, g.Time) {
			return nil, notEventTime(rows, "a window over a stream")
		}
		column, _ := rows.Output.Schema.Find(g.Time)
		if columns = append(columns, operator.Column{Name: window.Column, Type: window.Struct(column.Type)}); g.Fixed != nil {
			g.Fixed.Type = column.Type
		}
	}
	for _, key := range g.Keys {
		column, _ := rows.Output.Schema.Find(key)
		columns = append(columns, column)
	}
	return columns, nil
}

// notEventTime is the error for a select that should pass a time column on, and does not.
func notEventTime(rows *vertex, what string) error {
	for _, in := range rows.Inputs {
		if in.Unbounded && len(in.TimeColumns) == 0 {
			_, err := in.EventTime()
			return fmt.Errorf("%s goes by event time, and %w", what, err)
		}
	}
	in := rows.Inputs[0]
	return fmt.Errorf("%s goes by the eventTime column as it is, which in %s is %s; after a window it is window_time(window)",
		what, in.Name, strings.Join(in.TimeColumns, " or "))
}

func (g *grouping) identity(rows operator.Schema, zone *time.Location) operator.StateIdentity {
	texts := func(terms []term) (list []string) {
		for _, t := range terms {
			list = append(list, t.text)
		}
		return list
	}
	return g.Identity(zone).With("keys", texts(g.keys)...).With("aggregates", texts(g.calls)...).With("columns", rows.Spark()...)
}

// readGroups leaves of the query what goes row by row over the operator's output.
func (g *grouping) readGroups(groups *vertex) {
	terms := slices.Concat(g.keys, g.calls)
	if g.window != nil {
		terms = append(terms, term{expression: g.window, column: window.Column})
	}
	var replace func(tree sqltree.Node, terms []term)
	replace = func(tree sqltree.Node, terms []term) {
		tree.Walk(func(n sqltree.Node) bool {
			if sqltree.IsQuery(n) { // its aggregates are its own
				replace(sqltree.Node{"select": n["select_list"], "from": n["from_table"], "where": n["where_clause"], "having": n["having"]},
					slices.DeleteFunc(slices.Clone(terms), func(t term) bool { return columnName(t.expression) == "" }))
				return false
			}
			i := slices.IndexFunc(terms, func(t term) bool {
				return n.Text("class") == t.expression.Text("class") && sameExpression(n, t.expression)
			})
			if i >= 0 {
				become(n, groupsAlias, terms[i].column)
			}
			return i < 0
		})
	}
	replace(g.result(), terms)
	g.query["from_table"], g.query["where_clause"] = tableReference(groups.relation(), groupsAlias), g.query["having"]
	g.query["having"], g.query["group_expressions"], g.query["group_sets"], g.query["aggregate_handling"] = nil, []any{}, []any{}, "STANDARD_HANDLING"
}
