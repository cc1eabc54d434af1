package layers_test

import (
	"slices"
	"strings"
	"testing"
)

// tooling is not part of the product, and may import anything.
var tooling = []string{"bench", "test", "internal/testkit"}

// layers lists folders from the top down. A package may import those of its own layer, and those below.
// A folder that lies inside another must come before it.
var layers = [][]string{
	tooling,
	{"cmd", "examples"},
	{"pkg/cli", "pkg/operator/optest"},
	{"internal/serving"},
	{"internal/running"},
	{"internal/planning"},
	{"internal/language"},
	{"services"},
	{"internal/sql", "internal/nats", "internal/secret", "internal/localpath", "internal/retry", "internal/wake"},
	{"pkg/operator"},
	{"pkg/watermark", "internal/varying"},
}

func layerOf(path string) int {
	return slices.IndexFunc(layers, func(folders []string) bool { return within(path, folders...) })
}

func TestImportsRunOneWay(t *testing.T) {
	for _, p := range packages(t) {
		layer := layerOf(p.ImportPath)
		if layer < 0 {
			t.Errorf("%s is in no layer; move it into one, or give it a place in this test and in docs/architecture.md", p.ImportPath)
			continue
		}
		for _, imported := range p.Imports {
			if other := layerOf(imported); other >= 0 && other < layer {
				t.Errorf("%s imports %s, which is in a layer above it", p.ImportPath, imported)
			}
		}
	}
}

// familyOf is the folder under services/ that a package lies in, or "".
func familyOf(path string) string {
	below, ok := strings.CutPrefix(path, "services/")
	if !ok {
		return ""
	}
	family, _, _ := strings.Cut(below, "/")
	return family
}

func TestFamiliesOfOperatorsDoNotImportOneAnother(t *testing.T) {
	for _, p := range packages(t) {
		family := familyOf(p.ImportPath)
		for _, imported := range p.Imports {
			if family != "" && within(imported, "services") && familyOf(imported) != family {
				t.Errorf("%s imports %s; what they share belongs in a layer below", p.ImportPath, imported)
			}
		}
	}
}
