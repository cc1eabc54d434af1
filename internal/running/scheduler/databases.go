package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/handover"
	"github.com/tidemark/tidemark/internal/running/placement"
)

// databaseKey says which flows may share a database, since one takes more memory than a small flow.
type databaseKey struct {
	owner, zone string
	// alone is set for a plan with lookup tables, whose names are unique only within it,
	// and for one that has been in a broken database: if it was the cause, it harms no other flow again.
	alone *plan.Plan
}

// database is the settings around a database, and the number of flows that use it.
type database struct {
	commitloop.Settings
	users int
}

// lend gives a flow a database until it is given back. alone asks for one that no other flow uses.
func (w *Worker) lend(ctx context.Context, p *plan.Plan, alone bool) (settings commitloop.Settings, giveBack func() error, err error) {
	key := databaseKey{owner: placement.OwnerOf(p.Name), zone: p.Zone}
	if alone || slices.ContainsFunc(p.Nodes, func(n *plan.Node) bool { return len(n.Lookups) > 0 }) {
		key.alone = p
	}
	w.databasesMu.Lock()
	defer w.databasesMu.Unlock()
	d := w.databases[key]
	if d == nil || d.DB.Broken(ctx) {
		if settings, err = w.openDatabase(ctx, key.owner); err != nil {
			return settings, nil, err
		}
		d = &database{Settings: settings}
		w.databases[key] = d
	}
	d.users++
	return d.Settings, func() error {
		w.databasesMu.Lock()
		defer w.databasesMu.Unlock()
		d.users--
		if d.users > 0 {
			return nil
		}
		if w.databases[key] == d {
			delete(w.databases, key)
		}
		return d.DB.Close()
	}, nil
}

func (w *Worker) openDatabase(ctx context.Context, owner string) (s commitloop.Settings, err error) {
	s = commitloop.Settings{Registry: w.Registry, Metrics: w.Metrics, Budget: w.Budget, Faults: w.Faults}
	switch {
	case owner == "":
		s.DB, s.Env, err = w.Open()
	case slices.Contains(w.Owners, owner):
		s.DB, s.Env, s.Registry, err = w.OpenFor(owner)
	default:
		err = fmt.Errorf("the flow belongs to %s, so its SQL runs only in the tidemark serve that has that user", owner)
	}
	if err != nil {
		return s, err
	}
	if _, err := s.DB.FitToFlow(ctx, flowMemory); err != nil {
		return s, errors.Join(err, s.DB.Close())
	}
	return s, nil
}

// Workshop is a [flowstore.Workshops]. It is confined as the plan's flow is, and may be called whether or not the worker runs.
func (w *Worker) Workshop(ctx context.Context, p *plan.Plan) (*handover.Workshop, func(), error) {
	s, err := w.openDatabase(ctx, placement.OwnerOf(p.Name))
	if err != nil {
		return nil, nil, err
	}
	workshop := &handover.Workshop{Env: s.Env, DB: s.DB, Registry: s.Registry}
	return workshop, func() {
		workshop.Close()
		_ = s.DB.Close() // the next database clears up what is left
	}, nil
}
