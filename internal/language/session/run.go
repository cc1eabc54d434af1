package session

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/pkg/operator"
)

// run is one script on its way through a session. It is a [script.Runner].
type run struct {
	*Session
	Config
	ctx    context.Context
	source script.Text
	frame  *frame
	parsed map[string]*dialect.Query

	// flow has the settings so far, and the saves that are pending.
	flow  catalog.Flow
	parts int
	// last is the table that the latest statement made, if it made one, and lastAt that statement.
	last            *catalog.Definition
	lastAt          script.Position
	cachedForScript []*catalog.Definition

	// Under DryRun, skippedWrites has the saves that were skipped, and incomplete says that a statement was.
	skippedWrites []*catalog.Definition
	incomplete    bool
}

func (s *Session) newRun(ctx context.Context) *run {
	return &run{Session: s, Config: s.config, ctx: ctx, frame: s.top, parsed: map[string]*dialect.Query{}}
}

func (r *run) Now() time.Time { return time.Now().In(r.Env.Zone) }

func (r *run) Execute(statement script.Statement) error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	r.last = nil
	defer func() { r.lastAt = statement.Start() }()
	switch s := statement.(type) {
	case *script.Select:
		d, err := r.query(s.As.String(), s.Start(), s.SQL)
		if err == nil {
			r.define(d.Name, d)
		}
		return err
	case *script.Operation:
		return r.operation(s)
	case *script.Set:
		return r.set(s)
	case *script.Connect:
		return r.connect(s)
	case *script.Process:
		return r.declare(s)
	case *script.Command:
		return r.command(s)
	}
	return nil
}

// define makes d the statement's table, under a name unless that is empty.
func (r *run) define(name string, d *catalog.Definition) {
	if name != "" {
		r.frame.Define(name, d)
	}
	r.last, r.frame.result, r.frame.saves = d, d, false
}

func (r *run) table(name string, at script.Position) (*catalog.Definition, error) {
	d, err := r.frame.Table(name, at)
	if err != nil && r.incomplete {
		return nil, at.Errorf("the table %s %w", name, script.ErrLater)
	}
	return d, err
}

func (r *run) parse(sql script.Text) (*dialect.Query, error) {
	if query := r.parsed[sql.String()]; query != nil {
		return query, nil
	}
	query, err := r.translator.Parse(r.ctx, sql.String())
	if fault, ok := errors.AsType[*dialect.Error](err); ok {
		return nil, sql.At(fault.Offset).Errorf("%w", err)
	} else if err != nil {
		return nil, sql.Errorf("%w", err)
	}
	r.parsed[sql.String()] = query
	return query, nil
}

// query binds a select to the tables that its names mean now.
func (r *run) query(name string, at script.Position, sql script.Text) (*catalog.Definition, error) {
	query, err := r.parse(sql)
	if err != nil {
		return nil, err
	}
	d := &catalog.Definition{Name: name, At: at, Query: query, Text: sql, Functions: r.frame.functions, Process: r.frame.process}
	seen := map[string]bool{}
	for _, reference := range query.Tables() {
		key := strings.ToLower(reference.Name)
		if seen[key] {
			continue
		}
		seen[key] = true
		input, err := r.table(reference.Name, sql.At(reference.Offset))
		if err != nil {
			return nil, err
		}
		d.Inputs, d.Tables = append(d.Inputs, input), append(d.Tables, reference.Name)
	}
	return d, nil
}

// finish prints the last statement's table, and runs the flow.
func (r *run) finish() error {
	var err error
	if r.last != nil {
		r.aboutToPrint(r.last, r.lastAt)
		err = r.print(r.last, r.lastAt)
	}
	if err = r.skipIfUnknown(err); err != nil {
		return err
	}
	return r.skipIfUnknown(r.runFlow(r.flow))
}

func (r *run) compiler() *catalog.Compiler {
	compiler := catalog.NewCompiler(r.Env, r.Registry)
	compiler.Translator().Vet = r.translator.Vet
	return compiler
}

func texts(names ...string) operator.Schema {
	schema := make(operator.Schema, len(names))
	for i, name := range names {
		schema[i] = operator.Column{Name: name, Type: operator.String}
	}
	return schema
}

// literal is a table of rows that are known already.
func literal(name string, at script.Position, schema operator.Schema, rows [][]string) *catalog.Definition {
	sql := schema.Empty()
	if len(rows) > 0 {
		spelled := make([]string, len(rows))
		for i, row := range rows {
			cells := make([]string, len(row))
			for j, cell := range row {
				cells[j] = operator.Literal(cell) + "::" + string(schema[j].Type)
			}
			spelled[i] = "(" + strings.Join(cells, ", ") + ")"
		}
		sql = "select * from (values " + strings.Join(spelled, ", ") + ") as result(" + schema.List() + ")"
	}
	return &catalog.Definition{Name: name, At: at, Rows: &operator.Query{SQL: sql, Schema: schema}}
}

// mask is a text with stars for the script's passwords.
func (r *run) mask(text string) string { return r.variables.Mask(text, r.source) }

// masked takes the script's passwords out of an error. One with a place in the script does that itself.
func (r *run) masked(err error) error {
	if err == nil || errors.As(err, new(*script.Error)) {
		return err
	}
	if message := r.mask(err.Error()); message != err.Error() {
		return fmt.Errorf("%s%.0w", message, err) // wraps err, and shows none of its text
	}
	return err
}
