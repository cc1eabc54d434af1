package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// target is the table of a save. Its methods work within the caller's transaction.
type target struct {
	*conn
	env    *operator.Env
	node   *operator.Node
	name   tableName
	schema operator.Schema
	// keys has the places of idCol's columns in the schema.
	keys []int
	// stage is the table through which keyed rows go. hasStage says that this transaction has made it.
	stage    string
	hasStage bool

	// columns has the table's column for each of the schema's, after open.
	columns []field
	// nondeterministicCollation says that a column or an index takes different texts for equal.
	nondeterministicCollation bool
	// rewritesRows says that a trigger may change a row, and so its key, before it is stored.
	rewritesRows bool
	// mayDelete says that the role has that right.
	mayDelete bool
	// rowsFaults has the kinds of refusal that checkRowsFault has looked into, in this transaction.
	rowsFaults map[[5]string]bool
}

func newTarget(env *operator.Env, node *operator.Node, table operator.Table) (_ *target, err error) {
	t := &target{env: env, node: node, schema: table.Schema, stage: upsertStage}
	if len(node.PartitionBy) > 0 {
		return nil, errors.New("jdbc takes no partitionBy; create a partitioned table in PostgreSQL, and save to that")
	}
	if t.name, err = parseTable(node.Path); err != nil {
		return nil, err
	}
	for _, column := range t.schema {
		if err := checkName(column.Name); err != nil {
			return nil, err
		}
	}
	for _, name := range node.Options.List("idCol") {
		column, err := table.Column(name)
		if err != nil {
			return nil, &operator.OptionError{Name: "idCol", Err: err}
		}
		if i := slices.Index(t.schema, column); !slices.Contains(t.keys, i) {
			t.keys = append(t.keys, i)
		}
	}
	if node.Options.Has("idCol") && t.keys == nil {
		return nil, operator.BadOption("idCol", "idCol names no column; there are: %s", strings.Join(t.schema.Names(), ", "))
	}
	return t, nil
}

func (t *target) connect(ctx context.Context) (err error) {
	if t.conn, err = connect(ctx, t.env, t.node.Options); err == nil {
		t.writes = "table " + t.name.String()
	}
	return err
}

func (t *target) mode() operator.SaveMode { return cmp.Or(t.node.Mode, operator.ErrorIfExists) }

func (c *conn) exists(ctx context.Context, name tableName) (bool, error) {
	rows, err := c.rows(ctx, "select where to_regclass($1) is not null", name)
	return len(rows) > 0, err
}

// applySaveMode applies the save mode to what is there.
func (t *target) applySaveMode(ctx context.Context) (wanted, exists bool, err error) {
	if exists, err = t.exists(ctx, t.name); exists && t.mode() == operator.ErrorIfExists {
		err = operator.Fatal(fmt.Errorf("table %s already exists; say what to do with it: save overwrite, save append or save ignore", t.name))
	}
	return !exists || t.mode() != operator.Ignore, exists, err
}

// open readies the table for put: it empties it if asked to, creates it if it is missing, and matches its columns.
func (t *target) open(ctx context.Context, replace bool) error {
	exists, err := t.exists(ctx, t.name)
	if err != nil {
		return err
	}
	// A deferred constraint would refuse a row only at the commit, too late to reject it.
	statements := "set constraints all immediate;"
	switch {
	case !exists:
		statements += t.create()
	case replace && t.node.Options.Bool("truncate"):
		statements += "truncate " + t.name.String()
	case replace:
		statements += "drop table " + t.name.String() + ";" + t.create()
	}
	if err := t.exec(ctx, statements); err != nil {
		return err
	}
	if err := t.match(ctx); err != nil || t.keys == nil {
		return err
	}
	t.hasStage = false
	if err := t.readTraits(ctx); err != nil || t.mayDelete || !t.node.Inputs[0].Changing {
		return err
	}
	return operator.Fatal(fmt.Errorf("table %s can lose rows, and this role may not delete from %s; in PostgreSQL, run: grant delete on %[2]s to ROLE", t.node.Inputs[0].Name, t.name))
}

func (t *target) create() string {
	definitions := t.schema.Join(func(c operator.Column) string { return operator.Ident(c.Name) + " " + createdType(c.Type) })
	if t.keys != nil {
		definitions += ", primary key (" + t.keyList(t.schema.Names()) + ")"
	}
	return "create table " + t.name.String() + " (" + definitions + ")"
}

func (t *target) match(ctx context.Context) error {
	fields, err := t.describe(ctx, "select * from "+t.name.String())
	if err != nil {
		return err
	}
	names := namesOf(fields)
	t.columns, t.rowsFaults = nil, map[[5]string]bool{}
	for _, column := range t.schema {
		i := indexOfName(names, column.Name)
		if i < 0 {
			return operator.Fatal(fmt.Errorf(`table %s has no column %s; %s. Add the column, or leave it out of the select; `+
				`in a save that has not run yet, overwrite with truncate="false" creates the table anew`, t.name, column.Name, operator.Suggest(column.Name, names)))
		}
		t.columns = append(t.columns, fields[i])
	}
	return nil
}

func (t *target) keyList(names []string) string {
	keys := make([]string, len(t.keys))
	for i, key := range t.keys {
		keys[i] = operator.Ident(names[key])
	}
	return strings.Join(keys, ", ")
}

func namesOf(fields []field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return names
}

// maxNameLength is in bytes. PostgreSQL would cut a longer one short, and two names might become one.
const maxNameLength = 63

const namePart = `("(?:[^"]|"")+"|[^."]+)`

var tablePath = regexp.MustCompile(`^(?:` + namePart + `\.)?` + namePart + `$`)

// tableName is a table, in a schema or on the search path.
type tableName struct{ schema, table string }

// parseTable reads a path. As in PostgreSQL, a name is in lower case unless it stands in double quotes.
func parseTable(path string) (tableName, error) {
	parts := tablePath.FindStringSubmatch(strings.TrimSpace(path))
	if parts == nil {
		return tableName{}, fmt.Errorf(`%q is not a table's name; write alias.table or alias.schema.table, with "…" around a name that has capitals or dots`, path)
	}
	for i, part := range parts[1:] {
		if strings.HasPrefix(part, `"`) {
			part = strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
		} else {
			part = strings.Map(lowerASCII, part)
		}
		if err := checkName(part); err != nil {
			return tableName{}, err
		}
		parts[i+1] = part
	}
	return tableName{parts[1], parts[2]}, nil
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r - 'A' + 'a'
	}
	return r
}

func checkName(name string) error {
	if len(name) > maxNameLength || strings.ContainsRune(name, 0) {
		return fmt.Errorf("%q cannot be a name in PostgreSQL, which allows %d bytes and no NUL; choose another", name, maxNameLength)
	}
	return nil
}

// String is the name in SQL.
func (n tableName) String() string {
	if n.schema == "" {
		return operator.Ident(n.table)
	}
	return operator.Ident(n.schema) + "." + operator.Ident(n.table)
}
