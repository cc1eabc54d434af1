package operator

import (
	"strings"
)

// Column is a named type.
type Column struct {
	Name string `json:"name" msgpack:"name"`
	Type Type   `json:"type" msgpack:"type"`
}

// Schema is the columns of a table, or the fields of a struct.
type Schema []Column

// Names lists the columns' names.
func (s Schema) Names() []string {
	names := make([]string, len(s))
	for i, column := range s {
		names[i] = column.Name
	}
	return names
}

// Spark spells each column as a script declares it: "id bigint".
func (s Schema) Spark() []string {
	columns := make([]string, len(s))
	for i, column := range s {
		columns[i] = column.Name + " " + column.Type.Spark()
	}
	return columns
}

// Find looks a column up by name, ignoring case.
func (s Schema) Find(name string) (Column, bool) {
	for _, column := range s {
		if strings.EqualFold(column.Name, name) {
			return column, true
		}
	}
	return Column{}, false
}

// Join spells each column and puts commas between them.
func (s Schema) Join(spell func(Column) string) string {
	parts := make([]string, len(s))
	for i, column := range s {
		parts[i] = spell(column)
	}
	return strings.Join(parts, ", ")
}

// List is the quoted names, for a select list. It leaves a batch's hidden columns behind.
func (s Schema) List() string {
	return s.Join(func(c Column) string { return Ident(c.Name) })
}

// Empty is a query with these columns and no rows.
func (s Schema) Empty() string {
	return "select " + s.Join(func(c Column) string { return "null::" + string(c.Type) + " as " + Ident(c.Name) }) + " where false"
}

// Struct is the type with these fields.
func (s Schema) Struct() Type {
	return Type("STRUCT(" + s.Join(func(c Column) string { return Ident(c.Name) + " " + string(c.Type) }) + ")")
}
