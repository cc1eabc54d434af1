// Package builtin holds Spark's functions and operators, as tables of rules that give DuckDB's SQL.
//
// A rule is a signature, such as "lpad(string, int, string=' ') string", with a template (see
// [expr.Builder.Apply]) or a function that builds the expression. Of the rules for a name, the
// first whose parameters fit is used. Arguments are cast to their parameters, which are listed in
// parameter.go. The result is a type, or $1 for that of an argument, or T for the common type of the
// T parameters; without one DuckDB is asked. A ? after it makes the result NULL if an argument is.
// A # after a parameter does that for a constant that the rule reads, such as a pattern.
package builtin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tidemark/tidemark/internal/language/dialect/expr"
	"github.com/tidemark/tidemark/pkg/operator"
)

type (
	value   = expr.Expr
	builder = func(*Call) value
)

type rule struct {
	signature string
	build     builder
}

func sql(signature, template string) rule { return rule{signature, filling(template)} }

func filling(template string) builder {
	return func(c *Call) value { return c.template(template) }
}

// Family is the functions of one topic.
type Family struct {
	Title string
	rules []rule
}

// Families lists all functions, by topic.
func Families() []Family {
	return []Family{
		{"Operators", slices.Concat(timeOperatorRules, operatorRules)}, {"Conditions and casts", conditionRules}, {"Mathematics", mathRules},
		{"Strings", slices.Concat(binaryRules, stringRules)}, {"Formatting", formatRules}, {"Regular expressions", regexRules}, {"Encodings and URLs", encodingRules},
		{"Hashes", hashRules}, {"Dates and times", slices.Concat(timeOfDayRules, intervalRules, dateRules, timeTextRules)}, {"Arrays", arrayRules},
		{"Maps and structs", mapRules}, {"Lambdas", lambdaRules}, {"JSON and CSV", slices.Concat(jsonRules, csvRules)},
		{"Aggregates", slices.Concat(intervalAggregateRules, aggregateRules, percentileRules)}, {"Window functions", rankRules}, {"Generators", generatorRules},
	}
}

// syntaxNames are those of rules that no call can name.
var syntaxNames = []string{"between", "case", "count_star", "div", "in", "when"}

// Names lists the family's functions in order, without its operators.
func (f Family) Names() (names []string) {
	for _, r := range f.rules {
		spellings, _, _ := strings.Cut(r.signature, "(")
		names = append(names, strings.Fields(spellings)...)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name[0] < 'a' || name[0] > 'z' || slices.Contains(syntaxNames, name) })
	slices.Sort(names)
	return slices.Compact(names)
}

// overload is a rule with its signature read.
type overload struct {
	rule
	parameters []parameter
	result     string
	strict     bool
	aggregate  bool
}

// Catalog finds the rules for a name.
type Catalog map[string][]overload

// Load returns the catalog of all rules.
var Load = sync.OnceValue(func() Catalog {
	catalog := Catalog{}
	for _, family := range Families() {
		for _, r := range family.rules {
			names, rest, _ := strings.Cut(r.signature, "(")
			parameters, result, _ := strings.Cut(rest, ")")
			o := overload{rule: r, parameters: readParameters(parameters), aggregate: family.Title == "Aggregates"}
			o.result, o.strict = strings.CutSuffix(strings.TrimSpace(result), "?")
			for _, name := range strings.Fields(names) {
				catalog[name] = append(catalog[name], o)
			}
		}
	}
	return catalog
})

// Call is one use of a function or operator.
type Call struct {
	*expr.Builder
	Catalog Catalog
	// Name is in lower case.
	Name string
	Args []value
	Clauses
}

// Build applies the first rule that fits, if one does.
func (c *Call) Build() (value, bool) {
	for _, o := range c.Catalog[c.Name] {
		fitted := *c
		if o.fits(c.Args) {
			return o.apply(fitted), true
		}
		fitted.Args = o.constantLambdas(c)
		if fitted.Args != nil && o.fits(fitted.Args) {
			return o.apply(fitted), true
		}
	}
	return value{}, false
}

// call applies another function's rules, without clauses.
func (c *Call) call(name string, arguments ...value) value {
	made, ok := (&Call{Builder: c.Builder, Catalog: c.Catalog, Name: name, Args: arguments}).Build()
	if !ok {
		c.Failf("%s", c.Catalog.Misuse(c.Site))
	}
	return made
}

// Misuse says that a function does not take its arguments, and what it does take.
func (catalog Catalog) Misuse(site expr.Site) string {
	types := expr.Map(site.Arguments, func(e value) string {
		if e.Function != nil {
			return "lambda"
		}
		return e.Type().Spark()
	})
	message := fmt.Sprintf("%s cannot take (%s)", site.Name, strings.Join(types, ", "))
	var forms []string
	for _, o := range catalog[site.Name] {
		if form := o.form(); !slices.Contains(forms, form) {
			forms = append(forms, form)
		}
	}
	if len(forms) == 0 {
		return message + "; cast the arguments"
	}
	return message + "; it takes " + strings.Join(forms, " or ")
}

// Defaults spells the arguments that a call leaves out, which Spark shows in a column's name.
func (catalog Catalog) Defaults(name string, given int) []string {
	for _, o := range slices.Backward(catalog[name]) {
		if given <= len(o.parameters) && o.takes(given) {
			omitted := slices.DeleteFunc(slices.Clone(o.parameters[given:]), func(p parameter) bool { return p.variadic })
			return expr.Map(omitted, func(p parameter) string { return strings.Trim(p.fallback, "'") })
		}
	}
	return nil
}

// Generates says whether a function makes rows.
func (catalog Catalog) Generates(name string) bool {
	return slices.ContainsFunc(catalog[name], func(o overload) bool { return o.result == "rows" })
}

// TakesLambda says whether a function has a lambda among its parameters.
func (catalog Catalog) TakesLambda(name string) bool {
	return slices.ContainsFunc(catalog[name], func(o overload) bool { return strings.Contains(o.signature, "lambda") })
}

// Aggregates says whether a function reads a group of rows.
func (catalog Catalog) Aggregates(name string) bool {
	return len(catalog[name]) > 0 && catalog[name][0].aggregate
}

func (o overload) apply(c Call) value {
	var common, made value
	c.Args, common = o.coerce(&c)
	if o.readsNull(&c) {
		return c.Cast(expr.Null(), cmp.Or(sorts[o.result].exact, operator.Void))
	}
	if o.strict {
		made = c.Let(c.Args, func(bound ...value) value {
			c.Args = bound
			return c.unlessNull(bound, o.build(&c))
		})
	} else {
		made = o.build(&c)
	}
	switch t := sorts[o.result].exact; {
	case o.result == "rows":
		return made
	case t == operator.Integer, t == operator.BigInt:
		made = c.Plain(made, t) // DuckDB counts in whichever integer type it likes
	case t != "":
		made = made.Typed(t)
	case o.result == "T":
		made = made.Typed(common.Type()).Spanning(common.Span)
	case strings.HasPrefix(o.result, "$"):
		made = made.Like(c.Args[o.result[1]-'1'])
	}
	return made.Named("")
}

// readsNull says whether a constant that the rule would read is NULL.
func (o overload) readsNull(c *Call) bool {
	for i, argument := range c.Args {
		if o.parameter(i).read && argument.Traits == 0 {
			if _, known := c.Evaluate(argument); !known {
				return true
			}
		}
	}
	return false
}

func (c *Call) unlessNull(arguments []value, made value) value {
	var tests []string
	for i, argument := range arguments {
		if _, isLiteral := argument.Value(); !isLiteral && argument.Function == nil {
			tests = append(tests, "$"+strconv.Itoa(i+2)+" is not null")
		}
	}
	if len(tests) == 0 {
		return made
	}
	return c.Apply("case when "+strings.Join(tests, " and ")+" then $1 end", append([]value{made}, arguments...)...).Like(made)
}

// Missing lists the functions of Spark's that have no rule.
var Missing = strings.Fields(`aes_decrypt aes_encrypt approx_top_k_accumulate approx_top_k_combine approx_top_k_estimate
	bitmap_and_agg bitmap_construct_agg bitmap_or_agg collation count_min_sketch from_avro from_protobuf from_xml
	histogram_numeric hll_sketch_agg hll_sketch_estimate hll_union hll_union_agg input_file_block_length
	input_file_block_start input_file_name java_method reflect schema_of_avro schema_of_variant schema_of_variant_agg
	schema_of_xml theta_difference theta_intersection theta_intersection_agg theta_sketch_agg theta_sketch_estimate
	theta_union theta_union_agg to_avro to_protobuf to_variant_object to_xml try_aes_decrypt
	try_reflect variant_explode variant_explode_outer xpath xpath_boolean xpath_double xpath_float xpath_int
	xpath_long xpath_number xpath_short xpath_string`)
