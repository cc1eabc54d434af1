package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// Generators become unnest in a select list, which keeps the order of rows and elements. A lateral join would not.

func (r *rewriter) isGenerator(n node) bool {
	name := functionName(n)
	return r.catalog.Generates(name) && r.names.Functions[name] == nil
}

// generator is the array of the rows that a call makes.
func (r *rewriter) generator(n node, s *scope) value {
	defer r.enter(n)()
	call := &builtin.Call{Builder: r.Builder, Catalog: r.catalog, Name: functionName(n), Args: r.arguments(n, s)}
	r.Site.Name, r.Site.Arguments = call.Name, call.Args
	rows, ok := call.Build()
	if !ok {
		r.Failf("%s", r.catalog.Misuse(r.Site))
	}
	return rows.From(call.Args...)
}

// aliasList is the names after AS: none, one, or those of (a, b).
func aliasList(n node) []string {
	if n.Alias() == "" {
		return nil
	}
	return strings.Split(unmarked(n.Alias()), respell.Mark)
}

func (r *rewriter) unnest(rows value) value {
	return expr.New("unnest("+rows.SQL+")", "", expr.Variable|expr.Once).Like(rows.Element()).Named(rows.Name)
}

// inPlace is a generator's columns, as items of a select list. DuckDB unnests them side by side.
func (r *rewriter) inPlace(rows value, names []string) []value {
	return r.spread(r.unnest(rows), names)
}

// spread is the columns of one generated row.
func (r *rewriter) spread(row value, names []string) []value {
	columns := []value{row}
	if row.Name == "" {
		columns = r.Fields(row)
	}
	if len(names) > 0 && len(names) != len(columns) {
		made := expr.Map(columns, func(e value) string { return e.Name })
		r.Failf("the generator makes %d columns and has %d names; write as (%s)", len(columns), len(names), strings.Join(made, ", "))
	}
	for i, name := range names {
		columns[i].Name = name
	}
	return columns
}

// generate extends a source by a hidden column, with a row for each element of an array.
func (r *rewriter) generate(from source, rows value) source {
	return r.extend(from, "", column{name: "__tm_generated", value: r.unnest(rows), shadowed: true})
}

func (r *rewriter) lateralView(view node, from source, s *scope) source {
	defer r.enter(view)()
	given := arguments(view.Child("function"))
	if !r.isGenerator(given[0]) {
		r.Failf("lateral view takes a generator: explode, posexplode, inline, json_tuple or stack")
	}
	rows := r.generator(given[0], s)
	if given[1].Literal() == "true" {
		rows = builtin.Outer(r.Builder, rows)
	}
	from = r.generate(from, rows)
	last := len(from.columns) - 1
	made := r.spread(from.columns[last].value.Named(rows.Name), view.Texts("column_name_alias"))
	from.columns = append(from.columns[:last], expr.Map(made, func(e value) column {
		return column{table: unmarked(view.Alias()), name: e.Name, value: e}
	})...)
	return from
}

// hoistGenerators moves the generators of a select list into its source, if there are several, of
// whose rows Spark gives every combination, or if a window function must see their rows. It returns
// their columns, by their place in the list.
func (r *rewriter) hoistGenerators(selection node, from source, s *scope) (source, map[int][]value) {
	items := selection.List("select_list")
	var places []int
	for i, item := range items {
		if r.isGenerator(item) {
			places = append(places, i)
		}
	}
	if len(places) == 0 || len(s.keys) > 0 {
		return from, nil
	}
	windows := slices.ContainsFunc(within(items...), sqltree.IsWindowCall)
	aggregates := groupsByAll(selection) || slices.ContainsFunc(within(items...), r.isAggregate)
	if len(places) == 1 && (!windows || aggregates) {
		return from, nil
	}
	var names []string
	generated := map[int][]value{}
	for _, i := range places {
		rows := r.generator(items[i], s)
		from, names = r.generate(from, rows), append(names, rows.Name)
		s.columns, s.generated = from.columns, nil
		for n, c := range from.columns[len(from.columns)-len(names):] {
			generated[places[n]] = r.spread(c.value.Named(names[n]), aliasList(items[places[n]]))
			s.generated = append(s.generated, expr.Map(generated[places[n]], func(e value) column { return column{name: e.Name, value: e} })...)
		}
	}
	return from, generated
}
