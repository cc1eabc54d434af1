package scripttest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidemark/tidemark/pkg/operator"
)

// extensions has those that a file format's fixture may have, the usual one first.
var extensions = map[string][]string{
	"csv": {".csv", ".tsv", ".csv.gz"}, "json": {".json", ".jsonl", ".json.gz"},
	"parquet": {".parquet"}, "text": {".txt"}, "excel": {".xlsx"},
}

// input is a source of the script, and the way to its fixture.
type input struct {
	name, folder string
	// node is the load as the script has it.
	node operator.Node
	// saved is where an earlier save has put what the load reads, or "".
	saved string
}

func (in *input) path(extension string) string {
	return filepath.Join(in.folder, "input", in.name+extension)
}

func (in *input) missing(advice string) error {
	return fmt.Errorf("table %s has no fixture; create %s", in.node.Name, advice)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// files finds the file or the folder that stands for a load of files.
func (in *input) files() (string, error) {
	known := extensions[in.node.Operator]
	for _, extension := range append([]string{""}, known...) {
		if exists(in.path(extension)) {
			return in.path(extension), nil
		}
	}
	if in.saved == "" {
		return "", in.missing(fmt.Sprintf("%s, or the folder %s with several files", in.path(known[0]), in.path("")+"/"))
	}
	return in.saved, nil
}

// fileLoad reads a fixture with the real reader, and the script's own options.
func (t *trial) fileLoad(real *operator.Spec) *operator.Spec {
	atFixture := func(node *operator.Node) (*operator.Node, error) {
		path, err := t.inputs[node.Options[keyOption]].files()
		return movedTo(node, path), err
	}
	spec := *real
	spec.Query = func(ctx context.Context, env *operator.Env, node *operator.Node, inputs []string) (operator.Query, error) {
		moved, err := atFixture(node)
		if err != nil {
			return operator.Query{}, err
		}
		return real.Query(ctx, env, moved, inputs)
	}
	spec.Plan = func(ctx context.Context, env *operator.Env, node *operator.Node) error {
		moved, err := atFixture(node)
		if err != nil {
			return err
		}
		err = real.Plan(ctx, env, moved)
		node.Output, node.Settings, node.StateIdentity = moved.Output, moved.Settings, moved.StateIdentity
		return err
	}
	spec.Source = func(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
		moved, err := atFixture(node)
		if err != nil {
			return nil, operator.Fatal(err)
		}
		// The flow is planned for a watched folder, and gets a source that ends and moves no file.
		delete(moved.Options, "watch")
		return real.Source(ctx, env, moved)
	}
	return &spec
}

// schema is the columns in the fixture's .schema file, or "".
func (in *input) schema() (string, error) {
	path := in.path(".schema")
	if !exists(path) {
		return "", nil
	}
	lines, err := readLines(path)
	if err != nil {
		return "", err
	}
	text := strings.Join(lines, " ")
	if _, err := operator.ParseSchema(text); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}
