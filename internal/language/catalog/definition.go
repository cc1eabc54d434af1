// Package catalog holds a script's tables as definitions, which do no work until something needs
// them, and merges the bounded ones into one query.
package catalog

import (
	"errors"
	"slices"
	"time"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/internal/sql/bounded"
	"github.com/tidemark/tidemark/internal/sql/inference"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Definition is a table, or a save. One without Query, Spec and Rows is its input with an event time.
type Definition struct {
	Name string
	At   script.Position

	// Query is set for a select. Text is what it was parsed from, Tables has the names by which it
	// reads its Inputs, and Functions those that were registered at the time.
	Query     *dialect.Query
	Text      script.Text
	Tables    []string
	Functions map[string]dialect.Function

	// Spec and Node are set for a load, run, predict or save. Written has the options as the script has them.
	Spec    *operator.Spec
	Node    operator.Node
	Written script.Options

	// Rows is set for a table that is known already: a command's result, or one that is cached.
	Rows *operator.Query

	// Inputs were bound when the statement ran. A select has one for each table, in order of appearance.
	Inputs []*Definition
	// Awaits is the name given as a trigger, and Trigger the table or save of that name. A later
	// statement may supply it, so triggers can form a cycle.
	Awaits  string
	Trigger *Definition
	// Done marks a save that has run already.
	Done bool

	// Prints marks the save by which a script's last table is shown.
	Prints bool

	// OnError is "", "fail" or "reject". It, Time, Changes and Refresh come from the options of any load.
	OnError string
	Time    *EventTime
	Changes *Changes
	Refresh time.Duration
	// Process is the innermost call that the definition was made in, or nil.
	Process *Process

	plain    *bool
	inferred dialect.Inferred
	spans    dialect.Spans
}

// EventTime says which column gives a table its event time.
type EventTime struct {
	Column                string
	Delay, MaxAhead, Idle time.Duration
	// Lateness is how long after its end late rows correct a window.
	Lateness time.Duration
}

// Changes says how the rows of a load are replaced and deleted.
type Changes struct {
	// Key is nil if rows only leave by Retain.
	Key     []string
	Version string
	Retain  time.Duration
}

// Process is one call of a process.
type Process struct {
	Name string
	// Call is the name of the table that the call makes.
	Call   string
	Serial bool
	Parent *Process
	// Result is the table that the call gives, which the caller knows by the name Call.
	Result *Definition
}

// Flow is saves that start together.
type Flow struct {
	Name string
	// Named says that the script chose the name.
	Named bool
	// Part is 0 for the flow at the script's end, and counts the bounded ones before it from 1.
	Part        int
	Serial      bool
	Parallelism int
	Saves       []*Definition
}

// Plain says whether the table is bounded and has no flow operator in its lineage, so that it
// is one query. A source that rejects bad rows counts as a flow operator: a query can only fail.
func (d *Definition) Plain() bool {
	if d.plain == nil {
		plain := d.Awaits == "" && d.Trigger == nil && (d.Spec == nil || d.Spec.Query != nil && !d.endless())
		plain = plain && (d.OnError != "reject" || d.Spec == nil || d.Spec.Source == nil)
		for _, input := range d.Inputs {
			plain = plain && input.Plain()
		}
		d.plain = &plain
	}
	return *d.plain
}

// Footprint is what d itself touches outside its flow.
func (d *Definition) Footprint() operator.Footprint { return d.Spec.Footprint(&d.Node) }

// Replace makes d a table of known rows, for all that read it. It returns what d was.
func (d *Definition) Replace(rows operator.Query) Definition {
	was := *d
	*d = Definition{Name: d.Name, At: d.At, Rows: &rows, Time: d.Time, Process: d.Process, inferred: was.InferredText, spans: was.intervalSpans()}
	return was
}

// Unbounded says whether the definition reads, or waits for, a source that never ends.
func (d *Definition) Unbounded() bool {
	for ancestor := range Lineage(d) {
		if ancestor.endless() {
			return true
		}
	}
	return false
}

func (d *Definition) endless() bool {
	switch {
	case d.Spec == nil || d.Spec.Verb != operator.Load || d.Awaits != "" || d.Trigger != nil:
		return false
	case d.Spec.Unbounded != nil:
		return d.Spec.Unbounded(&d.Node)
	}
	return d.Spec.Query == nil
}

// Lineage is the set of these definitions and of all that they read or still wait for.
func Lineage(roots ...*Definition) map[*Definition]bool {
	found := map[*Definition]bool{}
	var visit func(...*Definition)
	visit = func(definitions ...*Definition) {
		for _, d := range definitions {
			if d == nil || found[d] {
				continue
			}
			found[d] = true
			if !d.Done {
				visit(d.Inputs...)
				visit(d.Trigger)
			}
		}
	}
	visit(roots...)
	return found
}

// Fail gives an error its position: in the SQL, at an option, or else at the statement.
// One that has a position is returned as it is, and so is nil.
func (d *Definition) Fail(err error) error {
	if err == nil || errors.As(err, new(*script.Error)) {
		return err
	}
	at := d.At
	if sql, ok := errors.AsType[*dialect.Error](err); ok && d.Query != nil {
		at = d.Text.At(sql.Offset)
	} else if d.Spec != nil {
		at = d.Written.Blame(d.Spec, err, at)
	}
	return at.Errorf("%w", bounded.WithoutEcho(err))
}

// intervalSpans is the fields of d's intervals. A select knows them once it has been translated, and
// an operator is taken to pass its top input's columns on by name.
func (d *Definition) intervalSpans() dialect.Spans {
	if d.Query == nil && d.spans == nil && len(d.Inputs) > 0 {
		return d.Inputs[0].intervalSpans()
	}
	return d.spans
}

// InferredText lists the inferred columns of files from which a column's text may be. A select knows
// once it has been translated, and an operator is taken to pass its inputs' columns on by name.
func (d *Definition) InferredText(column string) (found []inference.Text) {
	switch {
	case d.inferred != nil:
		return d.inferred(column)
	case d.Spec.Inference(&d.Node) == operator.InferredFromAll:
		return []inference.Text{{Path: d.Node.Path, Column: column}}
	case d.Query != nil:
		return nil
	}
	for _, input := range d.Inputs {
		for _, from := range input.InferredText(column) {
			if !slices.Contains(found, from) {
				found = append(found, from)
			}
		}
	}
	return found
}
