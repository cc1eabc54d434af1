package tpch_test

import (
	"testing"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/testkit/sessiontest"
	"github.com/tidemark/tidemark/internal/testkit/tpch"
	"github.com/tidemark/tidemark/services/files"
)

func TestScriptsGiveTheAnswers(t *testing.T) {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	suite, err := tpch.Generate(t.Context(), db.DB, 0.01, t.TempDir())
	if err != nil || len(suite.Queries) != 22 {
		t.Fatalf("got %v and %v, want 22 queries", suite, err)
	}
	sessiontest.New(t, session.Config{Registry: files.Specs()}).Prints(suite.Script())
	if err := suite.Check("."); err != nil {
		t.Error(err)
	}
}
