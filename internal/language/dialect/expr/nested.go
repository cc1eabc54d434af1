package expr

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Element stands for the elements of an array, with their type and no SQL.
func (e Expr) Element() Expr {
	element, _ := e.Type().Element()
	return Null().Typed(element).Spanning(e.Span).From(e)
}

// Transform applies a function to each element of an array.
func (b *Builder) Transform(array Expr, f func(element Expr) Expr) Expr {
	each := b.LambdaLike([]Expr{array.Element()}, func(p ...Expr) Expr { return f(p[0]) })
	made := b.Apply("list_transform($1, $2)", array, each).Spanning(each.Span)
	return made.Lazily(func() operator.Type { return each.Type() + "[]" })
}

// Field is a field of a struct.
func (b *Builder) Field(e Expr, field operator.Column) Expr {
	made := b.Apply("struct_extract($1, $2)", e, Text(field.Name)).Typed(field.Type).Named(field.Name).From(e)
	if e.Span.members != nil {
		fields, _ := e.Type().Fields()
		made.Span = e.Span.member(slices.Index(fields, field))
	}
	return made
}

// Fields is the fields of a struct, or nothing.
func (b *Builder) Fields(e Expr) []Expr {
	fields, _ := e.Type().Fields()
	return Map(fields, func(field operator.Column) Expr { return b.Field(e, field) })
}

// Struct makes a struct of named expressions.
func (b *Builder) Struct(fields ...Expr) Expr {
	names := Namer{}
	fields, parts := slices.Clone(fields), make([]string, len(fields))
	for i, field := range fields {
		fields[i].Name = names.Take(field.Name)
		parts[i] = operator.Ident(fields[i].Name) + " := $" + strconv.Itoa(i+1)
	}
	made := b.Apply("struct_pack("+strings.Join(parts, ", ")+")", fields...)
	if len(fields) == 0 {
		return made
	}
	return made.Spanning(structSpan(Map(fields, func(e Expr) Span { return e.Span })...)).Lazily(func() operator.Type {
		return operator.Schema(Map(fields, func(e Expr) operator.Column { return operator.Column{Name: e.Name, Type: e.Type()} })).Struct()
	})
}

// Entries is a map as an array of keys and values.
func (b *Builder) Entries(e Expr) Expr {
	key, value, _ := e.Type().Entry()
	entry := operator.Schema{{Name: "key", Type: key}, {Name: "value", Type: value}}.Struct()
	return b.Apply("map_entries($1)", e).Typed(entry + "[]").Spanning(structSpan(Span{}, e.Span))
}

// TransformMap makes a map of a new key and value for each entry of another.
func (b *Builder) TransformMap(e Expr, f func(key, value Expr) (Expr, Expr)) Expr {
	var key, value Expr
	entries := b.Transform(b.Entries(e), func(entry Expr) Expr {
		fields := b.Fields(entry)
		key, value = f(fields[0], fields[1])
		return b.Struct(key.Named("key"), value.Named("value"))
	})
	return b.Apply("map_from_entries($1)", entries).Spanning(value.Span).Lazily(func() operator.Type { return MapOf(key.Type(), value.Type()) })
}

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
