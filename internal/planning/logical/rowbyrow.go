package logical

import (
	"slices"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// RowByRow says whether each row of a plan comes from one row of a stream, and lookup tables.
// That must hold for common table expressions that nothing reads too, as their streams are inputs of the select.
func RowByRow(root Node) bool {
	return PropertiesOf(root).Stream && !slices.ContainsFunc(slices.Collect(walk(root, true)), needsState)
}

// AllRowByRow is RowByRow for the nodes that a plan depends on.
func AllRowByRow(root Node) bool { return !Has(root, needsState) }

// CanStayAppendOnly says that all which a plan needs state for is plain GROUP BYs, and joins of two streams.
// Event time may then make their rows final.
func CanStayAppendOnly(root Node) bool {
	return !Has(root, func(n Node) bool {
		switch n := n.(type) {
		case *Aggregate:
			return n.Stream && (n.HasSets() || readsStreamInExpression(n))
		case *Join:
			isOfTwo := PropertiesOf(n.Sides[0]).Stream && PropertiesOf(n.Sides[1]).Stream
			if isOfTwo && n.Subqueries == nil && (n.Method == "regular" || n.Method == "cross") {
				return false
			}
		}
		return needsState(n)
	})
}

// needsState says whether a node needs more of a stream than one row at a time.
func needsState(n Node) bool {
	if !PropertiesOf(n).Stream {
		return false
	}
	switch n := n.(type) {
	case *Opaque, *Sample, *Aggregate, *Over, *Distinct, *Rank:
		return true
	case *Join:
		left, right := PropertiesOf(n.Sides[0]).Stream, PropertiesOf(n.Sides[1]).Stream
		keepsStream := n.Kind == Inner || left && slices.Contains([]JoinKind{Left, Semi, Anti}, n.Kind) || right && n.Kind == Right
		if left == right || !keepsStream || n.Method == "positional" || n.Method == "asof" && right {
			return true
		}
	case *Union:
		if n.Operation != "union" || !n.All || n.HasBoundedSide() {
			return true
		}
	}
	return readsStreamInExpression(n)
}

// KeepsEachRow says that a plan gives one row for each of the only table that it reads.
func KeepsEachRow(root Node) bool {
	return !Has(root, func(n Node) bool {
		switch n := n.(type) {
		case *Scan, *Derived, *With:
			return false
		case *Filter:
			return n.Condition != nil
		case *Project:
			return slices.ContainsFunc(n.Items, func(item Expr) bool { return item.Contains(sqltree.IsUnnest) })
		}
		return true
	})
}

// Picks gives, for a plan that has been analysed and that only passes columns of one table on, their places in that table. It is nil for any other.
func Picks(root Node) (places []int) {
	project, _ := root.(*Project)
	if project == nil {
		return nil
	}
	var below []int
	switch n := project.Input.(type) {
	case *Scan:
		for i := range n.Columns {
			below = append(below, i)
		}
	case *Derived:
		below = Picks(n.Input)
	}
	for _, item := range project.Items {
		i := slices.IndexFunc(PropertiesOf(project.Input).Columns, func(c Column) bool { return slices.Equal(item.Path(), []string{c.Table, c.Name}) })
		if i < 0 || below == nil {
			return nil
		}
		places = append(places, below[i])
	}
	return places
}

// HasSets says that a row may fall into several groups.
func (n *Aggregate) HasSets() bool { return len(n.sets) > 1 }

// HasBoundedSide says that some side reads no stream.
func (n *Union) HasBoundedSide() bool {
	return slices.ContainsFunc(n.Sides, func(side Node) bool { return !PropertiesOf(side).Stream })
}
