package scripttest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/serving/intercept"
	"github.com/tidemark/tidemark/pkg/operator"
)

// input is a source of the script, and the way to its fixture.
type input struct {
	name, folder string
	// node is the load as the script has it.
	node      *operator.Node
	spec      *operator.Spec
	footprint operator.Footprint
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
	known := in.spec.Extensions
	for _, extension := range slices.Concat([]string{""}, known, []string{known[0] + ".gz"}) {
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
func (t *testRun) fileLoad(real *operator.Spec) *operator.Spec {
	spec := intercept.Spec(real, func(node *operator.Node) (*operator.Node, error) {
		path, err := t.inputs[node.Options[fixtureOption]].files()
		return intercept.At(node, path), err
	})
	if newSource := spec.Source; newSource != nil {
		spec.Source = func(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Source, error) {
			ending := *node // the flow may be planned for a watched folder
			ending.Output.Unbounded = false
			return newSource(ctx, env, &ending)
		}
	}
	return spec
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
