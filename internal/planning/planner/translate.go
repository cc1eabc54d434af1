package planner

import (
	"context"
	"errors"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// translate gives a select's vertex its query in DuckDB's SQL, its columns and its lookup tables. inputs is
// parallel to the definition's, with nil for each lookup table. leaves says which windows of a GROUP BY are left to us, by their
// places in the order of translation. It is nil if none is.
func (b *builder) translate(ctx context.Context, v *vertex, inputs []*vertex, leaves func(window int) bool) (err error) {
	s := &selection{lookups: map[string]*catalog.Definition{}}
	tables := make([]dialect.Table, len(inputs))
	for i, input := range inputs {
		if input != nil {
			tables[i] = dialect.Table{Relation: input.relation(), Schema: input.shown()}
			continue
		}
		lookup, err := b.lookup(ctx, v, v.def.Inputs[i])
		if err != nil {
			return err
		}
		v.Lookups, s.lookups[lookup.Table] = append(v.Lookups, lookup), v.def.Inputs[i]
		tables[i] = dialect.Table{Relation: lookup.Table, Schema: lookup.Query.Schema}
	}
	if err := b.prepareDatabase(ctx); err != nil {
		return err
	}
	functions := markFunctions(v.Output, v.Inputs[0].Name)
	if leaves != nil {
		met := 0
		functions[dialect.StreamWindow] = func(arguments []string) (string, error) {
			if met++; !leaves(met - 1) {
				return "", nil
			}
			return dialect.StreamWindow + "(" + strings.Join(arguments, ", ") + ")", nil
		}
	}
	var translated *dialect.Translated
	if v.def.Query == nil {
		translated, err = b.operatorAsSelect(ctx, v, tables)
	} else {
		translated, err = b.Compiler.Translate(ctx, v.def, tables, functions)
	}
	if err != nil {
		return err
	}
	s.tree = translated.Tree
	v.selection, v.Output.Schema, v.follows = s, translated.Schema, true
	return nil
}

func everyWindow(int) bool { return true }

// prepareDatabase defines the functions that stand in translated SQL until we replace them, and reads which are aggregates.
func (b *builder) prepareDatabase(ctx context.Context) (err error) {
	if b.functions != nil {
		return nil
	}
	_, err = b.Env.DB.Exec(ctx, "CREATE OR REPLACE MACRO "+placeholder+"(n) AS NULL; CREATE OR REPLACE MACRO "+dialect.StreamWindow+"(t, size, slide, shift) AS NULL")
	if err == nil {
		b.functions, err = sqltree.ReadFunctions(ctx, b.Env.DB)
	}
	return err
}

// print spells an expression.
func (b *builder) print(ctx context.Context, expression logical.Expr) (string, error) {
	return sqltree.PrintExpression(ctx, b.Env.DB, expression)
}

// operatorAsSelect asks a lazy operator for its SQL over empty views of its inputs.
func (b *builder) operatorAsSelect(ctx context.Context, v *vertex, tables []dialect.Table) (_ *dialect.Translated, err error) {
	db, node := b.Env.DB, v.def.Node
	var relations []string
	for i, table := range tables {
		relation := operator.Ident(table.Relation)
		if _, err := db.Exec(ctx, "create or replace view "+relation+" as "+table.Schema.Empty()); err != nil {
			return nil, err
		}
		defer func() {
			_, dropped := db.Exec(ctx, "drop view if exists "+relation)
			err = errors.Join(err, dropped)
		}()
		relations = append(relations, relation)
		node.Inputs = append(node.Inputs, operator.Table{Name: v.def.Inputs[i].Name, Schema: table.Schema, Unbounded: true})
	}
	answer, err := v.def.Spec.Query(ctx, b.Env, &node, relations)
	if err != nil {
		return nil, err
	}
	translated := &dialect.Translated{SQL: answer.SQL}
	if translated.Schema, err = db.Describe(ctx, answer.SQL); err != nil {
		return nil, err
	}
	translated.Tree, err = sqltree.Parse(ctx, db, answer.SQL)
	return translated, err
}
