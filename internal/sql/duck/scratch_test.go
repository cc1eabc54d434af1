package duck_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tidemark/tidemark/internal/sql/duck"
)

func TestDuckDBSpillsAgainAfterItsFolderWasDeleted(t *testing.T) {
	t.Parallel()
	parent := filepath.Join(t.TempDir(), "tmp")
	db, err := duck.Open(duck.Config{MemoryLimit: "20MB", ScratchDir: parent})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	for range 2 {
		if _, err := db.Exec(t.Context(), "set threads = 1; create or replace table large as select md5(range::varchar) from range(800000)"); err != nil {
			t.Fatal(err)
		}
		if spilled, _ := filepath.Glob(filepath.Join(parent, "*", "spill", "*")); len(spilled) == 0 {
			t.Fatal("nothing was spilled")
		}
		if _, err := db.Exec(t.Context(), "drop table large"); err != nil {
			t.Fatal(err)
		}
		if err := os.RemoveAll(parent); err != nil {
			t.Fatal(err)
		}
		if err := db.Scratch.Restore(); err != nil {
			t.Fatal(err)
		}
	}
}
