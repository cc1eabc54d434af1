package sqltree_test

import (
	"errors"
	"testing"

	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/sql/sqltree"
)

func TestAChangedCopyPrintsAndLeavesTheOriginal(t *testing.T) {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	ctx, parser := t.Context(), sqltree.NewParser(db.DB)
	original, err := parser.Parse(ctx, "select a + a from (select 2 as a)")
	constant, constantErr := sqltree.ParseExpression(ctx, db.DB, "4000000000000000001")
	if err := errors.Join(err, constantErr); err != nil {
		t.Fatal(err)
	}
	changed := original.Clone()
	changed.Walk(func(n sqltree.Node) bool {
		if n.Text("class") == "COLUMN_REF" {
			n.Become(constant)
		}
		return true
	})
	for want, tree := range map[int64]sqltree.Node{4: original, 8000000000000000002: changed} {
		var got int64
		sql, err := sqltree.Print(ctx, db.DB, tree)
		if err := errors.Join(err, db.QueryRow(sql).Scan(&got)); err != nil || got != want {
			t.Errorf("%s gave %d and %v, want %d", sql, got, err, want)
		}
	}

	_, err = parser.Parse(ctx, "select 1 ) + 2")
	if fault, ok := errors.AsType[*sqltree.SyntaxError](err); !ok || fault.Offset != 9 {
		t.Errorf("got %#v, want a syntax error at 9", err)
	}
}

func TestSameIgnoresOnlyPlacesAndTheOutermostAlias(t *testing.T) {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	parse := func(text string) sqltree.Node {
		expression, err := sqltree.ParseExpression(t.Context(), db.DB, text)
		if err != nil {
			t.Fatal(err)
		}
		return expression
	}
	distinct := []string{"sum(n + 1)", "sum(n + 2)", "sum(distinct n + 1)", "sum(n + 1) filter (n > 0)", "sum(n + 1, 1)", "sum(t.n + 1)", "{a: n}", "{b: n}", "n"}
	for i, a := range distinct {
		for j, b := range distinct {
			if got := sqltree.Same(parse(a), parse("   "+b+" as other")); got != (i == j) {
				t.Errorf("%s and %s: %v", a, b, got)
			}
		}
	}
}
