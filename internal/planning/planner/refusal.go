package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// overStoredRows is the one way out that gives any select's rows. Marks are none: SQL runs over each
// mark alone, so a lag, a rank or a join would silently miss the rows of the others.
const overStoredRows = `To run it once, over the messages that are stored now, load them with bounded="true" (a folder: without watch)`

// construct is a part of a select that cannot run on a stream.
type construct struct {
	// name is as a user would say it.
	name string
	// instead, if set, is a way to the same rows on a stream.
	instead string
}

// refusal is the error for a construct over the stream of that name.
func (c construct) refusal(stream string) error {
	instead := ""
	if c.instead != "" {
		instead = c.instead + ". "
	}
	return fmt.Errorf("%s cannot run on the stream %s: it needs all of the rows, and those never end. %s%s", c.name, stream, instead, overStoredRows)
}

var anyOtherConstruct = construct{name: "this select", instead: "Over a stream, SQL can filter, compute, group, union all, and join a bounded table or, within a time bound, a stream"}

// findConstruct names the first part of a query, from the inside out, that needs all of a stream.
// streams has the names of the unbounded tables, in lower case.
func findConstruct(query sqltree.Node, streams map[string]bool) (found construct, ok bool) {
	streams = maps.Clone(streams)
	for _, cte := range query.Child("cte_map").List("map") {
		body := cte.Child("value").Child("query_node")
		if found, ok := findConstruct(body, streams); ok {
			return found, true
		}
		streams[strings.ToLower(cte.Text("key"))] = readsStream(body, streams)
	}
	body := bodyOf(query)
	if delete(body, "cte_map"); !readsStream(body, streams) {
		return found, false
	}
	body.Walk(func(n sqltree.Node) bool {
		if !ok && sqltree.IsQuery(n) {
			found, ok = findConstruct(n, streams)
		} else if !ok && n.Text("type") == "JOIN" && readsStream(n, streams) {
			found, ok = joinConstruct(n, streams)
		}
		return !ok && !sqltree.IsQuery(n)
	})
	if ok {
		return found, true
	}
	return ownConstruct(query, streams)
}

// ownConstruct looks at the clauses of a query that reads a stream, but not into its subqueries.
func ownConstruct(query sqltree.Node, streams map[string]bool) (construct, bool) {
	expressions := sqltree.Node{"select": query["select_list"], "where": query["where_clause"], "having": query["having"], "qualify": query["qualify"]}
	var over sqltree.Node
	containsHere(expressions, func(n sqltree.Node) bool {
		if over == nil && n.Text("class") == "WINDOW" {
			over = n
		}
		return false
	})
	has := func(modifier string) bool {
		return slices.ContainsFunc(query.List("modifiers"), func(m sqltree.Node) bool { return strings.HasPrefix(m.Text("type"), modifier) })
	}
	sets, _ := query["group_sets"].([]any)
	switch operation := strings.ToLower(query.Text("setop_type")); {
	case query.Text("type") == "RECURSIVE_CTE_NODE":
		return construct{name: "a recursive query"}, true
	case operation == "except" || operation == "intersect":
		return construct{name: operation}, true
	case isUnion(query) && !query.Bool("setop_all"):
		return construct{"union", "A union all, and then " + deduplicated}, true
	case over != nil:
		return construct{name: "the window function " + over.Text("function_name") + "(…) over (…)"}, true
	case readsStream(expressions, streams):
		return construct{name: "a subquery"}, true
	case len(sets) > 1:
		return construct{"rollup, cube or grouping sets", "A select with a plain group by for each set gives the same groups"}, true
	case containsHere(bodyOf(query), func(n sqltree.Node) bool { return n.Child("sample") != nil }) || query.Child("sample") != nil:
		return construct{name: "tablesample"}, true
	case has("ORDER") && has("LIMIT"):
		return construct{name: "a top list, order by … limit,"}, true
	case has("LIMIT"):
		return construct{name: "limit"}, true
	case slices.ContainsFunc(query.List("modifiers"), func(m sqltree.Node) bool { return len(m.List("distinct_on_targets")) > 0 }):
		return construct{name: "distinct on"}, true
	case has("DISTINCT"):
		return construct{"select distinct", "Leaving it out, and then " + deduplicated}, true
	case has("ORDER"):
		return construct{"order by", "Without it the select gives the same rows, as they arrive"}, true
	}
	return construct{}, false
}

const deduplicated = "run … as Deduplicate.`` where by=\"…\" with all of the columns, gives the same rows"

func joinConstruct(join sqltree.Node, streams map[string]bool) (construct, bool) {
	left, right := readsStream(join.Child("left"), streams), readsStream(join.Child("right"), streams)
	kind := strings.ToLower(join.Text("join_type"))
	switch method := join.Text("ref_type"); {
	case method == "POSITIONAL", method == "ASOF" && right:
		return construct{name: strings.ToLower(method) + " join"}, true
	case readsStream(join.Child("condition"), streams), left && right && join.Child("condition").Contains(sqltree.IsQuery):
		return construct{name: "a subquery in a join's on"}, true
	case kind == "full" || kind == "outer":
		return construct{name: "a full join"}, true
	case (kind == "semi" || kind == "anti") && right:
		return construct{name: kind + " join"}, true
	case kind == "left" && !left || kind == "right" && !right:
		return construct{name: "a " + kind + " join that keeps the unmatched rows of a bounded table"}, true
	}
	return construct{}, false
}
