package server

import (
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/serving/server/sandbox"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/services"
)

func TestABrokenCatalogIsReplaced(t *testing.T) {
	box, err := sandbox.New("alice", t.TempDir(), sandbox.Grants{})
	if err != nil {
		t.Fatal(err)
	}
	u := newUser(&Server{Config: Config{Registry: services.All(), MemoryLimit: defaultMemory}}, box)
	t.Cleanup(func() { _ = u.closeWorkspace() })
	run := func(script string) error {
		return u.onCatalog(t.Context(), func(w *workspace) error { return w.session.Run(t.Context(), "cell", script) })
	}
	const define = "select 1 as n as t; !assert t ':n == 1' 'not one';"
	if err := run(define + "!assert t ':n == 2' 'not two';"); err == nil || len(u.tables) != 1 {
		t.Fatalf("a failed cell must keep the catalog; got %v, and the tables %v", err, u.tables)
	}

	// A user's database has its settings locked, so the test breaks one of its own in that place.
	err = u.onCatalog(t.Context(), func(w *workspace) (err error) {
		w.close()
		if w.db.Database, err = duck.Open(duck.Config{}); err != nil {
			t.Fatal(err)
		}
		_, err = w.db.Exec(t.Context(), `create table wreck (n int); set debug_force_commit_revert_failure = true;
			set debug_force_commit_failure = true; insert into wreck values (1)`)
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "run its cells again") || len(u.tables) != 0 {
		t.Fatalf("got %v, and the tables %v", err, u.tables)
	}
	if err := run(define); err != nil {
		t.Fatal(err)
	}
}
