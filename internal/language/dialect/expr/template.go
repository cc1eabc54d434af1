package expr

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/udf"
	"github.com/tidemark/tidemark/pkg/operator"
)

// mostCopied is how many bytes of an argument a template may repeat. A longer argument is bound to
// a variable instead, so that nested calls grow by a constant each and do not double.
const mostCopied = 240

var templatePart = regexp.MustCompile(`'[^']*'|"[^"]*"|\$\d+|\$\*|\b_[a-z]\w*`)

// Apply fills in a template: DuckDB's SQL, in which $1 is the first argument, $* all of them, and
// a name such as _x a variable of the template's own. Each argument is evaluated once.
func (b *Builder) Apply(template string, arguments ...Expr) Expr {
	parts := templatePart.FindAllStringIndex(template, -1)
	uses := make([]int, len(arguments))
	for _, part := range parts {
		if text := template[part[0]:part[1]]; text == "$*" {
			for i := range uses {
				uses[i]++
			}
		} else if text[0] == '$' {
			uses[index(text)]++
		}
	}
	bound := toBind(template, arguments, uses)
	spell := func(values []string) string {
		if len(bound) == 0 {
			return operand(template, fill(template, parts, values))
		}
		values = slices.Clone(values)
		var names, inputs []string
		for _, i := range bound {
			name := "__tm_a" + strconv.Itoa(i)
			names, inputs, values[i] = append(names, name), append(inputs, values[i]), name
		}
		return invocation(names, fill(template, parts, values), inputs)
	}
	if strings.Contains(template, "try(") && slices.ContainsFunc(arguments, func(e Expr) bool { return e.header == "" && e.mayRaise() }) {
		return b.hoisted(spell, arguments)
	}
	return b.Compose(spell, arguments...)
}

// Fill is [Builder.Apply] without variables: each argument is copied to each of its places.
func Fill(template string, values []string) string {
	return fill(template, templatePart.FindAllStringIndex(template, -1), values)
}

func index(placeholder string) int {
	n, _ := strconv.Atoi(placeholder[1:])
	return n - 1
}

func fill(template string, parts [][]int, values []string) string {
	var out strings.Builder
	done := 0
	for _, part := range parts {
		out.WriteString(template[done:part[0]])
		switch text := template[part[0]:part[1]]; {
		case text == "$*":
			out.WriteString(strings.Join(values, ", "))
		case text[0] == '$':
			out.WriteString(values[index(text)])
		case text[0] == '_':
			out.WriteString("__tm" + text)
		default:
			out.WriteString(text)
		}
		done = part[1]
	}
	return out.String() + template[done:]
}

// toBind picks the arguments that cannot be copied into a template.
func toBind(template string, arguments []Expr, uses []int) (bound []int) {
	tries := strings.Contains(template, "try(")
	encloses := tries || strings.Contains(template, "lambda ")
	copies := 1
	if strings.Contains(template, "nullif(") { // a macro, which has its argument twice
		copies = 2
	}
	must := func(i int) bool {
		e, n := arguments[i], uses[i]*copies
		return n > 0 && e.header == "" && (!e.copiable(n) || e.Traits&Once != 0 && encloses || e.Traits&Aggregate != 0 && tries)
	}
	for i := range arguments {
		if must(i) {
			encloses = true
		}
	}
	for i := range arguments {
		if must(i) {
			bound = append(bound, i)
		}
	}
	return bound
}

// copiable says whether e may be written out so many times. A call of a Go function is too costly for that, however short.
func (e Expr) copiable(times int) bool {
	sql := e.Unguarded().SQL
	return times <= 1 || e.isLiteral || e.Traits&Once == 0 && len(sql)*(times-1) <= mostCopied && !strings.Contains(sql, udf.Prefix)
}

// operand puts sql in parentheses, unless its template is one call or one argument.
func operand(template, sql string) string {
	name, rest, isCall := strings.Cut(template, "(")
	if strings.ContainsAny(name, " -~") {
		return "(" + sql + ")"
	}
	for depth, i := 1, 0; isCall && i < len(rest)-1; i++ {
		switch rest[i] {
		case '(':
			depth++
		case ')':
			depth--
		case '\'':
			i += strings.IndexByte(rest[i+1:], '\'') + 1
		}
		if depth == 0 {
			return "(" + sql + ")"
		}
	}
	return sql
}

// Lambda makes a lambda of DuckDB's. The body may use each parameter any number of times.
func (b *Builder) Lambda(types []operator.Type, body func(parameters ...Expr) Expr) Expr {
	return b.LambdaLike(Map(types, func(t operator.Type) Expr { return Null().Typed(t) }), body)
}

// LambdaLike is [Builder.Lambda] with parameters that are like some expressions.
func (b *Builder) LambdaLike(like []Expr, body func(parameters ...Expr) Expr) Expr {
	b.depth++
	parameters := make([]Expr, len(like))
	for i := range like {
		parameters[i] = Expr{SQL: "__tm_p" + strconv.Itoa(b.depth) + "_" + strconv.Itoa(i), Traits: Variable}.Like(like[i])
	}
	inner := body(parameters...)
	b.depth--
	header := "lambda " + Join(parameters, ", ") + ": "
	made := Expr{SQL: header + inner.SQL, Traits: inner.Traits | Variable, header: header}
	if inner.hasGuards() {
		made.unguarded = header + inner.unguarded
	}
	if inner.Size != nil {
		made.Size = new(Expr{SQL: header + inner.Size.SQL, Traits: inner.Size.Traits | Variable, header: header}.Like(*inner.Size))
	}
	return made.Like(inner)
}

// Let evaluates some expressions once, for a body that may use them any number of times, also in lambdas.
func (b *Builder) Let(values []Expr, body func(values ...Expr) Expr) Expr {
	if !slices.ContainsFunc(values, func(e Expr) bool { return !e.copiable(4) }) {
		return body(values...)
	}
	return b.Bind(values, body)
}

// Bind is [Builder.Let] with variables for all values, however short: they are evaluated before the body.
func (b *Builder) Bind(values []Expr, body func(values ...Expr) Expr) Expr {
	inner := b.LambdaLike(values, func(parameters ...Expr) Expr {
		parameters = slices.Clone(parameters)
		for i, value := range values {
			if value.isLiteral {
				parameters[i] = value
			}
		}
		return body(parameters...)
	})
	return b.Compose(func(sql []string) string { return "invoke(" + strings.Join(sql, ", ") + ")" }, append([]Expr{inner}, values...)...).Like(inner)
}

// Unless is value, or NULL where e is NULL.
func (b *Builder) Unless(e, value Expr) Expr {
	return b.Apply("case when $1 is not null then $2 end", e, value).Like(value)
}
