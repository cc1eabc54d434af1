package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/sql/batch"
	"github.com/tidemark/tidemark/internal/sql/bounded"
	"github.com/tidemark/tidemark/pkg/operator"
)

// lookup is a Lookup that has been made in the database.
type lookup struct {
	plan.Lookup
	env    *operator.Env
	opened *bounded.Opened
	readAt time.Time
	// failure is that of the last refresh.
	failure error
}

func (n *instance) openLookups(ctx context.Context) error {
	for _, declared := range n.Lookups {
		l := &lookup{Lookup: declared, env: n.env}
		// The plan is shared with other instances, and opening a query writes to it.
		l.Query = &bounded.Query{Parts: slices.Clone(l.Query.Parts), Schema: l.Query.Schema}
		n.lookups = append(n.lookups, l)
		if err := l.read(ctx, n.engine); err != nil {
			return fatalUnlessTemporary(ctx, err)
		}
	}
	return nil
}

func (l *lookup) read(ctx context.Context, e *Engine) error {
	l.readAt = e.Now()
	opened, err := l.Query.Open(ctx, l.env, e.Registry)
	if err != nil {
		return err
	}
	kind := "table"
	if l.View {
		kind = "view"
	}
	if _, err = l.env.DB.Exec(ctx, "create or replace "+kind+" "+operator.Ident(l.Table)+" as "+opened.SQL); err != nil {
		return errors.Join(opened.Explain(ctx, err), opened.Close(ctx))
	}
	if l.View {
		l.opened = opened
		return nil
	}
	return opened.Close(ctx)
}

// refreshLookups reads again those that are due. One that cannot be read keeps its rows.
func (n *instance) refreshLookups(ctx context.Context) {
	for _, l := range n.lookups {
		if l.Refresh == 0 || n.engine.Now().Sub(l.readAt) < l.Refresh {
			continue
		}
		l.Query.Refresh()
		if l.failure = l.read(ctx, n.engine); l.failure == nil {
			_ = n.indexes[l.Table].close(n.engine) // its files were only read
			delete(n.indexes, l.Table)
		} else if ctx.Err() == nil {
			n.env.Log.Warn().Err(l.failure).Msg(staleLookup)
		}
	}
}

// refreshOf is how often a table is read again, or 0.
func (n *instance) refreshOf(table string) time.Duration {
	for _, l := range n.lookups {
		if l.Table == table {
			return l.Refresh
		}
	}
	return 0
}

const staleLookup = "cannot refresh a lookup table; its old rows stay in use"

// StaleLookups says why, for each lookup table whose last refresh failed.
func (e *Engine) StaleLookups() (reasons []string) {
	for _, n := range e.nodes {
		for _, l := range n.lookups {
			if l.failure != nil {
				reasons = append(reasons, (&Error{Node: n.Node, Err: errors.New(staleLookup + ": " + plainMessage(l.failure))}).Error())
			}
		}
	}
	return reasons
}

// explain makes an error of a step as clear as it can be, and fatal if it would only come back.
func (n *instance) explain(ctx context.Context, err error) error {
	var failure *duckdb.Error
	if operator.IsFatal(err) || !errors.As(err, &failure) {
		return err
	}
	for _, l := range n.lookups {
		if l.opened != nil {
			return fatalUnlessTemporary(ctx, l.opened.Explain(ctx, err))
		}
	}
	switch kind := failure.Type; {
	case kind == duckdb.ErrorTypeBinder, kind == duckdb.ErrorTypeParser, kind == duckdb.ErrorTypeCatalog:
		return operator.Fatal(err)
	case batch.IsOutOfMemory(err):
		message, _, _ := strings.Cut(err.Error(), "\n")
		return fmt.Errorf("%s; %w", message, ErrOutOfMemory)
	}
	return err
}

// fatalUnlessTemporary is for bounded queries, which fail the same way each time unless
// something they read is down.
func fatalUnlessTemporary(ctx context.Context, err error) error {
	if ctx.Err() != nil || operator.IsTemporary(err) {
		return err
	}
	return operator.Fatal(errors.New(plainMessage(err)))
}
