package planner

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/logical"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services/window"
)

// recipe works an aggregate out in parts. The parts are plain SQL values, and not DuckDB's own
// states, so that every later release can read them.
type recipe struct {
	// Each part aggregates rows; $1 and $2 are the arguments, @ is the row's place in the stream,
	// and {condition} the call's filter with a further condition.
	parts []string
	// merges aggregate the parts #0, #1…, and value finishes the merged ones.
	merges []string
	value  string
}

func mergedBy(name, merge string) recipe {
	return recipe{[]string{name + "($1){}"}, []string{merge + "(#0)"}, "#0"}
}

// picked takes the first argument of the row with the least or the greatest rank.
func picked(pick, rank, condition string) recipe {
	filter := "{" + condition + "}"
	return recipe{
		[]string{"arg_" + pick + "_null($1, " + rank + ")" + filter, pick + "(" + rank + ")" + filter},
		[]string{"arg_" + pick + "_null(#0, #1)", pick + "(#1)"}, "#0",
	}
}

// spread merges counts, means and squared deviations pairwise, which loses no digits to a large mean.
// An infinity has no deviation from the mean that it makes, so the answer is NaN, as over a file.
func spread(value string) recipe {
	const merge = "{n: a.n + b.n, mean: a.mean + (b.mean - a.mean) * b.n / (a.n + b.n), squares: case when isfinite(a.mean) and isfinite(b.mean) " +
		"then a.squares + b.squares + pow(b.mean - a.mean, 2) * a.n * b.n / (a.n + b.n) else 'nan'::double end}"
	return recipe{
		[]string{"struct_pack(n := count($1){}, mean := avg($1::double){}, squares := var_pop($1::double){} * count($1){})"},
		[]string{"list_reduce(list(#0) filter (where #0.n > 0), lambda a, b: " + merge + ")"}, value,
	}
}

var recipes = func() map[string]recipe {
	const sample = "(#0).squares / nullif((#0).n - 1, 0)"
	all := map[string]recipe{
		"count_star/0": {[]string{"count(*){}"}, []string{"sum(#0)::bigint"}, "coalesce(#0, 0)"},
		"count/1":      {[]string{"count($1){}"}, []string{"sum(#0)::bigint"}, "coalesce(#0, 0)"},
		"sum/1":        mergedBy("sum", "sum"),
		"avg/1":        {[]string{"sum($1){}", "count($1){}"}, []string{"sum(#0)", "sum(#1)::bigint"}, "(#0)::double / #1"},
		"first/1":      picked("min", "@", ""),
		"last/1":       picked("max", "@", ""),
		"any_value/1":  picked("min", "@", "$1 is not null"),
		// Of equal ranks the first to arrive wins.
		"arg_min_null/2": picked("min", "struct_pack(rank := $2, place := @)", "$2 is not null"),
		"arg_max_null/2": picked("max", "struct_pack(rank := $2, place := -@)", "$2 is not null"),
		"var_samp/1":     spread(sample),
		"stddev_samp/1":  spread("sqrt(" + sample + ")"),
		"var_pop/1":      spread("(#0).squares / (#0).n"),
		"stddev_pop/1":   spread("sqrt((#0).squares / (#0).n)"),
	}
	for _, name := range []string{"min", "max", "bool_and", "bool_or", "bit_and", "bit_or", "bit_xor"} {
		all[name+"/1"] = mergedBy(name, name)
	}
	return all
}()

// overColumns is a call whose arguments, filter and order are columns of a projection, or constants.
// The sort key of an extreme stays an expression over its value, unless withRank is set.
func overColumns(call logical.Expr, before *logical.Projection, withRank bool) logical.Expr {
	var inputs []logical.Expr
	if !withRank && isExtreme(call) {
		call = extremeOver(call, func(value logical.Expr) string { return before.Add(value, "value") })
	} else {
		call = call.Clone()
		inputs = call.Arguments()
	}
	for _, input := range slices.Concat(inputs, []logical.Expr{call.Filter()}, call.Order()) {
		if input != nil && !sqltree.IsConstant(input) {
			input.ReadColumn(before.Add(input, "value"))
		}
	}
	return call
}

// splitAggregates fills in how a grouping keeps and finishes its calls, and returns their types.
func (b *builder) splitAggregates(ctx context.Context, g *window.Grouping, calls []logical.Expr, rows operator.Schema) (operator.Schema, error) {
	if len(calls) == 0 {
		return nil, nil
	}
	g.Rows = slices.ContainsFunc(calls, func(call logical.Expr) bool {
		_, ok := recipeFor(call, rows)
		return !ok && !call.IsDistinct() && !isExtreme(call)
	})
	whole := make([]string, len(calls))
	for i, call := range calls {
		if g.Rows && !call.IsDistinct() {
			inOrderOfArrival(call)
		}
		var err error
		if whole[i], err = b.print(ctx, call); err != nil {
			return nil, err
		}
		switch r, ok := recipeFor(call, rows); {
		case !g.Rows && isExtreme(call):
			err = b.addExtreme(ctx, g, call)
		case !g.Rows && ok:
			err = b.addParts(ctx, g, r, call)
		default:
			call.Walk(func(n logical.Expr) bool {
				if name := n.ColumnName(); name != "" && !isParameter(n) && !slices.Contains(g.Keys, name) && !slices.Contains(g.Kept, name) {
					g.Kept = append(g.Kept, name)
				}
				return true
			})
			g.Values = append(g.Values, whole[i])
		}
		if err != nil {
			return nil, err
		}
	}
	if len(g.Finished) < len(g.Values) {
		g.Finished = nil
	}
	g.Sequenced = g.Sequenced || slices.Contains(g.Kept, window.SequenceColumn)
	return b.Env.DB.Describe(ctx, fmt.Sprintf("select %s from (select *, 0 as %s from (%s))", strings.Join(whole, ", "), window.SequenceColumn, rows.Empty()))
}

func recipeFor(call logical.Expr, rows operator.Schema) (recipe, bool) {
	name, arguments := call.Function(), call.Arguments()
	r, ok := recipes[fmt.Sprint(name, "/", len(arguments))]
	if !ok || call.IsDistinct() || call.Order() != nil {
		return r, false
	}
	if name != "sum" && name != "avg" {
		return r, true
	}
	column, _ := rows.Find(arguments[0].ColumnName())
	if column.Type.IsInteger() && !strings.HasSuffix(string(column.Type), "HUGEINT") {
		// A sum of these is a HUGEINT, which would be stored as text.
		r.parts = append([]string{"(" + r.parts[0] + ")::decimal(38, 0)"}, r.parts[1:]...)
	}
	_, _, isDecimal := column.Type.Decimal()
	return r, name == "sum" || isDecimal || column.Type.IsInteger() || column.Type == operator.Double || column.Type == operator.Float
}

// addParts adds a recipe's parts to a grouping, and the value that is made of them.
func (b *builder) addParts(ctx context.Context, g *window.Grouping, r recipe, call logical.Expr) error {
	fillings, filter := []string{"@", window.SequenceColumn}, "true"
	for i, argument := range append(call.Arguments(), call.Filter()) {
		if argument == nil {
			continue
		}
		text, err := b.print(ctx, argument)
		if err != nil {
			return err
		}
		fillings = append(fillings, fmt.Sprint("$", i+1), "("+text+")")
		if i == len(call.Arguments()) {
			filter = fmt.Sprint("$", i+1)
		}
	}
	var names, merged []string
	for i := range r.parts {
		names = append(names, fmt.Sprint("#", i), fmt.Sprint(operator.HiddenPrefix, "part_", len(g.Partials)+i))
	}
	filters := strings.NewReplacer("{}", " filter (where "+filter+")", "{", " filter (where "+filter+" and ", "}", ")")
	for i, part := range r.parts {
		part = strings.ReplaceAll(filters.Replace(part), " filter (where true)", "")
		partial := window.Partial{Name: names[2*i+1], Make: strings.NewReplacer(fillings...).Replace(part), Merge: strings.NewReplacer(names...).Replace(r.merges[i])}
		g.Partials, g.Sequenced = append(g.Partials, partial), g.Sequenced || strings.Contains(part, "@")
		merged = append(merged, names[2*i], partial.Merge)
	}
	g.Values = append(g.Values, strings.NewReplacer(merged...).Replace(r.value))
	g.Finished = append(g.Finished, strings.NewReplacer(names...).Replace(r.value))
	return nil
}

// inOrderOfArrival makes an aggregate whose answer depends on the order of its rows see them as they came.
func inOrderOfArrival(call logical.Expr) {
	if logical.FollowsArrival(call.Function()) {
		call.OrderBy(window.SequenceColumn)
	}
}
