package logical

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// NoTable is the FROM clause of a select that has none.
func NoTable() Node { return &Opaque{syntax: sqltree.Node{"type": "EMPTY"}} }

// Subquery is a query in a FROM clause.
func Subquery(query Node, alias string) Node {
	return &Derived{Base: Base{Properties: Properties{Stream: PropertiesOf(query).Stream}}, Input: query, Alias: alias, syntax: sqltree.Node{"type": "SUBQUERY", "alias": alias}}
}

// NewJoin joins two tables. method is "" for a regular join, and on is nil for one without a condition.
func NewJoin(left, right Node, kind JoinKind, method string, on Expr) Node {
	n := &Join{Sides: [2]Node{left, right}, Kind: kind, Method: cmp.Or(method, "regular"), On: on}
	switch {
	case on != nil || method == "positional":
	case kind == Inner:
		n.Method = "cross"
	default:
		n.On = sqltree.Constant("BOOLEAN", "true")
	}
	n.syntax, n.Stream = sqltree.Node{"type": "JOIN", "join_type": strings.ToUpper(string(kind)), "ref_type": strings.ToUpper(n.Method)}, readsStream(n)
	return n
}

// GroupBy groups by some keys, or by none.
func GroupBy(input Node, keys []Expr) Node {
	n, places := &Aggregate{Input: input, Keys: keys}, make([]any, len(keys))
	for i := range keys {
		places[i] = i
	}
	if len(keys) > 0 {
		n.sets = []any{places}
	}
	return n
}

// Sets has each grouping set as places in Keys.
func (n *Aggregate) Sets() (sets [][]int) {
	for _, set := range n.sets {
		members, _ := set.([]any)
		places := make([]int, len(members))
		for i, member := range members {
			places[i] = sqltree.Node{"place": member}.Int("place")
		}
		sets = append(sets, places)
	}
	return sets
}

// Percent is the share of the rows that a sample takes, as a literal, unless it takes a number of them.
func (n *Sample) Percent() (string, bool) {
	return fmt.Sprint(n.options.Child("sample_size")["value"]), n.options.Bool("is_percentage")
}

// Syntax is a query or a FROM clause as a parse tree that shares the plan's expressions.
func Syntax(n Node) sqltree.Node {
	if isTable(n) {
		return raising{}.table(n)
	}
	return raising{}.query(n)
}

// Projection collects the expressions that a select must work out for an operator.
type Projection struct {
	Items []Expr
	// taken has the names that are in use.
	taken []string
}

// Add gives an expression a column, once, and returns its name. A plain column keeps its own, which rejects show.
func (p *Projection) Add(expression Expr, fallback string) string {
	if i := slices.IndexFunc(p.Items, func(item Expr) bool { return sqltree.Same(item, expression) }); i >= 0 {
		return p.Items[i].Alias()
	}
	if name := expression.ColumnName(); name != "" && !strings.HasPrefix(name, operator.HiddenPrefix) {
		fallback = name
	}
	name := p.Reserve(fallback)
	p.Items = append(p.Items, expression.Named(name))
	return name
}

// Reserve gives a name that is like the one wanted, and that no column will get.
func (p *Projection) Reserve(wanted string) string {
	name := wanted
	for n := 2; sqltree.HasName(p.taken, name); n++ {
		name = fmt.Sprint(wanted, "_", n)
	}
	p.taken = append(p.taken, name)
	return name
}
