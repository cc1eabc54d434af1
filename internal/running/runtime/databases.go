package runtime

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/planning/plan"
)

var errBrokenDatabase = errors.New("DuckDB has failed, and takes no more queries; the flow goes on from its last commit when it is started again")

// OwnerOf is the user whose flow has a name of the form @user/name, or "" for any other flow.
func OwnerOf(flow string) string {
	rest, marked := strings.CutPrefix(flow, "@")
	if owner, _, named := strings.Cut(rest, "/"); marked && named {
		return owner
	}
	return ""
}

// databaseKey says which flows may share a database, since one takes more memory than a small flow.
type databaseKey struct {
	owner, zone string
	// alone is set for a plan with lookup tables, whose names are unique only within it,
	// and for one that has been in a broken database: if it was the cause, it harms no other flow again.
	alone *plan.Plan
}

// database is a runner's settings around a database, and the number of flows that use it.
type database struct {
	*Runner
	users int
}

// borrow gives a flow a database until it is given back.
func (w *Worker) borrow(ctx context.Context, p *plan.Plan, alone bool) (runner *Runner, giveBack func() error, err error) {
	key := databaseKey{owner: OwnerOf(p.Name), zone: p.Zone}
	if alone || slices.ContainsFunc(p.Nodes, func(n *plan.Node) bool { return len(n.Lookups) > 0 }) {
		key.alone = p
	}
	w.databasesMu.Lock()
	defer w.databasesMu.Unlock()
	d := w.databases[key]
	if d == nil || d.DB.Broken(ctx) {
		if runner, err = w.openRunner(ctx, key.owner); err != nil {
			return nil, nil, err
		}
		d = &database{Runner: runner}
		w.databases[key] = d
	}
	d.users++
	return d.Runner, func() error {
		w.databasesMu.Lock()
		defer w.databasesMu.Unlock()
		if d.users--; d.users > 0 {
			return nil
		}
		if w.databases[key] == d {
			delete(w.databases, key)
		}
		return d.DB.Close()
	}, nil
}

func (w *Worker) openRunner(ctx context.Context, owner string) (r *Runner, err error) {
	r = &Runner{Registry: w.Registry, Metrics: w.Metrics, Budget: w.Budget, Faults: w.Faults}
	if owner == "" {
		r.DB, r.Env, err = w.Open()
	} else {
		r.DB, r.Env, r.Registry, err = w.OpenFor(owner)
	}
	if err != nil {
		return nil, err
	}
	if _, err := r.DB.FitToFlow(ctx, flowMemory); err != nil {
		return nil, errors.Join(err, r.DB.Close())
	}
	return r, nil
}
