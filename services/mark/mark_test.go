package mark_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// run spells a run statement.
func run(in, operator, options, out string) string {
	if options != "" {
		options = "where " + options
	}
	return fmt.Sprintf("run %s as %s.`` %s as %s;\n", in, operator, options, out)
}

// files makes a file of each text, and a script that marks them as the table marked.
func files(w *flowtest.World, load string, contents ...string) string {
	for i, content := range contents {
		w.Write(fmt.Sprintf("in/%d.csv", i), strings.ReplaceAll(content, " ", "\n")+"\n")
	}
	return "load csv.`${dir}/in` where schema='n int' and onError='reject' " + load + " as files;" + run("files", "AddWaterMark", "", "marked")
}

func totals(table string) string {
	return "select currentMark() as m, sum(n) as n from " + table + " as out;"
}

func TestMarksOfBoundedFiles(t *testing.T) {
	t.Parallel()
	failOn := func(n int, in, out string) string {
		return fmt.Sprintf("select if(n = %d, raise_error('no'), n) as n from %s as %s;", n, in, out)
	}
	merged := run("marked", "MergeDataset", "datasets='2'", "merged")
	pair := func(top, other string) string {
		return fmt.Sprintf("select n from %s union all select n from %s as paired;", top, other)
	}
	waits := func(in, trigger string) string {
		return run(in, "WaitFor", "trigger='"+trigger+"'", "released") + totals("released")
	}
	for name, c := range map[string]struct{ script, want string }{
		"a bad file is a failed mark": {totals("marked"), "1:3 3:4 4:24"},
		"pieces are datasets": {
			run("marked", "SplitDataset", "rows='1'", "pieces") + run("pieces", "AddWaterMark", "", "again") + totals("again"), "1:1 2:2 4:4 5:8 6:16"},
		"pieces of two marks merge": {
			run("marked", "SplitDataset", "rows='1'", "pieces") + run("pieces", "MergeDataset", "datasets='3'", "merged") + totals("merged"), "3:7 4:24"},
		"a merged mark outlives a failed one in its midst": {
			merged + run("merged", "WaitFor", "trigger='marked'", "released") + totals("released"), "3:7 4:24"},
		"a merged mark falls with its earliest part": {
			merged + failOn(1, "marked", "checked") + run("merged", "WaitFor", "trigger='checked'", "released") + totals("released"), "4:24"},
		"the parts fall with a merged mark": {
			merged + failOn(4, "merged", "checked") + run("marked", "WaitFor", "trigger='checked'", "released") + totals("released"), "4:24"},
		"a paired mark outlives a failed one in its midst": {merged + pair("merged", "marked") + waits("paired", "marked"), "1:3 3:11 4:48"},
		"a paired mark falls with its earliest part": {
			merged + pair("marked", "merged") + failOn(1, "marked", "checked") + waits("paired", "checked"), "4:48"},
		"it does so if the merged input is the top": {
			merged + pair("merged", "marked") + failOn(1, "marked", "checked") + waits("paired", "checked"), "4:48"},
		"and if the other input has failed that part": {
			merged + failOn(1, "marked", "checked") + pair("merged", "checked") + waits("paired", "checked"), "4:48"},
		"the parts fall with a paired mark": {
			merged + pair("merged", "marked") + failOn(4, "paired", "checked") + waits("marked", "checked"), "4:24"},
		"they do so if it failed before the pairing": {
			merged + failOn(4, "merged", "checked") + pair("marked", "checked") + waits("marked", "paired"), "4:24"},
		"a trigger on a run": {
			failOn(8, "marked", "checked") + run("marked", "DatasetCopy", "trigger='checked'", "released") + totals("released"), "1:3 3:4"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := flowtest.New(t)
			w.Want(short(w.Once(files(w, "", "1 2", "x", "4", "8 16")+c.script)), strings.Fields(c.want))
		})
	}
}

// short spells the rows of totals as mark:sum.
func short(rows []string) []string {
	for i, row := range rows {
		rows[i] = strings.NewReplacer(`{"m":`, "", `,"n"`, "", "}", "").Replace(row)
	}
	return rows
}

func TestStoppingFinishesNoMarkAndNoMerge(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	script := "load jetstream.`in` where schema='k string, n int' as t;" + run("t", "AddWaterMark", "by='k'", "marked") +
		run("marked", "MergeDataset", "datasets='2'", "merged") + totals("merged") + "save append out as jetstream.`out`;"
	w.Publish("in", `{"k":"a","n":1}`, `{"n":2}`)
	w.Once(script)
	w.Want(w.Read("out"), nil)
	w.Publish("in", `{"n":4}`, `{"k":"a","n":8}`)
	w.Once(script)
	w.Want(short(w.Read("out")), []string{"2:7"})
}

func TestNoReceiptBeforeTheRowsOfAWatchedFile(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	script := files(w, "and watch='true' and settle='0 seconds'", "1", "x") + run("marked", "MergeDataset", "datasets='2'", "merged") + totals("marked") +
		"save append merged as parquet.`${dir}/lake` where name='store'; save append out as jetstream.`out` where trigger='store';"
	w.Once(script)
	w.Want(w.Read("out"), nil)
	w.Write("in/2.csv", "2\n")
	w.Once(script)
	w.Want(short(w.Read("out")), []string{"1:1", "3:2"})
	w.Want(w.Query("select n from '${dir}/lake/*.parquet'"), flowtest.Numbered(1, 2))
}

func TestNoReceiptBeforeTheLastPieceOfAFile(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	script := files(w, "and watch='true' and settle='0 seconds'", "1 2 4", "8 16") + run("marked", "SplitDataset", "rows='1'", "pieces") +
		run("pieces", "MergeDataset", "datasets='2'", "merged") + totals("marked") +
		"save append merged as parquet.`${dir}/lake` where name='store'; save append out as jetstream.`out` where trigger='store';"
	w.Once(script)
	w.Want(w.Query("select n from '${dir}/lake/*.parquet'"), flowtest.Numbered(1, 2))
	w.Want(w.Read("out"), nil)
	w.Write("in/2.csv", "32\n")
	w.Once(script)
	w.Want(short(w.Read("out")), []string{"1:7", "2:24", "3:32"})
}

func TestATriggerWithoutMarksFiresOnceAndCountsNothing(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Want(w.Once("select 1 as n as t; load trigger.`t` as fired; select mark, status, `rows` from fired as out;"),
		[]string{`{"mark":null,"status":"ok","rows":null}`})
}

func TestMistakesAreRefusedWithTheirLine(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	start := "select 1 as n as t; load stdin.`` where schema='n int' as s;" + run("t", "AddWaterMark", "", "marked")
	for script, phrase := range map[string]string{
		run("t", "AddWaterMark", "by='m'", "out"):                                    "did you mean n?",
		run("t", "AddWaterMark", "slide='1 minute'", "out"):                          "slide needs window",
		run("t", "AddWaterMark", "window='1 minute'", "out"):                         "eventTime",
		run("t", "ClearWaterMark", "", "out"):                                        "has no mark",
		run("marked", "ClearWaterMarkVariable", "names='a'", "out"):                  `no variable "a"`,
		run("t", "SplitDataset", "rows='0'", "out"):                                  "above 0",
		run("t", "MergeDataset", "", "out"):                                          "datasets",
		run("marked", "WaitFor", "", "out"):                                          "needs the option trigger",
		run("marked", "WaitFor", "trigger='nothing'", "out"):                         "no table has that name",
		run("marked", "WaitFor", "trigger='out'", "out"):                             "makes a cycle",
		run("marked", "WaitFor", "trigger='s'", "out"):                               "s has no mark",
		run("t", "WaitFor", "trigger='s'", "out"):                                    "its input does not end",
		"save t as json.`${dir}/t` where name='early'; load trigger.`early` as out;": "mark its table with AddWaterMark",
		"load trigger.`s` as out;":                                                   "can never fire",
	} {
		w.Fails(start+script, "flow.byzer:2:", phrase)
	}
}
