package duck_test

import (
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
)

func TestEachDatabaseHasItsOwnSettings(t *testing.T) {
	for _, limit := range []string{"300.0 MiB", "400.0 MiB"} {
		db, err := duck.Open(duck.Config{MemoryLimit: limit, ScratchDir: t.TempDir()})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = db.Close() })
		if _, err := db.Exec(t.Context(), "create table mine (n int)"); err != nil {
			t.Fatal(err)
		}
		var memory, spill, zone string
		const query = "select current_setting('memory_limit'), current_setting('temp_directory'), current_setting('TimeZone')"
		err = db.QueryRowContext(t.Context(), query).Scan(&memory, &spill, &zone)
		if err != nil || memory != limit || !strings.HasPrefix(spill, db.Scratch.Folders()[0]) || zone != "UTC" {
			t.Errorf("under %s: got %q, %q, %q and %v", limit, memory, spill, zone, err)
		}
	}
}

func TestARecursiveQueryReadsAFileOnOneThread(t *testing.T) {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	path := operator.Literal(db.Scratch.OnDisk())
	if _, err := db.Exec(t.Context(), "set threads = 1; copy (from range(4)) to "+path+" (format parquet)"); err != nil {
		t.Fatal(err)
	}
	query := "with recursive r(n) as (select 0 union all select n + 1 from r join read_parquet(" + path + ") on range = n) from r"
	if rows, err := db.Exec(t.Context(), "create table steps as "+query); rows != 5 {
		t.Fatalf("got %d rows, %v", rows, err)
	}
}

func TestOnlyTheDefaultMemoryLimitGrows(t *testing.T) {
	for named, want := range map[string]int64{"": 128 << 20, "64MiB": 0, "-1": 0} {
		db, err := duck.Open(duck.Config{MemoryLimit: named})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := db.FitToFlow(t.Context(), "64MiB"); err != nil {
			t.Fatal(err)
		}
		if got := db.GrowMemory(t.Context()); got != want {
			t.Errorf("with the limit %q it grows to %d, want %d", named, got, want)
		}
		for steps := 0; db.GrowMemory(t.Context()) > 0; steps++ {
			if steps > 40 {
				t.Fatal("it grows for ever")
			}
		}
		_ = db.Close()
	}
}
