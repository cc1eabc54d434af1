package session

import (
	"strings"

	"github.com/tidemark/tidemark/internal/language/script"
)

// checker is the runner of the first phase, which finds what is malformed before anything runs.
type checker struct {
	*run
	// processes has the names of those declared so far, which hide operators.
	processes map[string]bool
}

func (c checker) Execute(statement script.Statement) error {
	switch s := statement.(type) {
	case *script.Select:
		_, err := c.parse(s.SQL)
		return err
	case *script.Command:
		_, err := findCommand(s)
		return err
	case *script.Process:
		c.processes[strings.ToLower(s.Name.String())] = true
	case *script.Operation:
		return c.checkNames(s)
	}
	return nil
}

// checkNames finds a misspelled option. Values are left for later, as a connection may add to them.
func (c checker) checkNames(s *script.Operation) error {
	_, declaredEarlier := c.frame.processes.Find(s.Operator.String())
	spec, _ := c.Registry.Find(s.Verb, s.Operator.String())
	if spec == nil || declaredEarlier || c.processes[strings.ToLower(s.Operator.String())] {
		return nil
	}
	whole := WithStatementOptions(spec)
	for _, option := range s.Options {
		if _, known := whole.Option(option.Name); !known && whole.OtherOptions == nil {
			_, err := script.Options{option}.Check(whole, s.Start())
			return err
		}
	}
	return nil
}

// FirstRow answers a condition that reads no table, so that the branch it picks is checked in full.
func (c checker) FirstRow(sql script.Text) ([]script.Cell, error) {
	query, err := c.parse(sql)
	if err != nil {
		return nil, err
	}
	if len(query.Tables()) == 0 {
		if row, err := c.run.FirstRow(sql); err == nil {
			return row, nil
		}
	}
	return nil, script.ErrLater
}

func (checker) Shell(script.Text) (string, error) { return "", script.ErrLater }
func (checker) PassedOver(error)                  {}
