package examples

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/clitest"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services"
)

// released is a module of a user's, frozen: examples/numbering as it was released, and each name that the released docs show.
const released = "test/examples/testdata/released"

func TestWhatWasWrittenForTheReleaseStillWorks(t *testing.T) {
	t.Parallel()
	goTool(t, released, "test", "./...")
	goTool(t, released+"/numbering", "run", ".", "test", "invoices.byzer")
}

// publicPackages has the types of pkg/, by the packages' names.
func publicPackages(t *testing.T) map[string]*types.Package {
	out, err := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}}\t{{.Export}}", "github.com/tidemark/tidemark/pkg/...").Output()
	check(t, err)
	packages := map[string]*types.Package{}
	for line := range strings.Lines(string(out)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), "\t")
		p, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(export) }).Import(path)
		check(t, err)
		packages[p.Name()] = p
	}
	return packages
}

// hasMembers says whether a chain of fields and methods, such as In[0].Rows, leads on from an object.
func hasMembers(object types.Object, chain []string) bool {
	for _, member := range chain {
		if object == nil {
			break
		}
		owner := object.Type()
		if slice, ok := owner.Underlying().(*types.Slice); ok {
			if own, _, _ := types.LookupFieldOrMethod(owner, true, nil, member); own == nil {
				owner = slice.Elem()
			}
		}
		object, _, _ = types.LookupFieldOrMethod(owner, true, nil, member)
	}
	return object != nil
}

// goName matches a code span that is an exported name, with what qualifies it: Plan, operator.Spec, s.In[0].Rows.
var goName = regexp.MustCompile("`((?:[a-z]+\\.)?[A-Z][a-zA-Z0-9.\\[\\]]*)(?:\\([^`]*\\))?`")

func TestEachGoNameOnThePageOnOperatorsExists(t *testing.T) {
	t.Parallel()
	packages := publicPackages(t)
	scope := packages["operator"].Scope()
	exists := func(chain []string) bool {
		if p := packages[chain[0]]; p != nil {
			return hasMembers(p.Scope().Lookup(chain[1]), chain[2:])
		}
		if chain[0] == "s" {
			return hasMembers(scope.Lookup("Step"), chain[1:])
		}
		if !token.IsExported(chain[0]) { // a variable, whose type the page does not say
			chain = chain[1:]
		}
		return hasMembers(scope.Lookup(chain[0]), chain[1:]) ||
			slices.ContainsFunc(scope.Names(), func(name string) bool { return hasMembers(scope.Lookup(name), chain) }) ||
			slices.ContainsFunc(services.All(), func(spec *operator.Spec) bool { return spec.Name == chain[0] })
	}
	names := goName.FindAllStringSubmatch(clitest.Read(t, "docs/go-operators.md"), -1)
	if len(names) < 30 {
		t.Fatalf("found only %d names on the page", len(names))
	}
	for _, name := range names {
		if !exists(strings.Split(strings.ReplaceAll(name[1], "[0]", ""), ".")) {
			t.Errorf("the page shows %s, which pkg/ does not have", name[1])
		}
	}
}
