package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/serving/intercept"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// Database is a DuckDB that opens no file but those of one user, and its own scratch files.
type Database struct {
	*duck.Database
	sandbox *Sandbox
}

// Open makes a database for a session or a flow. The memory limit is in DuckDB's spelling.
func (s *Sandbox) Open(ctx context.Context, memoryLimit string) (*Database, error) {
	db, err := duck.Open(duck.Config{MemoryLimit: memoryLimit})
	if err != nil {
		return nil, err
	}
	allowed := []string{operator.Literal(s.Home)}
	for _, folder := range db.Scratch.Folders() {
		allowed = append(allowed, operator.Literal(folder))
	}
	// A script and a flow still set their zone, and a flow its threads and its optimizer.
	_, err = db.Exec(ctx, "set allowed_directories = ["+strings.Join(allowed, ", ")+"]; set allowed_configs = ['TimeZone', 'enable_optimizer', 'threads'];"+
		"set enable_external_access = false; set lock_configuration = true")
	if err != nil {
		return nil, errors.Join(fmt.Errorf("locking DuckDB: %w", err), db.Close())
	}
	return &Database{Database: db, sandbox: s}, nil
}

var (
	// rowFunctions make rows of their arguments. DuckDB's other table functions run SQL from text,
	// take pointers, or show and change the database itself.
	rowFunctions = []string{"range", "generate_series", "unnest", "repeat", "repeat_row", "json_each", "json_tree", "pg_timezone_names"}
	// fileFunctions read the files that their first argument names.
	fileFunctions = []string{
		"glob", "read_text", "read_blob", "read_csv", "read_csv_auto", "sniff_csv", "read_json", "read_json_auto", "read_json_objects",
		"read_ndjson", "read_ndjson_auto", "read_ndjson_objects", "read_parquet", "parquet_scan", "parquet_schema", "parquet_metadata",
	}
)

// VetCall refuses a table function that is not known to be harmless, and makes the paths of the
// others start at the user's folder. The lock holds without it.
func (s *Sandbox) VetCall(call sqltree.Node) error {
	name, arguments := strings.ToLower(call.Text("function_name")), call.List("arguments")
	switch {
	case slices.Contains(rowFunctions, name):
		return nil
	case !slices.Contains(fileFunctions, name):
		return fmt.Errorf("the table function %s is off on this server; %s", name, operator.Suggest(name, slices.Concat(rowFunctions, fileFunctions)))
	case len(arguments) == 0 || arguments[0].Text("name") != "" || len(call.Child("qualified_name").Texts("path")) > 1:
		return fmt.Errorf("the first argument of %s is a path, as in %[1]s('data/*')", name)
	}
	paths := arguments[:1]
	if first := arguments[0].Child("expression"); first.Text("function_name") == "list_value" {
		paths = first.List("arguments")
	}
	for _, path := range paths {
		literal := path.Child("expression").Child("literal")
		if literal.Text("kind") != "STRING" {
			return fmt.Errorf("on this server %s takes its path as a string, or a list of them in brackets; put a computed one in a variable", name)
		}
		real, err := s.Path(literal.Text("text"))
		if err != nil {
			return err
		}
		literal["text"] = real
	}
	return nil
}

// Registry wraps operators, so that each call gets a node that has been admitted.
func (d *Database) Registry(all operator.Registry) operator.Registry {
	guarded := make(operator.Registry, len(all))
	for i, real := range all {
		admit := func(node *operator.Node) (*operator.Node, error) { return d.admit(real, node) }
		guarded[i] = intercept.Spec(real, admit)
		if newSource := guarded[i].Source; newSource != nil {
			guarded[i].Source = func(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
				source, err := newSource(ctx, env, node)
				if err == nil && real.Footprint(node).Watches {
					source = watched{source, node, admit}
				}
				return source, err
			}
		}
	}
	return guarded
}

// admit checks a node's footprint against the user's grants, and gives a copy of it with real paths.
func (d *Database) admit(spec *operator.Spec, node *operator.Node) (_ *operator.Node, err error) {
	if spec.Path != "" && spec.Touches == nil {
		return nil, fmt.Errorf("%s %s is off on this server, as it does not declare what its path reaches; its author must set "+
			"Touches in its operator.Spec: operator.TouchesFiles for a file or a folder, or else its subjects, bucket or database", spec.Verb, spec.Name)
	}
	for name, value := range node.Options {
		if err := d.sandbox.MayExpand(value); err != nil {
			return nil, operator.BadOption(name, "%w", err)
		}
	}
	footprint, admitted := spec.Footprint(node), intercept.At(node, node.Path)
	for _, name := range footprint.FileOptions {
		if node.Options.Has(name) {
			if admitted.Options[name], err = d.path(node.Options.Text(name)); err != nil {
				return nil, operator.BadOption(name, "%w", err)
			}
		}
	}
	if footprint.Files {
		admitted.Path, err = d.path(node.Path)
	}
	switch {
	case footprint.Files && admitted.Path == d.sandbox.Home && node.Verb == operator.Save:
		err = fmt.Errorf("%s is your whole folder; save to a folder inside it, such as /out", node.Path)
	case footprint.Stdin:
		err = errors.New("the server has no standard input; upload a file, or load jsonStr.`variable`")
	case footprint.Stdout && spec.Name != session.PrintFormat: // which the server turns to the user's page
		err = errors.New("the server has no standard output; end the script with the table, or save it and download the file")
	}
	if err = cmp.Or(err, d.sandbox.admitNATS(footprint), d.sandbox.admitDatabase(footprint)); err == nil && spec.Confine != nil {
		err = spec.Confine(admitted)
	}
	if err != nil {
		return nil, err
	}
	return admitted, nil
}

// path lets a session save to the database's own scratch files, as it does to read a flow's table.
func (d *Database) path(path string) (string, error) {
	if folder, name := filepath.Split(path); name != "" && strings.Trim(name, "0123456789") == "" && slices.Contains(d.Scratch.Folders(), filepath.Clean(folder)) {
		return path, nil
	}
	return d.sandbox.Path(path)
}

// watched admits a watched folder before each look at it, as a link may have been put there since.
// It passes on the methods that a source may have beside Ready and Read.
type watched struct {
	operator.Source
	node  *operator.Node
	admit intercept.Rewrite
}

func (w watched) Read(ctx context.Context, step *operator.Step) error {
	if _, err := w.admit(w.node); err != nil {
		return err
	}
	return w.Source.Read(ctx, step)
}

func (w watched) State() any {
	if source, ok := w.Source.(operator.Stateful); ok {
		return source.State()
	}
	return new(struct{})
}

func (w watched) Acknowledge(ctx context.Context) error {
	if source, ok := w.Source.(operator.Acknowledger); ok {
		return source.Acknowledge(ctx)
	}
	return nil
}

func (w watched) Close() error {
	if source, ok := w.Source.(io.Closer); ok {
		return source.Close()
	}
	return nil
}
