package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	// A script and a flow still set their zone, and a flow its threads.
	_, err = db.Exec(ctx, "set allowed_directories = ["+strings.Join(allowed, ", ")+"]; set allowed_configs = ['TimeZone', 'threads'];"+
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
