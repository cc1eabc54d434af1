package logical

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// Tree gives a plan back as a parse tree, which is the caller's to change.
func Tree(root Node) sqltree.Node { return raising{}.query(root).Clone() }

// CarryingTree is [Tree] for a plan that goes [RowByRow]. After its own columns, each row has the
// hidden ones with those names of the stream's row that it came from.
func CarryingTree(root Node, hidden []string) sqltree.Node {
	return raising{hidden}.query(root).Clone()
}

// Aliases lists the names by which a FROM clause offers its tables.
func Aliases(from Node) []string { return sqltree.Aliases(raising{}.table(from)) }

// EachReference visits the columns that a SELECT reads of the tables with those aliases. visit may change them.
// The order is fixed, since stored columns are named by it.
func EachReference(project *Project, aliases []string, visit func(reference Expr, path []string)) {
	raising{}.query(project).Body().EachReference(aliases, visit)
}

// Reorders says whether DuckDB may give the rows of a plan out of order.
func Reorders(root Node) bool {
	return raising{}.query(root).Contains(func(n sqltree.Node) bool {
		// A long IN list is run as a join.
		isLongList := strings.HasSuffix(n.Text("type"), "_IN") && len(n.List("children")) > 5
		return n.Text("type") == "JOIN" || n.Text("class") == "SUBQUERY" || n.Text("type") == "SET_OPERATION_NODE" || isLongList
	})
}

// raising is the inverse of lowering. Its trees share the nodes' expressions.
type raising struct{ carried []string }

func (r raising) query(n Node) (query sqltree.Node) {
	switch n := n.(type) {
	case *With:
		query = r.query(n.Body)
		r.define(query, n.CTEs)
	case *Rank:
		query = r.query(n.Input)
		if n.Order != nil {
			query.Append("modifiers", sqltree.Node{"type": "ORDER_MODIFIER", "orders": sqltree.List(n.Order)})
		}
		if n.Limit != nil {
			query.Append("modifiers", n.Limit)
		}
	case *Distinct:
		query = r.query(n.Input)
		query.Append("modifiers", sqltree.Node{"type": "DISTINCT_MODIFIER", "distinct_on_targets": sqltree.List(n.On)})
	case *Union:
		operation := strings.ToUpper(n.Operation)
		if n.ByName {
			operation += "_BY_NAME"
		}
		query = sqltree.Node{"type": "SET_OPERATION_NODE", "setop_type": operation, "setop_all": n.All, "cte_map": sqltree.Node{"map": []any{}}}
		for _, side := range n.Sides {
			query.Append("children", r.query(side))
		}
	case *Project:
		query = sqltree.Node{
			"type": "SELECT_NODE", "select_list": sqltree.List(n.Items), "aggregate_handling": "STANDARD_HANDLING", "cte_map": sqltree.Node{"map": []any{}},
		}
		r.clauses(query, n.Input)
		if r.carried != nil && n.Stream {
			passOn(query, streamIn(From(n)), r.carried...)
		}
	case *Opaque:
		query = maps.Clone(n.syntax)
	}
	return query
}

// clauses fills a SELECT in with the nodes beneath its Project.
func (r raising) clauses(query sqltree.Node, n Node) {
	if isTable(n) {
		query["from_table"] = r.table(n)
		return
	}
	switch n := n.(type) {
	case *Filter:
		key := "where_clause"
		switch n.Input.(type) {
		case *Aggregate:
			key = "having"
		case *Over:
			key = "qualify"
		}
		query[key] = n.Condition
	case *Aggregate:
		if n.byAll {
			query["aggregate_handling"] = "FORCE_AGGREGATES"
		} else {
			query["group_expressions"], query["group_sets"] = sqltree.List(n.Keys), n.sets
		}
	case *Sample:
		query["sample"] = n.options
	}
	r.clauses(query, *Inputs(n)[0])
}

func (r raising) table(n Node) (from sqltree.Node) {
	switch n := n.(type) {
	case *Scan:
		from = sqltree.Node{"type": "BASE_TABLE"}
		maps.Copy(from, n.syntax)
		from["alias"] = n.Alias
		if !strings.EqualFold(from.Table(), n.Table) {
			from.ReadTable(n.Table)
		}
	case *Derived:
		from = maps.Clone(n.syntax)
		from["subquery"] = sqltree.Node{"node": r.query(n.Input)}
	case *Join:
		from = maps.Clone(n.syntax)
		from["left"], from["right"], from["condition"] = r.table(n.Sides[0]), r.table(n.Sides[1]), n.On
	case *Sample:
		from = r.table(n.Input)
		from["sample"] = n.options
	case *Opaque:
		from = maps.Clone(n.syntax)
	}
	return from
}

// define gives a query, in front of its own, those common table expressions that it reads, directly or not.
func (r raising) define(query sqltree.Node, ctes []*CTE) {
	read := map[string]bool{}
	noteTables := func(tree sqltree.Node) {
		tree.Walk(func(n sqltree.Node) bool {
			read[strings.ToLower(n.Table())] = true
			return true
		})
	}
	noteTables(query)
	var entries []sqltree.Node
	for _, cte := range slices.Backward(ctes) {
		if read[strings.ToLower(cte.Name)] {
			definition := maps.Clone(cte.syntax)
			definition["query_node"] = r.query(cte.Query)
			noteTables(definition)
			entries = append(entries, sqltree.Node{"key": cte.Name, "value": definition})
		}
	}
	slices.Reverse(entries)
	query["cte_map"] = sqltree.Node{"map": sqltree.List(append(entries, query.Child("cte_map").List("map")...))}
}

// streamIn is the one table of a FROM clause that is a stream.
func streamIn(from Node) Node {
	join, ok := from.(*Join)
	switch {
	case !ok:
		return from
	case PropertiesOf(join.Sides[0]).Stream:
		return streamIn(join.Sides[0])
	}
	return streamIn(join.Sides[1])
}

// passOn adds hidden columns of one of its tables to the end of a SELECT, and keeps them out of each * that would take them.
func passOn(query sqltree.Node, table Node, hidden ...string) {
	own := sqltree.Node{"select_list": query["select_list"], "where_clause": query["where_clause"]}.Clone()
	for _, star := range own.FindHere(sqltree.IsStar) {
		if relation := star.Text("relation_name"); relation == "" || sqltree.HasName(Aliases(table), relation) {
			star.Append("exclude_list", sqltree.List(hidden)...)
		}
	}
	for _, column := range hidden {
		own.Append("select_list", sqltree.ColumnReference(column))
	}
	maps.Copy(query, own)
}
