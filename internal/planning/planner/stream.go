package planner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/query"
)

// cutter plans a select over streams that does not go row by row. It cuts each GROUP BY and each
// join of two streams out as an operator, so that what is left before and after them does.
type cutter struct {
	*builder
	def *catalog.Definition
	// What the relations in the SQL stand for, by their names in lower case.
	vertices map[string]*vertex
	lookups  map[string]*catalog.Definition
}

// scope is what a part of a query can read.
type scope struct {
	ctes []sqltree.Node
	// streams has the names of those relations and common table expressions that are unbounded.
	streams map[string]bool
}

// continuous plans a select whose inputs are those vertices, and lookup tables where there is none.
func (b *builder) continuous(ctx context.Context, d *catalog.Definition, inputs []*vertex) (*vertex, error) {
	c := &cutter{builder: b, def: d, vertices: map[string]*vertex{}, lookups: map[string]*catalog.Definition{}}
	in, tables := scope{streams: map[string]bool{}}, make([]dialect.Table, len(inputs))
	for i, input := range inputs {
		if input != nil {
			tables[i] = dialect.Table{Relation: input.relation(), Schema: input.Output.Schema}
			c.offer(input, in)
			continue
		}
		merged, err := b.Compiler.Merge(ctx, d.Inputs[i])
		if err != nil {
			return nil, err
		}
		tables[i] = dialect.Table{Relation: fmt.Sprint(i, "@lookup"), Schema: merged.Schema}
		c.lookups[tables[i].Relation] = d.Inputs[i]
	}
	top := topFirst(inputs)[0].Output
	if d.Query == nil {
		return nil, construct{name: d.Spec.Name}.refusal(top.Name)
	}
	functions := markFunctions(top, top.Name)
	functions[dialect.StreamWindow] = func(arguments []string) (string, error) {
		return dialect.StreamWindow + "(" + strings.Join(arguments, ", ") + ")", nil
	}
	translated, err := b.Compiler.Translate(ctx, d, tables, functions)
	if err != nil {
		return nil, err
	}
	blamed, found := findConstruct(translated.Tree, in.streams) // before the tree is cut up
	if !found {
		blamed = anyOtherConstruct
	}
	var v *vertex
	if err = c.cut(ctx, translated.Tree, in); err == nil {
		v = b.newVertex(d, d.Name, operator.Node{Verb: operator.Run, Operator: query.Select})
		err = c.fill(ctx, v, translated.Tree, in)
	}
	if errors.Is(err, errNotRowByRow) {
		return nil, blamed.refusal(top.Name)
	}
	return v, err
}

// offer lets the SQL read a vertex.
func (c *cutter) offer(v *vertex, in scope) {
	name := strings.ToLower(v.relation())
	c.vertices[name], in.streams[name] = v, v.Output.Unbounded
}

// cut rewrites a query in place, to read the operators that it makes.
func (c *cutter) cut(ctx context.Context, tree sqltree.Node, outer scope) error {
	in := scope{ctes: slices.Clip(outer.ctes), streams: maps.Clone(outer.streams)}
	defer func() {
		for name, v := range c.vertices {
			outer.streams[name] = v.Output.Unbounded
		}
	}()
	own := tree.Child("cte_map").List("map")
	for _, cte := range own {
		body := cte.Child("value").Child("query_node")
		if err := c.cut(ctx, body, in); err != nil {
			return err
		}
		in.ctes, in.streams[strings.ToLower(cte.Text("key"))] = append(in.ctes, cte), readsStream(body, in.streams)
	}
	tree["cte_map"] = sqltree.Node{"map": []any{}}
	defer attachCTEs(tree, own)
	for _, side := range tree.List("children") {
		if err := c.cut(ctx, side, in); err != nil {
			return err
		}
	}
	if !readsStream(tree.Child("from_table"), in.streams) {
		return nil
	}
	if err := c.cutFrom(ctx, tree, tree.Child("from_table"), in); err != nil {
		return err
	}
	return c.cutGroups(ctx, tree, in)
}

func (c *cutter) cutFrom(ctx context.Context, query, from sqltree.Node, in scope) error {
	switch from.Text("type") {
	case "SUBQUERY":
		return c.cut(ctx, from.Child("subquery").Child("node"), in)
	case "JOIN":
		for _, side := range []string{"left", "right"} {
			if err := c.cutFrom(ctx, query, from.Child(side), in); err != nil {
				return err
			}
		}
		if readsStream(from.Child("left"), in.streams) && readsStream(from.Child("right"), in.streams) {
			return c.cutJoin(ctx, query, from, in)
		}
	}
	return nil
}

// attachCTEs gives a query, in front of its own, those common table expressions that it needs.
func attachCTEs(tree sqltree.Node, ctes []sqltree.Node) {
	for _, cte := range slices.Backward(ctes) {
		if readsStream(tree, map[string]bool{strings.ToLower(cte.Text("key")): true}) {
			tree["cte_map"] = sqltree.Node{"map": anys(append([]sqltree.Node{cte}, tree.Child("cte_map").List("map")...))}
		}
	}
}

// rows plans a row-by-row select that serves an operator.
func (c *cutter) rows(ctx context.Context, role string, tree sqltree.Node, in scope) (*vertex, error) {
	v := c.helper(c.def, role, query.Select)
	attachCTEs(tree, in.ctes)
	return v, c.fill(ctx, v, tree, in)
}

// fill makes a vertex the row-by-row select of a tree, with the inputs that the tree reads.
func (c *cutter) fill(ctx context.Context, v *vertex, tree sqltree.Node, in scope) (err error) {
	tree = tree.Clone()
	var inputs []*vertex
	lookups := map[string]string{}
	tree.Walk(func(n sqltree.Node) bool {
		name := strings.ToLower(n.Text("table_name"))
		if inputs = append(inputs, c.vertices[name]); c.lookups[name] != nil && err == nil {
			if lookups[name] == "" {
				lookup, failure := c.lookup(ctx, v, c.lookups[name])
				v.Lookups, lookups[name], err = append(v.Lookups, lookup), lookup.Table, failure
			}
			n["table_name"], n["qualified_name"] = lookups[name], sqltree.Node{"path": []any{lookups[name]}}
		}
		return true
	})
	if err != nil {
		return err
	}
	if tree.Contains(isStreamWindow) {
		return errors.New("a window over a bounded table needs a select of its own, apart from the stream")
	}
	v.read(topFirst(inputs)...)
	v.selection, v.follows = &selection{tree: tree}, true
	isStream := func(i int) bool { return v.Inputs[i].Unbounded }
	v.setInputs(isStream)
	sql, err := sqltree.Print(ctx, c.Env.DB, tree)
	if err != nil {
		return err
	}
	if v.Output.Schema, err = c.Env.DB.Describe(ctx, standIns(v, sql)); err != nil {
		return errors.Join(ctx.Err(), errNotRowByRow) // such as a part that reads the query around it
	}
	return c.rowByRow(ctx, v, isStream)
}

// become replaces an expression, under its alias, with a column.
func become(expression sqltree.Node, path ...string) {
	expression.Become(named(sqltree.ColumnReference(path...), expression.Text("alias")))
}
