package incremental

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/changing"
)

// WholeTable is the [Cost.Redoes] of the last resort.
const WholeTable = "the whole table"

// whole is the last resort: a query is run again over all rows of its tables. hasStars says that it may read columns without naming them.
func (p *planner) whole(query sqltree.Node, hasStars bool) rows {
	if query.Contains(func(n sqltree.Node) bool { return n.Function() == dialect.StreamWindow }) {
		must(true, ErrNotFinal)
	}
	if query.Contains(func(n sqltree.Node) bool { return strings.HasPrefix(n.Alias(), dialect.AsOfNow) && p.readsStream(n) }) {
		must(true, errors.New("for system_time as of now() needs a plain inner or left join, whose condition has no subquery, clock or random value, "+
			"in a select without collate; give the join a select of its own"))
	}
	query = p.withShared(query)
	var tables []Table
	var named []string
	query.Walk(func(n sqltree.Node) bool {
		if t, ok := p.streamOf(n); ok && !slices.ContainsFunc(tables, func(other Table) bool { return other.Relation == t.Relation }) {
			tables = append(tables, t)
		}
		named = append(named, n.Path()...)
		return true
	})
	o := Operator{Role: "whole", Query: query, Cost: Cost{Does: "select", Holds: "its tables, and its result", Redoes: WholeTable}}
	var settings changing.Recompute
	for _, t := range tables {
		var list logical.Projection
		from := scan(t, p.alias("table"))
		for _, column := range t.Columns {
			if !strings.HasPrefix(column.Name, operator.HiddenPrefix) && (hasStars || sqltree.HasName(named, column.Name)) {
				addAll(&list, "", references(from.aliases()[0], column.Name)...)
			}
		}
		if len(list.Items) == 0 {
			list.Add(filler(), "row")
		}
		table := changing.Table{Relation: t.Relation, Columns: namesOf(list.Items)}
		for _, term := range from.order {
			table.Order = append(table.Order, changing.Sort{Column: list.Add(term.by, "order"), Order: term.Order})
		}
		o.Inputs, settings.Inputs = append(o.Inputs, p.table("rows", from, &list)), append(settings.Inputs, table)
	}
	schema := p.describe(query)
	if hasStars {
		schema = slices.DeleteFunc(schema, func(c operator.Column) bool { return strings.HasPrefix(c.Name, operator.HiddenPrefix) })
	}
	var order []changing.Sort
	if slices.ContainsFunc(query.List("modifiers"), func(n sqltree.Node) bool { return n.Text("type") == "ORDER_MODIFIER" }) {
		alias := p.alias("sorted")
		items := append(references(alias, schema.Names()...), p.sql("row_number() over ()").Named(orderColumn(0)))
		o.Query = logical.Tree(&logical.Project{Input: logical.Subquery(p.lower(query), alias), Items: items})
		schema, order = append(schema, operator.Column{Name: orderColumn(0), Type: operator.BigInt}), []changing.Sort{{Column: orderColumn(0)}}
	}
	o.Settings, o.Output = settings, logical.Keyed(schema, logical.Retracts, nil)
	r := selectAll(p.add(p.graph.Operator(o)), schema.Names(), p.alias("whole"))
	r.order = order
	return r
}
