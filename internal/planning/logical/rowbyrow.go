package logical

import "slices"

// Obstacle is a part of a select that needs more of a stream than one row at a time.
type Obstacle struct {
	Node Node
	// Name is as a user would say it, or "" if there is no good word for it.
	Name string
	// Instead, if set, is a way to the same rows on a stream.
	Instead string
}

// Obstacles lists those of a plan, from the inside out.
func Obstacles(root Node) (found []Obstacle) {
	for n := range All(root) {
		if o, ok := obstacle(n); ok {
			o.Node = n
			found = append(found, o)
		}
	}
	return found
}

// RowByRow says whether each row of a plan comes from one row of a stream, and lookup tables.
// That must hold for common table expressions that nothing reads too, as their streams are inputs of the select.
func RowByRow(root Node) bool {
	for n := range walk(root, true) {
		if _, found := obstacle(n); found {
			return false
		}
	}
	return PropertiesOf(root).Stream
}

const deduplicated = "run … as Deduplicate.`` where by=\"…\" with all of the columns, gives the same rows"

func obstacle(n Node) (Obstacle, bool) {
	named := func(name string) (Obstacle, bool) { return Obstacle{Name: name}, true }
	if !PropertiesOf(n).Stream {
		return Obstacle{}, false
	}
	subqueryOfStream := readsStreamInExpression(n)
	switch n := n.(type) {
	case *Opaque:
		if n.syntax.Text("type") == "RECURSIVE_CTE_NODE" {
			return named("a recursive query")
		}
		return named("")
	case *Sample:
		return named("tablesample")
	case *Join:
		return joinObstacle(n, subqueryOfStream)
	case *Aggregate:
		if n.HasSets() {
			return Obstacle{Name: "rollup, cube or grouping sets", Instead: "A select with a plain group by for each set gives the same groups"}, true
		}
		return named("")
	case *Over:
		if n.Calls == nil {
			return named("qualify")
		}
		return named("the window function " + n.Calls[0].Function() + "(…) over (…)")
	case *Distinct:
		if len(n.On) > 0 {
			return named("distinct on")
		}
		return Obstacle{Name: "select distinct", Instead: "Leaving it out, and then " + deduplicated}, true
	case *Rank:
		switch {
		case n.Limit == nil:
			return Obstacle{Name: "order by", Instead: "Without it the select gives the same rows, as they arrive"}, true
		case n.Order == nil:
			return named("limit")
		}
		return named("a top list, order by … limit,")
	case *Union:
		switch {
		case n.Operation != "union":
			return named(n.Operation)
		case !n.All:
			return Obstacle{Name: "union", Instead: "A union all, and then " + deduplicated}, true
		case n.HasBoundedSide():
			return named("")
		}
	}
	return Obstacle{Name: "a subquery"}, subqueryOfStream
}

func joinObstacle(n *Join, subqueryOfStream bool) (Obstacle, bool) {
	left, right := PropertiesOf(n.Sides[0]).Stream, PropertiesOf(n.Sides[1]).Stream
	var name string
	switch {
	case n.Method == "positional", n.Method == "asof" && right:
		name = n.Method + " join"
	case subqueryOfStream, left && right && n.Subqueries != nil:
		name = "a subquery in a join's on"
	case n.Kind == "full" || n.Kind == "outer":
		name = "a full join"
	case (n.Kind == Semi || n.Kind == Anti) && right:
		name = string(n.Kind) + " join"
	case n.Kind == Left && !left || n.Kind == Right && !right:
		name = "a " + string(n.Kind) + " join that keeps the unmatched rows of a bounded table"
	case left != right && slices.Contains([]JoinKind{Inner, Left, Right, Semi, Anti}, n.Kind):
		return Obstacle{}, false
	}
	return Obstacle{Name: name}, true
}

// HasSets says that a row may fall into several groups.
func (n *Aggregate) HasSets() bool { return len(n.sets) > 1 }

// HasBoundedSide says that some side reads no stream.
func (n *Union) HasBoundedSide() bool {
	return slices.ContainsFunc(n.Sides, func(side Node) bool { return !PropertiesOf(side).Stream })
}
