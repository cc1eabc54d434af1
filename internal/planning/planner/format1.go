package planner

import (
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/services/join"
	"github.com/tidemark/tidemark/services/query"
)

// keepFormat1Terms gives a join's condition the SQL that the stored flow has for the same terms, where format 1
// spelled a function out. The join's stored rows hold intermediate values of that SQL, and fit no other.
// What cannot be read or printed matches nothing, and so counts as an edit.
func (c *cutter) keepFormat1Terms(ctx context.Context, terms []sqltree.Node) {
	if c.format1Terms == nil && c.previous != nil {
		c.format1Terms = c.respelledJoinTerms(ctx)
	}
	if len(c.format1Terms) == 0 {
		return
	}
	for i, term := range terms {
		if text, err := c.print(ctx, dialect.Unguarded(term)); err == nil && c.format1Terms[text] != nil {
			terms[i] = c.format1Terms[text].Clone()
		}
	}
}

// respelledJoinTerms has the terms of the stored joins that are spelled otherwise today, by today's text.
func (c *cutter) respelledJoinTerms(ctx context.Context) map[string]sqltree.Node {
	respelled := map[string]sqltree.Node{}
	for _, node := range c.previous.Nodes {
		for _, stored := range c.storedJoinTerms(ctx, node) {
			converted := dialect.FromFormat1(stored)
			if sqltree.Same(converted, stored) {
				continue
			}
			if today, err := c.print(ctx, converted); err == nil && respelled[today] == nil {
				respelled[today] = stored
			}
		}
	}
	return respelled
}

// storedJoinTerms is the conjuncts of a stored join as they were before [joining.overSides], or nil for another node.
func (c *cutter) storedJoinTerms(ctx context.Context, node *plan.Node) []sqltree.Node {
	var settings join.Settings
	if node.Operator != join.Streams || node.GetSettings(&settings) != nil {
		return nil
	}
	condition, _ := sqltree.ParseExpression(ctx, c.Env.DB, settings.On)
	columns := map[[2]string]sqltree.Node{}
	condition.EachReference(join.Aliases[:], func(reference sqltree.Node, path []string) {
		key := [2]string(path)
		if columns[key] == nil {
			columns[key] = c.storedColumn(ctx, c.previous.Node(node.From[slices.Index(join.Aliases[:], path[0])]), path[1])
		}
		if columns[key] != nil {
			reference.Become(columns[key].Named(reference.Alias()))
		}
	})
	return sqltree.Conjuncts(condition)
}

// storedColumn is the expression of a column that a stored select gives, or nil. The selects that split
// rows into partitions only pass it on, without an alias.
func (c *cutter) storedColumn(ctx context.Context, node *plan.Node, name string) sqltree.Node {
	var settings query.Settings
	if node.Operator != query.Select || node.GetSettings(&settings) != nil {
		return nil
	}
	selection, _ := sqltree.Parse(ctx, c.Env.DB, settings.SQL)
	// Selects that were merged are common table expressions, in the order in which they run.
	var items []sqltree.Node
	for _, merged := range selection.Child("cte_map").List("map") {
		items = append(items, merged.Child("value").Child("query_node").List("select_list")...)
	}
	for _, item := range slices.Backward(append(items, selection.List("select_list")...)) {
		if item.Alias() == name {
			return item
		}
	}
	return c.storedColumn(ctx, c.previous.Node(node.From[0]), name)
}
