package dialect_test

import (
	"os"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

func TestWhatFormat1StoredIsSpelledAsToday(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	spell := func(expression sqltree.Node) string {
		query, err := sqltree.Parse(t.Context(), w.db, "select 1")
		must(t, err)
		expression["alias"], query["select_list"] = "", []any{expression}
		text, err := sqltree.Print(t.Context(), w.db, query)
		must(t, err)
		return text
	}
	samples, err := os.ReadFile("testdata/format1.expressions")
	must(t, err)
	for line := range strings.Lines(string(samples)) {
		source, stored, ok := strings.Cut(strings.TrimSpace(line), " => ")
		if !ok {
			continue
		}
		translated, err := w.translate(t, "select "+source+" from one")
		must(t, err)
		today := dialect.Unguarded(translated.Tree.List("select_list")[0])
		if strings.HasPrefix(stored, "count(") { // the cast around an aggregate is not part of the state
			today = today.Child("child")
		}
		today.Walk(func(n sqltree.Node) bool {
			if path := n.Texts("column_names"); len(path) == 2 && path[0] == "one" {
				n["column_names"] = []any{path[1]}
			}
			return true
		})
		tree, err := sqltree.ParseExpression(t.Context(), w.db, stored)
		must(t, err)
		if got, want := spell(dialect.FromFormat1(tree)), spell(today); got != want {
			t.Errorf("%s\n got %.900s\nwant %.900s", source, got, want)
		}
	}
}
