package operator

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Kind is the form of an option's value.
type Kind string

// The kinds of option.
const (
	Text       Kind = ""
	Bool       Kind = "true or false"
	Count      Kind = "a whole number above 0"
	Number     Kind = "a number"
	Duration   Kind = "a duration"
	Columns    Kind = "a schema"
	Expression Kind = "a SQL expression"
	// TableName names one more input, which follows the statement's own table.
	TableName Kind = "a table's name"
	// Select is a query that is not run. [Node.Mentions] has the tables it names.
	Select Kind = "a query"
)

// Option declares one option of an operator. If its name ends in password, secret, token or apiKey, its value is
// masked wherever it would be shown, and not stored by tidemark run. So is the password or the token in a URL.
type Option struct {
	Name     string
	Kind     Kind
	Help     string
	Default  string
	Required bool
	// Choices lists the values allowed, which ignore case.
	Choices []string
	// Aliases lists other spellings of Name.
	Aliases []string
}

// Options holds a node's options under their declared names, defaults included. They have been
// checked, so reading one cannot fail. ${env.NAME} is filled in as it is read, and never stored.
type Options map[string]string

var environmentReference = regexp.MustCompile(`\$\{env\.(\w+)\}`)

// Has says whether the option was given or has a default.
func (o Options) Has(name string) bool {
	_, ok := o[name]
	return ok
}

// Text reads an option of any kind, or gives "".
func (o Options) Text(name string) string {
	return environmentReference.ReplaceAllStringFunc(o[name], func(reference string) string {
		return os.Getenv(environmentReference.FindStringSubmatch(reference)[1])
	})
}

// Bool reads an option of kind Bool.
func (o Options) Bool(name string) bool { return strings.EqualFold(o.Text(name), "true") }

// Count reads an option of kind Count, or gives 0.
func (o Options) Count(name string) int64 {
	n, _ := strconv.ParseInt(o.Text(name), 10, 64)
	return n
}

// Number reads an option of kind Number, or gives 0.
func (o Options) Number(name string) float64 {
	n, _ := strconv.ParseFloat(o.Text(name), 64)
	return n
}

// Duration reads an option of kind Duration, or gives 0.
func (o Options) Duration(name string) time.Duration {
	d, _ := parseDuration(o.Text(name))
	return d
}

// Schema reads an option of kind Columns, or gives nil.
func (o Options) Schema(name string) Schema {
	schema, _ := ParseSchema(o.Text(name))
	return schema
}

// List reads an option as a list with commas.
func (o Options) List(name string) []string {
	var items []string
	for item := range strings.SplitSeq(o.Text(name), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// OptionError is an error about one option, so that it can be shown at that place in the script.
type OptionError struct {
	Name string
	Err  error
}

func (e *OptionError) Error() string { return e.Err.Error() }
func (e *OptionError) Unwrap() error { return e.Err }

// BadOption makes an [OptionError].
func BadOption(name, format string, args ...any) error {
	return &OptionError{Name: name, Err: fmt.Errorf(format, args...)}
}

// Option finds the declaration of an option by any of its spellings.
func (s *Spec) Option(name string) (Option, bool) {
	matches := func(spelling string) bool { return strings.EqualFold(spelling, name) }
	for _, option := range s.Options {
		if matches(option.Name) || slices.ContainsFunc(option.Aliases, matches) {
			return option, true
		}
	}
	if s.OtherOptions == nil {
		return Option{}, false
	}
	other := *s.OtherOptions
	other.Name = name
	return other, true
}

// Check turns options as a script wrote them into [Options]. It fails with an [OptionError].
func (s *Spec) Check(given map[string]string) (Options, error) {
	options := Options{}
	var names []string
	for _, option := range s.Options {
		names = append(names, option.Name)
		if option.Default != "" {
			options[option.Name] = option.Default
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		option, ok := s.Option(name)
		if !ok {
			return nil, BadOption(name, "%s has no option %q; %s", s.Name, name, Suggest(name, names))
		}
		value, err := option.check(given[name])
		if err != nil {
			return nil, BadOption(name, "%s=%q: %w", name, given[name], err)
		}
		options[option.Name] = value
	}
	for _, option := range s.Options {
		if option.Required && !options.Has(option.Name) {
			return nil, BadOption(option.Name, "%s needs the option %s=\"…\": %s", s.Name, option.Name, option.Help)
		}
	}
	return options, nil
}

func (o Option) check(value string) (string, error) {
	if environmentReference.MatchString(value) {
		return value, nil
	}
	if len(o.Choices) > 0 {
		for _, choice := range o.Choices {
			if strings.EqualFold(choice, value) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("expected one of %s", strings.Join(o.Choices, ", "))
	}
	valid := true
	switch o.Kind {
	case Bool:
		valid = strings.EqualFold(value, "true") || strings.EqualFold(value, "false")
	case Count:
		n, err := strconv.ParseInt(value, 10, 64)
		valid = err == nil && n > 0
	case Number:
		_, err := strconv.ParseFloat(value, 64)
		valid = err == nil
	case Duration:
		_, err := parseDuration(value)
		return value, err
	case Columns:
		_, err := ParseSchema(value)
		return value, err
	}
	if !valid {
		return "", fmt.Errorf("expected %s", o.Kind)
	}
	return value, nil
}

var (
	durationPart  = regexp.MustCompile(`^\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*`)
	durationUnits = map[string]time.Duration{
		"microsecond": time.Microsecond, "us": time.Microsecond,
		"millisecond": time.Millisecond, "ms": time.Millisecond,
		"second": time.Second, "sec": time.Second, "s": time.Second, "": time.Second,
		"minute": time.Minute, "min": time.Minute, "m": time.Minute,
		"hour": time.Hour, "h": time.Hour,
		"day": 24 * time.Hour, "d": 24 * time.Hour,
		"week": 7 * 24 * time.Hour,
	}
	errDuration = errors.New(`expected a duration such as "5 seconds" or "1 hour 30 minutes", in units up to weeks and of at most 200 years`)
)

const longestDuration = 200 * 365 * 24 * time.Hour

// parseDuration reads "5 seconds", "1 hour 30 minutes" or "250ms". A bare number is seconds.
func parseDuration(text string) (time.Duration, error) {
	rest := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "interval ")
	var total float64
	for first := true; first || rest != ""; first = false {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil || part[2] == "" && (!first || part[0] != rest) {
			return 0, errDuration
		}
		unit, ok := durationUnits[part[2]]
		if !ok {
			unit, ok = durationUnits[strings.TrimSuffix(part[2], "s")]
		}
		amount, _ := strconv.ParseFloat(part[1], 64)
		if total += amount * float64(unit); !ok || total > float64(longestDuration) {
			return 0, errDuration
		}
		rest = rest[len(part[0]):]
	}
	return time.Duration(total + 0.5), nil
}
