package session

import (
	"context"
	"time"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
)

// Printed is a table that was printed as one query, with the definitions that it had then.
type Printed struct {
	table *catalog.Definition
	at    script.Position
	zone  *time.Location
}

// Printing is the table that the console's Write has been called for. Ask during that call.
func (s *Session) Printing() Printed { return s.printing }

// PrintAgain runs the query of a table once more, and nothing else of its script.
func (s *Session) PrintAgain(ctx context.Context, printed Printed) error {
	r := s.newRun(ctx)
	if err := r.useZone(printed.zone); err != nil {
		return err
	}
	return r.print(printed.table, printed.at)
}

func (r *run) aboutToPrint(table *catalog.Definition, at script.Position) {
	r.printing = Printed{table, at, r.Env.Zone}
}
