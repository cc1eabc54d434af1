package script

import (
	"cmp"
	"errors"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

var setSpec = &operator.Spec{Name: "set", Options: []operator.Option{
	{Name: "type", Choices: []string{"text", "defaultParam", "sql", "shell", "conf"}},
	{Name: "scope", Choices: []string{"request", "session"}},
	{Name: "mode", Choices: []string{"compile", "runtime"}},
}}

func (r reader) assign(s *assignment) error {
	name, err := r.fill(s.name, filling{})
	for i := 0; i < len(s.options) && err == nil; i++ {
		s.options[i].Value, err = r.fill(s.options[i].Value, filling{})
	}
	if err != nil {
		return err
	}
	options, err := s.options.Check(setSpec, s.at)
	if err != nil {
		return err
	}
	kind, lasting := options["type"], options["scope"] == "session"
	if _, known := r.variables.find(name.value); known && kind == "defaultParam" {
		return r.runner.Execute(&Set{start: s.start})
	}
	v, err := r.evaluate(kind, s.value)
	if errors.Is(err, ErrLater) {
		r.runner.PassedOver(err)
		r.variables.set(name.value, value{later: true}, false)
		return nil
	}
	if err != nil {
		return err
	}
	r.variables.set(name.value, v, lasting)
	return r.runner.Execute(&Set{start: s.start, Name: name, Conf: kind == "conf"})
}

func (r reader) evaluate(kind string, written Text) (value, error) {
	var result string
	var err error
	switch kind {
	case "sql":
		result, err = r.firstCell(written)
	case "shell":
		if err := r.guard.MayRunShell(); err != nil {
			return value{}, written.Errorf("%w", err)
		}
		if written, err = r.fill(written, filling{}); err == nil {
			result, err = r.runner.Shell(written)
		}
	default:
		v := value{written: written, seen: map[string]value{}}
		v.text, err = r.fill(written, filling{keepUnset: true, keepEnv: true, seen: v.seen})
		v.waits = strings.Contains(v.text.value, "${")
		return v, err
	}
	text := Computed(result, written.At(0))
	return value{text: text, written: text}, err
}

func (r reader) firstCell(written Text) (string, error) {
	sql, err := r.fillCode(written, filling{})
	if err != nil {
		return "", err
	}
	queries, err := SplitSQL(sql)
	if err != nil {
		return "", err
	}
	if len(queries) != 1 {
		return "", written.Errorf("expected one query")
	}
	if r.checking {
		return "", cmp.Or(r.runner.Execute(&Select{SQL: queries[0]}), ErrLater)
	}
	row, err := r.runner.FirstRow(queries[0])
	if err != nil {
		return "", err
	}
	if row == nil {
		return "", written.Errorf("the query gives no row, so the variable has no value; an aggregate such as max() always gives one")
	}
	return row[0].Text, nil
}
