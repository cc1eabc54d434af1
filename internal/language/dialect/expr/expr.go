// Package expr builds typed expressions of DuckDB's SQL, with Spark's casts and coercions.
//
// Building is deeply recursive and stops at the first fault, so a fault unwinds the stack:
// [Builder.Failf] panics, and [Builder.Catch] turns that into an error.
package expr

import (
	"strconv"
	"strings"
	"sync"

	"github.com/tidemark/tidemark/internal/sql/inference"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Traits say where an expression may be copied to. An expression has those of its parts.
type Traits uint8

const (
	// Variable expressions read a row.
	Variable Traits = 1 << iota
	// Aggregate expressions read a group, which DuckDB forbids inside TRY.
	Aggregate
	// Once expressions must not be copied, or put in a lambda: random numbers, subqueries.
	Once
)

// Expr is an expression. Its type is worked out when first asked for.
type Expr struct {
	// SQL can stand as an operand without further parentheses.
	SQL    string
	Traits Traits
	// Name is what a struct calls the field made of this expression, if it has a name.
	Name string
	// Span is the fields of an interval, where they are known.
	Span Span
	// Function is set, and nothing else, for a lambda that the user wrote.
	Function *Function
	// Size, if set, gives the bytes of a value that may be large, without making it. Of a lambda it is a lambda.
	Size *Expr
	// Inferred has the columns that its text may be from, if inference left those as text.
	Inferred []inference.Text

	typeOf    func() operator.Type
	value     string
	isLiteral bool
	header    string // of a lambda, the SQL before its body
	unguarded string // the SQL without guards, if it has any
}

// Function is a lambda whose body is translated once its parameters are known.
type Function struct {
	// Arity is 0 for a value that stands for a lambda, and takes any parameters.
	Arity int
	Body  func(parameters ...Expr) Expr
}

// New is an expression of a known type.
func New(sql string, t operator.Type, traits Traits) Expr {
	return Expr{SQL: sql, Traits: traits}.Typed(t)
}

// Literal is a constant, with the text of its value.
func Literal(sql, value string, t operator.Type) Expr {
	return Expr{SQL: sql, value: value, isLiteral: true}.Typed(t)
}

// Null is a bare NULL.
func Null() Expr { return New("NULL", operator.Void, 0) }

// Text is a string constant.
func Text(value string) Expr { return Literal(operator.Literal(value), value, operator.String) }

// Int is an int constant.
func Int(value int) Expr { return Number(strconv.Itoa(value)) }

// Bool is a boolean constant.
func Bool(value bool) Expr {
	return Literal(strconv.FormatBool(value), strconv.FormatBool(value), operator.Boolean)
}

// Number is a numeric constant, with the type that Spark gives its spelling.
func Number(digits string) Expr {
	sql := digits
	if strings.HasPrefix(digits, "-") {
		sql = "(" + digits + ")"
	}
	if _, err := strconv.ParseInt(digits, 10, 32); err == nil {
		return Literal(sql, digits, operator.Integer)
	}
	if _, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return Literal(sql, digits, operator.BigInt)
	}
	whole, fraction, _ := strings.Cut(strings.TrimLeft(digits, "-0"), ".")
	precision := max(len(whole)+len(fraction), 1)
	if strings.ContainsAny(digits, "eE") || precision > MaxPrecision {
		return Literal(sql, digits, operator.Double)
	}
	t := Decimal(precision, len(fraction))
	if fraction == "" {
		sql = "cast(" + digits + " as " + string(t) + ")"
	}
	return Literal(sql, digits, t)
}

// Type is the type of e, or of a lambda's body.
func (e Expr) Type() operator.Type {
	if e.typeOf == nil {
		return ""
	}
	return e.typeOf()
}

// Kind is the family of e's type.
func (e Expr) Kind() Kind { return KindOf(e.Type()) }

// Typed is e with its type declared.
func (e Expr) Typed(t operator.Type) Expr {
	e.typeOf = func() operator.Type { return t }
	return e
}

// Like is e with the type of another expression, which is not worked out for this.
func (e Expr) Like(other Expr) Expr {
	e.typeOf, e.Span, e.Inferred = other.typeOf, other.Span, other.Inferred
	return e
}

// Lazily is e with a type that is worked out once, when asked for.
func (e Expr) Lazily(find func() operator.Type) Expr {
	e.typeOf = sync.OnceValue(find)
	return e
}

// Named is e with a name.
func (e Expr) Named(name string) Expr {
	e.Name = name
	return e
}

// Value is the text of a literal that is not NULL.
func (e Expr) Value() (string, bool) { return e.value, e.isLiteral }

// Join puts a separator between the SQL of expressions.
func Join(items []Expr, separator string) string {
	return strings.Join(Map(items, func(e Expr) string { return e.SQL }), separator)
}

// Map applies a function to each item.
func Map[T, U any](items []T, f func(T) U) []U {
	mapped := make([]U, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

// Namer counts how often each name was asked for, ignoring case.
type Namer map[string]int

// Take is a name that was not given before: the second v is v_1.
func (n Namer) Take(name string) string {
	if name == "" {
		name = " " // DuckDB has no empty name
	}
	key := strings.ToLower(name)
	n[key]++
	if n[key] == 1 {
		return name
	}
	return n.Take(name + "_" + strconv.Itoa(n[key]-1))
}
