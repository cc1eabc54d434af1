package cli_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/pkg/operator"
)

// madeUp declares a sink and a source of a format that no other package has heard of. Neither can run.
func madeUp(touches func(*operator.Node) operator.Footprint) []*operator.Spec {
	unreachable := operator.Fatal(errors.New("the real connector was called"))
	options := []operator.Option{{Name: "by"}, {Name: "apiKey"}, {Name: "certificate"}}
	return []*operator.Spec{{
		Verb: operator.Load, Name: "shelf", Path: "a shelf", Options: options, Touches: touches, Connect: "library", DottedAlias: true,
		Plan: func(_ context.Context, _ *operator.Env, node *operator.Node) error {
			node.Output.Schema, node.Output.Unbounded = operator.Schema{{Name: "id", Type: operator.BigInt}}, true
			return nil
		},
		Source: func(context.Context, *operator.Env, *operator.Node) (operator.Source, error) { return nil, unreachable },
	}, {
		Verb: operator.Save, Name: "shelf", Path: "a shelf", Options: options, Touches: touches, Connect: "library", DottedAlias: true, KeyOption: "by",
		Sink: func(context.Context, *operator.Env, *operator.Node) (operator.Sink, error) { return nil, unreachable },
	}}
}

func writeFiles(t *testing.T, files map[string]string) string {
	t.Helper()
	folder := t.TempDir()
	for name, content := range files {
		path := filepath.Join(folder, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestAScriptWithAnAddedConnectorIsTestedWithoutIt(t *testing.T) {
	folder := writeFiles(t, map[string]string{
		"s.byzer": `connect library where apiKey="${env.NOT_SET_ANYWHERE}" and by="id" as town;` +
			"load shelf.`town.in` as books; save append books as shelf.`town.out`;",
		"s.test/input/books.jsonl":    `{"id":1,"copies":1}` + "\n" + `{"id":1,"copies":2}` + "\n",
		"s.test/expected/books.jsonl": `{"id":1,"copies":2}` + "\n",
	})
	touches := func(*operator.Node) operator.Footprint { return operator.Footprint{Bucket: "shelves"} }
	if code, output := call([]string{"test", filepath.Join(folder, "s.byzer")}, madeUp(touches)...); code != 0 || !strings.Contains(output, "1 row in 1 file") {
		t.Fatalf("exit %d: %s", code, output)
	}
}

func TestDeployMountsWhatAnAddedConnectorDeclares(t *testing.T) {
	folder := writeFiles(t, map[string]string{
		"s.byzer": "load shelf.`/srv/in` where certificate=\"/srv/keys/a.pem\" as books; save append books as shelf.`/srv/out/books`;",
	})
	for _, footprint := range []operator.Footprint{{}, {Files: true, FileOptions: []string{"certificate"}}} {
		specs := madeUp(func(*operator.Node) operator.Footprint { return footprint })
		code, output := call([]string{"deploy", "compose", filepath.Join(folder, "s.byzer")}, specs...)
		for _, mounted := range []string{`"/srv/in"`, `"/srv/keys"`, `"/srv/out"`} {
			if code != 0 || strings.Contains(output, mounted) != footprint.Files {
				t.Fatalf("with %+v, look for %s; exit %d: %s", footprint, mounted, code, output)
			}
		}
	}
}
