package bounded

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidemark/tidemark/pkg/operator"
)

// DuckDB's planning time grows faster than a query does. So a part is stored in a table once this
// many lie beneath it, in one line or when each shared one is counted as often as it is read.
const (
	deepest = 100
	largest = 2000
)

// Left to itself, DuckDB copies a source that is read twice into memory, with the rows and columns
// that any reader needs. Up to this many readers, it is faster for each to scan for its own.
const mostRereads = 6

var serial atomic.Uint64

// Opened is a query that is ready to run.
type Opened struct {
	SQL string

	db      *operator.DB
	parts   []Part
	tables  map[string]string // the parts that were stored
	cleanup []string
}

// Open merges the parts into one query. A lineage that is very deep is run up to its last stretch.
func (q *Query) Open(ctx context.Context, env *operator.Env, registry operator.Registry) (*Opened, error) {
	if err := q.Resolve(ctx, env, registry); err != nil {
		return nil, err
	}
	o := q.open(env.DB)
	var err error
	if o.SQL, err = o.prepare(ctx, q.Parts[len(q.Parts)-1].Name); err != nil {
		return nil, errors.Join(o.Explain(ctx, err), o.Close(ctx))
	}
	return o, nil
}

// String is the one merged query, uncut and fit to be shown. Call it after [Query.Resolve].
func (q *Query) String() string {
	shown := Query{Parts: slices.Clone(q.Parts)}
	for i, part := range shown.Parts {
		if part.Node != nil && readsEnvironment(part.Node.Options) {
			note := "-- stands for " + part.Node.Operator + ", whose query may hold values of the environment\n  "
			shown.Parts[i].answer = &operator.Query{SQL: note + part.Node.Output.Schema.Empty()}
		}
	}
	return shown.open(nil).merge(q.Parts[len(q.Parts)-1].Name)
}

func readsEnvironment(options operator.Options) bool {
	for _, value := range options {
		if strings.Contains(value, "${env.") {
			return true
		}
	}
	return false
}

func (q *Query) open(db *operator.DB) *Opened {
	return &Opened{db: db, parts: q.Parts, tables: map[string]string{}}
}

// prepare returns the query of a part, after storing those beneath it that lie too deep.
func (o *Opened) prepare(ctx context.Context, name string) (string, error) {
	depth, size := map[string]int{}, map[string]int{}
	for _, part := range o.needed(name) {
		if o.tables[part.Name] != "" {
			continue
		}
		d, s := 1, 1
		for _, input := range part.Inputs {
			d = max(d, depth[input]+1)
			s += size[input] * part.reads(input)
		}
		if d < deepest && s < largest || part.Name == name {
			depth[part.Name], size[part.Name] = d, s
			continue
		}
		table, err := o.create(ctx, "table", o.merge(part.Name))
		if err != nil {
			return "", err
		}
		o.tables[part.Name] = table
	}
	return o.merge(name), nil
}

// needed lists a part and those it reads, in order, down to the stored ones.
func (o *Opened) needed(name string) []Part {
	var parts []Part
	wanted := map[string]bool{name: true}
	for _, part := range slices.Backward(o.parts) {
		if !wanted[part.Name] {
			continue
		}
		parts = append(parts, part)
		if o.tables[part.Name] == "" {
			for _, input := range part.Inputs {
				wanted[input] = true
			}
		}
	}
	slices.Reverse(parts)
	return parts
}

func (o *Opened) merge(name string) string {
	parts := o.needed(name)
	if len(parts) == 1 && o.tables[name] == "" {
		return parts[0].sql()
	}
	clauses, reads := make([]string, len(parts)), map[string]int{name: 1}
	for i, part := range slices.Backward(parts) {
		query, how := part.sql(), ""
		if table := o.tables[part.Name]; table != "" {
			query = "from " + table
		} else if n := reads[part.Name]; part.Inputs == nil && part.Node != nil && n > 1 && n <= mostRereads {
			how = "not materialized "
		}
		for _, input := range part.Inputs {
			reads[input] = min(reads[input]+reads[part.Name]*part.reads(input), largest)
		}
		clauses[i] = operator.Ident(part.Name) + " as " + how + "(\n  " + query + "\n)"
	}
	return "with " + strings.Join(clauses, ", ") + "\nselect * from " + operator.Ident(name)
}

func (o *Opened) view(ctx context.Context, name string) (string, error) {
	query, err := o.prepare(ctx, name)
	if err != nil {
		return "", err
	}
	return o.create(ctx, "view", query)
}

func (o *Opened) create(ctx context.Context, kind, query string) (string, error) {
	name := fmt.Sprintf("%slineage_%d_", operator.HiddenPrefix, serial.Add(1))
	if _, err := o.db.Exec(ctx, "create "+kind+" "+name+" as "+query); err != nil {
		return "", err
	}
	o.cleanup = append(o.cleanup, "drop "+kind+" "+name)
	return name, nil
}

// Explain returns a source's own account of an error from running the query, with the file and
// the line, or else the error itself. Nil stays nil.
func (o *Opened) Explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	for _, part := range o.parts {
		if part.answer == nil || part.answer.Explain == nil {
			continue
		}
		if better := part.answer.Explain(ctx, err); better != nil {
			return better
		}
	}
	return WithoutEcho(err)
}

// Files lists what the query's sources read.
func (o *Opened) Files() (files []operator.File) {
	for _, part := range o.parts {
		if part.answer != nil {
			files = append(files, part.answer.Files...)
		}
	}
	return files
}

// Close drops the tables that the lineage was cut into.
func (o *Opened) Close(ctx context.Context) error {
	var failures []error
	for _, statement := range slices.Backward(o.cleanup) {
		_, err := o.db.Exec(context.WithoutCancel(ctx), statement)
		failures = append(failures, err)
	}
	o.cleanup = nil
	return errors.Join(failures...)
}

var echo = regexp.MustCompile(`\n+LINE \d+:.*(\n *\^+)?|database/sql/driver: API error: `)

// WithoutEcho leaves out DuckDB's quotation of the failed SQL, which is not what the user wrote,
// and what the driver puts before the error of a function in Go.
func WithoutEcho(err error) error {
	if err == nil || !echo.MatchString(err.Error()) {
		return err
	}
	return fmt.Errorf("%s%.0w", echo.ReplaceAllString(err.Error(), ""), err) // wraps err, and shows none of its text
}
