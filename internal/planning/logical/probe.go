package logical

import (
	"regexp"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// Probe is a join in which a stream's row matches only rows of a bounded table that equal it in something.
// The join gives the same rows if the table has just those that a step's keys ask for.
type Probe struct {
	Table *Scan
	// Equal has the operands of each equality that a match must meet. Which belongs to which side, if to any, is open.
	Equal [][2]Expr

	stream Node
	ctes   []*CTE
}

// Probes lists those of a plan whose table nothing else reads, each after those that its stream depends on.
func Probes(root Node) (probes []Probe) {
	var visit func(n Node, ctes []*CTE, where []Expr)
	visit = func(n Node, ctes []*CTE, where []Expr) {
		var below []Expr
		switch n := n.(type) {
		case *With:
			for _, cte := range n.CTEs {
				visit(cte.Query, ctes, nil)
				ctes = append(slices.Clip(ctes), cte)
			}
		case *Filter:
			below = sqltree.Conjuncts(n.Condition)
		case *Join:
			if n.Kind == Inner && n.Method != "asof" && n.Method != "positional" {
				below = where
			}
		}
		for _, input := range Inputs(n) {
			visit(*input, ctes, below)
		}
		if join, ok := n.(*Join); ok {
			if probe, ok := probeOf(join, below); ok {
				probe.ctes = ctes
				probes = append(probes, probe)
			}
		}
	}
	visit(root, nil, nil)
	return slices.DeleteFunc(probes, func(p Probe) bool {
		return Has(root, func(n *Scan) bool { return n != p.Table && sqltree.HasName([]string{n.Table}, p.Table.Table) })
	})
}

// probeOf takes the terms of the WHERE above an inner join too.
func probeOf(n *Join, where []Expr) (p Probe, ok bool) {
	side := 1
	if n.Kind == Right || n.Kind == Inner && PropertiesOf(n.Sides[1]).Stream {
		side = 0
	}
	p.stream = n.Sides[1-side]
	p.Table, ok = n.Sides[side].(*Scan)
	if !ok || p.Table.Stream || p.Table.CTE != nil || len(p.Table.syntax.Texts("column_name_alias")) > 0 || !PropertiesOf(p.stream).Stream ||
		!slices.Contains([]JoinKind{Inner, Left, Right, Semi, Anti}, n.Kind) || n.Method != "regular" && n.Method != "cross" {
		return p, false
	}
	if n.On != nil {
		where = slices.Concat(sqltree.Conjuncts(n.On), where)
	}
	for _, term := range where {
		if comparison, operands := term.Comparison(); comparison == "EQUAL" || comparison == "NOT_DISTINCT_FROM" {
			p.Equal = append(p.Equal, operands)
		}
	}
	for _, name := range n.syntax.Texts("using_columns") {
		p.Equal = append(p.Equal, [2]Expr{sqltree.ColumnReference(name), sqltree.ColumnReference(name)})
	}
	return p, len(p.Equal) > 0
}

// OverTable is a query of some expressions over the bounded table.
func (p Probe) OverTable(items ...Expr) sqltree.Node {
	return Tree(&Project{Input: p.Table, Items: items})
}

// OverStream is a query of some expressions over the rows that look for a match.
func (p Probe) OverStream(items ...Expr) sqltree.Node {
	return Tree(&With{CTEs: p.ctes, Body: &Project{Input: p.stream, Items: items}})
}

// StreamReads says whether the rows that look for a match may have values from one of some tables.
func (p Probe) StreamReads(tables []string) bool {
	return p.OverStream().Contains(func(n sqltree.Node) bool { return sqltree.HasName(tables, n.Text("table_name")) })
}

var readsClock = regexp.MustCompile(`(?i)^(now|today|age|ago|transaction_timestamp|(get_)?current_(local)?(date|time|timestamp)|localtime(stamp)?)$`)

// Repeatable says that a query gives the same values each time, as far as its tables do, and that they are equal only if they are alike.
func Repeatable(query sqltree.Node, functions *sqltree.Functions) bool {
	return !query.Contains(func(n sqltree.Node) bool {
		name := n.Function()
		if path := n.Path(); len(path) == 1 { // the clock can be read without brackets
			return readsClock.MatchString(path[0]) && len(path[0]) > len("today")
		}
		return functions.Volatile[name] && name != "error" || readsClock.MatchString(name) ||
			n.Child("sample") != nil || n.Text("type") == "LIMIT_MODIFIER" || sqltree.IsCollation(n)
	})
}
