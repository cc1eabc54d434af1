package expr

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/inference"
	"github.com/tidemark/tidemark/internal/sql/udf"
)

// Spark's implicit casts make NULL of text that does not convert. Nobody chose that for a column
// which inference left as text, so its casts get a guard: coalesce(the cast, an alarm).

// HoldsValue matches text that stands for something: it has a digit, or is a spreadsheet's error
// such as #REF!. A blank, or a word such as N/A, is rightly NULL.
const HoldsValue = `\pN|^#[A-Z]+[!?]$`

// guarded is the cast of some text, which fails where it would lose a value of an inferred column.
func (b *Builder) guarded(text, cast Expr) Expr {
	if len(text.Inferred) == 0 || !text.Is(String) || !cast.Is(Numeric|Instant) {
		return cast
	}
	if text.Traits&Once != 0 {
		return b.Bind([]Expr{text}, func(bound ...Expr) Expr { return b.Cast(bound[0], cast.Type()) })
	}
	cast.unguarded = cast.Unguarded().SQL
	cast.SQL = fmt.Sprintf("coalesce(%s, case when regexp_matches(%s, '%s') then error(%s) end)",
		cast.SQL, text.SQL, HoldsValue, inference.LostValueAlarm(text.SQL, cast.Type(), text.Inferred))
	return cast
}

// Unguarded is e with Spark's own casts in it. Its length decides how an expression is spelled, so
// that guards change nothing around them.
func (e Expr) Unguarded() Expr {
	e.SQL, e.unguarded = cmp.Or(e.unguarded, e.SQL), ""
	return e
}

func (e Expr) hasGuards() bool { return e.unguarded != "" }

// Declared is e as text that the user converts on purpose.
func (e Expr) Declared() Expr {
	e.Inferred = nil
	return e
}

// From is e as made of other values: if it holds text, that may be from their inferred columns.
func (e Expr) From(parts ...Expr) Expr {
	var columns []inference.Text
	for _, part := range append([]Expr{e}, parts...) {
		for _, column := range part.Inferred {
			if !slices.Contains(columns, column) {
				columns = append(columns, column)
			}
		}
	}
	e.Inferred = nil
	if len(columns) > 0 && e.Is(String|Nested) {
		e.Inferred = columns
	}
	return e
}

// A screen is a guard that a value passes through: invoke(lambda value, others…: body, value, others…).
// Its parameters have names of their own, by which it is found in a tree and taken out again.
const (
	// Screened is the first parameter of a screen.
	Screened = "__tm_screened"
	// Hoisted begins the parameters that stand for a template's arguments, which may raise an error.
	Hoisted = "__tm_hoisted"
)

// Screen is e after a body has checked it, or has mended its rare cases. The body gets variables for
// e and the others, and gives a value of e's type. Each of the others that it reads is evaluated anew.
//
// What a flow's state is kept for is spelled without guards, so a screen can be added to a
// translation that stored flows use, where any other change would have them refused as edited.
func (b *Builder) Screen(e Expr, body func(values ...Expr) Expr, others ...Expr) Expr {
	variables := append([]Expr{Expr{SQL: Screened, Traits: Variable}.Like(e)}, others...)
	for i, other := range others {
		if !other.isLiteral {
			variables[i+1] = Expr{SQL: "__tm_beside" + strconv.Itoa(i) + "_", Traits: Variable}.Like(other)
		}
	}
	inner, names, inputs := body(slices.Clone(variables)...), []string{Screened}, []Expr{e}
	for i, other := range others {
		if name := variables[i+1].SQL; !other.isLiteral && strings.Contains(inner.SQL, name) {
			names, inputs = append(names, name), append(inputs, other)
		}
	}
	made := b.Compose(func(sql []string) string { return invocation(names, inner.SQL, sql) }, inputs...)
	made.unguarded = e.Unguarded().SQL
	return made.Like(e).Named(e.Name)
}

// ScreenBy is [Builder.Screen] with a template for its body.
func (b *Builder) ScreenBy(template string, e Expr, others ...Expr) Expr {
	return b.Screen(e, func(values ...Expr) Expr { return b.Apply(template, values...) }, others...)
}

func invocation(names []string, body string, inputs []string) string {
	return "invoke(lambda " + strings.Join(names, ", ") + ": " + body + ", " + strings.Join(inputs, ", ") + ")"
}

// mayRaise says whether e may fail with an error that a template's try() must not turn into NULL.
func (e Expr) mayRaise() bool {
	return !e.isLiteral && (strings.Contains(e.SQL, "error(") || strings.Contains(e.SQL, udf.RegexPrefix))
}

// hoisted is [Builder.Compose] with the arguments evaluated first: DuckDB allows no error() inside try().
func (b *Builder) hoisted(spell func([]string) string, arguments []Expr) Expr {
	made := b.Compose(func(values []string) string {
		values = slices.Clone(values)
		var names, inputs []string
		for i, argument := range arguments {
			if !argument.isLiteral && argument.header == "" {
				name := Hoisted + strconv.Itoa(i)
				names, inputs, values[i] = append(names, name), append(inputs, values[i]), name
			}
		}
		return invocation(names, spell(values), inputs)
	}, arguments...)
	made.unguarded = spell(Map(arguments, func(e Expr) string { return e.Unguarded().SQL }))
	return made
}

// Try is e, or NULL where that fails. DuckDB allows no error() inside try(), so those give NULL themselves.
func (b *Builder) Try(e Expr) Expr {
	e.SQL = replaceErrors(e.SQL, "constant_or_null(null, ", ")")
	return b.Compose(func(sql []string) string { return "try(" + sql[0] + ")" }, e).Like(e)
}

// Sealed is e in a lambda. DuckDB works out once what a select repeats outside lambdas, and takes that out of its try().
func (b *Builder) Sealed(e Expr) Expr {
	made := b.Compose(func(sql []string) string { return invocation([]string{Hoisted}, sql[0], []string{"0"}) }, e)
	made.unguarded = e.Unguarded().SQL
	return made.Like(e)
}

// Steady is SQL that fails by a cast of each message, and not by error(). That is not volatile, so DuckDB
// allows it everywhere; but it may then try a guard on rows that a filter leaves out.
func Steady(sql string) string {
	// Outside a lambda a constant message would be cast at once, whatever the case around it.
	return replaceErrors(sql, "invoke(lambda __tm_message: case when cast(__tm_message as double) = 0 then null end, ", ")")
}

var errorPart = regexp.MustCompile(`'[^']*'|"[^"]*"|\berror\(|[()]`)

// replaceErrors puts other text before and after the message of each call of error.
func replaceErrors(sql, before, after string) string {
	var closers []string
	return errorPart.ReplaceAllStringFunc(sql, func(part string) string {
		switch part {
		case "error(":
			part, closers = before, append(closers, after)
		case "(":
			closers = append(closers, ")")
		case ")":
			part, closers = closers[len(closers)-1], closers[:len(closers)-1]
		}
		return part
	})
}
