// Package plans_test keeps the plan of each example and Nexmark query in a file, so that a change
// of the planner shows as a diff. After a change that is meant, run: go test ./test/plans -update
package plans_test

import (
	"bytes"
	"context"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/cli"
	"github.com/tidemark/tidemark/pkg/operator"
)

var update = flag.Bool("update", false, "write the plans")

// sql matches what is left out: DuckDB's SQL, which changes with each mended function of the dialect.
var sql = regexp.MustCompile(`(?m)^      (sql|looks up) .*\n(?: {17}.*\n)*`)

// number stands for the operator that examples/numbering adds.
var number = &operator.Spec{
	Verb: operator.Run, Name: "Number", Options: []operator.Option{{Name: "column"}},
	Operator: func(context.Context, *operator.Env, *operator.Node) (operator.Operator, error) { return nil, nil },
}

func TestThePlansOfTheExamples(t *testing.T) {
	goldens, err := filepath.Abs("testdata")
	w := flowtest.New(t)
	w.Check(err)
	w.Check(os.CopyFS(filepath.Join(w.Dir, "examples"), os.DirFS("../../examples")))
	w.Check(os.Mkdir(filepath.Join(w.Dir, "inbox"), 0o755))
	t.Chdir(w.Dir)
	beside, _ := filepath.Glob("examples/*.byzer")
	within, _ := filepath.Glob("examples/*/*.byzer")
	scripts := slices.DeleteFunc(append(beside, within...), func(script string) bool { return filepath.Base(script) == "events.byzer" })
	if kept, _ := os.ReadDir(goldens); len(kept) != len(scripts) && !*update {
		t.Errorf("there are %d plans for %d scripts", len(kept), len(scripts))
	}
	for _, script := range scripts {
		var stdout, stderr bytes.Buffer
		if cli.Run(t.Context(), []string{"explain", script, "--data", t.TempDir()}, nil, &stdout, &stderr, number) != 0 {
			t.Fatalf("%s: %s", script, &stderr)
		}
		got := sql.ReplaceAllString(strings.ReplaceAll(stdout.String(), w.Dir+"/", ""), "")
		golden := filepath.Join(goldens, strings.TrimSuffix(filepath.Base(script), ".byzer")+".plan")
		if *update {
			w.Check(os.WriteFile(golden, []byte(got), 0o644))
		}
		if want, _ := os.ReadFile(golden); got != string(want) {
			t.Errorf("the plan of %s has changed; if that is meant, run with -update and read the diff. It is now:\n%s", script, got)
		}
	}
}
