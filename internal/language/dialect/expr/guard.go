package expr

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/sql/inference"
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
