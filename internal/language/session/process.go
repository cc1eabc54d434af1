package session

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/pkg/operator"
)

// process is a declaration, with the names that its body sees.
type process struct {
	*script.Process
	home   *frame
	serial bool
}

var processSpec = &operator.Spec{Name: "process", Options: []operator.Option{
	{Name: "schedule", Choices: []string{"serial", "parallel"}},
}}

func (r *run) declare(p *script.Process) error {
	options, err := p.Options.Check(processSpec, p.Start())
	if err == nil {
		r.frame.processes.Set(p.Name.String(), process{p, r.frame, options["schedule"] == "serial"})
	}
	return err
}

// call runs a process's body in a frame of its own. The definitions it makes are as lazy as any.
func (r *run) call(p process, s *script.Operation) error {
	caller, inner := r.frame, p.home.inner()
	name := cmp.Or(s.As.String(), p.Name.String())
	inner.process = &catalog.Process{Name: p.Name.String(), Call: name, Serial: p.serial, Parent: caller.process}
	arguments, err := r.bindInputs(p, s, inner)
	if err == nil {
		arguments, err = matchVariables(p, arguments)
	}
	if err != nil {
		return err
	}
	r.frame = inner
	err = s.Call(p.Process, arguments)
	r.frame, r.last = caller, nil
	inner.Return(caller.Scope)
	switch {
	case err != nil || inner.result == nil && s.As.String() == "":
		return err
	case inner.result == nil:
		return s.As.Errorf("the process %s makes no table to call %s; end its body with a select, or leave out \"as %s\"", p.Name, s.As, s.As)
	}
	inner.process.Result = inner.result
	r.define(s.As.String(), inner.result)
	if s.As.String() == "" && inner.saves {
		r.last = nil
	}
	return nil
}

// bindInputs gives the parameters their tables, and returns the options that are left.
func (r *run) bindInputs(p process, s *script.Operation, inner *frame) (script.Options, error) {
	rest := s.Options
	for i, parameter := range p.Parameters {
		name := s.Table
		if i > 0 {
			option, ok := rest.Find(parameter.String())
			if !ok {
				return nil, s.Operator.Errorf(`the process %s needs a table for its parameter %s: where %s="table"`, p.Name, parameter, parameter)
			}
			name, rest = option.Value, rest.Without(option.Name)
		}
		table, err := r.table(name.String(), name.At(0))
		if trigger, ok := rest.Find("trigger"); ok && i == 0 && err == nil {
			table, err = r.waitFor(s, trigger, inner.process.Call)
			rest = rest.Without(trigger.Name)
		}
		if err != nil {
			return nil, err
		}
		inner.Define(parameter.String(), table)
	}
	return rest, nil
}

// waitFor is the WaitFor that trigger= on a call is short for.
func (r *run) waitFor(call *script.Operation, trigger script.Option, name string) (*catalog.Definition, error) {
	wait := *call
	wait.Operator, wait.As = script.Computed("WaitFor", trigger.At), script.Computed(name+"_wait", trigger.At)
	wait.Options = script.Options{trigger}
	return r.node(&wait)
}

// matchVariables gives each option the spelling of the body's variable, and refuses one that has none.
func matchVariables(p process, arguments script.Options) (script.Options, error) {
	names, sure := p.Variables()
	arguments = slices.Clone(arguments)
	for i, option := range arguments {
		match := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, option.Name) })
		switch {
		case slices.Contains(names, option.Name):
		case match >= 0:
			arguments[i].Name = names[match]
		case sure:
			return nil, option.At.Errorf("the process %s has no option %q: its body does not use ${%s}; %s",
				p.Name, option.Name, option.Name, operator.Suggest(option.Name, names))
		}
	}
	return arguments, nil
}
