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
		text, err := sqltree.PrintExpression(t.Context(), w.db, expression)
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
		today := dialect.Unguarded(translated.Tree.List("select_list")[0]).Unqualified("one")
		if strings.HasPrefix(stored, "count(") { // the cast around an aggregate is not part of the state
			today = today.Child("child")
		}
		tree, err := sqltree.ParseExpression(t.Context(), w.db, stored)
		must(t, err)
		if got, want := spell(dialect.FromFormat1(tree)), spell(today); got != want {
			t.Errorf("%s\n got %.900s\nwant %.900s", source, got, want)
		}
	}
}
