package layers_test

import (
	"go/ast"
	"go/token"
	"slices"
	"testing"
)

// startsGoroutine knows the go statement, Go of a WaitGroup or an errgroup, and AfterFunc of time and context.
func startsGoroutine(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.GoStmt:
		return true
	case *ast.SelectorExpr:
		return node.Sel.Name == "Go" || node.Sel.Name == "AfterFunc"
	}
	return false
}

// .ci/run goes by the use of leaktest to pick the packages that it tests with -race.
// A package without tests of its own is left to the tests of its importers.
func TestPackagesWithGoroutinesAreCheckedForLeaksAndRaces(t *testing.T) {
	for _, p := range packages(t) {
		tested := len(p.TestGoFiles)+len(p.XTestGoFiles) > 0
		checked := slices.Contains(slices.Concat(p.TestImports, p.XTestImports), "internal/testkit/leaktest")
		if !tested || checked || within(p.ImportPath, tooling...) {
			continue
		}
		var starts []token.Position
		p.inspect(t, func(node ast.Node, at token.Position) {
			if startsGoroutine(node) {
				starts = append(starts, at)
			}
		})
		if len(starts) > 0 {
			t.Errorf("%s starts a goroutine, so the package's tests need: func TestMain(m *testing.M) { leaktest.Main(m) }", starts[0])
		}
	}
}
