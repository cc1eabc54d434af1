package planner

import (
	"context"
	"slices"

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
	// waitsForNone has a select take the rows of a bounded vertex as they come, and not as a lookup table.
	waitsForNone bool
	// staysRunning is set where the stored flow has a running aggregate for the select, which must not become a window.
	staysRunning bool
}

// cutter begins with the inputs and the lookup tables of a select that has been translated.
func (b *builder) cutter(v *vertex) *cutter {
	c := &cutter{builder: b, def: v.def, vertices: map[string]*vertex{}, lookups: v.selection.lookups}
	for _, input := range v.inputs {
		c.vertices[input.relation()] = input
	}
	return c
}

// cutInto makes operators of a select that does not go row by row, and leaves to a vertex what comes after them.
func (c *cutter) cutInto(ctx context.Context, v *vertex, root logical.Node) error {
	if c.def.Query == nil || !logical.CanStayAppendOnly(root) {
		return errNotRowByRow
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
		if n.Kind != logical.Right && n.Kind != logical.Full {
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
func (c *cutter) fill(ctx context.Context, v *vertex, root logical.Node) error {
	v.selection, v.Lookups, v.follows = &selection{}, nil, true
	v.analyse(root)
	if !logical.PropertiesOf(root).Stream || !logical.AllRowByRow(root) {
		return errNotRowByRow
	}
	var inputs []*vertex
	logical.Tree(root).Walk(func(n sqltree.Node) bool {
		inputs = append(inputs, c.vertices[n.Table()])
		return true
	})
	v.read(topFirst(inputs)...)
	v.setInputs(func(i int) bool { return v.Inputs[i].Unbounded || c.waitsForNone })
	readsChanges := slices.ContainsFunc(v.Inputs, func(in operator.Table) bool { return in.Changing })
	// A sorted table changes even if its rows do not, as a new row may go anywhere among them.
	v.Output.Schema, v.Output.Changing = nil, readsChanges || v.order != nil
	tree := logical.CarryingTree(root, v.carried().Names())
	if err := c.ownLookups(ctx, v, tree); err != nil {
		return err
	}
	if err := c.emitRowByRow(ctx, v, tree); err != nil || !v.Output.Changing {
		return err
	}
	v.inRegion, v.Output.Timed, v.Output.TimeColumns = true, false, nil
	if v.lineage.Change == logical.AppendOnly {
		v.lineage.Change = logical.Retracts
	}
	if readsChanges && v.Lookups == nil {
		v.selection.Picks = logical.Picks(root)
	}
	if v.selection.Remembers = readsChanges && (v.Lookups != nil || !logical.Repeatable(tree, c.functions)); v.selection.Remembers {
		v.Cost.Holds, v.Cost.FreedBy = "its result, to delete each row as it was inserted", freedBy(v)
		v.StateIdentity = c.changesIdentity(v, "select")
	}
	return nil
}

// ownLookups gives a vertex lookup tables of its own for those that a tree reads, and has the tree read these.
func (c *cutter) ownLookups(ctx context.Context, v *vertex, tree sqltree.Node) (err error) {
	own := map[string]string{}
	tree.Walk(func(n sqltree.Node) bool {
		name := n.Table()
		if d := c.lookups[name]; d != nil && err == nil {
			if own[name] == "" {
				lookup, failure := c.lookup(ctx, v, d)
				v.Lookups, own[name], err = append(v.Lookups, lookup), lookup.Table, failure
			}
			n.ReadTable(own[name])
		}
		return true
	})
	return err
}
