package logical

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A select over marks runs once for each, or for many in one lateral join. Either way it must give what it
// would over a file of one mark's rows, and DuckDB's joins, sorts and aggregates forget the order of those.

// orderedAggregates give an answer that depends on the order of their rows.
var orderedAggregates = []string{
	"first", "last", "any_value", "arbitrary", "list", "array_agg", "string_agg", "listagg", "group_concat", "json_group_array", "json_group_object",
}

// DependsOnOrder says that an aggregate of that name gives an answer that depends on the order of its rows.
func DependsOnOrder(aggregate string) bool { return slices.Contains(orderedAggregates, aggregate) }

// FollowsArrival says that an aggregate of that name does, or picks by that order among rows that tie, and can be given an ORDER BY.
func FollowsArrival(name string) bool {
	return (DependsOnOrder(name) || strings.HasPrefix(name, "arg") || name == "mode") && !slices.Contains(sqltree.AggregateMacros, name)
}

// LacksOrder says that a node calls such an aggregate, and has no ORDER BY.
func LacksOrder(n Expr) bool { return DependsOnOrder(n.Function()) && n.Order() == nil }

// Numbering lets a scan read its table with each row's RowColumn, and says whether it can.
type Numbering func(*Scan) bool

func (number Numbering) of(table Node) bool {
	scan, ok := table.(*Scan)
	return ok && scan.CTE == nil && len(scan.syntax.Texts("column_name_alias")) == 0 && number(scan)
}

// InOrderOfArrival rewrites a select that gives rows of its first table, to have their RowColumn as its
// last column and its last sort key. It gives nil for any other select.
func InOrderOfArrival(root Node, number Numbering) Node {
	project, ok := clause[*Project](root)
	if _, grouped := clause[*Aggregate](root); !ok || grouped {
		return nil
	}
	rank, ranked := clause[*Rank](root)
	sorted := ranked && rank.Order != nil
	sortsItself := func(call Expr) bool { return len(call.List("orders"))+len(call.List("partitions")) > 0 }
	if Has(root, func(*Distinct) bool { return true }) || (raising{}).query(root).Contains(sqltree.IsUnnest) ||
		!sorted && Has(root, func(n *Over) bool { return slices.ContainsFunc(n.Calls, sortsItself) }) ||
		sorted && slices.ContainsFunc(rank.Order, func(term Expr) bool { return term.Contains(sqltree.IsStar) }) {
		return nil
	}
	first := From(project)
	for join, ok := first.(*Join); ok; join, ok = first.(*Join) {
		first = join.Sides[0]
	}
	if !number.of(first) {
		return nil
	}
	list := sqltree.Node{"select_list": sqltree.List(project.Items)}
	passOn(list, first, operator.RowColumn)
	project.Items = list.List("select_list")
	if !ranked {
		rank = &Rank{Input: project}
		if with, ok := root.(*With); ok {
			with.Body = rank
		} else {
			root = rank
		}
	}
	rank.Order = append(rank.Order, sqltree.Ascending(operator.RowColumn))
	return root
}

// OrderAggregates makes each aggregate that [LacksOrder] follow the order of arrival, and says whether none is left.
// It can if all of them read a marked table directly, and no part of the query would see one more column.
func OrderAggregates(root Node, number Numbering) bool {
	query := raising{}.query(root)
	if !query.Contains(LacksOrder) {
		return true
	}
	body := query.Body()
	delete(body, "from_table")
	unfit := func(n Expr) bool {
		return sqltree.IsStar(n) || sqltree.IsQuery(n) || LacksOrder(n) && (n.IsDistinct() || !sqltree.IsCall(n))
	}
	if project, ok := clause[*Project](root); !ok || body.Contains(unfit) || !number.of(From(project)) {
		return false
	}
	for _, call := range body.FindHere(LacksOrder) {
		call.OrderBy(operator.RowColumn)
	}
	return true
}

// LateralOrder says whether a select means the same inside a lateral join, where rows come in no order.
// terms then spells its ORDER BY by the places of the result's columns, to be applied after that join.
func LateralOrder(root Node, result operator.Schema) (terms []string, ok bool) {
	rank, ranked := clause[*Rank](root)
	project, isSelect := clause[*Project](root)
	if ranked {
		for _, order := range rank.Order {
			place := placeInResult(order.Child("expression"), project, result)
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
	union, isUnion := clause[*Union](root)
	needsOrder := !isSelect && isUnion && union.Operation == "union" && terms == nil
	// grouping() is NULL for a mark without rows.
	unfit := func(n Expr) bool { return sqltree.IsUnnest(n) || n.Text("type") == "GROUPING_FUNCTION" }
	return terms, !needsOrder && !Has(root, func(n Node) bool { return differsInLateral(n, rank) }) && !(raising{}).query(root).Contains(unfit)
}

// placeInResult is -1 for a sort key that is no column of the result. project is nil for a set operation.
func placeInResult(key Expr, project *Project, result operator.Schema) int {
	if path := key.Path(); len(path) == 1 {
		if place := slices.IndexFunc(result, func(c operator.Column) bool { return strings.EqualFold(c.Name, path[0]) }); place >= 0 {
			return place
		}
	}
	if key.Child("literal").Text("kind") == "INTEGER" {
		place, _ := strconv.Atoi(key.Literal())
		return place - 1
	}
	if project == nil || len(project.Items) != len(result) || slices.ContainsFunc(project.Items, sqltree.IsStar) {
		return -1
	}
	return slices.IndexFunc(project.Items, func(item Expr) bool { return sqltree.Same(item, key) })
}

// differsInLateral says whether a node means something else inside a lateral join, or cannot stand there.
// outermost is the select's own ORDER BY.
func differsInLateral(n Node, outermost *Rank) bool {
	switch n := n.(type) {
	case *Rank:
		return n.Order == nil || n != outermost
	case *Over:
		return slices.ContainsFunc(n.Calls, func(call Expr) bool {
			return len(call.List("orders")) == 0 && (call.Text("type") != "WINDOW_AGGREGATE" || strings.HasSuffix(call.Text("end"), "ROWS") || LacksOrder(call))
		})
	case *Sample:
		return true
	case *Join:
		return n.Method == "positional"
	case *Distinct:
		return len(n.On) > 0
	case *Opaque:
		return n.syntax.Text("type") == "PIVOT" || n.syntax.Text("type") == "RECURSIVE_CTE_NODE"
	}
	return false
}
