package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/window"
)

const groupsAlias = operator.HiddenPrefix + "groups"

// grouping is a GROUP BY over a stream while it is being planned.
type grouping struct {
	window.Grouping
	node *logical.Aggregate
	// again is set where a key is a window that has closed already, or one of its bounds.
	again       logical.Expr
	keys, calls []term
	// before is what the operator is given.
	before logical.Projection
}

// term is a key or an aggregate.
type term struct {
	expression logical.Expr
	// text is the same whatever the tables are called, and column is its name in the operator's output.
	text, column string
}

// cutAggregate makes three steps of a grouped select: keys and arguments, the aggregate, and the rest.
func (c *cutter) cutAggregate(ctx context.Context, at site) (err error) {
	node, ok := (*at.node).(*logical.Aggregate)
	if !ok {
		return nil
	}
	g := &grouping{node: node}
	g.before.Reserve(window.Column)
	keys, err := g.takeWindow()
	if err != nil {
		return err
	}
	if node.Window == nil && !c.staysRunning {
		logical.Analyse(at.scoped(node.Input))
		g.regroup()
	}
	if g.keys, err = c.terms(ctx, node, keys); err != nil {
		return err
	}
	if g.calls, err = c.terms(ctx, node, node.Calls); err != nil {
		return err
	}
	groups, err := c.aggregate(ctx, g, at)
	if err != nil {
		return err
	}
	*at.node = c.scan(groups, groupsAlias)
	terms := slices.Concat(g.keys, g.calls)
	if node.Window != nil {
		terms = append(terms, term{expression: node.Window.Column, column: window.Column})
	}
	for _, item := range at.project.Items {
		readGroups(item, terms)
	}
	if at.filter != nil {
		readGroups(at.filter.Condition, terms)
	}
	return nil
}

// takeWindow has the input give the window's time in the window's place, and returns the other keys.
func (g *grouping) takeWindow() ([]logical.Expr, error) {
	w := g.node.Window
	if w == nil {
		return g.node.Keys, nil
	}
	g.Gap = w.Gap
	if w.Gap == 0 {
		g.Fixed = &window.Fixed{Size: w.Size, Slide: w.Slide, Offset: w.Offset}
	}
	g.Time = g.before.Reserve(logical.NameOfTime(w.Time))
	g.before.Items = append(g.before.Items, w.Column.Named(g.Time))
	w.Item.Become(w.Time.Named(w.Item.Alias()))

	isWindow := func(n logical.Expr) bool { return sqltree.Same(n, w.Column) }
	readsWindow := func(n logical.Expr) bool { return n.Contains(isWindow) }
	isOther := func(n logical.Expr) bool { return n.ColumnName() != "" && !isWindow(n) }
	others := slices.DeleteFunc(slices.Clone(g.node.Keys), func(key logical.Expr) bool { return readsWindow(key) && !key.Contains(isOther) })
	if !slices.ContainsFunc(g.node.Keys, isWindow) || slices.ContainsFunc(slices.Concat(others, g.node.Calls), readsWindow) {
		return nil, errors.New("over a stream the window must be a key of its own, and no aggregate or other key can read it")
	}
	return others, nil
}

// regroup makes a window of one instant for the groups of rows that are windows. The input has been analysed.
func (g *grouping) regroup() {
	key, clock := logical.WindowAmong(g.node.Input, g.node.Keys)
	if key == nil {
		return
	}
	g.again, g.Fixed = key, &window.Fixed{Size: 1, Slide: 1}
	g.Time = g.before.Reserve("time")
	g.before.Items = append(g.before.Items, clock.Time(key).Named(g.Time))
}

// terms puts expressions in an order that does not depend on the script's, so that an edit may shuffle them.
func (c *cutter) terms(ctx context.Context, node *logical.Aggregate, expressions []logical.Expr) (terms []term, err error) {
	aliases := logical.Aliases(logical.From(node))
	for _, expression := range expressions {
		if slices.ContainsFunc(terms, func(t term) bool { return sqltree.Same(t.expression, expression) }) {
			continue
		}
		spelled := dialect.Unguarded(expression).Unqualified(aliases...)
		spelled.Walk(func(n sqltree.Node) bool {
			if lookup := c.lookups[n.Table()]; lookup != nil { // it goes by its place among the inputs
				n.ReadTable(fmt.Sprint(slices.Index(c.def.Inputs, lookup), "@lookup"))
			}
			return true
		})
		text, err := c.print(ctx, spelled)
		if err != nil {
			return nil, err
		}
		terms = append(terms, term{expression: expression.Clone(), text: c.storedSpelling(ctx, text)})
	}
	slices.SortStableFunc(terms, func(a, b term) int { return strings.Compare(a.text, b.text) })
	return terms, nil
}

// storedSpelling is the text of a key or an aggregate as the stored flow has it. Format 1 spelled some functions
// out in SQL that the dialect now calls by name, and their state still fits.
func (c *cutter) storedSpelling(ctx context.Context, text string) string {
	if c.spellings == nil && c.previous != nil {
		c.spellings = map[string]string{}
		for _, node := range c.previous.Nodes {
			if node.Operator != window.Aggregate {
				continue
			}
			for _, stored := range slices.Concat(node.StateIdentity.Values("keys"), node.StateIdentity.Values("aggregates")) {
				// One that cannot be respelled matches only its own text.
				if tree, err := sqltree.ParseExpression(ctx, c.Env.DB, stored); err == nil {
					today, _ := c.print(ctx, dialect.FromFormat1(tree))
					c.spellings[today] = stored
				}
			}
		}
	}
	return cmp.Or(c.spellings[text], text)
}

// aggregate plans the select before the operator, and the operator.
func (c *cutter) aggregate(ctx context.Context, g *grouping, at site) (*vertex, error) {
	for i, key := range g.keys {
		g.keys[i].column = g.before.Add(key.expression, "key")
		g.Keys = append(g.Keys, g.keys[i].column)
	}
	calls := make([]logical.Expr, len(g.calls))
	for i, call := range g.calls {
		calls[i] = overColumns(call.expression, &g.before, c.storedWithRank(g.calls))
	}
	if len(g.before.Items) == 0 {
		g.before.Add(sqltree.Constant("INTEGER", "1"), "row")
	}
	rows, err := c.rows(ctx, "rows", at.scoped(&logical.Project{Input: g.node.Input, Items: g.before.Items}))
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
		g.calls[i].column = g.before.Reserve("aggregate")
		output = append(output, operator.Column{Name: g.calls[i].column, Type: value.Type})
	}
	o := keyedOperator{
		role: "groups", name: window.Aggregate, settings: g.Grouping, identity: g.identity(rows.Output.Schema, c.Env.Zone),
		inputs: []*vertex{rows}, keys: [][]string{g.Keys}, schema: output, windows: g.Time != "",
		plan: func(inputs []logical.Node) logical.Node { return g.over(inputs[0], calls) },
	}
	if load := latenessOf(rows); load != nil && g.node.Window != nil {
		return c.correctedWindows(o, g.Grouping, load)
	}
	groups, err := c.keyed(ctx, o)
	if err != nil {
		return nil, err
	}
	groups.Output.Timed, groups.Output.TimeColumns = g.Time != "", groups.lineage.TimeColumns()
	if g.Time == "" {
		groups.runningAggregate = cmp.Or(groups.runningAggregate, groups)
	}
	if c.becomesChanging(o) {
		return c.withOldRows(groups, g.Keys)
	}
	return groups, nil
}

// over is the operator's own plan, whose keys and arguments are plain columns.
func (g *grouping) over(rows logical.Node, calls []logical.Expr) logical.Node {
	node := &logical.Aggregate{Input: rows, Calls: calls}
	if g.node.Window != nil {
		node.Window = new(*g.node.Window)
		node.Window.OnWallClock = g.Fixed != nil && g.Fixed.Type == operator.Timestamp && g.Fixed.OnWallClock()
	} else if g.again != nil {
		key := g.keys[slices.IndexFunc(g.keys, func(t term) bool { return sqltree.Same(t.expression, g.again) })]
		node.Window = &logical.Window{Regroups: sqltree.ColumnReference(key.column)}
	}
	if node.Window != nil {
		node.Window.Column = sqltree.ColumnReference(g.Time).Named(window.Column)
		node.Keys = append(node.Keys, node.Window.Column)
	}
	for _, key := range g.keys {
		if sqltree.IsConstant(key.expression) {
			node.Keys = append(node.Keys, key.expression.Named(key.column))
		} else {
			node.Keys = append(node.Keys, sqltree.ColumnReference(key.column))
		}
	}
	return node
}

// keyColumns is the window and the keys, as the operator gives them.
func (g *grouping) keyColumns(rows *vertex) (columns operator.Schema, err error) {
	if g.Time != "" {
		if g.again == nil && !sqltree.HasName(rows.Output.TimeColumns, g.Time) {
			return nil, notEventTime(rows, "a window over a stream")
		}
		column, _ := rows.Output.Schema.Find(g.Time)
		columns = append(columns, operator.Column{Name: window.Column, Type: window.Struct(column.Type)})
		if g.Fixed != nil {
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
	identity := g.Identity(zone)
	if g.again != nil {
		identity = operator.StateIdentity{Kind: "windows that are grouped again"}
	}
	return identity.With("keys", texts(g.keys)...).With("aggregates", texts(g.calls)...).With("columns", rows.Spark()...)
}

// readGroups has an expression above the aggregate read the operator's columns in place of the terms.
func readGroups(expression logical.Expr, terms []term) {
	expression.Walk(func(n sqltree.Node) bool {
		if sqltree.IsQuery(n) { // its aggregates are its own
			readGroups(n.Body(), slices.DeleteFunc(slices.Clone(terms), func(t term) bool { return t.expression.ColumnName() == "" }))
			return false
		}
		i := slices.IndexFunc(terms, func(t term) bool { return sqltree.Same(n, t.expression) })
		if i >= 0 {
			n.ReadColumn(groupsAlias, terms[i].column)
		}
		return i < 0
	})
}
