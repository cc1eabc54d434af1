package dialect

import (
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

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
	if n.Text("class") != "STAR" || n.Child("expr") != nil {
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

func (r *rewriter) orders(orders []node, s *scope) []builtin.Order {
	return expr.Map(orders, func(order node) builtin.Order {
		return builtin.Order{Key: r.expression(order.Child("expression"), s), Direction: direction(order)}
	})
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
