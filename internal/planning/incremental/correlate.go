package incremental

import (
	"slices"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// correlation is a subquery as a table of its own, which has its rows for all rows of the query around it at once.
type correlation struct {
	alias string
	want  demand
	// anyCondition lets on have more than equalities.
	anyCondition bool

	// A right row belongs to the left rows with which it meets on.
	left, right source
	on          []expr
	// by names the right columns that on reads, and values reads the subquery's own.
	by     []string
	values []expr
	// isSingle says that a left row has at most one right row, and isTotal exactly one.
	isSingle, isTotal bool
	// otherwise is set for an aggregate without keys, to its values for no rows. found is true in every right row.
	otherwise []expr
	found     expr
}

// correlate plans a subquery of a source. above has all other expressions that read the source.
func (p *planner) correlate(s source, query sqltree.Node, c correlation, above []expr) *correlation {
	c.left = s
	var r rows
	if reads(query, s.aliases()) {
		r = p.decorrelate(&c, query, above)
	} else {
		n := p.lower(query.Clone())
		_, c.isTotal = logical.OneRow(n)
		r = p.query(n, c.want)
	}
	c.right = p.derived(r, c.alias)
	if c.want.columns == nil {
		c.values = references(c.alias, p.columnsOf(query)...)
	}
	_, c.isSingle = p.properties(c.right, append(references(c.alias, c.by...), filler())...).UniqueKey()
	return &c
}

// decorrelate has a subquery give, beside each row, the values that tie it to the query around it.
func (p *planner) decorrelate(c *correlation, query sqltree.Node, above []expr) rows {
	b, outer := p.blockOf(p.lower(query.Clone())), c.left.aliases()
	isOuter := func(e expr) bool { return reads(e, outer) }
	for _, e := range b.above() {
		for _, call := range e.FindHere(p.functions.IsAggregate) {
			need(!isOuter(call) || reads(call, logical.Aliases(b.from))) // or it aggregates the rows of the query around
		}
	}
	isTotal := b.aggregate != nil && len(b.aggregate.Keys) == 0 && !b.aggregate.HasSets()
	isPlain := b.aggregate == nil && b.limit < 0 && b.distinctOn == nil && !b.distinct && !slices.ContainsFunc(b.above(), hasWindows)
	need(!isTotal || b.having == nil && b.limit != 0 && b.offset == 0 && !slices.ContainsFunc(b.above(), hasWindows))

	ties := take(&b.where, isOuter)
	elsewhere := append(b.above(), logical.Syntax(b.from))
	if b.aggregate != nil {
		elsewhere = append(elsewhere, b.aggregate.Keys...)
	}
	isAwkward := func(term expr) bool {
		_, isKey := keyIn(term, [2][]string{outer, logical.Aliases(b.from)})
		return !p.isMovable(term) || !isKey && (!isPlain || !c.anyCondition)
	}
	if slices.ContainsFunc(elsewhere, isOuter) || slices.ContainsFunc(ties, isAwkward) {
		b = p.overDomain(c, query, above)
	} else {
		p.tie(c, b, ties)
	}
	if isTotal {
		c.otherwise = p.overNoRows(query, b)
		b.shown = append(b.shown, b.addItem(sqltree.Constant("BOOLEAN", "true"), "found").Alias())
		c.found = sqltree.ColumnReference(c.alias, b.shown[len(b.shown)-1])
	}
	return p.block(b, c.want)
}

func hasWindows(e expr) bool { return e.FindHere(sqltree.IsWindowCall) != nil }

func (b *block) addItem(e expr, name string) expr {
	item := e.Named(b.list.Reserve(name))
	b.list.Items = append(b.list.Items, item)
	return item
}

// give has a block worked out for each value of an expression, and returns how the query around reads that.
func (c *correlation) give(b *block, e expr) expr {
	i := slices.IndexFunc(b.by, func(item expr) bool { return sqltree.Same(item, e) })
	if i < 0 {
		name := e.ColumnName()
		if name == "" {
			name = "key"
		}
		i, b.by = len(b.by), append(b.by, b.addItem(e, name))
		b.shown, c.by = append(b.shown, b.by[i].Alias()), append(c.by, b.by[i].Alias())
	}
	return sqltree.ColumnReference(c.alias, b.by[i].Alias())
}

// tie moves the terms of a subquery's WHERE that read the query around it into the join.
func (p *planner) tie(c *correlation, b *block, terms []expr) {
	outer, inner := c.left.aliases(), logical.Aliases(b.from)
	for _, term := range terms {
		parts := referencesTo(term, inner...)
		if operands, isKey := keyIn(term, [2][]string{outer, inner}); isKey {
			// Two values that differ may be equal in the type in which they are compared, and are then one group.
			cast, _, _ := p.alike(&joining{sides: [2]source{c.left, {from: b.from}}}, [2]expr{operands[0].Clone(), operands[1].Clone()})
			operands[1].Become(cast[1])
			parts = operands[1:]
		}
		for _, part := range parts {
			part.Become(c.give(b, part))
		}
		c.on = append(c.on, term)
	}
}

// overDomain is for a subquery that reads the query around it in any other way. The distinct values
// that it reads become one more table in its FROM clause.
func (p *planner) overDomain(c *correlation, query sqltree.Node, above []expr) *block {
	var list logical.Projection
	alias, domain := p.alias("outer"), p.alias("domain")
	keep(append(slices.Clip(above), query), c.left, &list, alias)
	outer := p.table("outer", c.left, &list)
	c.left = scan(outer, alias)

	query = query.Clone()
	var read []string
	query.EachReference([]string{alias}, func(reference expr, path []string) {
		read = appendNew(read, path[1])
		reference.ReadColumn(append([]string{domain}, path[1:]...)...)
	})
	b := p.blockOf(p.lower(query))
	values := logical.From(p.lower(logical.Tree(scan(p.distinct(outer, read), domain).selecting(filler()))))
	b.from = logical.NewJoin(values, b.from, logical.Inner, "", nil)
	for _, name := range read {
		c.on = append(c.on, sqltree.Compare("NOT_DISTINCT_FROM", sqltree.ColumnReference(alias, name), c.give(b, sqltree.ColumnReference(domain, name))))
	}
	return b
}

// overNoRows spells the items of an aggregate without keys for no rows. b is the query's block, which can stand alone.
func (p *planner) overNoRows(query sqltree.Node, b *block) []expr {
	items := p.blockOf(p.lower(query.Clone())).list.Items
	none := source{from: b.from, where: []expr{sqltree.Constant("BOOLEAN", "false")}}
	for i, item := range items {
		need(!p.readsStream(item))
		standing := b.list.Items[i].FindHere(p.functions.IsAggregate)
		for n, call := range item.FindHere(p.functions.IsAggregate) {
			value, ok := p.evaluate(p.tree(none.selecting(standing[n])))
			need(ok)
			text := "null"
			if value.Valid {
				text = operator.Literal(value.String)
			}
			replace(call, p.sql("cast("+text+" as "+string(p.typesOf(none, standing[n])[0])+")"))
		}
	}
	return items
}

// single makes one row of those that a scalar subquery has for a left row, and returns its value. That fails if there were several.
func (p *planner) single(c *correlation) expr {
	var list logical.Projection
	list.Items = append(references(c.alias, c.by...), c.values[0].Named(c.values[0].ColumnName()))
	for _, item := range list.Items {
		list.Reserve(item.Alias())
	}
	value, count := list.Items[len(c.by)].Alias(), list.Reserve("count")
	t := p.table("rows", c.right, &list)
	schema := append(t.columns(append(slices.Clip(c.by), value)...), operator.Column{Name: count, Type: operator.BigInt})
	c.right = scan(p.add(p.graph.Operator(Operator{
		Role: "single", Settings: changing.Aggregate{Keys: c.by, Calls: []changing.Call{{Function: changing.Pick, Of: value}, {Function: changing.Count}}},
		Inputs: []Table{t}, Output: logical.Keyed(schema, logical.Retracts, &c.by),
		Cost: Cost{Does: "the one row of a subquery", Holds: "its rows"},
	})), c.alias)
	return p.sql("case when $1 > 1 then error('a subquery that stands for a value has given more than one row; aggregate it, or give it a limit') else $2 end",
		references(c.alias, count, value)...)
}
