package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/window"
)

// keyedOperator is an operator whose state is kept by key, so that it can be split.
type keyedOperator struct {
	role, name string
	settings   any
	identity   operator.StateIdentity
	inputs     []*vertex
	// plan gives the operator's typed plan over scans of its inputs, which have those aliases.
	plan    func(inputs []logical.Node) logical.Node
	aliases [2]string
	// output and cost describe an operator that has no typed plan.
	output *logical.Properties
	cost   plan.Cost
	// keys has the key's columns in each input.
	keys   [][]string
	schema operator.Schema
	// inOrder says that its rows of equal time go out as they arrived, which a table after it may count on.
	inOrder bool
	// windows says that the output is in the order of its windows' ends.
	windows bool
}

// keyed plans an operator, once for each partition.
func (c *cutter) keyed(ctx context.Context, o keyedOperator) (*vertex, error) {
	for _, input := range o.inputs {
		if input.lineage.Change != logical.AppendOnly {
			return nil, errors.New("the rows that it reads change")
		}
	}
	partitions, hashed := c.flow.Parallelism, slices.Clone(o.inputs)
	if stored, ok := c.storedPartitions(o); ok && stored != max(partitions, 1) {
		partitions, o.cost.Whole = stored, fmt.Sprintf("its stored state keeps it at parallelism %d until the flow is rebuilt", stored)
	}
	if c.becomesChanging(o) {
		partitions = 1
	}
	if o.inOrder && c.unsplit[c.def] {
		partitions, o.cost.Whole = 1, "a table after it goes by another key, and needs rows of equal time in their order of arrival"
	}
	if partitions < 2 || keyText(o.inputs[0].Output.Schema, o.keys[0]) == "" {
		return c.instance(o, o.role, o.inputs)
	}
	var names logical.Projection
	for _, name := range slices.Concat(o.inputs[0].Output.Schema.Names(), o.inputs[len(o.inputs)-1].Output.Schema.Names()) {
		names.Reserve(name)
	}
	column := names.Reserve("partition")
	routes := make([]string, len(o.inputs))
	for i, input := range o.inputs {
		// MD5, and not DuckDB's own hash, as a key must stay in its partition through every upgrade.
		routes[i] = fmt.Sprintf("('0x' || left(md5(%s), 8))::bigint %% %d", keyText(input.Output.Schema, o.keys[i]), partitions)
		var err error
		if hashed[i], err = c.over(ctx, c.def, "keys", input, input.Output.Schema.List()+", "+routes[i]+" as "+operator.Ident(column), "true"); err != nil {
			return nil, err
		}
		hashed[i].service, hashed[i].hashesKeys = hashed[i].ID, true
	}
	parts := make([]*vertex, partitions)
	for p := range parts {
		role, inputs := fmt.Sprint("part", p+1), slices.Clone(hashed)
		var err error
		for i, input := range hashed {
			if inputs[i], err = c.over(ctx, c.def, role+"_rows", input, o.inputs[i].Output.Schema.List(), fmt.Sprint(operator.Ident(column), " = ", p)); err != nil {
				return nil, err
			}
			inputs[i].picksPartition = true
		}
		if parts[p], err = c.instance(o, role, inputs); err != nil {
			return nil, err
		}
		parts[p].Partitions, parts[p].Routes, parts[p].service = partitions, routes, parts[p].ID
	}
	return c.gather(c.def, parts, window.Gathering{Windows: o.windows})
}

func (c *cutter) instance(o keyedOperator, role string, inputs []*vertex) (*vertex, error) {
	v := c.helper(c.def, role, o.name, inputs...)
	v.Output.Schema, v.Output.TimeColumns, v.StateIdentity, v.Cost = o.schema, nil, o.identity, o.cost
	if o.output != nil {
		v.lineage = *o.output
		return v, v.SetSettings(o.settings)
	}
	scans := make([]logical.Node, len(inputs))
	for i, input := range inputs {
		scans[i] = &logical.Scan{Table: input.relation(), Alias: o.aliases[i], Source: input.properties()}
	}
	root := o.plan(scans)
	v.lineage, v.Logical = logical.Analyse(root).Output(o.schema), logical.Print(root)
	return v, v.SetSettings(o.settings)
}

// over plans a plain select over one vertex.
func (b *builder) over(ctx context.Context, d *catalog.Definition, role string, input *vertex, list, where string) (*vertex, error) {
	if err := b.prepareDatabase(ctx); err != nil {
		return nil, err
	}
	c := &cutter{builder: b, def: d, vertices: map[string]*vertex{input.relation(): input}, waitsForNone: true}
	tree, err := sqltree.Parse(ctx, c.Env.DB, "select "+list+" from "+operator.Ident(input.relation())+" where "+where)
	if err != nil {
		return nil, err
	}
	return c.rows(ctx, role, logical.Lower(tree, map[string]logical.Properties{strings.ToLower(input.relation()): input.properties()}, c.functions))
}

// keyText is SQL that spells those columns of a key whose equal values have one spelling, or "".
func keyText(schema operator.Schema, key []string) string {
	var parts []string
	for _, name := range key {
		column, _ := schema.Find(name)
		_, _, isDecimal := column.Type.Decimal()
		switch {
		case column.Type == operator.Timestamp || column.Type == operator.LocalTimestamp:
			parts = append(parts, "epoch_us("+operator.Ident(name)+")")
		case isDecimal || column.Type.IsInteger() || slices.Contains([]operator.Type{operator.String, operator.Binary, operator.Date, operator.Boolean}, column.Type):
			parts = append(parts, operator.Ident(name))
		}
	}
	if parts == nil {
		return ""
	}
	return "concat_ws(',', " + strings.Join(parts, "::varchar, ") + "::varchar)"
}

func (b *builder) gather(d *catalog.Definition, parts []*vertex, settings window.Gathering) (*vertex, error) {
	v := b.helper(d, "gathered", window.Gather, parts...)
	v.lineage = parts[0].lineage
	if !settings.Windows {
		v.passesColumns = []string{}
	}
	return v, v.SetSettings(settings)
}

// splitPaths has a path for each part of a source that can be read in parts. It is nil for any other table.
func (b *builder) splitPaths(d *catalog.Definition, v *vertex) []string {
	if v == nil || v.def != d || d.Spec == nil || d.Spec.Split == nil || !v.Output.Unbounded || b.unsplit[d] || d.Changes != nil && d.Changes.Key != nil {
		return nil // a key's changes must stay in order, whichever subjects they come on
	}
	return d.Spec.Split(&v.Node.Node, b.flow.Parallelism)
}

// splitSource plans a source that has been planned whole once for each share of its path.
func (b *builder) splitSource(d *catalog.Definition, whole *vertex, paths []string) (*vertex, error) {
	parts := make([]*vertex, len(paths))
	for p := range parts {
		source := b.helper(d, fmt.Sprint("part", p+1), whole.Operator)
		source.Node.Node, source.service = whole.Node.Node, ""
		source.Path, source.Listed, source.Partitions = paths[p], whole.Path, len(parts)
		var err error
		if parts[p], err = b.timed(d, source); err != nil {
			return nil, err
		}
	}
	v, err := b.gather(d, parts, window.Gathering{})
	v.noteSplit([]string{"subject"}, nil)
	return v, err
}
