package logical

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// Lower gives the plan of a query. tables describes those that it reads, by their names in lower case.
// The plan shares the query's expressions, and rules change those in place.
func Lower(query sqltree.Node, tables map[string]Properties, functions *sqltree.Functions) Node {
	return lowering{tables: tables, functions: functions}.query(query)
}

type lowering struct {
	tables    map[string]Properties
	functions *sqltree.Functions
	// ctes has those in scope, innermost last.
	ctes []*CTE
}

// add completes a node with the subqueries of its expressions.
func (l lowering) add(n Node, expressions ...Expr) Node {
	base := n.base()
	for _, expression := range expressions {
		for _, found := range expression.FindHere(func(n sqltree.Node) bool { return sqltree.IsQuery(n) || sqltree.IsTable(n) }) {
			lower := l.query
			if sqltree.IsTable(found) {
				lower = l.table
			}
			base.Subqueries = append(base.Subqueries, lower(found))
		}
	}
	base.Stream = readsStream(n)
	return n
}

func (l lowering) query(query sqltree.Node) (n Node) {
	var own []*CTE
	l.ctes = slices.Clip(l.ctes)
	for _, entry := range query.Child("cte_map").List("map") {
		cte := &CTE{Name: entry.Text("key"), Query: l.query(entry.Child("value").Child("query_node")), syntax: entry.Child("value")}
		own, l.ctes = append(own, cte), append(l.ctes, cte)
	}
	switch query.Text("type") {
	case "SELECT_NODE":
		n = l.selection(query)
	case "SET_OPERATION_NODE":
		operation, byName := strings.CutSuffix(query.Text("setop_type"), "_BY_NAME")
		union := &Union{Operation: strings.ToLower(operation), All: query.Bool("setop_all"), ByName: byName}
		for _, side := range query.List("children") {
			union.Sides = append(union.Sides, l.query(side))
		}
		n = l.add(union)
	default:
		bare := maps.Clone(query)
		bare["cte_map"], bare["modifiers"] = sqltree.Node{"map": []any{}}, []any{}
		n = l.add(&Opaque{syntax: bare}, bare.Body())
	}
	for _, modifier := range query.List("modifiers") {
		switch rank, isRank := n.(*Rank); {
		case modifier.Text("type") == "DISTINCT_MODIFIER":
			n = &Distinct{Input: n, On: modifier.List("distinct_on_targets")}
		case modifier.Text("type") == "ORDER_MODIFIER":
			n = &Rank{Input: n, Order: modifier.List("orders")}
		case isRank && rank.Limit == nil:
			rank.Limit = modifier
		default:
			n = &Rank{Input: n, Limit: modifier}
		}
		l.add(n, modifier)
	}
	if own == nil {
		return n
	}
	return l.add(&With{CTEs: own, Body: n})
}

func (l lowering) selection(query sqltree.Node) Node {
	n := l.table(query.Child("from_table"))
	filter := func(condition Expr) {
		if condition != nil {
			n = l.add(&Filter{Input: n, Condition: condition}, condition)
		}
	}
	if options := query.Child("sample"); options != nil {
		n = l.add(&Sample{Input: n, options: options, ofQuery: true})
	}
	filter(query.Child("where_clause"))

	items, having, qualify := query.List("select_list"), query.Child("having"), query.Child("qualify")
	results := sqltree.Node{"having": having, "modifiers": query["modifiers"], "qualify": qualify, "select": query["select_list"]}
	aggregate := &Aggregate{
		Input: n, Keys: query.List("group_expressions"), Calls: results.FindHere(l.functions.IsAggregate),
		byAll: query.Text("aggregate_handling") == "FORCE_AGGREGATES", results: results,
	}
	aggregate.sets, _ = query["group_sets"].([]any)
	if aggregate.byAll {
		aggregate.Keys = slices.DeleteFunc(slices.Clone(items), func(item Expr) bool {
			return item.FindHere(l.functions.IsAggregate) != nil || sqltree.IsConstant(item)
		})
	}
	if len(aggregate.Keys)+len(aggregate.Calls) > 0 || aggregate.byAll || having != nil || len(aggregate.sets) > 0 {
		aggregate.Window = streamWindow(From(n))
		n = l.add(aggregate, query.List("group_expressions")...)
	}
	filter(having)
	if calls := results.FindHere(sqltree.IsWindowCall); calls != nil || qualify != nil {
		n = l.add(&Over{Input: n, Calls: calls})
	}
	filter(qualify)
	return l.add(&Project{Input: n, Items: items}, items...)
}

// streamWindow recognises the FROM clause that the dialect makes for a window over a stream: a subquery
// whose last item is a cast of a call of [dialect.StreamWindow].
func streamWindow(from Node) *Window {
	derived, ok := from.(*Derived)
	if !ok {
		return nil
	}
	project, ok := derived.Input.(*Project)
	if !ok {
		return nil
	}
	item := project.Items[len(project.Items)-1]
	if item.Child("child").Function() != dialect.StreamWindow {
		return nil
	}
	arguments := item.Child("child").Arguments()
	length := func(i int) int64 {
		micros, _ := strconv.ParseInt(arguments[i].Literal(), 10, 64)
		return micros
	}
	w := &Window{Column: sqltree.ColumnReference(derived.Alias, item.Alias()), Item: item, Time: arguments[0]}
	if length(2) == 0 {
		w.Gap = length(1)
	} else {
		w.Size, w.Slide, w.Offset = length(1), length(2), length(3)
	}
	return w
}

func (l lowering) table(from sqltree.Node) (n Node) {
	switch from.Text("type") {
	case "BASE_TABLE":
		scan := &Scan{Table: from.Table(), Alias: from.Alias(), Source: l.tables[strings.ToLower(from.Table())], syntax: from}
		for _, cte := range l.ctes {
			if strings.EqualFold(cte.Name, scan.Table) {
				scan.CTE, scan.Source = cte, Properties{}
			}
		}
		n = l.add(scan)
	case "SUBQUERY":
		n = l.add(&Derived{Input: l.query(from.Child("subquery").Child("node")), Alias: from.Alias(), syntax: from})
	case "JOIN":
		join := &Join{
			Sides: [2]Node{l.table(from.Child("left")), l.table(from.Child("right"))}, On: from.Child("condition"),
			Kind: JoinKind(strings.ToLower(from.Text("join_type"))), Method: strings.ToLower(from.Text("ref_type")), syntax: from,
		}
		if join.Kind == "outer" {
			join.Kind = Full
		}
		n = l.add(join, join.On)
	default:
		n = l.add(&Opaque{syntax: from}, from)
	}
	if options := from.Child("sample"); options != nil {
		return l.add(&Sample{Input: n, options: options})
	}
	return n
}
