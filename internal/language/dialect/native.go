package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

// nativeVolatile are DuckDB's functions that give another result, or another row, each time.
var nativeVolatile = []string{"gen_random_uuid", "uuidv4", "uuidv7", "nextval", "unnest", "generate_subscripts", "regexp_split_to_table"}

// native is a call of DuckDB's own function or operator.
func (r *rewriter) native(call *builtin.Call, n node) value {
	name := call.Name
	call.Args = slices.Clone(call.Args)
	for i, argument := range call.Args {
		if argument.Function != nil {
			call.Args[i] = r.Lambda(r.lambdaTypes(call, argument.Function.Arity), func(parameters ...value) value {
				if strings.HasSuffix(name, "reduce") {
					return call.Accumulated(argument.Function.Body(parameters...))
				}
				return argument.Function.Body(parameters...)
			})
		}
	}
	if call.Distinct || call.Filter != "" || call.Windowed || len(call.Order) > 0 {
		return call.Aggregate(operator.Ident(name), "$*", "")
	}
	spell := func(sql []string) string {
		switch {
		case name == "[]":
			return "(" + sql[0] + ")[" + sql[1] + "]"
		case n.Bool("is_operator") && len(sql) == 2 && name != "div":
			return "(" + sql[0] + " " + name + " " + sql[1] + ")"
		case name == "unnest":
			return "unnest(" + strings.Join(labelled(n, sql), ", ") + ")"
		}
		return operator.Ident(name) + "(" + strings.Join(labelled(n, sql), ", ") + ")"
	}
	made := call.LimitNative(hasNamedArgument(n), func(c *builtin.Call) value { return r.Compose(spell, c.Args...) })
	if made.Traits != 0 {
		made.Traits |= expr.Aggregate // it may be one
	}
	if slices.Contains(nativeVolatile, name) {
		made.Traits |= expr.Variable | expr.Once
	}
	// The parser turns DuckDB's interval (x) day into to_days(x).
	if unit, ok := strings.CutPrefix(name, "to_"); ok {
		if length, err := expr.ParseLength("1 " + unit); err == nil {
			made.Span = length.Span
		}
	}
	return made
}

// lambdaTypes is the types of the parameters of a lambda that one of DuckDB's functions calls.
func (r *rewriter) lambdaTypes(call *builtin.Call, arity int) []operator.Type {
	element, isArray := call.Args[0].Type().Element()
	types := []operator.Type{element, operator.BigInt}
	switch {
	case call.Name == "invoke":
		types = expr.Map(call.Args[1:], value.Type)
	case !isArray:
		r.Failf("%s", r.catalog.Misuse(r.Site))
	case strings.HasSuffix(call.Name, "reduce") && len(call.Args) == 3:
		types = slices.Insert(types, 0, call.Args[2].Type())
	case strings.HasSuffix(call.Name, "reduce"):
		types = slices.Insert(types, 0, element)
	}
	if arity > len(types) {
		r.Failf("the lambda of %s takes at most %d parameters", call.Name, len(types))
	}
	return types[:arity]
}
