package postgres

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark/tidemark/pkg/operator"
)

// load copies a query's rows to a scratch file, and gives the SQL that reads it.
func load(ctx context.Context, env *operator.Env, node *operator.Node, _ []string) (answer operator.Query, err error) {
	query, err := queryOf(node)
	if err != nil {
		return answer, err
	}
	c, err := connect(ctx, env, node.Options)
	if err != nil {
		return answer, err
	}
	defer c.Close()
	// A pooler closes the server's session of a client that leaves within a transaction.
	defer func() { _ = c.exec(ctx, "rollback") }()
	if err := c.begin(ctx); err != nil {
		return answer, err
	}
	fields, err := c.describe(ctx, query)
	if err != nil {
		return answer, err
	}
	r := projection{fields: fields}
	if err := r.choose(node); err != nil {
		return answer, err
	}
	if env.DryRun {
		return operator.Query{SQL: r.schema.Empty(), Schema: r.schema}, nil
	}
	rows, err := c.copyOut(ctx, r.copied(query), env.TempFile())
	if err != nil {
		return answer, err
	}
	relation := rows.relation(len(r.schema))
	if err := r.fitNumerics(ctx, env.DB, relation); err != nil {
		return answer, err
	}
	// The file goes when nobody holds the answer any more, so a lookup table's refreshes do not pile up.
	runtime.AddCleanup(rows, func(path string) { _ = os.Remove(path) }, rows.path)
	explain := func(context.Context, error) error { runtime.KeepAlive(rows); return nil }
	return operator.Query{SQL: r.decoded(relation), Schema: r.schema, Explain: explain}, nil
}

func queryOf(node *operator.Node) (string, error) {
	if node.Options.Has("directQuery") {
		return strings.TrimRight(node.Options.Text("directQuery"), "; \t\r\n"), nil
	}
	name, err := parseTable(node.Path)
	return "select * from " + name.String(), err
}

// describe gives a query's columns without running it.
func (c *conn) describe(ctx context.Context, query string) ([]field, error) {
	var statement *pgconn.StatementDescription
	err := c.call(ctx, func(ctx context.Context) (err error) {
		statement, err = c.pg.Prepare(ctx, "", query, nil)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(statement.Fields) == 0 {
		return nil, errors.New("there are no columns to read; a directQuery must be a select")
	}
	var types, modifiers []string
	for _, f := range statement.Fields {
		types, modifiers = append(types, fmt.Sprint(f.DataTypeOID)), append(modifiers, fmt.Sprint(f.TypeModifier))
	}
	names, err := c.rows(ctx, `select format_type(t, null), format_type(t, m) from unnest($1::oid[], $2::int[]) with ordinality as f(t, m, n) order by n`,
		"{"+strings.Join(types, ",")+"}", "{"+strings.Join(modifiers, ",")+"}")
	fields := make([]field, len(names))
	for i, name := range names {
		base, isArray := strings.CutSuffix(name[0], "[]")
		fields[i] = field{name: statement.Fields[i].Name, base: base, full: name[1], isArray: isArray}
	}
	return fields, err
}

// projection is the columns that a load takes from a query.
type projection struct {
	fields []field
	schema operator.Schema
	// from has the field of each column, and open the columns whose scale is left to their values.
	from, open []int
}

func (r *projection) choose(node *operator.Node) error {
	names := namesOf(r.fields)
	r.schema = node.Options.Schema("schema")
	if r.schema != nil {
		for _, column := range r.schema {
			i := indexOfName(names, column.Name)
			if i < 0 {
				return operator.BadOption("schema", "PostgreSQL gives no column %s; %s", column.Name, operator.Suggest(column.Name, names))
			}
			r.from = append(r.from, i)
		}
		return nil
	}
	for i, f := range r.fields {
		if _, twice := r.schema.Find(f.name); twice {
			return fmt.Errorf("two columns are called %s, ignoring case; give them names of their own in a directQuery", f.name)
		}
		scalar, fixed := f.scalarType()
		column := operator.Column{Name: f.name, Type: f.holding(scalar)}
		if planned, ok := node.Output.Schema.Find(f.name); !fixed && ok {
			column.Type = planned.Type
		} else if !fixed {
			r.open = append(r.open, i)
		}
		r.schema, r.from = append(r.schema, column), append(r.from, i)
	}
	return nil
}

// indexOfName prefers the name as it is spelled to one in another case.
func indexOfName(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func columnAlias(i int) string { return fmt.Sprintf("%sc%d", operator.HiddenPrefix, i) }

// copied is the query whose rows PostgreSQL sends.
func (r *projection) copied(query string) string {
	all, sent := make([]string, len(r.fields)), make([]string, len(r.from))
	for i := range all {
		all[i] = columnAlias(i)
	}
	for i, from := range r.from {
		sent[i] = r.fields[from].sent(columnAlias(from))
	}
	// The filler keeps DuckDB from skipping a value as a blank line or a byte-order mark.
	return fmt.Sprintf("select 0, %s from (%s\n) as q(%s)", strings.Join(sent, ", "), query, strings.Join(all, ", "))
}

func (r *projection) decoded(relation string) string {
	values := make([]string, len(r.schema))
	for i, column := range r.schema {
		values[i] = fmt.Sprintf("(%s)::%s as %s", r.fields[r.from[i]].decode(columnAlias(i), column.Type), column.Type, operator.Ident(column.Name))
	}
	return "select " + strings.Join(values, ", ") + " from " + relation
}

// fitNumerics moves the point of each numeric without a scale, if its values need more digits on one side of it.
func (r *projection) fitNumerics(ctx context.Context, db *operator.DB, relation string) error {
	for _, i := range r.open {
		f, text := r.fields[r.from[i]], columnAlias(i)
		if f.isArray {
			text = "unnest(" + elements(text) + ")"
		}
		var whole, fraction int
		err := db.QueryRowContext(ctx, `select coalesce(max(length(ltrim(split_part(n, '.', 1), '-0'))), 0), `+
			`coalesce(max(length(rtrim(split_part(n, '.', 2), '0'))), 0) from (select `+text+` as n from `+relation+`)`).Scan(&whole, &fraction)
		if err != nil {
			return err
		}
		r.schema[i].Type = f.holding(decimal(maxDigits, max(min(max(fraction, defaultScale), maxDigits-whole), 0)))
	}
	return nil
}

func (c *conn) copyOut(ctx context.Context, query, path string) (*spool, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	s := &spool{path: path, out: bufio.NewWriterSize(file, 256<<10)}
	err = c.call(ctx, func(ctx context.Context) error {
		_, err := c.pg.CopyTo(ctx, s, "copy ("+query+") to stdout")
		return err
	})
	if err = cmp.Or(err, s.out.Flush(), file.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return s, nil
}

// spool is a scratch file of the text that COPY sends, a row to each Write.
type spool struct {
	path    string
	out     *bufio.Writer
	longest int
}

func (s *spool) Write(row []byte) (int, error) {
	s.longest = max(s.longest, len(row))
	return s.out.Write(row)
}

// relation reads the file's columns, but the first, as text. CSV would need no unescaping, but has line
// breaks within values: it can be read safely by one thread only, and DuckDB then keeps all of it in memory.
func (s *spool) relation(columns int) string {
	types, values := []string{"filler: 'VARCHAR'"}, make([]string, columns)
	for i := range columns {
		types = append(types, columnAlias(i)+": 'VARCHAR'")
		values[i] = unescaped(columnAlias(i)) + " as " + columnAlias(i)
	}
	line := s.longest + 1024
	return fmt.Sprintf(`(select %s from read_csv(%s, columns = {%s}, delim = chr(9), quote = '', escape = '', nullstr = '\N', new_line = '\n', `+
		`header = false, auto_detect = false, hive_partitioning = false, max_line_size = %d, buffer_size = %d))`,
		strings.Join(values, ", "), operator.Literal(s.path), strings.Join(types, ", "), line, max(2*line, 1<<20))
}

func unescaped(text string) string {
	piece := "piece"
	for i, letter := range "btnvfr" { // the characters from 8 to 13
		piece = fmt.Sprintf(`replace(%s, '\%c', chr(%d))`, piece, letter, 8+i)
	}
	return fmt.Sprintf(`if(contains(%[1]s, '\'), array_to_string(list_transform(string_split(%[1]s, '\\'), lambda piece: %s), '\'), %[1]s)`, text, piece)
}
