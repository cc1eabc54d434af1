package session

import (
	"errors"
	"strings"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (r *run) assert(s *script.Command) (*catalog.Definition, error) {
	table, err := r.subject(s)
	if err == nil {
		table, err = r.materialize(table, s.Start())
	}
	if err == nil {
		table, err = r.over(table, "select * from t limit 1", s.Start())
	}
	if err != nil {
		return nil, err
	}
	if r.Env.DryRun {
		_, err := r.schema(table)
		return nil, err
	}
	if err := r.store(table, s.Start()); err != nil {
		return nil, err
	}
	outer := r.frame
	r.frame = outer.inner()
	defer func() { r.frame = outer }()
	r.frame.Tables.Set(table.Name, table)
	failure := r.failure(s, operator.Table{Name: table.Name, Schema: table.Rows.Schema})
	return nil, errors.Join(failure, r.uncache(table))
}

// failure is nil if an assertion holds on a table of at most one row.
func (r *run) failure(s *script.Command, row operator.Table) error {
	if holds, err := s.Holds(s.Arguments[1], row); holds || err != nil {
		return err
	}
	message := strings.TrimSpace(s.Arguments[len(s.Arguments)-1].String())
	if hasRow, _ := s.Holds(script.Computed("true", s.Start()), row); !hasRow {
		message += " (" + row.Name + " has no rows)"
	}
	return s.Start().Errorf("assertion failed: %s", message)
}
