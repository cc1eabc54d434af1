package planner

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/query"
)

// orderedAggregates give an answer that depends on the order of their rows.
var orderedAggregates = []string{
	"first", "last", "any_value", "arbitrary", "list", "array_agg", "string_agg", "listagg", "group_concat", "json_group_array", "json_group_object",
}

// eachMark plans a select that runs once for each mark.
func (b *builder) eachMark(ctx context.Context, v *vertex) (err error) {
	s := v.selection
	v.setInputs(func(i int) bool { return v.Inputs[i].Marks != "" })
	v.Output.Timed, v.Output.TimeColumns = false, nil
	s.Mode = query.EachMark
	tree, result := s.tree.Clone(), v.Output.Schema
	if ordered := b.inOrderOfArrival(ctx, v); ordered != nil {
		tree, result = ordered, append(slices.Clip(result), operator.Column{Name: operator.RowColumn})
	}
	s.Order, s.Together = resultOrder(tree, result)
	s.Together = s.Together && !tree.Contains(func(n sqltree.Node) bool { return dependsOnOrder(n, tree) })
	if tree.Contains(isOrderedAggregate) {
		s.Together = orderAggregates(tree, s.Inputs) && s.Together
	}
	// DuckDB takes no subquery in a lambda, and many of Spark's functions are spelled with one.
	tree.Walk(func(n sqltree.Node) bool {
		if n.Text("class") == "LAMBDA" && err == nil {
			err = b.fillPlaceholders(ctx, n, query.Inline(query.NumberColumn), query.Inline("%s"))
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	current := "(select %s from " + query.CurrentTable + ")"
	if err := b.fillPlaceholders(ctx, tree, fmt.Sprintf(current, query.NumberColumn), current); err != nil {
		return err
	}
	s.SQL, err = sqltree.Print(ctx, b.Env.DB, tree)
	return err
}

// inOrderOfArrival is a select that gives rows of its first table, with their order as its last
// column and its last sort key, since joins and sorts forget it. It is nil for any other select.
func (b *builder) inOrderOfArrival(ctx context.Context, v *vertex) sqltree.Node {
	tree, inputs := v.selection.tree.Clone(), slices.Clone(v.selection.Inputs)
	modifiers := tree.List("modifiers")
	sorted := len(modifiers) > 0 && modifiers[0].Text("type") == "ORDER_MODIFIER"
	hasOwnOrder := func(n sqltree.Node) bool {
		return n.Text("type") == "DISTINCT_MODIFIER" || n.Text("function_name") == "unnest" ||
			!sorted && n.Text("class") == "WINDOW" && len(n.List("orders"))+len(n.List("partitions")) > 0
	}
	if tree.Text("type") != "SELECT_NODE" || isGrouped(tree) || tree.Contains(hasOwnOrder) || sorted && modifiers[0].Contains(isStar) {
		return nil
	}
	first := tree.Child("from_table")
	for first.Text("type") == "JOIN" {
		first = first.Child("left")
	}
	input := number(first, inputs)
	if input < 0 {
		return nil
	}
	excludeFromStars(sqltree.Node{"select": tree["select_list"]}, aliasOf(first), operator.RowColumn)
	tree.Append("select_list", sqltree.ColumnReference(operator.RowColumn))
	if sorted {
		modifiers[0].Append("orders", orderOfArrival().List("orders")[0])
	} else {
		tree["modifiers"] = anys(slices.Insert(modifiers, 0, orderOfArrival()))
	}
	// An aggregate, even one that a macro hides, cannot stand beside the new column.
	sql, err := sqltree.Print(ctx, b.Env.DB, tree)
	if err != nil {
		return nil
	}
	tables := []string{operator.Ident(inputs[input].Numbered) + " as (select *, 0 as " + operator.RowColumn + " from (" + v.Inputs[input].Schema.Empty() + "))"}
	for i, in := range inputs {
		tables = append(tables, operator.Ident(in.Relation)+" as ("+v.Inputs[i].Schema.Empty()+")")
	}
	schema, err := b.Env.DB.Describe(ctx, standIns(v, "with "+strings.Join(tables, ", ")+" from ("+sql+")"))
	if err != nil || len(schema) != len(v.Output.Schema)+1 {
		return nil
	}
	v.selection.Inputs = inputs
	return tree
}

// number lets a marked table in a FROM clause have its RowColumn, and says which input it is, or -1.
func number(table sqltree.Node, inputs []query.Input) int {
	i := slices.IndexFunc(inputs, func(in query.Input) bool { return !in.Whole && in.Relation == table.Text("table_name") })
	if i < 0 || table.Child("sample") != nil || len(table.Texts("column_name_alias")) > 0 {
		return -1
	}
	inputs[i].Numbered = inputs[i].Relation + " numbered"
	table.Become(tableReference(inputs[i].Numbered, aliasOf(table)))
	return i
}

func orderOfArrival() sqltree.Node {
	order := sqltree.Node{"type": "ASCENDING", "null_order": "ORDER_DEFAULT", "expression": sqltree.ColumnReference(operator.RowColumn)}
	return sqltree.Node{"type": "ORDER_MODIFIER", "orders": []any{order}}
}

func orderByArrival(aggregate sqltree.Node) { aggregate["order_bys"] = orderOfArrival() }

// resultOrder spells a query's ORDER BY in terms of its result, since a lateral join forgets it.
func resultOrder(tree sqltree.Node, result operator.Schema) (terms []string, ok bool) {
	for _, modifier := range tree.List("modifiers") {
		for _, order := range modifier.List("orders") {
			place := placeInResult(order.Child("expression"), tree, result)
			if place < 0 {
				return nil, false
			}
			term := strconv.Itoa(place + 1)
			if order.Text("type") == "DESCENDING" {
				term += " desc"
			}
			if strings.HasSuffix(order.Text("null_order"), "FIRST") {
				term += " nulls first"
			}
			terms = append(terms, term)
		}
	}
	return terms, len(terms) > 0 || !isUnion(tree)
}

func placeInResult(expression, tree sqltree.Node, result operator.Schema) int {
	if names := expression.Texts("column_names"); len(names) == 1 {
		if place := slices.IndexFunc(result, func(c operator.Column) bool { return strings.EqualFold(c.Name, names[0]) }); place >= 0 {
			return place
		}
	}
	if literal := expression.Child("literal"); literal.Text("kind") == "INTEGER" {
		place, _ := strconv.Atoi(literal.Text("text"))
		return place - 1
	}
	if list := tree.List("select_list"); len(list) == len(result) && !slices.ContainsFunc(list, isStar) {
		return slices.IndexFunc(list, func(item sqltree.Node) bool { return sameExpression(item, expression) })
	}
	return -1
}

func isStar(n sqltree.Node) bool { return n.Text("class") == "STAR" }

// dependsOnOrder says whether a part of a query means something else inside a lateral join,
// where rows come in no order, or cannot stand there.
func dependsOnOrder(n, root sqltree.Node) bool {
	has := func(kind string) bool {
		return slices.ContainsFunc(n.List("modifiers"), func(m sqltree.Node) bool { return strings.HasPrefix(m.Text("type"), kind) })
	}
	switch {
	case sqltree.IsQuery(n) && (has("LIMIT") && !has("ORDER") || has("ORDER") && !isSame(n, root)):
		return true
	case n.Text("class") == "WINDOW":
		return len(n.List("orders")) == 0 && (n.Text("type") != "WINDOW_AGGREGATE" || strings.HasSuffix(n.Text("end"), "ROWS") || isOrderedAggregate(n))
	}
	return n.Child("sample") != nil || n.Text("ref_type") == "POSITIONAL" || len(n.List("distinct_on_targets")) > 0 ||
		n.Text("type") == "PIVOT" || n.Text("type") == "RECURSIVE_CTE_NODE" || n.Text("function_name") == "unnest" ||
		n.Text("type") == "GROUPING_FUNCTION" // it is NULL for a mark without rows
}

func isOrderedAggregate(n sqltree.Node) bool {
	return slices.Contains(orderedAggregates, n.Text("function_name")) && len(n.Child("order_bys").List("orders")) == 0
}

// orderAggregates makes each ordered aggregate follow the order of the rows, if all of them read a
// marked table directly and the query cannot see one more column.
func orderAggregates(tree sqltree.Node, inputs []query.Input) bool {
	unfit := func(n sqltree.Node) bool {
		return isStar(n) || isOrderedAggregate(n) && (n.Bool("distinct") || n.Text("class") != "FUNCTION")
	}
	body := sqltree.Node{"select": tree["select_list"], "having": tree["having"], "modifiers": tree["modifiers"], "ctes": tree["cte_map"], "where": tree["where_clause"]}
	if body.Contains(unfit) || body.Contains(sqltree.IsQuery) || number(tree.Child("from_table"), inputs) < 0 {
		return false
	}
	body.Walk(func(n sqltree.Node) bool {
		if isOrderedAggregate(n) {
			orderByArrival(n)
		}
		return true
	})
	return true
}
