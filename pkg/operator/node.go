package operator

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Node is one use of an operator in a script. It is stored with a flow's plan.
type Node struct {
	Verb     Verb   `json:"verb"`
	Operator string `json:"operator"`
	// Name is the name of the table that the node makes, or of the save.
	Name    string  `json:"name"`
	Path    string  `json:"path,omitempty"`
	Options Options `json:"options,omitempty"`
	// Expressions has each option of kind Expression as DuckDB SQL.
	Expressions map[string]SQL `json:"expressions,omitempty"`
	Mode        SaveMode       `json:"mode,omitempty"`
	PartitionBy []string       `json:"partitionBy,omitempty"`
	// Reads is set for [Spec.Write], to the files that its query reads.
	Reads []File `json:"-"`
	// Rereads says that a save in a flow overwrites a path from which its bounded input is loaded.
	Rereads bool `json:"rereads,omitempty"`
	// Mentions has the tables that an option of kind Select reads.
	Mentions []string `json:"mentions,omitempty"`

	Inputs []Table `json:"inputs,omitempty"`
	// Trigger is the table whose trigger port the node listens to.
	Trigger *Table `json:"trigger,omitempty"`
	Output  Table  `json:"output"`
	// Settings is what Plan worked out; see [Node.SetSettings].
	Settings json.RawMessage `json:"settings,omitempty"`
	// StateIdentity is set by Plan for a node with state.
	StateIdentity StateIdentity `json:"stateIdentity,omitzero"`
	// Previous is the stored flow's node of the same name and operator, while Plan runs.
	Previous *Node `json:"-"`
}

// SQL is an expression over a node's input.
type SQL struct {
	Text      string `json:"text"`
	Type      Type   `json:"type"`
	Aggregate bool   `json:"aggregate,omitempty"`
}

// SaveMode says what a save does where there is data already.
type SaveMode string

// The save modes.
const (
	ErrorIfExists SaveMode = "errorIfExists"
	Overwrite     SaveMode = "overwrite"
	Append        SaveMode = "append"
	Ignore        SaveMode = "ignore"
)

// Table is what is known of a table before it runs.
type Table struct {
	Name   string `json:"name"`
	Schema Schema `json:"schema"`
	// Unused lists the columns that nothing reads. A source may leave them NULL and unchecked.
	Unused    []string `json:"unused,omitempty"`
	Unbounded bool     `json:"unbounded,omitempty"`
	// Changing says that rows can be deleted, and so come with a [WeightColumn]. Of the operators that a script names,
	// only a sink whose spec has [Spec.Deletes] is given such a table.
	Changing bool `json:"changing,omitempty"`
	// Whole says that each dataset is the whole table, and replaces the one before. Only a sink whose spec has [Spec.Replaces] is given one.
	Whole bool `json:"whole,omitempty"`
	// Upserts is set for either kind of sink where a table changes and never loses a key. Its rows have no weights, and count as if each had 1.
	Upserts bool `json:"upserts,omitempty"`
	// StreamSet says that the table can have one consumer only.
	StreamSet bool `json:"streamSet,omitempty"`
	// Copied says that each consumer gets datasets of its own.
	Copied bool `json:"copied,omitempty"`
	// Marks names the table that made this one's marks, or is "" if it has none.
	Marks string `json:"marks,omitempty"`
	// Windowed says that the marks are windows of event time.
	Windowed  bool   `json:"windowed,omitempty"`
	Variables Schema `json:"variables,omitempty"`
	// Timed says that the table has an event time, and TimeColumns which columns it applies to, as [Table.Field] takes them.
	Timed       bool     `json:"timed,omitempty"`
	TimeColumns []string `json:"timeColumns,omitempty"`
}

// Used is the schema without the unused columns.
func (t Table) Used() Schema {
	return slices.DeleteFunc(slices.Clone(t.Schema), func(c Column) bool { return slices.Contains(t.Unused, c.Name) })
}

// NeedMarks is the error for a table without marks, or nil.
func (t Table) NeedMarks() error {
	if t.Marks != "" {
		return nil
	}
	return fmt.Errorf("table %s has no mark; give it one first: run %s as AddWaterMark.`` as marked;", t.Name, t.Name)
}

// EventTime is the name and the type of the [Table.TimeField].
func (t Table) EventTime() (Column, error) {
	field, err := t.TimeField()
	return field.Column, err
}

// TimeField is the first of the time columns that is a timestamp, or says how to declare one. It may lie in a struct, so read it by [Field.SQL].
func (t Table) TimeField() (Field, error) {
	for _, name := range t.TimeColumns {
		if field, _ := t.Field(name); field.Type == Timestamp || field.Type == LocalTimestamp {
			return field, nil
		}
	}
	if t.Timed {
		return Field{}, fmt.Errorf("table %s has lost its eventTime column; let each select on the way pass it on as it is, or window_time(window) after a window. "+
			"Work out lead, and rows frames that look ahead, last: they hold a row for any length of time", t.Name)
	}
	return Field{}, fmt.Errorf(`table %s has no event time; declare it on the load: eventTime="ts" and delay="5 seconds"`, t.Name)
}

// Column finds a column by name, ignoring case, or says which there are.
func (t Table) Column(name string) (Column, error) {
	column, ok := t.Schema.Find(strings.Trim(strings.TrimSpace(name), "`"))
	if !ok {
		return column, fmt.Errorf("table %s has no column %q; %s", t.Name, name, Suggest(name, t.Schema.Names()))
	}
	return column, nil
}

// Field is a column, or a field of a struct in one. Its Name has the names of its Path with dots between them.
type Field struct {
	Column
	Path []string
}

// SQL reads the field.
func (f Field) SQL() string {
	names := make([]string, len(f.Path))
	for i, name := range f.Path {
		names[i] = Ident(name)
	}
	return strings.Join(names, ".")
}

// Field is [Table.Column] for a name that may go on into structs, as meta.ts does. A column that has the whole name comes first.
func (t Table) Field(name string) (Field, error) {
	column, err := t.Column(name)
	if err == nil {
		return Field{column, []string{column.Name}}, nil
	}
	plain := strings.ReplaceAll(strings.TrimSpace(name), "`", "")
	for _, outer := range t.Schema {
		prefix := outer.Name + "."
		if len(plain) < len(prefix) || !strings.EqualFold(plain[:len(prefix)], prefix) {
			continue
		}
		fields, isStruct := outer.Type.Fields()
		if !isStruct {
			return Field{}, fmt.Errorf("%s of table %s is a %s, and only a struct has fields; declare it as one in the schema", outer.Name, t.Name, outer.Type.Spark())
		}
		inner, err := Table{Name: t.Name + "." + outer.Name, Schema: fields}.Field(plain[len(prefix):])
		if err != nil {
			return Field{}, err
		}
		return Field{Column{prefix + inner.Name, inner.Type}, append([]string{outer.Name}, inner.Path...)}, nil
	}
	return Field{}, err
}

// SetSettings stores, as JSON, a value that Plan worked out.
func (n *Node) SetSettings(settings any) (err error) {
	n.Settings, err = json.Marshal(settings)
	return err
}

// GetSettings reads back what Plan gave to SetSettings.
func (n *Node) GetSettings(settings any) error {
	return json.Unmarshal(n.Settings, settings)
}
