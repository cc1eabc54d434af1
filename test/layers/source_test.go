// Package layers_test holds the source to the rules of docs/architecture.md: which package may import which, and what the core may know.
package layers_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tidemark/tidemark/"

// goPackage is what go list says of a package, with paths below the module. Of its imports only ours are kept.
type goPackage struct {
	ImportPath, Dir                    string
	GoFiles, CgoFiles                  []string
	TestGoFiles, XTestGoFiles          []string
	Imports, TestImports, XTestImports []string
}

func packages(t *testing.T) (all []goPackage) {
	list := exec.Command("go", "list", "-json", module+"...")
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		p.ImportPath = strings.TrimPrefix(p.ImportPath, module)
		p.Imports, p.TestImports, p.XTestImports = ours(p.Imports), ours(p.TestImports), ours(p.XTestImports)
		all = append(all, p)
	}
	if len(all) == 0 {
		t.Fatal("go list found no package")
	}
	return all
}

func ours(imports []string) (paths []string) {
	for _, path := range imports {
		if path, ok := strings.CutPrefix(path, module); ok {
			paths = append(paths, path)
		}
	}
	return paths
}

// within says whether a package is one of the folders, or lies below one.
func within(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") })
}

// inspect visits each node of the package's source outside tests.
func (p goPackage) inspect(t *testing.T, visit func(node ast.Node, at token.Position)) {
	files := token.NewFileSet()
	for _, name := range slices.Concat(p.GoFiles, p.CgoFiles) {
		file, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			visit(node, files.Position(node.Pos()))
		}
	}
}
