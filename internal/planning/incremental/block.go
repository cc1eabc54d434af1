package incremental

import (
	"fmt"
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

// block is the clauses of one SELECT. None of its expressions reads an item by its name.
type block struct {
	from                   logical.Node
	where, having, qualify []expr
	aggregate              *logical.Aggregate
	// list has the select's own items, which are shown, and then those that only the clauses below name.
	list  logical.Projection
	shown []string
	// by has the items for each of whose values the select is worked out on its own, as a correlated subquery is.
	by []expr

	// limited names the items whose limits, in the query around, no row passes any more.
	limited []string

	distinct   bool
	distinctOn []string
	order      []changing.Sort
	// limit is -1 if there is none.
	limit, offset int64
}

func (p *planner) blockOf(n logical.Node) *block {
	b := &block{limit: -1}
	rank, _ := n.(*logical.Rank)
	if rank != nil {
		n = rank.Input
	}
	distinct, _ := n.(*logical.Distinct)
	if distinct != nil {
		n = distinct.Input
	}
	project, isSelect := n.(*logical.Project)
	need(isSelect && !slices.ContainsFunc(project.Items, sqltree.IsStar))
	for i, item := range project.Items {
		inlineAliases(item, project.Items[:i])
		b.list.Items = append(b.list.Items, item.Named(b.list.Reserve(item.Alias())))
	}
	b.shown, b.from = namesOf(b.list.Items), logical.From(project)
	for n = project.Input; n != b.from; n = *logical.Inputs(n)[0] {
		p.takeClause(b, n)
	}
	if distinct != nil {
		b.distinct = len(distinct.On) == 0
		for _, target := range distinct.On {
			b.distinctOn = append(b.distinctOn, b.column(target))
		}
	}
	if rank != nil {
		for _, term := range rank.Order {
			b.order = append(b.order, changing.Sort{Column: b.column(term.Child("expression")), Order: orderOf(term)})
		}
		if rank.Limit != nil {
			need(rank.Limit.Text("limit_type") != "PERCENTAGE" && rank.Limit.Child("limit") != nil)
			b.limit, b.offset = p.count(rank.Limit.Child("limit")), max(p.count(rank.Limit.Child("offset")), 0)
			need(b.limit >= 0 || b.offset == 0)
		}
	}
	return b
}

func (p *planner) takeClause(b *block, n logical.Node) {
	switch n := n.(type) {
	case *logical.Filter:
		terms := &b.where
		switch n.Input.(type) {
		case *logical.Aggregate:
			terms = &b.having
		case *logical.Over:
			terms = &b.qualify
		}
		inlineAliases(n.Condition, b.list.Items)
		*terms = append(*terms, conjuncts(n.Condition)...)
	case *logical.Aggregate:
		for _, key := range n.Keys {
			inlineAliases(key, b.list.Items)
		}
		b.aggregate = n
	case *logical.Sample:
		b.where = append(b.where, p.sampled(n))
	}
}

// sampled is the condition that a row is in a sample. Like any other, it is worked out once for each row.
func (p *planner) sampled(n *logical.Sample) expr {
	percent, ok := n.Percent()
	need(ok)
	return p.sql("random() * 100 < " + percent)
}

func orderOf(term expr) packed.Order {
	return packed.Order{Descending: term.Text("type") == "DESCENDING", NullsFirst: strings.HasSuffix(term.Text("null_order"), "FIRST")}
}

// count works out a limit or an offset. It is -1 for NULL, which is how LIMIT ALL is read.
func (p *planner) count(e expr) int64 {
	if e == nil {
		return 0
	}
	text, isConstant := p.constant(p.sql("cast($1 as bigint)", e))
	if isConstant && !text.Valid {
		return -1
	}
	n, err := strconv.ParseInt(text.String, 10, 64)
	need(err == nil && n >= 0)
	return min(n, math.MaxInt64/2)
}

// column is the item that a term of ORDER BY or DISTINCT ON stands for, which it adds if need be.
func (b *block) column(e expr) string {
	if path := e.Path(); len(path) == 1 {
		if i := slices.IndexFunc(b.shown, func(name string) bool { return strings.EqualFold(name, path[0]) }); i >= 0 {
			return b.shown[i]
		}
	}
	readsMore, before := e.Contains(func(n sqltree.Node) bool { return len(n.Path()) > 1 }), len(b.list.Items)
	inlineAliases(e, b.list.Items[:len(b.shown)])
	name := b.list.Add(e, "order")
	need(!b.distinct || !readsMore || len(b.list.Items) == before) // of the rows that are the same, DuckDB would take any one's
	return name
}

// above is the expressions that come after the aggregate.
func (b *block) above() []expr { return slices.Concat(b.having, b.qualify, b.list.Items) }

// prune drops the items that nothing reads, so that no operator keeps their columns.
func (b *block) prune(want demand) {
	if want.columns == nil || b.distinct {
		return
	}
	needed := slices.Concat(want.columns, b.distinctOn, namesOf(b.by))
	for _, term := range b.order {
		needed = append(needed, term.Column)
	}
	b.list.Items = slices.DeleteFunc(b.list.Items, func(item expr) bool {
		_, isLimited := want.limits[item.Alias()]
		return !isLimited && !sqltree.HasName(needed, item.Alias()) && item.FindHere(sqltree.IsUnnest) == nil
	})
	b.shown = slices.DeleteFunc(b.shown, func(name string) bool { return !slices.Contains(namesOf(b.list.Items), name) })
	if len(b.shown) == 0 {
		b.shown = []string{b.list.Add(filler(), "row")}
	}
}

// block plans the clauses in the order in which SQL applies them.
func (p *planner) block(b *block, want demand) rows {
	b.prune(want)
	above := b.above()
	if b.aggregate != nil {
		above = append(above, b.aggregate.Keys...)
	}
	isOrderRead := slices.ContainsFunc(above, func(e expr) bool {
		return e.Contains(func(n sqltree.Node) bool {
			return sqltree.IsWindowCall(n) || p.functions.IsAggregate(n) && goesByOrder(n)
		})
	})
	inherits := b.order == nil && b.aggregate == nil && !b.distinct && (want.ordered || b.limit >= 0 || b.distinctOn != nil)
	from := p.from(b.from, b.where, above, isOrderRead || inherits)
	if b.aggregate != nil {
		from = p.aggregate(b, from)
		from = p.filter(from, b.having, slices.Concat(b.qualify, b.list.Items))
		b.having = nil
	}
	from, ranks := p.windows(b, from, want)
	from = p.subqueries(p.filter(from, b.qualify, b.list.Items), b.list.Items, nil)
	if inherits {
		for _, term := range from.order {
			b.order = append(b.order, changing.Sort{Column: b.list.Add(term.by, "order"), Order: term.Order})
		}
	}
	r := p.finish(b, rows{node: from.selecting(b.list.Items...)}, want)
	r.ranks, r.limited = ranks, b.limited
	return r
}

// finish applies what follows the select list.
func (p *planner) finish(b *block, r rows, want demand) rows {
	all, alias := namesOf(b.list.Items), p.alias("result")
	if !want.ordered && b.limit < 0 && b.distinctOn == nil {
		b.order = nil
	}
	if b.distinct {
		r = selectAll(p.distinct(p.materialize("rows", r), all), all, p.alias("distinct"))
	}
	kept := slices.Clone(b.shown)
	for _, term := range b.order {
		if want.ordered || b.distinctOn != nil {
			kept = appendNew(kept, term.Column)
		}
	}
	if b.distinctOn != nil {
		top := changing.Top{Partition: append(namesOf(b.by), b.distinctOn...), Order: b.order, Kept: kept, Function: rowNumber, Last: 1}
		r = selectAll(p.top(p.materialize("rows", r), top, ""), kept, p.alias("first"))
	}
	if b.limit >= 0 {
		top := changing.Top{Partition: namesOf(b.by), Order: b.order, Kept: kept, Function: rowNumber, Offset: b.offset, Last: b.offset + b.limit}
		r = selectAll(p.top(p.materialize("rows", r), top, ""), kept, p.alias("top"))
	}
	project := r.node.(*logical.Project)
	if b.order == nil || !want.ordered {
		project.Items = slices.DeleteFunc(slices.Clone(project.Items), func(item expr) bool { return !slices.Contains(b.shown, item.Alias()) })
		return r
	}
	schema, items := p.describe(p.tree(project)), references(alias, b.shown...)
	for i, term := range b.order {
		column, _ := schema.Find(term.Column)
		need(packed.Sortable(column.Type))
		items = append(items, sqltree.ColumnReference(alias, term.Column).Named(orderColumn(i)))
		r.order = append(r.order, changing.Sort{Column: orderColumn(i), Order: term.Order})
	}
	r.node = source{from: logical.Subquery(project, alias)}.selecting(items...)
	return r
}

func orderColumn(place int) string { return fmt.Sprint(operator.HiddenPrefix, "order_", place) }

// selectAll reads some columns of a table.
func selectAll(t Table, names []string, alias string) rows {
	return rows{node: scan(t, alias).selecting(references(alias, names...)...)}
}

// conjuncts lists what a condition joins with AND. What each branch of an OR demands is one of them, as it may be a join's key.
func conjuncts(condition expr) (terms []expr) {
	for _, term := range sqltree.Conjuncts(condition) {
		if term.Text("type") == "CONJUNCTION_OR" {
			terms = append(terms, commonEqualities(term)...)
		}
		if term.Literal() != "true" {
			terms = append(terms, term)
		}
	}
	return terms
}

func commonEqualities(or expr) (common []expr) {
	for i, branch := range or.List("children") {
		own := conjuncts(branch)
		if i == 0 {
			common = own
		}
		common = slices.DeleteFunc(common, func(term expr) bool {
			comparison, _ := term.Comparison()
			return comparison != "EQUAL" || term.Contains(sqltree.IsQuery) || term.Contains(sqltree.IsCall) ||
				!slices.ContainsFunc(own, func(other expr) bool { return sqltree.Same(term, other) })
		})
	}
	return common
}
