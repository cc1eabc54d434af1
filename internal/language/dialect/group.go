package dialect

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

func groupsByAll(selection node) bool {
	return selection.Text("aggregate_handling") == "FORCE_AGGREGATES"
}

// columnAll reads a column that is named all, which wins over the keyword.
var columnAll = sqltree.ColumnReference("all")

// groupedByColumnAll is a select whose GROUP BY ALL is by the column of that name, if there is one.
func groupedByColumnAll(selection node, from source) node {
	if !groupsByAll(selection) || len((&scope{columns: from.columns}).matching("", "all")) == 0 {
		return selection
	}
	selection = maps.Clone(selection)
	selection["aggregate_handling"], selection["group_expressions"] = "STANDARD_HANDLING", []any{columnAll}
	return selection
}

// groupKeys translates the keys of GROUP BY. Of ALL it gives those that it is sure of.
func (r *rewriter) groupKeys(selection node, s *scope) []value {
	keys := expr.Map(s.keys, func(key node) value { return r.groupKey(key, s) })
	for _, o := range s.aliases {
		if groupsByAll(selection) && o.value.Traits == expr.Variable {
			keys = append(keys, o.value)
		}
	}
	return keys
}

// withSortedMaps is a select's source, with its WHERE applied and the maps in order of the columns that
// are keys, if there are such. A subquery can read only a key that is a column.
func (r *rewriter) withSortedMaps(selection node, from source, keys []value, s *scope) (source, bool) {
	columns, changed := slices.Clone(from.columns), false
	for i, c := range columns {
		isKey := func(key value) bool { return key.SQL == s.columns[i].value.SQL }
		if !c.sorted && slices.ContainsFunc(keys, isKey) && c.value.HasMap() {
			columns[i].value, columns[i].sorted, changed = r.Key(c.value), true, true
		}
	}
	if !changed {
		return from, false
	}
	condition := r.optional(selection.Child("where_clause"), &scope{outer: s.outer, columns: from.columns})
	return r.extend(source{from.sql, columns}, clause(" where ", condition)), true
}

// sortMapKeys puts the maps of the other keys in order, and notes them in s.
func (r *rewriter) sortMapKeys(keys []value, s *scope) {
	for i, key := range keys {
		if key.HasMap() && !slices.ContainsFunc(s.columns, func(c column) bool { return c.sorted && c.value.SQL == key.SQL }) {
			if s.mapKeys == nil {
				s.mapKeys = map[string]value{}
			}
			keys[i] = r.Key(key)
			s.mapKeys[key.SQL] = keys[i]
		}
	}
}

func (r *rewriter) groupKey(n node, s *scope) value {
	if isListMark(n) {
		return r.Plain(expr.Null(), "UTINYINT")
	}
	o, ok := r.ordinal(n, s)
	if path := n.Path(); len(path) == 1 && len(s.matching("", path[0])) == 0 {
		o, ok = s.alias(path[0])
	}
	if !ok {
		o.value = r.expression(n, s)
	}
	if _, isLiteral := o.value.Value(); isLiteral { // a number would be read as a position
		return r.Plain(o.value, o.value.Type())
	}
	return o.value
}

func (r *rewriter) groupBy(n node, keys []value, s *scope) string {
	switch {
	case !groupsByAll(n):
	case onlyConstants(n, s.aliases), r.hasOnlyConstantKeys(n, s): // DuckDB would not group at all
		return "cast(null as integer)"
	case len(keys) > 0 && slices.ContainsFunc(n.List("select_list"), func(item node) bool { return r.mixes(item, s) }):
		return expr.Join(keys, ", ") // DuckDB's takes no key beside an aggregate
	default:
		return "all"
	}
	sets := groupingSets(n)
	if len(sets) <= 1 && len(keys) > 0 {
		return expr.Join(keys, ", ")
	}
	spelled := expr.Map(sets, func(set []int) string {
		return "(" + expr.Join(expr.Map(set, func(i int) value { return keys[i] }), ", ") + ")"
	})
	if len(spelled) == 0 {
		return ""
	}
	return "grouping sets (" + strings.Join(spelled, ", ") + ")"
}

func onlyConstants(selection node, outputs []output) bool {
	return !slices.ContainsFunc(outputs, func(o output) bool { return o.value.Traits&^expr.Variable != 0 }) &&
		!slices.ContainsFunc(within(selection.List("select_list")...), func(n node) bool { return isColumn(n) || sqltree.IsStar(n) })
}

// hasOnlyConstantKeys says whether a select has constants beside its aggregates, and nothing else. It gives no row
// for no rows, which a stream's aggregate does anyway.
func (r *rewriter) hasOnlyConstantKeys(selection node, s *scope) bool {
	items := selection.List("select_list")
	return r.names.Functions[StreamWindow] == nil && len(items) == len(s.aliases) &&
		slices.ContainsFunc(s.aliases, func(o output) bool { return o.value.Traits == 0 }) &&
		!slices.ContainsFunc(s.aliases, func(o output) bool { return o.value.Traits != 0 && o.value.Traits&expr.Aggregate == 0 }) &&
		!slices.ContainsFunc(items, func(item node) bool {
			return r.mixes(item, s) || !item.Contains(r.isAggregate) && item.Contains(isColumn)
		})
}

func isColumn(n node) bool { return n.Text("class") == "COLUMN_REF" }

// mixes says whether an expression has an aggregate, and reads a column outside it.
func (r *rewriter) mixes(item node, s *scope) bool {
	aggregates, reads := false, false
	item.Walk(func(n node) bool {
		if path := n.Path(); len(path) > 0 {
			reads = reads || len(s.matching("", path[0]))+len(s.columnsOf(path[0])) > 0
		}
		aggregates = aggregates || r.isAggregate(n)
		return !r.isAggregate(n) && n.Child("node") == nil
	})
	return aggregates && reads
}

func (r *rewriter) isAggregate(n node) bool {
	return sqltree.IsCall(n) && r.catalog.Aggregates(functionName(n))
}

func (r *rewriter) having(n node, keys []value, s *scope) string {
	if groupsByAll(n) { // the outputs are the keys
		keys = nil
	}
	condition := r.optional(n.Child("having"), havingScope(s, keys))
	if listsKeys(n) {
		condition = "grouping(" + keys[0].SQL + ") = 1" + clause(" and ", condition)
	}
	if len(groupingSets(n)) > 1 { // Spark gives no grand total of no rows
		return "count(*) > 0" + clause(" and ", condition)
	}
	return condition
}

// havingScope is that of HAVING, where an alias wins over any column but a key.
func havingScope(s *scope, keys []value) *scope {
	return s.with(func(s *scope) {
		s.aliases = slices.DeleteFunc(slices.Clone(s.aliases), func(o output) bool {
			same := s.matching("", o.name)
			return len(same) == 1 && slices.ContainsFunc(keys, func(key value) bool { return key.Unguarded().SQL == same[0].value.SQL })
		})
	})
}

func (r *rewriter) grouping(keys []node, s *scope, t operator.Type) value {
	keys = slices.DeleteFunc(slices.Clone(keys), isListMark)
	if len(keys) == 0 {
		r.Failf("grouping_id needs GROUP BY with rollup, cube or grouping sets")
	}
	values := expr.Map(keys, func(key node) value { return r.groupKey(key, s.with(func(s *scope) { s.keys = nil })) })
	return expr.New("cast(grouping("+expr.Join(values, ", ")+") as "+string(t)+")", t, expr.Variable|expr.Aggregate)
}

// groupingSets gives each set of a select as the places of its keys.
func groupingSets(selection node) [][]int {
	sets, _ := selection["group_sets"].([]any)
	return expr.Map(sets, func(set any) []int {
		members, _ := set.([]any)
		return expr.Map(members, func(member any) int { return node{"place": member}.Int("place") })
	})
}

// The list in "group by a, b grouping sets (…)" comes as a first set, which begins with a mark. It gives
// the keys their order, and makes keys of those that are in no other set. Its own groups are left out.
func isListMark(key node) bool { return key.Function() == respell.Mark+"listed" }

func listsKeys(selection node) bool {
	return slices.ContainsFunc(selection.List("group_expressions"), isListMark)
}

// withoutSpareList is a select without that first set, if the other sets have all of its keys.
func withoutSpareList(selection node) node {
	if !listsKeys(selection) {
		return selection
	}
	keys, _ := selection["group_expressions"].([]any)
	used := map[int]bool{}
	kept := expr.Map(groupingSets(selection)[1:], func(set []int) any {
		return expr.Map(set, func(i int) any {
			used[i] = true
			return json.Number(strconv.Itoa(i - 1))
		})
	})
	if len(used) < len(keys)-1 {
		return selection
	}
	selection = maps.Clone(selection)
	selection["group_expressions"], selection["group_sets"] = keys[1:], kept
	return selection
}
