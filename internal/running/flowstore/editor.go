package flowstore

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/handover"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Editor makes those changes to flows that take their operators and a database.
type Editor struct {
	Conn      *bus.Conn
	Registry  operator.Registry
	Workshops Workshops
	Log       zerolog.Logger
	// Crash, if set, is asked between two writes. An error ends the change there.
	Crash func(point string) error
}

// Workshops lends a workshop for a plan, in a database in which no flow runs, until done is called.
type Workshops func(context.Context, *plan.Plan) (w *handover.Workshop, done func(), err error)

// WorkshopsIn lends a database that its owner leaves alone meanwhile.
func WorkshopsIn(db *duck.Database, env *operator.Env, registry operator.Registry) Workshops {
	return func(context.Context, *plan.Plan) (*handover.Workshop, func(), error) {
		w := &handover.Workshop{Env: env, DB: db, Registry: registry}
		return w, w.Close, nil
	}
}

func (e Editor) inWorkshop(ctx context.Context, p *plan.Plan, work func(*handover.Workshop) error) error {
	w, done, err := e.Workshops(ctx, p)
	if err != nil {
		return err
	}
	defer done()
	return work(w)
}

func (e Editor) amend(ctx context.Context, name string, change func(*claim) error) error {
	return amend(ctx, e.Conn, name, func(c *claim) error {
		c.crash = e.Crash
		return change(c)
	})
}

// asRefusal makes fatal what a workshop would fail at again, so that the stored flow need not wait for ever.
func asRefusal(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || operator.IsTemporary(err) {
		return err
	}
	return operator.Fatal(err)
}
