package catalog

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/sql/bounded"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Compiler turns definitions into SQL. It remembers what it has seen of the sources, so it serves
// one action, and one goroutine.
type Compiler struct {
	env        *operator.Env
	registry   operator.Registry
	translator *dialect.Translator
	compiled   map[*Definition]*compiled
}

type compiled struct {
	part   bounded.Part
	inputs []*compiled
	schema operator.Schema
}

// NewCompiler returns a compiler that has seen nothing.
func NewCompiler(env *operator.Env, registry operator.Registry) *Compiler {
	return &Compiler{env: env, registry: registry, translator: dialect.New(env.DB), compiled: map[*Definition]*compiled{}}
}

// Translator is the one that the compiler uses.
func (c *Compiler) Translator() *dialect.Translator { return c.translator }

// Merge joins a [Definition.Plain] table and all it depends on into one query.
func (c *Compiler) Merge(ctx context.Context, d *Definition) (*bounded.Query, error) {
	if !d.Plain() {
		return nil, d.Fail(fmt.Errorf("table %s is part of a flow, and cannot be run as one query", d.Name))
	}
	result, err := c.compile(ctx, d)
	if err != nil {
		return nil, err
	}
	return c.query(result), nil
}

// Translate gives a select in DuckDB's SQL. inputs are parallel to d.Inputs, and extra adds to the
// functions that were registered when it was defined.
func (c *Compiler) Translate(ctx context.Context, d *Definition, inputs []dialect.Table, extra map[string]dialect.Function) (*dialect.Translated, error) {
	translated, err := c.translate(ctx, d, inputs, extra, true)
	return translated, d.Fail(err)
}

func (c *Compiler) translate(ctx context.Context, d *Definition, inputs []dialect.Table, extra map[string]dialect.Function, withTree bool) (*dialect.Translated, error) {
	scope := dialect.Scope{Tables: map[string]dialect.Table{}, Functions: map[string]dialect.Function{}, NoTree: !withTree}
	for i, name := range d.Tables {
		table := inputs[i]
		table.Inferred, table.Spans = d.Inputs[i].InferredText, d.Inputs[i].intervalSpans()
		scope.Tables[strings.ToLower(name)] = table
	}
	maps.Copy(scope.Functions, d.Functions)
	maps.Copy(scope.Functions, extra)
	translated, err := c.translator.Translate(ctx, d.Query, scope)
	if err == nil {
		d.inferred, d.spans = translated.Inferred, translated.Spans
	}
	return translated, err
}

func (c *Compiler) compile(ctx context.Context, d *Definition) (*compiled, error) {
	if known := c.compiled[d]; known != nil {
		return known, nil
	}
	if d.Rows != nil {
		c.compiled[d] = &compiled{part: bounded.Part{Name: c.partName(d), SQL: d.Rows.SQL}, schema: d.Rows.Schema}
		return c.compiled[d], nil
	}
	result := &compiled{}
	for _, definition := range d.Inputs {
		input, err := c.compile(ctx, definition)
		if err != nil {
			return nil, err
		}
		result.inputs = append(result.inputs, input)
		result.part.Inputs = append(result.part.Inputs, input.part.Name)
	}
	result.part.Name = c.partName(d)
	var err error
	switch {
	case d.Query != nil:
		err = c.compileSelect(ctx, d, result)
	case d.Spec != nil:
		err = c.compileNode(ctx, d, result)
	default:
		result = result.inputs[0]
	}
	if err == nil && d.Time != nil {
		_, err = operator.Table{Name: d.Name, Schema: result.schema}.Field(d.Time.Column)
	}
	if err != nil {
		return nil, d.Fail(err)
	}
	c.compiled[d] = result
	return result, nil
}

// partName is numbered, since a script may give two tables one name.
func (c *Compiler) partName(d *Definition) string {
	return fmt.Sprintf("%s@%d", d.Name, len(c.compiled)+1)
}

func (c *Compiler) compileSelect(ctx context.Context, d *Definition, result *compiled) error {
	tables := make([]dialect.Table, len(result.inputs))
	for i, input := range result.inputs {
		tables[i] = dialect.Table{Relation: input.part.Name, Schema: input.schema}
	}
	unmarked := operator.Table{Name: d.Name}
	if len(d.Tables) > 0 {
		unmarked.Name = d.Tables[0]
	}
	refuse := func([]string) (string, error) { return "", unmarked.NeedMarks() }
	translated, err := c.translate(ctx, d, tables, map[string]dialect.Function{"currentmark": refuse, "getwmv": refuse}, false)
	if err != nil {
		return err
	}
	result.part.SQL, result.schema = translated.SQL, translated.Schema
	return nil
}

func (c *Compiler) compileNode(ctx context.Context, d *Definition, result *compiled) error {
	node := d.Node
	node.Output, node.Inputs = operator.Table{Name: d.Name}, nil
	for i, input := range result.inputs {
		node.Inputs = append(node.Inputs, operator.Table{Name: d.Inputs[i].Name, Schema: input.schema})
	}
	result.part.Node = &node
	query := c.query(result)
	if err := query.Resolve(ctx, c.env, c.registry); err != nil {
		return err
	}
	result.part, result.schema = query.Parts[len(query.Parts)-1], node.Output.Schema
	return nil
}

func (c *Compiler) query(result *compiled) *bounded.Query {
	query := &bounded.Query{Schema: result.schema}
	seen := map[*compiled]bool{}
	var add func(*compiled)
	add = func(next *compiled) {
		if seen[next] {
			return
		}
		seen[next] = true
		for _, input := range next.inputs {
			add(input)
		}
		query.Parts = append(query.Parts, next.part)
	}
	add(result)
	return query
}
