package logical

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

// scope is the columns that an expression can read: those of its SELECT, and then those of the queries around it.
type scope struct {
	columns []Column
	outer   *scope
}

// resolve finds the columns that one node of an expression reads by itself. whole says that it is one column as it is.
// Where DuckDB's binder would choose, as between a column and a lambda's parameter, it errs towards reading more.
func (s *scope) resolve(n Expr) (read []Column, whole bool) {
	if s == nil || !sqltree.IsExpression(n) {
		return nil, false
	}
	matching := func(matches func(Column) bool) bool {
		for _, column := range s.columns {
			if matches(column) {
				read = append(read, column)
			}
		}
		return read != nil
	}
	switch path := n.Path(); {
	case sqltree.IsStar(n), n.Text("class") == "POSITIONAL_REFERENCE":
		return s.columns, false
	case len(path) == 0:
		// A call is the very node that was lowered, which saves comparing it with each of the others.
		whole = matching(func(c Column) bool { return reflect.ValueOf(c.computed).Pointer() == reflect.ValueOf(n).Pointer() }) ||
			matching(func(c Column) bool { return c.computed != nil && sqltree.Same(c.computed, n) })
		return read, whole
	case len(path) > 1 && matching(func(c Column) bool { return strings.EqualFold(c.Table, path[0]) && strings.EqualFold(c.Name, path[1]) }):
		return read, len(read) == 1 && len(path) == 2
	case matching(func(c Column) bool { return strings.EqualFold(c.Name, path[0]) }):
		return read, len(read) == 1 && len(path) == 1
	case len(path) == 1 && matching(func(c Column) bool { return strings.EqualFold(c.Table, path[0]) }): // a whole row, as a struct
		return read, false
	}
	return s.outer.resolve(n)
}

// lineage is the one place that follows columns through an expression. The result has no name.
//
// A column that is only passed on keeps its origins. What any other expression reads counts as used at once, wanted
// or not, since it is worked out either way and may fail on a row.
func (a *Analysis) lineage(expression Expr, in *scope) (made Column) {
	if read, whole := in.resolve(expression); whole {
		made = read[0]
		made.Table, made.Name, made.computed = "", "", nil
		return made
	}
	isField := len(expression.Path()) > 0
	expression.Walk(func(n Expr) bool {
		read, _ := in.resolve(n)
		for _, column := range read {
			made.Varies, made.MadeOf = made.Varies || column.Varies, union(made.MadeOf, column.MadeOf)
			if isField {
				made.origins = union(made.origins, column.origins)
			} else {
				a.use(column)
			}
		}
		return read == nil || sqltree.IsStar(n)
	})
	made.Clock = in.clock(expression)
	if read, whole := in.resolve(windowOfBound(expression)); whole && read[0].IsWindow {
		made.KeyPart = read[0].KeyPart
	}
	return made
}

// windowOfBound is the window whose start, end or last instant an expression may be, or nil.
func windowOfBound(expression Expr) Expr {
	if expression.Function() == "struct_extract" {
		return expression.Arguments()[0]
	}
	return WindowOfTime(expression)
}

// evaluate notes that expressions are worked out for every row, and says whether an upsert may change any.
func (a *Analysis) evaluate(in *scope, expressions ...Expr) (varies bool) {
	for _, expression := range expressions {
		column := a.lineage(expression, in)
		a.use(column)
		varies = varies || column.Varies
	}
	return varies
}

func (a *Analysis) use(columns ...Column) {
	for _, column := range columns {
		for _, origin := range column.origins {
			a.used[origin] = true
		}
		if column.Varies {
			a.variesSeen++
		}
	}
}

// selected is the columns that one item of a select list gives.
func (a *Analysis) selected(item Expr, in *scope) (columns []Column) {
	column := a.lineage(item, in)
	if !sqltree.IsStar(item) {
		column.Name = cmp.Or(item.Alias(), item.ColumnName())
		return []Column{column}
	}
	if item.Bool("columns") || len(item.List("rename_list"))+len(item.List("qualified_exclude_list")) > 0 {
		return nil // too rare to follow; all that it may read counts as used
	}
	for _, passed := range in.columns {
		if table := item.Text("relation_name"); table != "" && !strings.EqualFold(table, passed.Table) || sqltree.HasName(item.Texts("exclude_list"), passed.Name) {
			continue
		}
		for _, replacement := range item.List("replace_list") {
			if name := passed.Name; strings.EqualFold(replacement.Text("key"), name) {
				passed = a.lineage(replacement.Child("value"), in)
				passed.Name = name
			}
		}
		passed.Table = ""
		columns = append(columns, passed)
	}
	return columns
}

// WindowTime is what the dialect makes of window_time(window): the last microsecond in it.
func WindowTime(window Expr) Expr {
	return sqltree.Call("-", sqltree.Call("struct_extract", window, sqltree.Constant("STRING", "end")), sqltree.Call("to_microseconds", sqltree.Constant("INTEGER", "1")))
}

// WindowOfTime is the inverse of [WindowTime]. It is nil for any other expression.
func WindowOfTime(expression Expr) Expr {
	isCall := func(n Expr, name, last string) bool {
		arguments := n.Arguments()
		return n.Function() == name && len(arguments) > 0 && arguments[len(arguments)-1].Literal() == last
	}
	operands := expression.Arguments()
	if expression.Function() != "-" || len(operands) != 2 || !isCall(operands[0], "struct_extract", "end") || !isCall(operands[1], "to_microseconds", "1") {
		return nil
	}
	return operands[0].Arguments()[0]
}

func union[T comparable](a, b []T) []T {
	for _, item := range b {
		if !slices.Contains(a, item) {
			a = append(slices.Clip(a), item)
		}
	}
	return a
}
