package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/language/dialect/respell"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// sparkNames are Spark's names for what the parser calls otherwise. A ! negates.
var sparkNames = map[string]string{
	"//": "div", "^^": "^", "~~": "like", "!~~": "!like", "~~*": "ilike", "!~~*": "!ilike", "row": "struct",
	"like_escape": "like", "not_like_escape": "!like", "ilike_escape": "ilike", "not_ilike_escape": "!ilike",
}

// functionName is the name of a call in lower case, or "" for another node.
func functionName(n node) string { return strings.ToLower(unmarked(n.Function())) }

// sparkName is the name of a call in the catalog of functions.
func (r *rewriter) sparkName(n node) (name string, negated bool) {
	name = functionName(n)
	if _, word, _ := origin(r.text, n); name == "regexp_full_match" && (strings.EqualFold(word, "rlike") || strings.EqualFold(word, "regexp")) {
		return "rlike", false
	}
	if known, ok := sparkNames[name]; ok {
		return strings.CutPrefix(known, "!")
	}
	return name, false
}

// arguments is the arguments of a call; in DuckDB's x.f(y), x is the first.
func arguments(call node) []node {
	given := call.Arguments()
	if path := call.Child("qualified_name").Texts("path"); len(path) > 1 && !slices.Contains([]string{"main", "system", "builtin"}, path[0]) {
		return append([]node{sqltree.ColumnReference(path[:len(path)-1]...)}, given...)
	}
	return given
}

func hasNamedArgument(call node) bool {
	return slices.ContainsFunc(call.List("arguments"), func(argument node) bool { return argument.Text("name") != "" })
}

// placeNamed puts the named arguments of mask in their places. It is the one scalar function for which Spark has names.
func (r *rewriter) placeNamed(call *builtin.Call, n node) bool {
	if call.Name != "mask" {
		return false
	}
	names := []string{"str", "upperChar", "lowerChar", "digitChar", "otherChar"}
	placed := []value{expr.Null(), expr.Text("X"), expr.Text("x"), expr.Text("n"), expr.Null()}
	taken := map[int]bool{}
	for i, argument := range n.List("arguments") {
		name, place := argument.Text("name"), i
		if name != "" {
			place = slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
		}
		if place < 0 || place >= len(names) || i >= len(call.Args) || taken[place] {
			r.Failf("mask takes the arguments %s, each once", strings.Join(names, ", "))
		}
		placed[place], taken[place] = call.Args[i], true
	}
	if !taken[0] {
		r.Failf("mask needs its argument str")
	}
	call.Args = placed
	return true
}

// labelled puts name := before the SQL of each named argument.
func labelled(call node, sql []string) []string {
	sql = slices.Clone(sql)
	for i, argument := range call.List("arguments") {
		if name := argument.Text("name"); name != "" && i < len(sql) {
			sql[i] = operator.Ident(name) + " := " + sql[i]
		}
	}
	return sql
}

func (r *rewriter) arguments(call node, s *scope) (values []value) {
	for _, n := range arguments(call) {
		if expanded, ok := r.expand(n, s); ok {
			values = append(values, expanded...)
		} else if functionName(n) != "ignore nulls" {
			values = append(values, r.argument(n, s, r.catalog.TakesLambda(functionName(call))))
		}
	}
	return feedLambdas(values)
}

// argument is an expression, or a lambda. DuckDB's column -> 'key' looks like one, and reads JSON
// where no lambda is expected.
func (r *rewriter) argument(n node, s *scope, expectLambda bool) value {
	if !sqltree.IsLambda(n) {
		return r.expression(n, s)
	}
	var names []string
	for _, parameter := range members(n.Child("lhs")) {
		path := parameter.Path()
		if len(path) != 1 || !expectLambda && n.Child("expr").Text("class") == "CONSTANT" && slices.ContainsFunc(s.matching("", path[0]), isText) {
			return r.expression(n, s)
		}
		names = append(names, path[0])
	}
	return value{Function: &expr.Function{Arity: len(names), Body: func(parameters ...value) value {
		inner := &scope{outer: s, aggregated: true}
		for i, name := range names[:min(len(names), len(parameters))] {
			inner.columns = append(inner.columns, column{name: name, value: parameters[i]})
		}
		return r.expression(n.Child("expr"), inner)
	}}}
}

func isText(c column) bool { return c.value.Is(expr.String) }

func (r *rewriter) function(n node, s *scope) value {
	name, negated := r.sparkName(n)
	if own := r.names.Functions[name]; own != nil {
		return r.scoped(own, n, s)
	}
	if made, ok := r.syntax(name, n, s); ok {
		return made
	}
	if r.catalog.Aggregates(name) && !sqltree.IsWindowCall(n) {
		s = s.with(func(s *scope) { s.aggregated = true })
	}
	call := &builtin.Call{Name: name, Args: r.arguments(n, s), Clauses: r.clauses(n, s)}
	if negated {
		return r.not(r.apply(call, n))
	}
	return r.apply(call, n)
}

// syntax translates the calls that stand for syntax, and those whose arguments are not all values.
func (r *rewriter) syntax(name string, n node, s *scope) (value, bool) {
	given, marked := arguments(n), strings.HasPrefix(n.Function(), respell.Mark)
	text := func(i int) string { return given[i].Literal() }
	switch {
	case marked && name == "literal" && len(given) == 2:
		return r.typedLiteral(text(0), text(1)), true
	case marked && name == "as" && len(given) == 2:
		return r.expression(given[0], s).Named(text(1)), true
	case marked && name == "group" && len(given) == 1:
		return r.expression(given[0], s), true
	case !marked && name == "map" && len(given) == 2: // DuckDB's map {…}
		return r.builtin("map_from_arrays", r.expressions(given, s)...), true
	case marked && name == "collate" && len(given) == 2:
		return r.collate(r.expression(given[0], s), r.Constant(r.expression(given[1], s), "collation")), true
	case name == "grouping_id" && len(given) == 0:
		return r.grouping(s.keys, s, operator.BigInt), true
	case name == "grouping_id":
		return r.grouping(given, s, operator.BigInt), true
	case bitPrecedence[name] > 0 && len(given) == 2:
		return r.bitChain(n, s), true
	case len(given) > 1 && functionName(given[1]) == "quantified":
		return r.quantifiedLike(n, s), true
	case r.isTimeWindow(n):
		for s != nil && s.window == nil {
			s = s.outer
		}
		if s == nil {
			r.Failf("%s belongs in GROUP BY or in the select list", name)
		}
		return s.window.value, true
	case r.isGenerator(n):
		r.Failf("%s makes rows, so it cannot stand inside an expression; use it in a lateral view, or in a select of its own", name)
	case slices.Contains(builtin.Missing, name):
		r.Failf("Spark's function %s is not supported", name)
	}
	return value{}, false
}

var bitPrecedence = map[string]int{"|": 1, "^": 2, "&": 3, "<<": 4, ">>": 4, ">>>": 4}

// bitChain sorts a | b & c by Spark's precedence. The parser took it from left to right.
func (r *rewriter) bitChain(n node, s *scope) value {
	var symbols []string
	var operands []node
	for name, _ := r.sparkName(n); bitPrecedence[name] > 0 && len(arguments(n)) == 2; name, _ = r.sparkName(n) {
		symbols, operands, n = append(symbols, name), append(operands, arguments(n)[1]), arguments(n)[0]
	}
	values := r.expressions(append(operands, n), s)
	slices.Reverse(values)
	slices.Reverse(symbols)
	for len(symbols) > 0 {
		i := slices.Index(symbols, slices.MaxFunc(symbols, func(a, b string) int { return bitPrecedence[a] - bitPrecedence[b] }))
		values = slices.Replace(values, i, i+2, r.builtin(symbols[i], values[i], values[i+1]))
		symbols = slices.Delete(symbols, i, i+1)
	}
	return values[0]
}

// quantifiedLike is x like any (…), or all.
func (r *rewriter) quantifiedLike(n node, s *scope) value {
	name, negated := r.sparkName(n)
	given := arguments(n)
	list, word := r.arguments(given[1], s), "or"
	if quantifier, _ := list[0].Value(); quantifier == "all" {
		word = "and"
	}
	return r.Let([]value{r.expression(given[0], s)}, func(subject ...value) value {
		return r.conjunction(word, expr.Map(list[1:], func(pattern value) value {
			if negated {
				return r.not(r.builtin(name, subject[0], pattern))
			}
			return r.builtin(name, subject[0], pattern)
		}))
	})
}

// scoped calls a function of the scope. Its own error comes before one in its arguments.
func (r *rewriter) scoped(function Function, n node, s *scope) value {
	var given []value
	if fault := r.Catch(func() { given = r.arguments(n, s) }); fault != nil {
		_, err := function(expr.Map(arguments(n), func(argument node) string { return operator.Ident(r.pretty(argument)) }))
		r.Must(err)
		panic(fault)
	}
	r.Site.Name, r.Site.Arguments = functionName(n), given
	made := r.Compose(func(sql []string) string {
		text, err := function(sql)
		r.Must(err)
		return "(" + text + ")"
	}, given...)
	made.Traits |= expr.Variable
	return made
}

func (r *rewriter) builtin(name string, given ...value) value {
	return r.apply(&builtin.Call{Name: name, Args: given}, nil)
}

// apply builds a call by Spark's rules or, if none fits, as DuckDB's own. n is its node, if it has one.
func (r *rewriter) apply(call *builtin.Call, n node) value {
	call.Builder, call.Catalog = r.Builder, r.catalog
	r.Site.Name, r.Site.Arguments = call.Name, call.Args
	r.noteCall(call)
	declareConverted(call)
	if !hasNamedArgument(n) || r.placeNamed(call, n) {
		if made, ok := call.Build(); ok {
			return made.From(call.Args...)
		}
	}
	return r.native(call, n)
}

// clauses translates what an aggregate or a window function has beside its arguments.
func (r *rewriter) clauses(n node, s *scope) builtin.Clauses {
	filter, orders := n.Filter(), n.Child("order_bys").List("orders")
	made := builtin.Clauses{
		Distinct:    n.IsDistinct(),
		Windowed:    sqltree.IsWindowCall(n),
		IgnoreNulls: slices.ContainsFunc(arguments(n), func(argument node) bool { return functionName(argument) == "ignore nulls" }),
	}
	if made.Windowed {
		filter, orders = n.Child("filter_expr"), n.List("arg_orders")
		made.Over = window(n, func(part node) string { return r.Key(r.expression(part, s)).SQL }, func(key node) string { return r.SortKey(r.expression(key, s)).SQL })
	}
	for _, order := range orders {
		made.Order = append(made.Order, builtin.Order{Key: r.expression(order.Child("expression"), s), Direction: direction(order)})
	}
	made.Filter = r.optional(filter, s)
	if s.filter != "" && s.aggregated {
		made.Filter = s.filter + clause(" and ", made.Filter)
	}
	return made
}

// window spells the inside of OVER (…), without a frame that is the default.
func window(n node, spell, spellOrder func(node) string) string {
	orders := expr.Map(n.List("orders"), func(order node) string { return spellOrder(order.Child("expression")) + " " + direction(order) })
	sql := clause(" partition by ", strings.Join(expr.Map(n.List("partitions"), spell), ", ")) + clause(" order by ", strings.Join(orders, ", "))
	return strings.TrimSpace(sql + clause(" ", frame(n, spell)))
}

func frame(n node, spell func(node) string) string {
	exclusion := map[string]string{"CURRENT_ROW": "current row", "GROUP": "group", "TIES": "ties"}[n.Text("exclude_clause")]
	if n.Text("start") == "UNBOUNDED_PRECEDING" && n.Text("end") == "CURRENT_ROW_RANGE" && exclusion == "" {
		return ""
	}
	unit := "rows"
	// A bound is such as UNBOUNDED_PRECEDING, CURRENT_ROW_RANGE or EXPR_FOLLOWING_ROWS.
	bounds := expr.Map([]string{"start", "end"}, func(side string) string {
		words := strings.Split(strings.ToLower(n.Text(side)), "_")
		if len(words) == 3 {
			unit = words[2]
		}
		if words[0] == "expr" {
			words[0] = spell(n.Child(side + "_expr"))
		}
		return words[0] + " " + words[1]
	})
	return unit + " between " + bounds[0] + " and " + bounds[1] + clause(" exclude ", exclusion)
}
