package script

import (
	"errors"
	"maps"
	"regexp"
	"strconv"
	"strings"
)

// command calls the macro of that name if there is one. The runner's own commands come first,
// so that a variable called desc or cache hides none.
func (r reader) command(c *Command) error {
	macro, isMacro := r.variables.find(c.Name.value)
	isMacro = isMacro && !r.runner.HasCommand(c.Name.value)
	if isMacro && macro.later {
		return c.Name.Errorf("the macro %s %w", c.Name, ErrLater)
	}
	for i, argument := range c.Arguments {
		var err error
		c.Arguments[i], err = r.fill(argument, filling{keepEnv: isMacro})
		if errors.Is(err, ErrLater) && !isMacro {
			r.runner.PassedOver(err)
			return nil
		}
		if err != nil {
			return err
		}
	}
	if !isMacro {
		return r.runner.Execute(c)
	}
	if len(c.Arguments) > 0 && c.Arguments[0].Is("_") {
		return r.callByName(macro, c)
	}
	return r.callByPosition(macro, c)
}

// Macros lists the variables that the command may have been meant to call.
func (c *Command) Macros() []string { return c.in.variables.names() }

func (r reader) callByName(macro value, c *Command) error {
	r.variables = r.variables.child()
	r.variables.arguments = true
	maps.Copy(r.variables.values, macro.seen)
	for rest := c.Arguments[1:]; len(rest) > 0; rest = rest[2:] {
		key, dashed := strings.CutPrefix(rest[0].value, "-")
		if !dashed || len(rest) == 1 {
			return rest[0].Errorf("after _ the arguments come in pairs: !%s _ -key value;", c.Name)
		}
		r.variables.values[key] = argument(rest[1])
	}
	return r.readCalled(macro.written, "the macro !"+c.Name.value, c.at)
}

// argument is a value whose variables were filled in by the caller, all but those of the environment.
func argument(text Text) value {
	return value{text: text, written: text, waits: strings.Contains(text.value, "${env.")}
}

// placeholder also matches the count in a regular expression such as \d{4}, with what it counts.
var placeholder = regexp.MustCompile(`(?:\\[dws]|[\])])\{\d{1,3}\}|\{(?:\d{1,3}(?::[^{}\n]*)?)?\}`)

func (r reader) callByPosition(macro value, c *Command) error {
	body, err := macro.text.calledFrom("the macro !"+c.Name.value, c.at)
	if err != nil {
		return err
	}
	next, used := 0, 0
	body, err = replaceInCode(body, placeholder, func(match Text, quoted, _ bool) (Text, error) {
		counted, inside, _ := strings.Cut(strings.TrimSuffix(match.value, "}"), "{")
		digits, _, optional := strings.Cut(inside, ":")
		index, unnumbered := strconv.Atoi(digits)
		if unnumbered != nil {
			index, next = next, next+1
		}
		if quoted && counted != "" && (counted[0] == '\\' || index >= len(c.Arguments)) {
			return match, nil
		}
		used = max(used, index+1)
		switch {
		case index < len(c.Arguments):
			// It is placed in the body, whose depth it must carry.
			return Computed(counted+c.Arguments[index].value, match.At(0)), nil
		case optional:
			return match.slice(len(digits)+2, len(match.value)-1), nil
		}
		return match, c.at.Errorf("the macro !%s needs a value for %s, but was given %d: add an argument, or a default as in {%d:default}",
			c.Name, match, len(c.Arguments), index)
	})
	if err != nil {
		return err
	}
	if used < len(c.Arguments) {
		return c.Arguments[used].Errorf("the macro !%s has no {%d} for this argument; quote a value with spaces, or pass values by name: !%s _ -key value;",
			c.Name, used, c.Name)
	}
	return r.read(body)
}
