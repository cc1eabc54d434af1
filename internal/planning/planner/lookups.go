package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/packed"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/query"
)

// lookupsOf lists the bounded tables that a row-by-row select's finished SQL reads, with the keys by which it does.
func (b *builder) lookupsOf(ctx context.Context, v *vertex, sql string) (lookups []query.Lookup, _ error) {
	tables := map[string]logical.Properties{}
	var collated []string
	for _, lookup := range v.Lookups {
		if strings.Contains(strings.ToLower(lookup.Query.String()), "collate") {
			collated = append(collated, lookup.Table)
			continue // only DuckDB's own table knows a column's collation
		}
		lookups = append(lookups, query.Lookup{Table: lookup.Table})
	}
	for _, input := range v.selection.Inputs {
		if tables[strings.ToLower(input.Relation)] = (logical.Properties{Stream: !input.Whole}); input.Whole {
			lookups = append(lookups, query.Lookup{Table: input.Relation})
		}
	}
	if lookups == nil {
		return nil, nil
	}
	tree, err := sqltree.Parse(ctx, b.Env.DB, sql)
	if err != nil {
		return nil, err
	}
	for _, probe := range logical.Probes(logical.Lower(tree, tables, b.functions)) {
		at := slices.IndexFunc(lookups, func(l query.Lookup) bool { return l.Table == probe.Table.Table })
		if at < 0 || probe.StreamReads(collated) { // a key from such a table may equal text that is spelled otherwise
			continue
		}
		lookup := lookups[at]
		if err := b.findKeys(ctx, v, probe, &lookup); err != nil {
			return nil, err
		}
		lookups = append(slices.Delete(lookups, at, at+1), lookup) // its keys may come from the tables before it
	}
	return lookups, ctx.Err()
}

// findKeys gives a lookup the equalities of a probe that have the table on one side and the stream on the other.
func (b *builder) findKeys(ctx context.Context, v *vertex, probe logical.Probe, lookup *query.Lookup) (err error) {
	// DuckDB's binder says which side an operand belongs to.
	typeOver := func(side func(...logical.Expr) sqltree.Node, operand logical.Expr) operator.Type {
		tree := side(operand)
		if sqltree.IsConstant(operand) || operand.Contains(sqltree.IsQuery) || !logical.Repeatable(tree, b.functions) {
			return ""
		}
		sql, err := sqltree.Print(ctx, b.Env.DB, tree)
		if err != nil {
			return ""
		}
		columns, err := b.Env.DB.Describe(ctx, standIns(v, sql))
		if err != nil || len(columns) != 1 || packed.Carrier(columns[0].Type) != columns[0].Type {
			return ""
		}
		return columns[0].Type
	}
	var ofTable, ofStream []logical.Expr
	for _, operands := range probe.Equal {
		for side := range operands {
			own, other := operands[side], operands[1-side]
			ownType, otherType := typeOver(probe.OverTable, own), typeOver(probe.OverStream, other)
			if ownType == "" || ownType != otherType && (!ownType.IsInteger() || !otherType.IsInteger()) {
				continue
			}
			name := fmt.Sprint(operator.HiddenPrefix, "match", len(ofTable))
			ofTable, ofStream = append(ofTable, own.Named(name)), append(ofStream, other.Named(name))
			lookup.Key = append(lookup.Key, "try_cast("+name+" as "+string(ownType)+")")
			break
		}
	}
	if lookup.Key == nil {
		return nil
	}
	star, err := sqltree.ParseExpression(ctx, b.Env.DB, "*")
	if err != nil {
		return err
	}
	if lookup.Rows, err = sqltree.Print(ctx, b.Env.DB, probe.OverTable(append(ofTable, star)...)); err != nil {
		return err
	}
	lookup.Wanted, err = sqltree.Print(ctx, b.Env.DB, probe.OverStream(ofStream...))
	return err
}
