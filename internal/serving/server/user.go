package server

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/nats/admission"
	"github.com/tidemark/tidemark/internal/serving/server/sandbox"
	"github.com/tidemark/tidemark/pkg/operator"
)

// user is all that the server keeps for one user.
type user struct {
	*sandbox.Sandbox
	server *Server

	// turn is held by the one job that works on the catalog, which is opened by the first.
	turn      chan struct{}
	workspace *workspace
	// submitting makes counting the user's flows and adding one a single step.
	submitting sync.Mutex

	mu     sync.Mutex
	jobs   []*job
	cells  int
	closed bool
	// tables is the catalog as the last job left it.
	tables []table
}

func newUser(s *Server, box *sandbox.Sandbox) *user {
	return &user{Sandbox: box, server: s, turn: make(chan struct{}, 1)}
}

// onCatalog waits for the user's catalog to be free, and keeps it for the length of the call.
func (u *user) onCatalog(ctx context.Context, use func(*workspace) error) (err error) {
	select {
	case u.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-u.turn }()
	if u.workspace == nil {
		if u.workspace, err = u.openWorkspace(ctx); err != nil {
			return err
		}
	}
	err = use(u.workspace)
	tables := describeTables(u.workspace.session)
	if err != nil && u.workspace.db.Broken(context.WithoutCancel(ctx)) {
		u.workspace.close()
		u.workspace, tables, err = nil, tables[:0], fmt.Errorf("%w; your catalog was lost with it, so run its cells again", err)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.tables = tables
	return err
}

// onEmptyCatalog gives the call a catalog that nothing else sees.
func (u *user) onEmptyCatalog(ctx context.Context, use func(*workspace) error) error {
	w, err := u.openWorkspace(ctx)
	if err != nil {
		return err
	}
	defer w.close()
	return use(w)
}

func (u *user) closeWorkspace() error {
	if u.workspace == nil {
		return nil
	}
	return u.workspace.db.Close()
}

// engine is a locked database, with the only operators that may work on it.
type engine struct {
	db       *sandbox.Database
	env      *operator.Env
	registry operator.Registry
	// printer takes what is printed, unless it is nil.
	printer *printer
	// keep notes a table that the page shows in part. Only an engine with a catalog has it.
	keep func(inFlow bool) result
}

func (u *user) openEngine(ctx context.Context) (*engine, error) {
	db, err := u.Open(ctx, u.server.MemoryLimit)
	if err != nil {
		return nil, err
	}
	e := &engine{db: db, env: db.Env()}
	e.env.Connect = func(_ context.Context, kind string) (any, error) {
		switch kind {
		case "nats":
			return u.server.Conn, nil
		case admission.Kind:
			return sandbox.NotThrough(u.server.Conn.Core()), nil
		}
		return nil, fmt.Errorf("there is no connection of kind %q", kind)
	}
	registry := slices.Clone(u.server.Registry)
	for i, spec := range registry {
		if spec.Verb == operator.Save && spec.Name == session.PrintFormat {
			registry[i] = e.console(*spec)
		}
	}
	e.registry = db.Registry(registry)
	return e, nil
}

// close leaves what it cannot remove to the next database, which clears up abandoned scratch folders.
func (e *engine) close() { _ = e.db.Close() }
