package expr

import (
	"strconv"
	"strings"
)

// SortKey is a value that DuckDB sorts as Spark sorts e. They differ on a NULL inside a struct or an
// array, which to DuckDB is the greatest of values, and to Spark the least.
func (b *Builder) SortKey(e Expr) Expr {
	member := func(x Expr) Expr {
		return b.Let([]Expr{x}, func(v ...Expr) Expr {
			return b.Struct(b.Apply("$1 is not null", v[0]).Typed("BOOLEAN").Named("known"), b.SortKey(v[0]).Named("key"))
		})
	}
	switch {
	case e.Is(Array):
		return b.Transform(e, member)
	case e.Is(Record):
		return b.Let([]Expr{e}, func(v ...Expr) Expr {
			fields := b.Fields(v[0])
			for i, field := range fields {
				fields[i] = member(field).Named(strconv.Itoa(i))
			}
			return b.Unless(v[0], b.Struct(fields...))
		})
	}
	return e
}

// HasMap says whether e is a map, or has one inside.
func (e Expr) HasMap() bool { return e.Is(Nested) && strings.Contains(string(e.Type()), "MAP(") }

// Key is e with the entries of its maps in order. DuckDB takes two maps to be equal only if they are in one order.
func (b *Builder) Key(e Expr) Expr {
	if !e.HasMap() {
		return e
	}
	return b.Screen(e, func(v ...Expr) Expr { return b.sortMaps(v[0]) })
}

func (b *Builder) sortMaps(e Expr) Expr {
	switch {
	case !e.HasMap():
		return e
	case e.Is(Array):
		return b.Transform(e, b.sortMaps)
	case e.Is(Mapping):
		return b.Apply("map_from_entries(list_sort($1))", b.sortMaps(b.Entries(e))).Like(e).Named(e.Name)
	}
	return b.Unless(e, b.Struct(Map(b.Fields(e), func(field Expr) Expr { return b.sortMaps(field).Named(field.Name) })...))
}
