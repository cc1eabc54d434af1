// Package session runs scripts, statement by statement, on a catalog that lasts between them.
package session

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/tidemark/tidemark/internal/language/catalog"
	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/language/script"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Flows runs what is not one query.
type Flows interface {
	// Run returns when the flow has ended or been stopped.
	Run(context.Context, *catalog.Flow, *catalog.Compiler) error
	// Describe gives the columns of a table that is not Plain.
	Describe(context.Context, *catalog.Definition, *catalog.Compiler) (operator.Schema, error)
}

// Config is what a session works with.
type Config struct {
	Env      *operator.Env
	Registry operator.Registry
	// Variables are set before the first script.
	Variables map[string]string
	Flows     Flows
	Version   string
	// Explained is called, under Env.DryRun, in place of each bounded save, print or train.
	Explained func(Action)
	// Substitute, if set, may change each statement that names an operator before it takes effect.
	Substitute func(*catalog.Definition) error
	// KeepVariables makes every variable last between scripts, as at a prompt.
	KeepVariables bool
	// Jobs may be nil, where nothing runs beside the script.
	Jobs Jobs
	// Guard may be nil, where a script may do all that the process can.
	Guard Guard
}

// Guard confines what the language itself does. The operators and the database are confined by whoever makes them.
type Guard interface {
	script.Guard
	// VetCall is a [dialect.Translator]'s Vet.
	VetCall(sqltree.Node) error
	// Respell writes the paths in a text as the script knows them.
	Respell(text string) string
}

// Jobs is what !show jobs lists and !kill stops.
type Jobs interface {
	Names() []string
	Kill(ctx context.Context, name string) error
}

// Action is a statement that runs one query.
type Action struct {
	At   script.Position
	Node operator.Node
	// What is the statement in short, such as: save overwrite t as parquet.`x`
	What string
	SQL  string
	// LeftOut names the tables that the query does not need.
	LeftOut []string
}

// Session is one user's catalog and variables. It runs one script at a time.
type Session struct {
	config      Config
	translator  *dialect.Translator
	variables   *script.Variables
	top         *frame
	zone        *time.Location
	lastCommand *catalog.Definition
	printing    Printed
	cached      map[*catalog.Definition]cached
}

// cached is a definition as it was, and the DuckDB table that stands in for it.
type cached struct {
	was   catalog.Definition
	table string
}

// frame is the names of the script, or of one call of a process.
type frame struct {
	*catalog.Scope
	processes   *catalog.Names[process]
	connections *catalog.Names[*script.Connect]
	// functions is replaced, never changed, so that a definition keeps those of its time.
	functions map[string]dialect.Function
	process   *catalog.Process
	// result is the table that was defined last.
	result *catalog.Definition
	// saves says that a save came after it, so that a call is for its effect and prints nothing.
	saves bool
}

func (f *frame) inner() *frame {
	return &frame{Scope: f.Inner(), processes: f.processes.Inner(), connections: f.connections.Inner(), functions: f.functions, process: f.process}
}

// New starts a session with an empty catalog.
func New(config Config) *Session {
	s := &Session{
		config:     config,
		translator: dialect.New(config.Env.DB),
		variables:  script.NewVariables(config.Variables),
		top:        (&frame{Scope: &catalog.Scope{}}).inner(),
		zone:       config.Env.Zone,
		cached:     map[*catalog.Definition]cached{},
	}
	if config.Guard != nil {
		s.variables.Guard, s.translator.Vet = config.Guard, config.Guard.VetCall
	}
	s.top.Tables.Set(oneRow, literal(oneRow, script.Position{}, texts("value"), [][]string{{oneRow}}))
	return s
}

// oneRow is the table for an operator that needs no input.
const oneRow = "command"

// Run runs a script, and returns when its flow has ended. file is for errors, includes and the flow's name.
func (s *Session) Run(ctx context.Context, file, text string) error {
	source, err := script.NewText(file, text)
	if err != nil {
		return err
	}
	r := s.newRun(ctx)
	r.source = source
	if err := r.resetSettings(file); err != nil {
		return err
	}
	if err := s.variables.Check(source, checker{r, map[string]bool{}}); err != nil {
		return err
	}
	if err = s.variables.Run(source, r, r.KeepVariables); err == nil {
		err = r.finish()
	}
	for _, d := range r.cachedForScript {
		err = errors.Join(err, r.uncache(d))
	}
	return r.masked(err)
}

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

// Definitions gives the catalog's tables in the order of their names. It reads nothing.
func (s *Session) Definitions() iter.Seq2[string, *catalog.Definition] {
	return func(yield func(string, *catalog.Definition) bool) {
		for _, name := range s.top.Tables.List() {
			if d, _ := s.top.Tables.Find(name); name != oneRow && !yield(name, d) {
				return
			}
		}
	}
}

// Columns is what !desc shows. It may read the table's sources.
func (s *Session) Columns(ctx context.Context, name string) (operator.Schema, error) {
	table, err := s.top.Table(name, script.Position{})
	if err != nil {
		return nil, err
	}
	return s.newRun(ctx).schema(table)
}
