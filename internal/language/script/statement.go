package script

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// Statement is a [*Select], [*Operation], [*Set], [*Connect], [*Command] or [*Process].
type Statement interface{ Start() Position }

// start is what every statement has: its place, and the variables that are visible there.
type start struct {
	at Position
	in reader
}

// Start is where the statement begins.
func (s start) Start() Position { return s.at }

// Select names a query.
type Select struct {
	start
	SQL Text
	As  Text
}

// Operation is a statement that names an operator: load, save, run, train, predict or register.
type Operation struct {
	start
	Verb operator.Verb
	// Table is the input; load and register have none.
	Table    Text
	Operator Text
	Path     Text
	Options  Options
	// As is the name of the table or the function that is made, or empty.
	As          Text
	Mode        operator.SaveMode
	PartitionBy []string
}

// Set reports a set statement, which has been carried out. Name is empty if it changed nothing.
type Set struct {
	start
	Name Text
	// Conf says that it is meant as a setting.
	Conf bool
}

// Connect names a set of options.
type Connect struct {
	start
	Format  Text
	Options Options
	As      Text
}

// Command is a statement that begins with "!" and is no macro.
type Command struct {
	start
	Name      Text
	Arguments []Text
}

// Process declares a process.
type Process struct {
	start
	Name       Text
	Parameters []Text
	Options    Options
	body       Text
}

// Option is one key="value".
type Option struct {
	Name  string
	At    Position
	Value Text
}

// Options are in the order they were written.
type Options []Option

// Find looks an option up, ignoring case.
func (o Options) Find(name string) (Option, bool) {
	for _, option := range o {
		if strings.EqualFold(option.Name, name) {
			return option, true
		}
	}
	return Option{}, false
}

// Map gives the values by name.
func (o Options) Map() map[string]string {
	values := make(map[string]string, len(o))
	for _, option := range o {
		values[option.Name] = option.Value.String()
	}
	return values
}

// Check checks the options against a declaration, and points at the one that is wrong.
func (o Options) Check(spec *operator.Spec, at Position) (operator.Options, error) {
	checked, err := spec.Check(o.Map())
	if err != nil {
		return nil, o.Blame(spec, err, at).Errorf("%w", err)
	}
	return checked, nil
}

// Blame is the place of the option that an [operator.OptionError] is about, or else otherwise.
func (o Options) Blame(spec *operator.Spec, err error, otherwise Position) Position {
	if bad, ok := errors.AsType[*operator.OptionError](err); ok {
		for _, option := range o {
			if declared, _ := spec.Option(option.Name); declared.Name == bad.Name || strings.EqualFold(option.Name, bad.Name) {
				return option.At
			}
		}
	}
	return otherwise
}

// With adds an option in place of any of its name.
func (o Options) With(option Option) Options { return append(o.Without(option.Name), option) }

// Without leaves an option out.
func (o Options) Without(name string) Options {
	return slices.DeleteFunc(slices.Clone(o), func(option Option) bool { return strings.EqualFold(option.Name, name) })
}
