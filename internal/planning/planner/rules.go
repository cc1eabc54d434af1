package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/query"
)

// A rule cuts a node that needs state out of a select over an endless stream. It plans the node as an operator, with
// a row-by-row select before each input, and puts a scan of that operator in its place. It leaves any other node alone.
type rule func(c *cutter, ctx context.Context, at site) error

// rules are tried on each node that reads a stream, inputs first. What they leave must go row by row.
func rules() []rule { return []rule{(*cutter).cutJoin, (*cutter).cutAggregate} }

// site is a node's place in a plan.
type site struct {
	node *logical.Node
	// project is the top of the SELECT that the node is part of.
	project *logical.Project
	// filter is the one above the node, if it may as well apply to the node's own rows.
	filter *logical.Filter
	// ctes has the common table expressions in scope.
	ctes []*logical.CTE
}

// scoped lets a part of the plan stand alone.
func (at site) scoped(part logical.Node) logical.Node {
	return &logical.With{CTEs: at.ctes, Body: part}
}

// cutter plans one select by the rules.
type cutter struct {
	*builder
	def *catalog.Definition
	// What the tables in the plan stand for, by their names.
	vertices map[string]*vertex
	lookups  map[string]*catalog.Definition
}

// cut makes operators of a select that does not go row by row, and leaves to its own vertex what comes after them.
func (b *builder) cut(ctx context.Context, v *vertex, root logical.Node) error {
	if err := refuseObstacles(root, v); err != nil {
		return err
	}
	if v.def.Query == nil {
		return errNotRowByRow
	}
	c := &cutter{builder: b, def: v.def, vertices: map[string]*vertex{}, lookups: v.selection.lookups}
	for _, input := range v.inputs {
		c.vertices[input.relation()] = input
	}
	if err := c.apply(ctx, site{node: &root}); err != nil {
		return err
	}
	return c.fill(ctx, v, root)
}

func (c *cutter) apply(ctx context.Context, at site) error {
	if !logical.PropertiesOf(*at.node).Stream {
		return nil
	}
	below := site{project: at.project, ctes: slices.Clip(at.ctes)}
	switch n := (*at.node).(type) {
	case *logical.With:
		for _, cte := range n.CTEs {
			if err := c.apply(ctx, site{node: &cte.Query, ctes: below.ctes}); err != nil {
				return err
			}
			below.ctes = append(below.ctes, cte)
		}
	case *logical.Project:
		below.project = n
	case *logical.Filter:
		below.filter = n
	case *logical.Join:
		if n.Kind == logical.Inner || n.Kind == logical.Left {
			below.filter = at.filter
		}
	}
	for _, below.node = range logical.Inputs(*at.node) {
		if err := c.apply(ctx, below); err != nil {
			return err
		}
		below.filter = nil // it does not reach a join's right side
	}
	for _, rule := range rules() {
		if err := rule(c, ctx, at); err != nil {
			return err
		}
	}
	return nil
}

// scan reads a vertex under an alias.
func (c *cutter) scan(v *vertex, alias string) *logical.Scan {
	c.vertices[v.relation()] = v
	scan := &logical.Scan{Table: v.relation(), Alias: alias, Source: v.properties()}
	scan.Stream = true
	return scan
}

// rows plans a row-by-row select that serves an operator.
func (c *cutter) rows(ctx context.Context, role string, root logical.Node) (*vertex, error) {
	v := c.helper(c.def, role, query.Select)
	return v, c.fill(ctx, v, root)
}

// fill makes a vertex the row-by-row select of a plan, with the inputs and lookup tables that the plan reads.
func (c *cutter) fill(ctx context.Context, v *vertex, root logical.Node) (err error) {
	v.selection, v.Lookups, v.follows = &selection{}, nil, true
	v.analyse(root)
	if !logical.PropertiesOf(root).Stream || logical.Obstacles(root) != nil {
		return errNotRowByRow
	}
	tree := logical.CarryingTree(root)
	var inputs []*vertex
	own := map[string]string{} // each vertex has lookup tables of its own
	tree.Walk(func(n sqltree.Node) bool {
		name := n.Table()
		inputs = append(inputs, c.vertices[name])
		if d := c.lookups[name]; d != nil && err == nil {
			if own[name] == "" {
				lookup, failure := c.lookup(ctx, v, d)
				v.Lookups, own[name], err = append(v.Lookups, lookup), lookup.Table, failure
			}
			n.ReadTable(own[name])
		}
		return true
	})
	if err != nil {
		return err
	}
	v.read(topFirst(inputs)...)
	v.setInputs(func(i int) bool { return v.Inputs[i].Unbounded })
	v.Output.Schema = nil
	return c.emitRowByRow(ctx, v, tree)
}

// overStoredRows is the one way out that gives any select's rows. Marks are none: SQL runs over each
// mark alone, so a lag, a rank or a join would silently miss the rows of the others.
const overStoredRows = `To run it once, over the messages that are stored now, load them with bounded="true" (a folder: without watch)`

// refuseObstacles is the error for the first part of a select that no rule can cut out, if it has a name.
func refuseObstacles(root logical.Node, v *vertex) error {
	for _, obstacle := range logical.Obstacles(root) {
		if obstacle.Name != "" {
			return refusal(obstacle, v.def, v.Inputs[0].Name)
		}
	}
	return nil
}

func refusal(obstacle logical.Obstacle, d *catalog.Definition, stream string) error {
	switch {
	case d.Query == nil:
		obstacle = logical.Obstacle{Name: d.Spec.Name}
	case obstacle.Name == "":
		obstacle.Name = "this select"
		obstacle.Instead = "Over a stream, SQL can filter, compute, group, union all, and join a bounded table or, within a time bound, a stream"
	}
	if obstacle.Instead != "" {
		obstacle.Instead += ". "
	}
	return fmt.Errorf("%s cannot run on the stream %s: it needs all of the rows, and those never end. %s%s", obstacle.Name, stream, obstacle.Instead, overStoredRows)
}

// projection collects the expressions that a select must work out for an operator.
type projection struct {
	items []logical.Expr
	// taken has the names that are in use.
	taken []string
}

// add gives an expression a column, once, and returns its name. A plain column keeps its own, which rejects show.
func (p *projection) add(expression logical.Expr, fallback string) string {
	if i := slices.IndexFunc(p.items, func(item logical.Expr) bool { return sqltree.Same(item, expression) }); i >= 0 {
		return p.items[i].Alias()
	}
	if name := expression.ColumnName(); name != "" && !strings.HasPrefix(name, operator.HiddenPrefix) {
		fallback = name
	}
	name := p.reserve(fallback)
	p.items = append(p.items, expression.Named(name))
	return name
}

func (p *projection) reserve(wanted string) string {
	name := wanted
	for n := 2; sqltree.HasName(p.taken, name); n++ {
		name = fmt.Sprint(wanted, "_", n)
	}
	p.taken = append(p.taken, name)
	return name
}
