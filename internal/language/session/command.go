package session

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/pkg/operator"
)

// command is a statement that begins with "!". It may give a table.
type command struct {
	form        string
	least, most int
	do          handler
}

type handler func(*run, *script.Command) (*catalog.Definition, error)

// commands is a function, since !show lists it.
func commands() map[string]command {
	return map[string]command{
		"show":        {"!show " + showForm, 1, 1, (*run).show},
		"desc":        {"!desc table", 1, 1, onTable((*run).describe)},
		"explain":     {"!explain table", 1, 1, onTable((*run).explainTable)},
		"println":     {`!println "text"`, 0, 1 << 16, (*run).printLine},
		"assert":      {`!assert table ''':column == 1''' "message"`, 2, 3, onTable((*run).assert)},
		"cache":       {"!cache table [script|session]", 1, 2, onTable((*run).cache)},
		"uncache":     {"!uncache table", 1, 1, onTable((*run).release)},
		"lastcommand": {"!lastCommand named table", 2, 2, (*run).nameLastCommand},
		"kill":        {"!kill job", 1, 1, (*run).kill},
		"fs":          {"!fs -ls|-count path", 2, 2, (*run).fileSystem},
		"hdfs":        {"!hdfs -ls|-count path", 2, 2, (*run).fileSystem},
		"emptytable":  {"!emptyTable", 0, 0, func(*run, *script.Command) (*catalog.Definition, error) { return nil, nil }},
	}
}

func (r *run) HasCommand(name string) bool { return commands()[strings.ToLower(name)].do != nil }

func findCommand(s *script.Command) (command, error) {
	c, ok := commands()[strings.ToLower(s.Name.String())]
	switch name := s.Name.String(); {
	case s.Name.Is("then"):
		return c, s.Name.Errorf("!then; belongs right after an !if or an !elif")
	case !ok && substituteFor("!"+name) != "":
		return c, s.Name.Errorf("Tidemark has no !%s; %s", name, substituteFor("!"+name))
	case !ok:
		known := append(slices.Sorted(maps.Keys(commands())), s.Macros()...)
		return c, s.Name.Errorf("there is no command or macro !%s; %s", name, operator.Suggest(name, known))
	case s.Name.Is("assert") && len(s.Arguments) > 2 && s.Arguments[2].Is("__set__"):
		return c, s.Arguments[2].Errorf("Tidemark has no __set__; leave this out, as the use of an unset variable is an error anyway")
	case len(s.Arguments) < c.least || len(s.Arguments) > c.most:
		return c, s.Name.Errorf("wrong number of arguments; write: %s;", c.form)
	}
	return c, nil
}

func (r *run) command(s *script.Command) error {
	c, err := findCommand(s)
	if err != nil {
		return err
	}
	result, err := c.do(r, s)
	if result != nil && err == nil {
		r.lastCommand = result
		r.define("", result)
	}
	return err
}

// onTable hands a command the table that its first argument names.
func onTable(do func(*run, *script.Command, *catalog.Definition) (*catalog.Definition, error)) handler {
	return func(r *run, s *script.Command) (*catalog.Definition, error) {
		table, err := r.table(s.Arguments[0].String(), s.Arguments[0].At(0))
		if err != nil {
			return nil, err
		}
		return do(r, s, table)
	}
}

func (r *run) describe(s *script.Command, table *catalog.Definition) (*catalog.Definition, error) {
	if err := r.flushFor(table); err != nil {
		return nil, err
	}
	schema, err := r.schema(table)
	rows := make([][]string, len(schema))
	for i, column := range schema {
		rows[i] = []string{column.Name, column.Type.Spark()}
	}
	return literal("desc", s.Start(), texts("col_name", "data_type"), rows), err
}

func (r *run) explainTable(s *script.Command, table *catalog.Definition) (*catalog.Definition, error) {
	if err := r.flushFor(table); err != nil {
		return nil, err
	}
	sql := "-- " + table.Name + " is part of a flow, not one query; tidemark explain SCRIPT shows its services"
	if table.Plain() {
		query, err := r.compiler().Merge(r.ctx, table)
		if err != nil {
			return nil, r.postpone(err, table)
		}
		sql = r.mask(query.String())
	}
	return literal("explain", s.Start(), texts("query", "left_out"), [][]string{{sql, strings.Join(r.leftOut(table), ", ")}}), nil
}

func (r *run) printLine(s *script.Command) (*catalog.Definition, error) {
	words := make([]string, len(s.Arguments))
	for i, argument := range s.Arguments {
		words[i] = argument.String()
	}
	// It looks like any other line of the log, but no --log-level hides it.
	r.Env.Log.Log().Stringer(zerolog.LevelFieldName, zerolog.InfoLevel).Msg(r.mask(strings.Join(words, " ")))
	return nil, nil
}

func (r *run) nameLastCommand(s *script.Command) (*catalog.Definition, error) {
	switch {
	case !s.Arguments[0].Is("named"):
		return nil, s.Arguments[0].Errorf("expected named; write: !lastCommand named table;")
	case r.lastCommand == nil && r.incomplete:
		return nil, s.Name.Errorf("the last command's table %w", script.ErrLater)
	case r.lastCommand == nil:
		return nil, s.Name.Errorf("no command has given a table yet; !show, !desc, !explain and !fs do")
	}
	r.frame.Define(s.Arguments[1].String(), r.lastCommand)
	return r.lastCommand, nil
}

func (r *run) jobs() []string {
	if r.Jobs == nil {
		return nil
	}
	return r.Jobs.Names()
}

func (r *run) kill(s *script.Command) (*catalog.Definition, error) {
	job := s.Arguments[0]
	if !slices.Contains(r.jobs(), job.String()) {
		return nil, job.Errorf("no job %q runs here (tidemark stop FLOW stops a flow that runs elsewhere); %s", job, operator.Suggest(job.String(), r.jobs()))
	}
	if r.Env.DryRun {
		return nil, nil
	}
	if err := r.Jobs.Kill(r.ctx, job.String()); err != nil {
		return nil, job.Errorf("%w", err)
	}
	return nil, nil
}

func (r *run) assert(s *script.Command, table *catalog.Definition) (*catalog.Definition, error) {
	table, err := r.materialize(table, s.Start())
	if err == nil {
		table, err = r.over(table, "select * from t limit 1", s.Start())
	}
	if err != nil {
		return nil, err
	}
	if r.Env.DryRun {
		_, err := r.schema(table)
		return nil, err
	}
	if err := r.store(table, s.Start()); err != nil {
		return nil, err
	}
	outer := r.frame
	r.frame = outer.inner()
	defer func() { r.frame = outer }()
	r.frame.Tables.Set(table.Name, table)
	failure := r.failure(s, operator.Table{Name: table.Name, Schema: table.Rows.Schema})
	return nil, errors.Join(failure, r.uncache(table))
}

// failure is nil if an assertion holds on a table of at most one row.
func (r *run) failure(s *script.Command, row operator.Table) error {
	if holds, err := s.Holds(s.Arguments[1], row); holds || err != nil {
		return err
	}
	message := strings.TrimSpace(s.Arguments[len(s.Arguments)-1].String())
	if hasRow, _ := s.Holds(script.Computed("true", s.Start()), row); !hasRow {
		message += " (" + row.Name + " has no rows)"
	}
	return s.Start().Errorf("assertion failed: %s", message)
}
