package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/sql/inference"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// Inferred gives, for the name of a table's column, the inferred text columns that its values may
// be from. Implicit casts of those are guarded; see [inference.Text]. Nil knows of none.
type Inferred func(column string) []inference.Text

// Spans has the fields, such as day to second, of a table's intervals, by their columns' names in lower
// case. A schema does not hold them, and they decide how an interval is cast and what a date plus it is.
type Spans map[string]expr.Span

func (t Table) outputs() []output {
	outputs := outputsOf(t.Schema)
	for i, o := range outputs {
		if len(t.Spans) > 0 && strings.Contains(string(o.value.Type()), "INTERVAL") {
			outputs[i].value.Span = t.Spans[strings.ToLower(o.name)]
		}
		if t.Inferred != nil && o.value.Is(expr.String|expr.Nested) {
			outputs[i].value.Inferred = t.Inferred(o.name)
		}
	}
	return outputs
}

// passedOn is what the readers of a query need to know of its outputs, beyond their types.
func passedOn(outputs []output) (Inferred, Spans) {
	inferred, spans := map[string][]inference.Text{}, Spans{}
	for _, o := range outputs {
		inferred[strings.ToLower(o.ident)] = o.value.Inferred
		if o.value.Span != (expr.Span{}) {
			spans[strings.ToLower(o.ident)] = o.value.Span
		}
	}
	return func(column string) []inference.Text { return inferred[strings.ToLower(column)] }, spans
}

// feedLambdas takes the parameters of a call's lambdas to come from its other arguments.
func feedLambdas(given []value) []value {
	return expr.Map(given, func(e value) value {
		if f := e.Function; f != nil {
			e.Function = &expr.Function{Arity: f.Arity, Body: func(parameters ...value) value {
				return f.Body(expr.Map(parameters, func(p value) value { return p.From(given...) })...)
			}}
		}
		return e
	})
}

// converters are casts by another name, as are the functions that start with to_ or try_.
var converters = []string{"tinyint", "smallint", "int", "bigint", "float", "double", "decimal", "date", "timestamp", "unix_timestamp"}

// declareConverted leaves to Spark's rules the arguments of a call that is there to convert them.
func declareConverted(call *builtin.Call) {
	if slices.Contains(converters, call.Name) || strings.HasPrefix(call.Name, "to_") || strings.HasPrefix(call.Name, "try_") {
		call.Args = expr.Map(call.Args, value.Declared)
	}
}

func isAlarm(n node) bool {
	checks := n.List("case_checks")
	if len(checks) != 1 {
		return false
	}
	given := arguments(checks[0].Child("when_expr"))
	return len(given) == 2 && given[1].Literal() == expr.HoldsValue
}

// refusesVolatile says whether DuckDB may have refused a guard for where it stands, as in a window's ORDER BY.
func refusesVolatile(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "volatile") || strings.Contains(err.Error(), "side effects"))
}

// Unguarded is a copy of a translated expression without its guards, which check values and mend
// rare ones. It is for telling whether stored state fits an expression, and is not to be run.
func Unguarded(expression sqltree.Node) sqltree.Node {
	expression = expression.Clone()
	expression.Walk(func(n node) bool {
		for inner := guarded(n); inner != nil; inner = guarded(n) {
			inner["alias"] = n["alias"]
			n.Become(inner)
		}
		return true
	})
	return expression
}

// Sorted is the struct of which a translated expression is the sort key, or else the expression itself.
func Sorted(key sqltree.Node) sqltree.Node {
	checks := key.List("case_checks")
	if len(checks) != 1 || checks[0].Child("when_expr").Text("type") != "OPERATOR_IS_NOT_NULL" {
		return key
	}
	if members := checks[0].Child("then_expr").Arguments(); len(members) == 0 || len(members[0].List("arguments")) == 0 || members[0].List("arguments")[0].Text("name") != "known" {
		return key
	}
	return checks[0].Child("when_expr").List("children")[0]
}

// guarded is what a guard stands around, or nil for any other node.
func guarded(n node) node {
	if parts := n.List("children"); n.Text("type") == "OPERATOR_COALESCE" && len(parts) == 2 && isAlarm(parts[1]) {
		return parts[0]
	}
	given := arguments(n)
	if functionName(n) != "invoke" || len(given) < 2 || !sqltree.IsLambda(given[0]) {
		return nil
	}
	names := parameters(given[0])
	switch {
	case names[0] == expr.Screened:
		return given[1]
	case !strings.HasPrefix(names[0], expr.Hoisted):
		return nil
	}
	body := Unguarded(given[0].Child("expr")) // first, as hoists inside it have the same names
	body.Walk(func(inner node) bool {
		i := slices.Index(names, bareName(inner))
		if i >= 0 {
			alias := inner["alias"]
			inner.Become(given[i+1])
			inner["alias"] = alias
		}
		return i < 0
	})
	return body
}

// bareName is the name that a node reads, if it is one without a table, or "".
func bareName(n node) string {
	if path := n.Path(); len(path) == 1 {
		return path[0]
	}
	return ""
}
