package layers_test

import (
	"go/ast"
	"go/token"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services"
)

// core plans and runs flows. It learns what a connector needs from the connector's Spec.
var core = []string{"internal/planning", "internal/running"}

// computing are the families that the planner turns a select into, or that the plans of a rebuild have. Every other counts as a connector.
var computing = []string{"query", "window", "join", "history", "changing", "mark", "copy", "replay"}

func TestTheCoreImportsNoConnector(t *testing.T) {
	for _, p := range packages(t) {
		for _, imported := range p.Imports {
			plansWith := within(p.ImportPath, "internal/planning") && slices.Contains(computing, familyOf(imported))
			if within(p.ImportPath, core...) && within(imported, "services") && !plansWith {
				t.Errorf("%s imports %s", p.ImportPath, imported)
			}
		}
	}
}

// homonyms are literals that are spelled like a connector and mean something else, as the package and the literal.
var homonyms = map[[2]string]string{
	{"internal/running/engine", "JSON"}: "DuckDB's type",
	{"internal/running/launch", "nats"}: "the kind of the connection that holds the flows' logs",
}

func TestTheCoreNamesNoConnector(t *testing.T) {
	connectors := map[string]bool{}
	for _, spec := range services.All() {
		if spec.Verb == operator.Load || spec.Verb == operator.Save {
			connectors[strings.ToLower(spec.Name)] = true
		}
	}
	// These read flows themselves, and are part of the language.
	delete(connectors, "trigger")
	delete(connectors, "flow")
	if !connectors["jetstream"] {
		t.Fatal("the registry lacks even jetstream, so this test would find nothing")
	}
	used := map[[2]string]bool{}
	for _, p := range packages(t) {
		if !within(p.ImportPath, core...) {
			continue
		}
		p.inspect(t, func(node ast.Node, at token.Position) {
			literal, ok := node.(*ast.BasicLit)
			if !ok || literal.Kind != token.STRING {
				return
			}
			text, _ := strconv.Unquote(literal.Value)
			key := [2]string{p.ImportPath, text}
			used[key] = true
			if connectors[strings.ToLower(text)] && homonyms[key] == "" {
				t.Errorf("%s names the connector %s; have its Spec declare what is special about it", at, text)
			}
		})
	}
	for key := range homonyms {
		if !used[key] {
			t.Errorf("%s no longer has %q; drop the exception", key[0], key[1])
		}
	}
}
