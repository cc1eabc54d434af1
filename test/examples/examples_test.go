// Package examples runs what is under examples/, and the scripts in the docs, as a user would.
package examples

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func goTool(t *testing.T, folder string, arguments ...string) {
	t.Helper()
	command := exec.Command("go", arguments...)
	command.Dir = filepath.Join(clitest.Root(), folder)
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("go %v: %v\n%s", arguments, err, out)
	}
}

func TestExamples(t *testing.T) {
	programs := t.TempDir()
	goTool(t, "examples/live/producer", "build", "-ldflags=-s -w", "-o", programs, ".")
	goTool(t, "examples/numbering", "build", "-ldflags=-s -w", "-o", programs, ".")
	clitest.Run(t, "testdata", "PROGRAMS="+programs)
}

func TestTheExamplesOfAKeysHistoryPassTheirFixtures(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		"fleet/fleet.byzer": "11 rows in 4 files",
		"fraud/fraud.byzer": "5 rows in 3 files",
	} {
		command := exec.Command("tidemark", "test", filepath.Join(clitest.Root(), "examples", script))
		command.Dir = t.TempDir()
		if out, err := command.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v; want %s, and it printed:\n%s", script, err, want, out)
		}
	}
}

func TestTheOperatorModulePassesItsOwnTest(t *testing.T) {
	t.Parallel()
	goTool(t, "examples/numbering", "test", ".")
}

// blocks lists a page's fenced blocks of one language.
func blocks(page, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestThePageOnOperatorsQuotesTheModule(t *testing.T) {
	source := clitest.Read(t, "examples/numbering/main.go") + clitest.Read(t, "examples/numbering/main_test.go")
	if lines := strings.Count(source, "\n"); lines >= 100 {
		t.Errorf("the module has %d lines, which is too long for a first example", lines)
	}
	source += clitest.Read(t, "pkg/operator/optest/keyed_test.go")
	for _, block := range blocks(clitest.Read(t, "docs/go-operators.md"), "go") {
		if !strings.Contains(source, block) {
			t.Errorf("neither examples/numbering nor the test of state by key has:\n%s", block)
		}
	}
}

func TestThePageOnMarksShowsWhatItsScriptsPrint(t *testing.T) {
	page := clitest.Read(t, "docs/marks.md")
	scripts, outputs := blocks(page, "sql"), blocks(page, "text")
	if len(scripts) == 0 || len(scripts) != len(outputs) {
		t.Fatalf("%d scripts, and %d outputs", len(scripts), len(outputs))
	}
	for i, script := range scripts {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			command := exec.Command("tidemark", "run", "page.byzer")
			command.Dir = t.TempDir()
			check(t, os.CopyFS(filepath.Join(command.Dir, "inbox"), os.DirFS(filepath.Join(clitest.Root(), "examples/inbox/exports"))))
			check(t, os.WriteFile(filepath.Join(command.Dir, "page.byzer"), []byte(script), 0o600))
			if out, err := command.CombinedOutput(); err != nil || string(out) != outputs[i] {
				t.Fatalf("%v; it printed:\n%s", err, out)
			}
		})
	}
}
