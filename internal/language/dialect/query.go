package dialect

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (r *rewriter) query(n node, outer *scope) relation {
	with, s := r.commonTables(n, outer)
	var made relation
	switch n.Text("type") {
	case "SELECT_NODE":
		made = r.selection(n, s)
	case "SET_OPERATION_NODE":
		made = r.setOperation(n, s)
	default:
		r.Failf("only a query can stand here")
	}
	made.sql = with + made.sql
	return made
}

// commonTables translates a WITH clause, and gives the scope of the query after it.
func (r *rewriter) commonTables(n node, outer *scope) (string, *scope) {
	definitions := n.Child("cte_map").List("map")
	if len(definitions) == 0 {
		return "", outer
	}
	s := &scope{outer: outer, tables: map[string]relation{}}
	keyword := "with "
	parts := expr.Map(definitions, func(definition node) string {
		name, details := definition.Text("key"), definition.Child("value")
		ident := r.freeName(name)
		define := func(body relation) {
			s.tables[strings.ToLower(name)] = relation{ident, r.renamed(body.outputs, details.Texts("aliases"))}
		}
		var body relation
		if inner := details.Child("query_node"); inner.Text("type") == "RECURSIVE_CTE_NODE" {
			keyword, body = "with recursive ", r.recursion(inner, s, define)
		} else {
			body = r.query(inner, s)
			define(body)
		}
		hint := map[string]string{"CTE_MATERIALIZE_ALWAYS": "materialized ", "CTE_MATERIALIZE_NEVER": "not materialized "}[details.Text("materialized")]
		return ident + " as " + hint + "(" + body.sql + ")"
	})
	return keyword + strings.Join(parts, ", ") + " ", s
}

// freeName is an identifier that hides none of the catalog's relations.
func (r *rewriter) freeName(name string) string {
	for _, table := range r.names.Tables {
		if strings.EqualFold(table.Relation, name) {
			return r.newName()
		}
	}
	return operator.Ident(name)
}

func (r *rewriter) newName() string {
	r.made++
	return "__tm_q" + strconv.Itoa(r.made)
}

func (r *rewriter) recursion(n node, outer *scope, define func(relation)) relation {
	if len(n.List("key_targets")) > 0 {
		r.Failf("a recursive query with USING KEY is not supported")
	}
	with, s := r.commonTables(n, outer)
	seed := r.query(n.Child("left"), s)
	define(seed)
	union := " union "
	if n.Bool("union_all") {
		union = " union all "
	}
	return relation{with + "(" + seed.sql + ")" + union + "(" + r.query(n.Child("right"), s).sql + ")", seed.outputs}
}

// renamed gives the first outputs the names of a list such as t(a, b).
func (r *rewriter) renamed(outputs []output, names []string) []output {
	if len(names) > len(outputs) {
		r.Failf("%d names (%s) are given for %d columns", len(names), strings.Join(names, ", "), len(outputs))
	}
	outputs = slices.Clone(outputs)
	for i, name := range names {
		outputs[i].name = name
	}
	return outputs
}

func (r *rewriter) setOperation(n node, s *scope) relation {
	sides := expr.Map(n.List("children"), func(child node) relation { return r.query(child, s) })
	keyword, byName := strings.CutSuffix(strings.ToLower(n.Text("setop_type")), "_by_name")
	if n.Bool("setop_all") {
		keyword += " all"
	}
	if byName {
		keyword += " by name"
	}
	outputs, places := r.align(sides, byName)
	parts := make([]string, len(sides))
	for i, side := range sides {
		parts[i] = "(" + r.retyped(side, expr.Map(places[i], func(place int) operator.Type { return outputs[place].value.Type() }), !strings.HasPrefix(keyword, "union all")).sql + ")"
	}
	made := relation{strings.Join(parts, " "+keyword+" "), outputs}
	if len(n.List("modifiers")) == 0 {
		return made
	}
	from := r.subquery(made, "", nil)
	outputs = from.outputs()
	ordered := &scope{outer: s, columns: from.columns, aliases: outputs, aliasesFirst: true}
	return relation{"select " + selectList(outputs) + " from " + from.sql + r.modifiers(n, ordered), outputs}
}

// align finds the columns of a set operation, and the place among them of each side's.
func (r *rewriter) align(sides []relation, byName bool) (outputs []output, places [][]int) {
	for n, side := range sides {
		if !byName && len(side.outputs) != len(sides[0].outputs) {
			r.Failf("the sides of a set operation have %d and %d columns; they need the same number", len(sides[0].outputs), len(side.outputs))
		}
		places = append(places, make([]int, len(side.outputs)))
		for i, o := range side.outputs {
			place := i
			if byName {
				place = slices.IndexFunc(outputs, func(known output) bool { return strings.EqualFold(known.ident, o.ident) })
			}
			if n == 0 || place < 0 {
				place, outputs = len(outputs), append(outputs, o)
			} else {
				_, common := r.Unify(r.standIn(outputs[place].value), r.standIn(o.value))
				outputs[place].value = outputs[place].value.Typed(common).Spanning(expr.CommonSpan(outputs[place].value, o.value)).From(o.value)
			}
			places[n][i] = place
		}
	}
	return outputs, places
}

func (r *rewriter) standIn(e value) value { return r.Plain(expr.Null(), e.Type()) }

// needsCast says whether DuckDB, mixing a value with others, might not give it Spark's type by itself.
func needsCast(e value, to operator.Type) bool {
	both := e.Kind() | expr.KindOf(to)
	return e.Type() != to && !e.Is(expr.Void) && both&^(expr.Integral|expr.Fixed) != 0 && both != expr.Integral|expr.Floating
}

// retyped casts a query's outputs, if it must. Rows that are compared have their maps put in order.
func (r *rewriter) retyped(query relation, types []operator.Type, compared bool) relation {
	from := r.subquery(query, "", nil)
	outputs, changed := from.outputs(), false
	for i, o := range outputs {
		if needsCast(o.value, types[i]) {
			outputs[i].value, changed = r.Cast(o.value, types[i]), true
		}
		if compared && o.value.HasMap() {
			outputs[i].value, changed = r.Key(outputs[i].value), true
		}
	}
	if !changed {
		return query
	}
	return relation{"select " + selectList(outputs) + " from " + from.sql, outputs}
}

// clause is a keyword and its SQL, or nothing without SQL.
func clause(keyword, sql string) string {
	if sql == "" {
		return ""
	}
	return keyword + sql
}

func (r *rewriter) optional(n node, s *scope) string {
	if n == nil {
		return ""
	}
	e := r.expression(n, s)
	r.noteConditions(e)
	return e.SQL
}
