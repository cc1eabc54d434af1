package edits_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

func folder(path, kind, options string) string {
	return script(`load csv.'${dir}/` + path + `' where watch="true" and settle="0" and header="true" and schema="n ` + kind + `" ` + options + ` as t;
		select 'all' as k, sum(n) as n from t as total; save append total as kv.'out' where keyCol="k"; save append t as jetstream.'out';`)
}

func (w *world) wantTotal(total string, rows ...string) {
	w.t.Helper()
	w.Want(w.bucket("out"), []string{`all {"k":"all","n":` + total + `}`})
	for i, n := range rows {
		rows[i] = `{"n":` + n + `}`
	}
	w.Want(w.Read("out"), rows)
}

func TestARebuildReadsAFolderAgain(t *testing.T) {
	w := newWorld(t)
	w.Write("in/a.csv", "n\n1\n2\n")
	w.Write("in/b.csv", "n\n3\n")
	w.Write("in/stray.txt", "n\n100\n")
	w.Once(folder("in", "int", ""))
	w.Write("in/c.csv", "n\n4\n")
	w.Once(folder("in/*.csv", "int", ""), rebuild)
	w.wantTotal("10", "1", "2", "3", "100", "4")

	w.Check(os.Remove(filepath.Join(w.Dir, "in/b.csv")))
	_, err := w.Try(folder("in/*.csv", "int", ""), rebuild)
	w.WantError(err, "b.csv", "--partial")
	w.wantOnlyTheFlowsLogs()
}

func TestTheRejectedPiecesOfAGrowingFileStayApart(t *testing.T) {
	w := newWorld(t)
	text := "n\n"
	grow := func(line, kind string) {
		text += line + "\n"
		w.Write("in/a.csv", text)
		w.Once(folder("in", kind, ""))
	}
	for _, line := range []string{"1", "5000000000", "x", "2", "6000000000"} {
		grow(line, "int")
	}
	w.Once(folder("in", "int", ""), rebuild)
	w.wantTotal("3", "1", "2")
	w.Retry("")
	grow("4", "bigint")
	w.wantTotal("11000000007", "1", "2", "5000000000", "6000000000", "4")
	w.Once(folder("in", "bigint", ""), rebuild)
	w.wantRetried("", "[{t type 1 }]")
	grow("8", "bigint")
	w.wantTotal("11000000015", "1", "2", "5000000000", "6000000000", "4", "8")
}

func TestARejectedFileAfterARebuild(t *testing.T) {
	for name, options := range map[string]string{"in place": "", "set aside": `and rejectDir="${dir}/bad"`} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Write("in/a.csv", "n\n1\n")
			w.Write("in/b.csv", "n\n2\n5000000000\n")
			w.Once(folder("in", "int", options))
			w.Once(folder("in", "bigint", options), rebuild)
			w.Retry("")
			w.Once(folder("in", "bigint", options))
			w.wantTotal("5000000003", "1", "2", "5000000000")
			if options != "" {
				_, err := w.Try(folder("in", "bigint", options), rebuild)
				w.WantError(err, "a retry has taken 1 files", "--partial")
			}
		})
	}
}

func TestALargeRejectedFileIsNotTakenForItsNamesake(t *testing.T) {
	w := newWorld(t)
	const options = `and rejectDir="${dir}/bad"`
	for _, name := range []string{"twice.csv", "twice.csv", "once.csv"} {
		w.Write("in/"+name, "n\n5000000000\n"+strings.Repeat("\n", 300_000))
		w.Once(folder("in", "int", options))
	}
	w.Retry("")
	w.Once(folder("in", "bigint", options))
	w.wantTotal("5000000000", "5000000000")
	if rejects := w.Rejects(); len(rejects) != 5 || !strings.Contains(rejects[4], "move it back") {
		t.Fatal(flowtest.Difference(rejects, nil))
	}
}

func TestARebuildTakesFilesInTheirOrderAndMissesOneThatWasReplaced(t *testing.T) {
	w := newWorld(t)
	text := script(`load json.'${dir}/in' where watch="true" and settle="0" and schema="k string, n int" as t; save append t as kv.'out' where keyCol="k";`)
	for i, name := range []string{"b", "a"} {
		w.Write("in/"+name+".json", fmt.Sprintf(`[{"k":"a","n":%d}]`, i))
		w.Check(os.Chtimes(filepath.Join(w.Dir, "in", name+".json"), time.Time{}, time.Unix(int64(1000-i), 0)))
		w.Once(text)
	}
	w.Once(text, rebuild)
	w.Want(w.bucket("out"), []string{`a {"k":"a","n":1}`})
	w.Write("in/a.json", `[{"k":"b","n":2}]`)
	w.Once(text)
	_, err := w.Try(text, rebuild)
	w.WantError(err, "replaced by others of their names", "--partial")
}
