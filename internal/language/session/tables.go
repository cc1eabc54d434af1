package session

import (
	"context"
	"iter"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Definitions gives the catalog's tables in the order of their names. It reads nothing.
func (s *Session) Definitions() iter.Seq2[string, *catalog.Definition] {
	return func(yield func(string, *catalog.Definition) bool) {
		for _, name := range s.top.Tables.List() {
			if d, _ := s.top.Tables.Find(name); name != oneRow && !yield(name, d) {
				return
			}
		}
	}
}

// Columns is what !desc shows. It may read the table's sources.
func (s *Session) Columns(ctx context.Context, name string) (operator.Schema, error) {
	table, err := s.top.Table(name, script.Position{})
	if err != nil {
		return nil, err
	}
	return s.newRun(ctx).schema(table)
}
