package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/query"
)

// eachMark plans a select that runs once for each mark.
func (b *builder) eachMark(ctx context.Context, v *vertex) (err error) {
	s := v.selection
	isMarked := func(i int) bool { return v.Inputs[i].Marks != "" }
	v.analyse(b.lower(v, isMarked))
	v.Output.Timed, v.Output.TimeColumns, s.Mode = false, nil, query.EachMark

	// The rules for order add hidden columns, so they work on a plan of their own.
	root, result := logical.InOrderOfArrival(b.lower(v, isMarked), s.number), v.Output.Schema
	if root != nil && b.hasOneMoreColumn(ctx, v, root) {
		result = append(slices.Clip(result), operator.Column{Name: operator.RowColumn})
	} else {
		root = b.lower(v, isMarked)
	}
	s.Order, s.Together = logical.LateralOrder(root, result)
	s.Together = logical.OrderAggregates(root, s.number) && s.Together

	tree := logical.Tree(root)
	// DuckDB takes no subquery in a lambda, and many of Spark's functions are spelled with one.
	tree.Walk(func(n sqltree.Node) bool {
		if sqltree.IsLambda(n) && err == nil {
			err = b.fillPlaceholders(ctx, n, query.Inline(query.NumberColumn), query.Inline("%s"))
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	current := "(select %s from " + query.CurrentTable + ")"
	if err := b.fillPlaceholders(ctx, tree, fmt.Sprintf(current, query.NumberColumn), current); err != nil {
		return err
	}
	s.SQL, err = sqltree.Print(ctx, b.Env.DB, tree)
	return err
}

// number is a [logical.Numbering] for the marked inputs.
func (s *selection) number(scan *logical.Scan) bool {
	i := slices.IndexFunc(s.Inputs, func(in query.Input) bool { return !in.Whole && in.Relation == scan.Table })
	if i < 0 {
		return false
	}
	s.Inputs[i].Numbered = scan.Table + " numbered"
	scan.Table, scan.Alias = s.Inputs[i].Numbered, cmp.Or(scan.Alias, scan.Table)
	return true
}

// hasOneMoreColumn asks DuckDB, which refuses an aggregate that a macro hides beside the RowColumn.
func (b *builder) hasOneMoreColumn(ctx context.Context, v *vertex, root logical.Node) bool {
	sql, err := sqltree.Print(ctx, b.Env.DB, logical.Tree(root))
	if err != nil {
		return false
	}
	var tables []string
	for i, in := range v.selection.Inputs {
		empty := v.Inputs[i].Schema.Empty()
		tables = append(tables, operator.Ident(in.Relation)+" as ("+empty+")")
		if in.Numbered != "" {
			tables = append(tables, operator.Ident(in.Numbered)+" as (select *, 0 as "+operator.RowColumn+" from ("+empty+"))")
		}
	}
	schema, err := b.Env.DB.Describe(ctx, standIns(v, "with "+strings.Join(tables, ", ")+" from ("+sql+")"))
	return err == nil && len(schema) == len(v.Output.Schema)+1
}

// joinMarks works out the marks and the variables of a select over several inputs.
func joinMarks(v *vertex) error {
	top := v.Inputs[0]
	v.StateIdentity = plan.PairingIdentity(v.Inputs)
	for _, in := range v.Inputs[1:] {
		switch {
		case top.Marks == "" || in.Marks == "" && !in.Unbounded:
			continue
		case in.Marks == "":
			return fmt.Errorf("%s is marked and %s is a stream without marks, so there is no telling which of its rows go with a mark; "+
				"mark %[2]s too with AddWaterMark, or take the marks off %[1]s with ClearWaterMark", top.Name, in.Name)
		case in.Windowed != top.Windowed:
			return fmt.Errorf("the marks of %s and %s do not pair up, as one has windows and the other numbers; "+
				`give AddWaterMark a window="…" for both, or for neither`, top.Name, in.Name)
		case in.Windowed && in.Marks != top.Marks:
			v.Output.Marks = v.ID // the top has no number for a window that it lacks
		}
		for _, variable := range in.Variables {
			if !slices.Contains(v.Output.Variables.Names(), variable.Name) {
				v.Output.Variables = append(slices.Clip(v.Output.Variables), variable)
			}
		}
	}
	return nil
}
