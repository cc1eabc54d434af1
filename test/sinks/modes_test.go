package sinks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const sorted = keyed + "select k, size from rows order by size desc as t;"

func TestFilesAreReplacedAsTheTableChanges(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	script := func(duration string) string {
		const options = " where mode='complete' and header='true' and encoding='windows-1252' and duration="
		return sorted + "save append t as csv.`${dir}/one.csv`" + options + duration + "; save overwrite t as csv.`${dir}/folder`" + options + duration + ";"
	}
	await := func(rows string) {
		t.Helper()
		for _, path := range []string{"one.csv", "folder/part-complete.csv"} {
			w.Eventually(path+" to have "+rows, func() bool {
				content, _ := os.ReadFile(filepath.Join(w.Dir, path))
				return string(content) == "k,size\n"+rows
			})
		}
	}
	w.Publish("in", row(1, "a", 1)+"\n"+row(2, "b", 2)+"\n"+row(3, "😀", 3))
	run := w.Start(script("'10 milliseconds'"))
	await("b,2\na,1\n")
	w.Publish("in", row(1, "a", 5))
	await("a,5\nb,2\n")
	run.Stop()

	// An edit of the duration keeps the rows, and a stop does not wait for it.
	w.Publish("in", gone(2))
	w.Once(script("'1 hour'"))
	await("a,5\n")
	w.Want([]string{fmt.Sprint(len(w.Rejects()))}, []string{"2"}) // once for each save

	w.Publish("in", gone(1), gone(3))
	w.Once(script("'1 hour'"))
	await("")
}

func TestTheConsolePrintsTheWholeTableAfterEachChange(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Publish("in", row(1, "a", 1))
	run := w.Start(sorted + "save append t as console.`` where mode='complete';")
	var want []string
	for _, round := range [][]string{{"", `{"k":"a","size":1}`}, {row(2, "b", 2), `{"k":"b","size":2}`, `{"k":"a","size":1}`}, {gone(2), `{"k":"a","size":1}`}} {
		if round[0] != "" {
			w.Publish("in", round[0])
		}
		want = append(want, round[1:]...)
		w.Eventually(fmt.Sprint(want), func() bool { return len(run.Printed()) >= len(want) })
	}
	run.Stop()
	w.Want(run.Printed(), want)
}

func TestAStoredFlowPrintsItsTableOnceAtEachStop(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	const script = keyed + "save append rows as kv.`out` where keyCol='id'; select k from rows order by size desc as t;"
	w.Publish("in", row(1, "a", 1), row(2, "b", 2), row(3, "b", 3))
	w.Want(w.Once(script), []string{`{"k":"b"}`, `{"k":"b"}`, `{"k":"a"}`})
	run := w.Start(script).Ready()
	held := func(want string) {
		t.Helper()
		w.Eventually("the held rows "+want, func() bool {
			var tables []string
			for _, service := range w.Status().Services {
				for table, rows := range service.HeldRows {
					tables = append(tables, fmt.Sprint(table, "=", rows))
				}
			}
			slices.Sort(tables)
			return strings.Join(tables, " ") == want
		})
	}
	held("rows=3 save_t=3")
	w.Publish("in", gone(3))
	held("rows=2 save_t=2")
	run.Stop()
	w.Want(run.Printed(), []string{`{"k":"b"}`, `{"k":"a"}`})
}

func TestABoundedTableIsSavedAsChanges(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	const table = "select * from (values (1, 'a'), (null, 'b'), (1, 'c')) v(id, s) as t;"
	for name, target := range map[string]string{"at once": "json.`${dir}/%s`", "in a flow": "jetstream.`%s`"} {
		saved := func(path, options string) []string {
			w.Once(table + "save append t as " + fmt.Sprintf(target, path) + " where " + options + ";")
			if name == "at once" {
				return slices.Sorted(slices.Values(w.Query("from '${dir}/" + path + "/*.json'")))
			}
			return slices.Sorted(slices.Values(w.Read(path)))
		}
		w.Want(saved("each", "mode='changes'"), []string{`{"_op":"insert","id":1,"s":"a"}`, `{"_op":"insert","id":1,"s":"c"}`, `{"_op":"insert","id":null,"s":"b"}`})
		w.Want(saved("keyed", "mode='changes' and keyCol='id'"), []string{`{"_op":"upsert","id":1,"s":"c"}`, `{"_op":"upsert","id":null,"s":"b"}`})
	}
}

func TestASaveThatCannotFollowATableSaysWhatCan(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Publish("in", row(1, "a", 1))
	w.Write("old.csv", "x")
	const database = "jdbc.`t` where url='postgres://127.0.0.1:1/none'"
	for target, phrase := range map[string]string{
		"parquet.`${dir}/t`":                                     `mode="complete" writes the whole table`,
		"parquet.`${dir}/t` where keyCol='k'":                    `add mode="changes"`,
		"parquet.`${dir}/t` where mode='changes' and keyCol='x'": `no column "x"`,
		"parquet.`${dir}/t` where mode='complete' partitionBy k": "leave out partitionBy",
		"csv.`${dir}/old.csv` where mode='complete'":             "save overwrite",
		"jetstream.`out` where mode='complete'":                  "goes to console and to files",
		database:                                                 `idCol="…" keeps the table itself`,
		database + " and keyCol='k'":                             `write idCol="k"`,
	} {
		w.Fails(sorted+"save append t as "+target+";", phrase)
	}
}
