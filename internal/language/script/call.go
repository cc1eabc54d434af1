package script

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// readCalled reads the text that an include, a macro or a process brings in.
func (r reader) readCalled(text Text, what string, at Position) error {
	text, err := text.calledFrom(what, at)
	if err != nil {
		return err
	}
	return r.read(text)
}

func (r reader) include(s *include) error {
	path, place, err := s.file(r.guard)
	if err != nil {
		return err
	}
	for at := s.at; ; at = at.caller.at {
		if including, err := r.guard.Path(at.file.name); err == nil && sameFile(including, place) && !r.inBranch {
			return s.path.Errorf("%s includes itself", path)
		}
		if at.caller == nil {
			break
		}
	}
	content, err := readScript(place)
	if err != nil {
		return s.path.Errorf("cannot include %s: %w", path, err)
	}
	text, err := NewText(path, content)
	if err != nil {
		return err
	}
	return r.readCalled(text, "the include of "+s.path.value, s.at)
}

// file is the included file, which exists: as the script knows it, and on this machine.
func (s *include) file(guard Guard) (path, place string, err error) {
	path = s.path.value
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(s.at.file.name), path)
	}
	if place, err = guard.Path(path); err != nil {
		return "", "", s.path.Errorf("%w", err)
	}
	if _, err := os.Stat(place); errors.Is(err, fs.ErrNotExist) {
		return "", "", s.path.Errorf("cannot include %s: there is no such file (the path is relative to the including file)", path)
	}
	return path, place, nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func readScript(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(io.LimitReader(f, longestText+1))
	return string(content), errors.Join(err, f.Close())
}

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

// checkProcess checks a body as far as it can be without a call.
func (r reader) checkProcess(p *Process) error {
	if !r.checking {
		return nil
	}
	units, err := split(p.body)
	if err != nil {
		return err
	}
	for _, u := range units {
		statement, err := parse(u, r)
		if i, ok := statement.(*include); ok && err == nil && !strings.Contains(u.text.value, "$") {
			if _, _, err := i.file(r.guard); err != nil {
				return err
			}
		}
	}
	return r.checkForm(units)
}

// Call runs the body of a process, with arguments as variables. What the body sets is its own.
func (o *Operation) Call(p *Process, arguments Options) error {
	r := o.in
	r.variables = p.in.variables.child()
	for _, option := range arguments {
		r.variables.values[option.Name] = argument(option.Value)
	}
	return r.readCalled(p.body, "the process "+p.Name.value, o.at)
}

var mention = regexp.MustCompile(`(?:\$\{? *|:|(?i:Str)\.` + "`" + `)([\pL_][\pL\pN_]*(?:[.-][\pL\pN_]+)*)`)

// Variables lists those that the body mentions. sure is false if an include or a macro may use more.
func (p *Process) Variables() (names []string, sure bool) {
	for _, match := range mention.FindAllStringSubmatch(p.body.value, -1) {
		head, _, _ := strings.Cut(match[1], ".")
		names = append(names, match[1], head)
		// A value that waits for variables brings them along.
		if v, _ := p.in.variables.find(match[1]); v.waits {
			return nil, false
		}
	}
	slices.Sort(names)
	tokens, _ := lex(p.body)
	return slices.Compact(names), !slices.ContainsFunc(tokens, func(t token) bool {
		written := p.body.slice(t.start, t.end)
		_, isMacro := p.in.variables.find(written.value)
		return written.Is("include") || isMacro && t.start > 0 && p.body.value[t.start-1] == '!'
	})
}
