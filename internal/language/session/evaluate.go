package session

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/pkg/operator"
)

func (r *run) FirstRow(query script.Text) ([]script.Cell, error) {
	r.last = nil
	at := query.At(0)
	d, err := r.query("query", at, query)
	if err == nil {
		d, err = r.materialize(d, at)
	}
	if err != nil {
		return nil, err
	}
	compiler := r.compiler()
	merged, err := compiler.Merge(r.ctx, d)
	if err != nil {
		return nil, r.postpone(err, d)
	}
	// The text is Spark's, so it is the dialect that casts.
	casts := merged.Schema.Join(func(c operator.Column) string { return "cast(" + script.Backquote(c.Name) + " as string)" })
	first, err := r.over(d, "select "+casts+" from t limit 1", at)
	if err != nil {
		return nil, err
	}
	var row []script.Cell
	values := make([]sql.NullString, len(merged.Schema))
	into := make([]any, len(values))
	for i := range values {
		into[i] = &values[i]
	}
	err = r.withQuery(compiler, first, func(query operator.Query) error {
		return r.Env.DB.Each(r.ctx, query.SQL, into, func() error {
			for i, value := range values {
				row = append(row, script.Cell{Name: merged.Schema[i].Name, Text: value.String})
			}
			return nil
		})
	})
	return row, d.Fail(err)
}

// over is a select of our own, in which t is the table.
func (r *run) over(table *catalog.Definition, sql string, at script.Position) (*catalog.Definition, error) {
	text := script.Computed(sql, at)
	query, err := r.parse(text)
	return &catalog.Definition{Name: table.Name, At: at, Query: query, Text: text, Inputs: []*catalog.Definition{table}, Tables: []string{"t"}}, err
}

// materialize makes a table ready to be read now, and plain: a bounded flow is run into scratch files.
func (r *run) materialize(table *catalog.Definition, at script.Position) (*catalog.Definition, error) {
	if table.Unbounded() {
		return nil, at.Errorf(`this needs all of a table that never ends; load its source with bounded="true", or save it and load the files`)
	}
	// A query that reads no table cannot depend on a pending save, so it need not split the flow.
	if len(table.Inputs) > 0 || table.Spec != nil {
		if err := r.flush(); err != nil {
			return nil, err
		}
	}
	if table.Plain() {
		return table, nil
	}
	if r.Env.DryRun {
		return nil, at.Errorf("the result of this flow %w", script.ErrLater)
	}
	folder := r.Env.TempFile()
	save, err := r.saveTo(table, "parquet", folder, at)
	if err == nil {
		err = r.runAlone(save)
	}
	if err != nil {
		return nil, err
	}
	schema, err := r.schema(table)
	if err != nil {
		return nil, err
	}
	rows := &operator.Query{SQL: schema.Empty(), Schema: schema}
	pattern := filepath.Join(folder, "[^._]*.parquet")
	if files, _ := filepath.Glob(pattern); files != nil {
		rows.SQL = "select " + schema.List() + " from read_parquet(" + operator.Literal(strings.Replace(pattern, "[^", "[!", 1)) + ")"
	}
	return &catalog.Definition{Name: table.Name, At: at, Rows: rows}, nil
}

func (r *run) schema(table *catalog.Definition) (operator.Schema, error) {
	if table.Plain() {
		query, err := r.compiler().Merge(r.ctx, table)
		if err != nil {
			return nil, r.postpone(err, table)
		}
		return query.Schema, nil
	}
	if err := r.checkTriggers(table); err != nil {
		return nil, err
	}
	schema, err := r.Flows.Describe(r.ctx, table, r.compiler())
	return schema, r.postpone(err, table)
}

func (r *run) Shell(command script.Text) (string, error) {
	if r.Env.DryRun {
		return "", command.Errorf("the output of this command %w", script.ErrLater)
	}
	if err := r.flush(); err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	shell := exec.CommandContext(r.ctx, "sh", "-c", command.String())
	shell.Stderr = &stderr
	output, err := shell.Output()
	if err != nil {
		return "", command.Errorf("the shell command failed (%w) %.1000s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(output)), nil
}

func (r *run) cache(s *script.Command, table *catalog.Definition) (*catalog.Definition, error) {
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

func (r *run) release(_ *script.Command, table *catalog.Definition) (*catalog.Definition, error) {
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
