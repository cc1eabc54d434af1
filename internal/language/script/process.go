package script

import (
	"regexp"
	"slices"
	"strings"
)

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
