package session

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (r *run) cache(s *script.Command) (*catalog.Definition, error) {
	table, err := r.subject(s)
	if err != nil {
		return nil, err
	}
	lifetime := s.Arguments[len(s.Arguments)-1]
	switch {
	case len(s.Arguments) == 2 && !slices.ContainsFunc([]string{"script", "session", "application"}, lifetime.Is):
		return nil, lifetime.Errorf("a table is cached for the script or the session, not for %q", lifetime)
	case table.Unbounded():
		return nil, s.Arguments[0].Errorf(`table %s never ends, so it cannot be cached; load its source with bounded="true"`, table.Name)
	case !table.Plain():
		r.Env.Log.Warn().Msgf("%s: table %s is part of a flow, whose consumers share it anyway; it is not cached", s.Start(), table.Name)
		return nil, nil
	case table.Rows != nil || r.Env.DryRun:
		return nil, nil
	case len(s.Arguments) == 2 && lifetime.Is("script"):
		r.cachedForScript = append(r.cachedForScript, table)
	}
	if err := r.flush(); err != nil {
		return nil, err
	}
	return nil, r.store(table, s.Start())
}

func (r *run) release(s *script.Command) (*catalog.Definition, error) {
	table, err := r.subject(s)
	if err != nil {
		return nil, err
	}
	return nil, r.uncache(table)
}

var cacheSerial atomic.Uint64

// store runs a plain table into memory. Whatever reads it, defined earlier or later, reads that.
func (r *run) store(table *catalog.Definition, at script.Position) error {
	name := fmt.Sprintf("%scache_%d", operator.HiddenPrefix, cacheSerial.Add(1))
	err := r.withQuery(r.compiler(), table, func(query operator.Query) error {
		_, err := r.Env.DB.Exec(r.ctx, "create table "+name+" as "+query.SQL)
		if err == nil {
			r.cached[table] = cached{table.Replace(operator.Query{SQL: "select * from " + name, Schema: query.Schema, Files: query.Files}), name}
		}
		return err
	})
	return (&catalog.Definition{At: at}).Fail(err)
}

func (r *run) uncache(table *catalog.Definition) error {
	entry, ok := r.cached[table]
	if !ok {
		return nil
	}
	*table = entry.was
	delete(r.cached, table)
	_, err := r.Env.DB.Exec(context.WithoutCancel(r.ctx), "drop table "+entry.table)
	return err
}
