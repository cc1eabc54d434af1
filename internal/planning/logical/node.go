// Package logical is the typed plan of a select over streams: a tree of relational nodes, each of which
// knows its columns, its key, its time columns and whether its rows change.
//
// [Lower] makes the nodes of DuckDB's parse tree, and [Tree] gives such a tree back. In between, the
// planner's rules rewrite nodes, and [Analyse] works out their [Properties]. Expressions stay DuckDB's.
//
// The nodes of one SELECT are stacked in the order in which SQL applies its clauses, from the bottom:
// the FROM clause, Filter, Aggregate, Filter, Over, Filter, Project, Distinct, Rank and With.
package logical

import (
	"iter"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// Expr is one of DuckDB's expressions. A node shares it with the tree that it was lowered from.
type Expr = sqltree.Node

// Node is one of the types below.
type Node interface{ base() *Base }

// Base is what every node has.
type Base struct {
	Properties
	// Subqueries is those in the node's expressions. They are there to be analysed: rewriting one has no effect.
	Subqueries []Node
}

func (b *Base) base() *Base { return b }

// PropertiesOf is what is known of a node's rows. [Lower] sets Stream, and [Analyse] all of it.
func PropertiesOf(n Node) Properties { return n.base().Properties }

// Scan reads an input of the select, a lookup table or a common table expression.
type Scan struct {
	Base
	Table, Alias string
	// Source describes an input or a lookup table. CTE is set otherwise.
	Source Properties
	CTE    *CTE
	// syntax has the rest of the reference, such as other names for the columns.
	syntax sqltree.Node
}

// Derived is a query in a FROM clause. It may read the tables to its left.
type Derived struct {
	Base
	Input  Node
	Alias  string
	syntax sqltree.Node
}

// Opaque is SQL that has no nodes of its own: an empty FROM clause, VALUES, a table function, a pivot
// or a recursive query. The tables and queries in it are its Subqueries.
type Opaque struct {
	Base
	syntax sqltree.Node
}

// Sample takes some of a table's rows.
type Sample struct {
	Base
	Input   Node
	options sqltree.Node
	// ofQuery tells USING SAMPLE, which follows a whole FROM clause, from a table's TABLESAMPLE.
	ofQuery bool
}

// JoinKind is "inner", "left", "right", "full", "semi", "anti" or "mark".
type JoinKind string

// The kinds of join.
const (
	Inner JoinKind = "inner"
	Left  JoinKind = "left"
	Right JoinKind = "right"
	Full  JoinKind = "full"
	Semi  JoinKind = "semi"
	Anti  JoinKind = "anti"
	// Mark gives every left row once. Any column of the right side reads whether it has a match. It is ours, and no SQL spells it.
	Mark JoinKind = "mark"
)

// Join pairs the rows of two tables.
type Join struct {
	Base
	Sides [2]Node
	Kind  JoinKind
	// Method is "regular", "cross", "natural", "asof" or "positional".
	Method string
	On     Expr
	// Times is set, to each side's time column, by a rule that has found On to bound how far apart they
	// are. The rows of a join of two streams are final only then.
	Times  [2]string
	syntax sqltree.Node
}

// Filter is a WHERE, a HAVING or a QUALIFY, by what lies beneath it. A rule may leave it without a condition.
type Filter struct {
	Base
	Input     Node
	Condition Expr
}

// Aggregate has a row for each group. The nodes above it read a key or a call by repeating its expression.
type Aggregate struct {
	Base
	Input Node
	// Keys includes the window's column, if there is a window.
	Keys, Calls []Expr
	Window      *Window
	// sets is the grouping sets, as places in Keys. byAll is GROUP BY ALL.
	sets  []any
	byAll bool
	// results has the clauses that are worked out after grouping. A subquery in them may aggregate the input too.
	results Expr
}

// Window is the window(…) or session_window(…) in the GROUP BY of a select over a stream.
type Window struct {
	// Column reads the window. Item is where the input works it out, from the expression Time.
	Column, Item, Time Expr
	// The lengths are in microseconds. A session has only a Gap.
	Gap, Size, Slide, Offset int64
	// OnWallClock is for [Clock].
	OnWallClock bool
	// Regroups is set where the rows are windows already, to a key that tells them apart. Each group's window is that one's last instant.
	Regroups Expr
}

// Over works out window functions. The nodes above it read one by repeating its call.
type Over struct {
	Base
	Input Node
	Calls []Expr
}

// Project works out the select list.
type Project struct {
	Base
	Input Node
	Items []Expr
}

// Distinct keeps one of the rows that are the same, or that are the same in On.
type Distinct struct {
	Base
	Input Node
	On    []Expr
}

// Rank is an ORDER BY, a LIMIT, or both.
type Rank struct {
	Base
	Input Node
	// Order has the terms of the ORDER BY, and Limit is DuckDB's modifier, or nil.
	Order []Expr
	Limit sqltree.Node
}

// Union is a set operation.
type Union struct {
	Base
	Sides []Node
	// Operation is "union", "except" or "intersect".
	Operation   string
	All, ByName bool
}

// With defines common table expressions, which later ones and Body may scan.
type With struct {
	Base
	CTEs []*CTE
	Body Node
}

// CTE is a common table expression.
type CTE struct {
	Name   string
	Query  Node
	syntax sqltree.Node
}

// readsStream goes by the nodes directly beneath n.
func readsStream(n Node) bool {
	if scan, ok := n.(*Scan); ok {
		return scan.Source.Stream || scan.CTE != nil && PropertiesOf(scan.CTE.Query).Stream
	}
	return readsStreamInExpression(n) || slices.ContainsFunc(Inputs(n), func(input *Node) bool { return PropertiesOf(*input).Stream })
}

func readsStreamInExpression(n Node) bool {
	return slices.ContainsFunc(n.base().Subqueries, func(subquery Node) bool { return PropertiesOf(subquery).Stream })
}

// Inputs gives the places of the nodes that a node reads, so that a rule can replace them.
func Inputs(n Node) (inputs []*Node) {
	switch n := n.(type) {
	case *Derived:
		return []*Node{&n.Input}
	case *Sample:
		return []*Node{&n.Input}
	case *Filter:
		return []*Node{&n.Input}
	case *Aggregate:
		return []*Node{&n.Input}
	case *Over:
		return []*Node{&n.Input}
	case *Project:
		return []*Node{&n.Input}
	case *Distinct:
		return []*Node{&n.Input}
	case *Rank:
		return []*Node{&n.Input}
	case *Join:
		return []*Node{&n.Sides[0], &n.Sides[1]}
	case *Union:
		for i := range n.Sides {
			inputs = append(inputs, &n.Sides[i])
		}
	case *With:
		return []*Node{&n.Body}
	}
	return inputs
}

// All yields each node that a plan depends on once, after those that it reads.
func All(root Node) iter.Seq[Node] { return walk(root, false) }

// walk is All, and can take in the common table expressions that nothing reads.
func walk(root Node, unread bool) iter.Seq[Node] {
	var all []Node
	seen := map[Node]bool{}
	var visit func(Node)
	visit = func(n Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		if scan, ok := n.(*Scan); ok && scan.CTE != nil {
			visit(scan.CTE.Query)
		}
		if with, ok := n.(*With); ok && unread {
			for _, cte := range with.CTEs {
				visit(cte.Query)
			}
		}
		for _, input := range Inputs(n) {
			visit(*input)
		}
		for _, subquery := range n.base().Subqueries {
			visit(subquery)
		}
		all = append(all, n)
	}
	visit(root)
	return slices.Values(all)
}

// Has says whether a plan depends on a node of a type for which a test holds.
func Has[T Node](root Node, holds func(T) bool) bool {
	for n := range All(root) {
		if typed, ok := n.(T); ok && holds(typed) {
			return true
		}
	}
	return false
}

// clause finds the topmost node of a type among the clauses of one SELECT, from n down to its FROM clause.
func clause[T Node](n Node) (found T, ok bool) {
	for ; !isTable(n); n = *Inputs(n)[0] {
		if found, ok = n.(T); ok {
			return found, true
		}
		if _, isUnion := n.(*Union); isUnion {
			break
		}
	}
	return found, false
}

// From is the FROM clause beneath a node of a SELECT.
func From(n Node) Node {
	for !isTable(n) {
		n = *Inputs(n)[0]
	}
	return n
}

// isTable says that a node stands in a FROM clause.
func isTable(n Node) bool {
	switch n := n.(type) {
	case *Scan, *Derived, *Opaque, *Join:
		return true
	case *Sample:
		return !n.ofQuery
	}
	return false
}
