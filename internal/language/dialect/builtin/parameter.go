package builtin

import (
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A sort is what a parameter takes. An argument of its own kinds fits, as does one that Spark would
// cast, unless the parameter has a ! after it.
type sort struct {
	own, castable expr.Kind
	// Every argument is cast to exact. A sort without one keeps the argument's type, and casts only a bare NULL or a string, to stated.
	exact, stated operator.Type
}

const (
	anything = expr.Atomic | expr.Nested
	loose    = expr.Void | expr.String
)

var sorts = map[string]sort{
	"string":    {expr.String, expr.Atomic, operator.String, ""},
	"binary":    {expr.Binary, loose, operator.Binary, ""},
	"boolean":   {expr.Boolean, loose, operator.Boolean, ""},
	"int":       {expr.Integral, expr.Numeric | loose, operator.Integer, ""},
	"long":      {expr.Integral, expr.Numeric | loose, operator.BigInt, ""},
	"double":    {expr.Floating, expr.Numeric | loose, operator.Double, ""},
	"date":      {expr.Date, expr.Instant | loose, operator.Date, ""},
	"timestamp": {expr.Timestamp, expr.Instant | loose, operator.Timestamp, ""},
	"ntz":       {expr.Timestamp, expr.Instant | loose, operator.LocalTimestamp, ""},
	"clock":     {expr.Timestamp, expr.Instant | loose, "", ""}, // the time on the wall in the script's zone
	"time":      {expr.Time, loose, expr.TimeOfDay, ""},
	"null":      {expr.Void, 0, "", ""},
	"interval":  {expr.Interval, expr.Void, operator.Interval, ""},
	"strings":   {expr.Array, expr.Void, operator.String + "[]", ""},
	"number":    {expr.Numeric, loose, "", operator.Double},       // keeps its type; a string is read as a double
	"integral":  {expr.Integral, expr.Void, "", operator.Integer}, // keeps its type
	"decimal":   {expr.Fixed, 0, "", ""},
	"array":     {expr.Array, expr.Void, "", operator.Void + "[]"},
	"map":       {expr.Mapping, expr.Void, "", expr.MapOf(operator.String, operator.Void)},
	"struct":    {expr.Record, 0, "", ""},
	"T":         {anything, 0, "", ""}, // all T, and the elements of all T[], are cast to one type
	"T[]":       {expr.Array, expr.Void, "", operator.Void + "[]"},
	"any":       {anything, 0, "", ""},
	"key":       {anything, 0, "", ""}, // is told apart from others, so its maps are put in order
	"lambda":    {},
}

type parameter struct {
	sort     string
	kinds    expr.Kind
	fallback string // SQL, if the argument may be left out
	variadic bool   // none or more
	read     bool   // a constant that the rule reads
}

func readParameters(list string) (parameters []parameter) {
	for spelling := range strings.SplitSeq(list, ", ") {
		if spelling == "" {
			break
		}
		var p parameter
		var exact bool
		spelling, p.variadic = strings.CutSuffix(spelling, "...")
		spelling, p.fallback, _ = strings.Cut(spelling, "=")
		spelling, p.read = strings.CutSuffix(spelling, "#")
		p.sort, exact = strings.CutSuffix(spelling, "!")
		p.kinds = sorts[p.sort].own
		if !exact {
			p.kinds |= sorts[p.sort].castable
		}
		parameters = append(parameters, p)
	}
	return parameters
}

func (p parameter) omitted() value {
	switch p.fallback {
	case "NULL":
		return expr.Null()
	case "true", "false":
		return expr.Bool(p.fallback == "true")
	}
	if strings.HasPrefix(p.fallback, "'") {
		return expr.Text(strings.Trim(p.fallback, "'"))
	}
	return expr.Number(p.fallback)
}

func (o overload) form() string {
	return "(" + strings.Join(expr.Map(o.parameters, func(p parameter) string {
		name := strings.NewReplacer("clock", "timestamp", "ntz", "timestamp_ntz", "T[]", "array", "T", "any", "key", "any", "strings", "array<string>").Replace(p.sort)
		switch {
		case p.variadic:
			return name + "…"
		case p.fallback != "":
			return "[" + name + "]"
		}
		return name
	}), ", ") + ")"
}

func (o overload) parameter(i int) parameter { return o.parameters[min(i, len(o.parameters)-1)] }

func (o overload) takes(n int) bool {
	if n < len(o.parameters) {
		return o.parameters[n].variadic || o.parameters[n].fallback != ""
	}
	return n == len(o.parameters) || len(o.parameters) > 0 && o.parameter(n).variadic
}

func (o overload) fits(arguments []value) bool {
	if !o.takes(len(arguments)) {
		return false
	}
	for i, argument := range arguments {
		p := o.parameter(i)
		if isLambda := argument.Function != nil; isLambda != (p.sort == "lambda") || !isLambda && p.kinds != anything && !argument.Is(p.kinds) {
			return false
		}
	}
	return true
}

// constantLambdas is a call's arguments, with a lambda that ignores its parameters for each value in a
// lambda's place. It is nil for a call of DuckDB's array_sort or aggregate, which take names there.
func (o overload) constantLambdas(c *Call) []value {
	if !strings.Contains(o.signature, "lambda") || !o.takes(len(c.Args)) || c.Name == "array_sort" && c.Args[1].Is(expr.String) ||
		c.Name == "aggregate" && c.Args[1].Is(expr.String) && len(c.Args) == 3 {
		return nil
	}
	arguments := slices.Clone(c.Args)
	for i, argument := range arguments {
		if o.parameter(i).sort == "lambda" && argument.Function == nil {
			arguments[i] = value{Function: &expr.Function{Body: func(...value) value { return argument }}}
		}
	}
	return arguments
}

// coerce completes a call's arguments and casts each to its parameter. It also gives a value that is like T.
func (o overload) coerce(c *Call) ([]value, value) {
	arguments := slices.Clone(c.Args)
	for i := len(arguments); i < len(o.parameters) && !o.parameters[i].variadic; i++ {
		arguments = append(arguments, o.parameters[i].omitted())
	}
	var members []value
	for i, argument := range arguments {
		name := o.parameter(i).sort
		if t := sorts[name].exact; t != "" {
			arguments[i] = c.Cast(argument, t)
		} else if t := sorts[name].stated; t != "" && argument.Is(loose) {
			arguments[i] = c.Cast(argument, t)
		}
		switch name {
		case "clock":
			arguments[i] = c.clock(argument)
		case "key":
			arguments[i] = c.Key(argument)
		case "T":
			members = append(members, argument)
		case "T[]":
			members = append(members, c.Apply("$1[1]", arguments[i]).Like(arguments[i].Element()))
		}
	}
	common, span := expr.Common(members), expr.CommonSpan(members...)
	if common == "" {
		_, common = c.Unify(members...)
		return arguments, expr.Null().Typed(common)
	}
	for i, argument := range arguments {
		if suffix, ok := strings.CutPrefix(o.parameter(i).sort, "T"); ok {
			arguments[i] = c.Cast(argument, common+operator.Type(suffix)).Spanning(span)
		}
	}
	return arguments, expr.Null().Typed(common).Spanning(span)
}

func (c *Call) clock(e value) value {
	if e.Is(expr.String) {
		e = c.Cast(e, operator.Timestamp)
	}
	return c.Cast(e, operator.LocalTimestamp)
}
