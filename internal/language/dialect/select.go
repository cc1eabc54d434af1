package dialect

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (r *rewriter) selection(n node, outer *scope) relation {
	from := r.source(n.Child("from_table"), outer)
	return r.selectFrom(groupedByColumnAll(withoutSpareList(n), from), from, outer)
}

func (r *rewriter) selectFrom(n node, given source, outer *scope) relation {
	from, where := given, n.Child("where_clause")
	s := &scope{outer: outer, columns: from.columns, keys: n.List("group_expressions")}
	if call := r.timeWindowCall(n); call != nil {
		from, where = r.timeWindow(call, n, from, s), nil
		s.columns, s.window = from.columns, &from.columns[len(from.columns)-1]
	}
	from = r.outputs(n, from, s)
	keys := r.groupKeys(n, s)
	if sorted, ok := r.withSortedMaps(n, given, keys, s); ok {
		n = maps.Clone(n)
		n["where_clause"] = nil
		return r.selectFrom(n, sorted, outer)
	}
	condition := r.optional(where, s)
	r.sortMapKeys(keys, s)
	if s.mapKeys != nil { // the outputs must read those as they are grouped by
		s.aliases = nil
		r.outputs(n, from, s)
	}
	late := s.with(func(s *scope) { s.aliasesFirst = true })
	distinct := r.distinct(n, late)
	sql := "select " + distinct + selectList(s.aliases) + clause(" from ", from.sql) + clause(" where ", condition)
	sql += clause(" group by ", r.groupBy(n, keys, s)) + clause(" having ", r.having(n, keys, late))
	sql += clause(" qualify ", r.optional(n.Child("qualify"), s)) + clause(" using sample ", sample(n.Child("sample")))
	return relation{sql + r.modifiers(n, late), s.aliases}
}

// outputs translates the select list into the aliases of s. It returns the source, which generators may extend.
func (r *rewriter) outputs(n node, from source, s *scope) source {
	items := n.List("select_list")
	from, generated := r.hoistGenerators(n, from, s)
	names := expr.Namer{}
	for i, item := range items {
		values, hoisted := generated[i]
		if !hoisted {
			values = r.item(item, s)
		}
		for _, e := range values {
			s.aliases = append(s.aliases, output{e.Name, names.Take(e.Name), e})
		}
	}
	if len(s.aliases) == 0 {
		r.Failf("the select has no columns")
	}
	return from
}

// item translates one item of a select list into named values.
func (r *rewriter) item(n node, s *scope) []value {
	defer r.enter(n)()
	if values, ok := r.expand(n, s); ok {
		return values
	}
	if r.isGenerator(n) {
		return r.inPlace(r.generator(n, s), aliasList(n))
	}
	if len(aliasList(n)) > 1 {
		r.Failf("only a generator, such as explode or stack, takes a list of names")
	}
	if star := findColumns(n); star != nil {
		return expr.Map(r.pickColumns(star, s), func(c column) value {
			return r.expression(n, s.with(func(s *scope) { s.picked = &c })).Named(cmp.Or(n.Alias(), c.name))
		})
	}
	e := r.expression(n, s)
	if functionName(n) == "unnest" && e.Is(expr.Record) && n.Alias() == "" {
		if fields := r.Fields(r.expression(arguments(n)[0], s)); len(fields) > 0 {
			return fields
		}
	}
	if alias := unmarked(n.Alias()); alias != "" {
		return []value{e.Named(alias)}
	}
	if columns, i := s.columnsOf(""), n.Int("index"); n.Text("class") == "POSITIONAL_REFERENCE" {
		return []value{e.Named(columns[i-1].name)}
	}
	return []value{e.Named(r.columnName(n))}
}

// distinct translates DISTINCT, and puts the maps of the outputs in order for it.
func (r *rewriter) distinct(n node, s *scope) string {
	for _, modifier := range n.List("modifiers") {
		if modifier.Text("type") != "DISTINCT_MODIFIER" {
			continue
		}
		keys := expr.Map(modifier.List("distinct_on_targets"), func(target node) string {
			key, _ := r.outputKey(target, s, value.HasMap, r.Key)
			return key
		})
		if len(keys) == 0 {
			for i, o := range s.aliases {
				s.aliases[i].value = r.Key(o.value)
			}
			return "distinct "
		}
		return "distinct on (" + strings.Join(keys, ", ") + ") "
	}
	return ""
}

// modifiers translates ORDER BY, LIMIT and OFFSET.
func (r *rewriter) modifiers(n node, s *scope) (sql string) {
	for _, modifier := range n.List("modifiers") {
		var keys []string
		for _, order := range modifier.List("orders") {
			for _, target := range orderTargets(order.Child("expression"), s) {
				if key, ok := r.outputKey(target, s, holdsOthers, r.SortKey); ok {
					keys = append(keys, key+" "+direction(order))
				}
			}
		}
		sql += clause(" order by ", strings.Join(keys, ", "))
		sql += clause(" limit ", r.optional(modifier.Child("limit"), s.outer))
		if modifier.Text("limit_type") == "PERCENTAGE" {
			sql += " percent"
		}
		sql += clause(" offset ", r.optional(modifier.Child("offset"), s.outer))
	}
	return sql
}

// holdsOthers says whether e may have a NULL inside, which DuckDB would sort in another way than Spark.
func holdsOthers(e value) bool { return e.Is(expr.Array | expr.Record) }

// orderTargets is a key of ORDER BY, or what ALL stands for.
func orderTargets(n node, s *scope) (targets []node) {
	if !sqltree.IsStar(n) || n.Child("expr") != nil {
		return []node{n}
	}
	if _, isAlias := s.alias("all"); isAlias || len(s.matching("", "all")) > 0 {
		return []node{columnAll}
	}
	for i := range s.aliases {
		targets = append(targets, sqltree.Constant("INTEGER", strconv.Itoa(i+1)))
	}
	return targets
}

// outputKey translates a key of ORDER BY or DISTINCT ON, through a function if it needs one. A constant is no key.
func (r *rewriter) outputKey(n node, s *scope, needs func(value) bool, through func(value) value) (string, bool) {
	o, ok := r.ordinal(n, s)
	if path := n.Path(); len(path) == 1 {
		o, ok = s.alias(path[0])
	}
	switch {
	case !ok:
		key := r.expression(n, s)
		return through(key).SQL, key.Traits != 0
	case !needs(o.value) || o.value.Traits == 0:
		return operator.Ident(o.ident), true
	case strings.Contains(o.value.SQL, "select "): // DuckDB cannot read a subquery by its alias
		return through(o.value).SQL, true
	}
	return through(o.reuse()).SQL, true
}

// ordinal is the output that a number stands for.
func (r *rewriter) ordinal(n node, s *scope) (output, bool) {
	literal := n.Child("literal")
	if literal.Text("kind") != "INTEGER" {
		return output{}, false
	}
	defer r.enter(n)()
	position, err := strconv.Atoi(literal.Text("text"))
	if err != nil || position < 1 || position > len(s.aliases) {
		r.Failf("there is no column at position %s; the select has %d", literal.Text("text"), len(s.aliases))
	}
	return s.aliases[position-1], true
}

// direction spells out where NULLs go: to Spark they are the least of values.
func direction(order node) string {
	way, nulls := "asc", "first"
	if order.Text("type") == "DESCENDING" {
		way, nulls = "desc", "last"
	}
	if stated := strings.ToLower(order.Text("null_order")); strings.HasPrefix(stated, "nulls") {
		nulls = stated[len("nulls "):]
	}
	return way + " nulls " + nulls
}
