package dialect

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/builtin"
	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/internal/sql/inference"
)

// Inferred gives, for the name of a table's column, the inferred text columns that its values may
// be from. Implicit casts of those are guarded; see [inference.Text]. Nil knows of none.
type Inferred func(column string) []inference.Text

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

func inferredOf(outputs []output) Inferred {
	byName := map[string][]inference.Text{}
	for _, o := range outputs {
		if len(o.value.Inferred) > 0 {
			byName[strings.ToLower(o.ident)] = o.value.Inferred
		}
	}
	return func(column string) []inference.Text { return byName[strings.ToLower(column)] }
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
