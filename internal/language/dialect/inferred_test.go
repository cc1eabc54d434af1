package dialect_test

import (
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/language/dialect"
	"github.com/tidemark/tidemark/internal/sql/inference"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A flow's state is known by the text of its keys and aggregates, so guards must come off without a trace.
func TestGuardsChangeNothingAroundThem(t *testing.T) {
	db, ctx := newWorld(t).db, t.Context()
	translator := dialect.New(db)
	for _, expression := range []string{"sum(a)", "sum(a / (a + 1))", "max(year(a))", "count_if(a between 1 and 2.5)", "avg(nullif(a * 2, 0))"} {
		query, err := translator.Parse(ctx, "select "+expression+" as x from t")
		must(t, err)
		translate := func(inferred dialect.Inferred) *dialect.Translated {
			table := dialect.Table{Relation: "t", Schema: operator.Schema{{Name: "a", Type: operator.String}}, Inferred: inferred}
			translated, err := translator.Translate(ctx, query, dialect.Scope{Tables: map[string]dialect.Table{"t": table}})
			must(t, err)
			return translated
		}
		guarded := translate(func(column string) []inference.Text {
			return []inference.Text{{Path: "t.csv", Column: column}}
		})
		got, err := sqltree.Print(ctx, db, dialect.Unguarded(guarded.Tree))
		must(t, err)
		want, err := sqltree.Print(ctx, db, translate(nil).Tree)
		must(t, err)
		if got != want || !strings.Contains(guarded.SQL, "t.csv") {
			t.Errorf("%s:\n guarded %s\n got %s\nwant %s", expression, guarded.SQL, got, want)
		}
	}
}
