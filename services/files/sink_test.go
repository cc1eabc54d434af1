package files_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
	"github.com/tidemark/tidemark/pkg/watermark"
)

func sinkOf(t *testing.T, format, path string, mode operator.SaveMode, table operator.Table) *optest.Harness {
	t.Helper()
	h := optest.New(t, spec(t, operator.Save, format), optest.Config{Path: path, Mode: mode, Inputs: []operator.Table{table}})
	h.Now = time.Now()
	return h
}

func marked(schema string) operator.Table {
	table := optest.Table(schema)
	table.Marks = "marks"
	return table
}

func mark(number int64) watermark.Mark { return watermark.Mark{Number: number, Status: watermark.OK} }

func markInput(query string, number int64) optest.Input {
	return optest.Input{Batches: []operator.Batch{{Rows: query, Progress: operator.Progress{Marks: []watermark.Mark{mark(number)}}}}}
}

// wantFiles checks the lines of each visible file in the folder out, in name order.
func wantFiles(t *testing.T, want string) {
	t.Helper()
	var got []string
	for _, path := range entries(t, "out/[^._]*") {
		got = append(got, strings.Join(strings.Fields(content(t, path)), " "))
	}
	if strings.Join(got, "|") != want {
		t.Errorf("the files hold %q, want %q", got, want)
	}
}

func TestSinkClosesAFileOnTimeOnStoppingAndAtTheEnd(t *testing.T) {
	start(t)
	h := sinkOf(t, "csv", "out", operator.Append, optest.Table("n int"))
	h.Feed("select 1 as n")
	h.Crash()
	h.Now = h.Now.Add(59 * time.Second)
	h.Feed("select 2 as n")
	wantFiles(t, "")
	after(h, time.Second)
	wantFiles(t, "1 2")
	h.Now = h.Now.Add(-time.Hour)
	h.Feed("select 3 as n")
	h.Step(optest.Input{Stopping: true})
	h.Crash()
	h.Feed("select 4 as n")
	wantFiles(t, "1 2|3")
	h.End()
	wantFiles(t, "1 2|3|4")
}

func TestSinkClosesAFullFile(t *testing.T) {
	start(t)
	h := sinkOf(t, "parquet", "out", operator.Append, optest.Table("s string"))
	for step, files := range []int{0, 1} {
		h.Feed("select repeat('x', 1000) as s from range(70000)")
		if got := entries(t, "out/*.parquet"); len(got) != files {
			t.Errorf("after step %d: %v", step, got)
		}
	}
}

func TestSinkIsExactlyOnceThroughEveryCrash(t *testing.T) {
	for point, stored := range map[string]bool{
		"files written": false, "files synced": false, "stepped": false,
		"intent stored": true, "file renamed": true, "folders synced": true, "stage removed": true, "published": true,
	} {
		start(t).Write("out/k=1/old.csv", "9")
		h := sinkOf(t, "csv", "out", operator.Overwrite, marked("n int"))
		for i, query := range []string{"select 1 as n", "select 2 as n"} {
			h.Crash()
			crashAt(h, point)
			if _, err := h.Try(markInput(query, int64(i+1))); err == nil {
				t.Fatalf("no crash at %s", point)
			}
			if after(h, time.Second); !stored {
				h.Step(markInput(query, int64(i+1)))
			}
		}
		wantFiles(t, "1|2")
		if hidden := entries(t, "out/.*"); len(hidden) != 1 {
			t.Errorf("after %s, beside the marker: %v", point, hidden)
		}
	}
}

// An old instance wakes up in the middle of Publish, after a newer one has gone on.
func TestZombieAddsAndRemovesNothing(t *testing.T) {
	start(t).Write("out/old.csv", "9")
	h := sinkOf(t, "csv", "out", operator.Overwrite, marked("n int"))
	instance := func(claim uint64) operator.Sink {
		env := *h.Env
		env.Instance = operator.Instance{ID: "same", Claim: claim}
		sink, err := spec(t, operator.Save, "csv").Sink(t.Context(), &env, h.Node)
		if err != nil {
			t.Fatal(err)
		}
		return sink
	}
	prepare := func(sink operator.Sink, rows string) operator.Intent {
		h.Now = h.Now.Add(time.Second)
		intent, err := sink.Prepare(t.Context(), &operator.Step{Effects: holdsNothing{}, Now: h.Now, In: []operator.Batch{{Rows: rows, Count: 1}}})
		if err != nil {
			t.Fatal(err)
		}
		return intent
	}
	publish := func(sink operator.Sink, intent operator.Intent) {
		if err := sink.Publish(t.Context(), intent); err != nil {
			t.Fatal(err)
		}
	}
	zombie, late, heir := instance(2), instance(1), instance(3)
	first := prepare(zombie, "(select 1 as n)")
	copyState(t, zombie, heir)
	publish(heir, first)
	second := prepare(heir, "(select 2 as n)")
	publish(zombie, first)
	prepare(zombie, "(select 2 as n)")
	copyState(t, zombie, late)
	prepare(late, "(select 2 as n)")
	publish(heir, second)
	publish(zombie, first)
	wantFiles(t, "1|2")
}

type holdsNothing struct{ operator.Effects }

func (holdsNothing) Held(string, int64) string { return "" }
func (holdsNothing) Release(string, int64)     {}

func (holdsNothing) Refuse(_ context.Context, rows string, _ []operator.Refusal) (string, error) {
	return rows, nil
}

func copyState(t *testing.T, from, to operator.Sink) {
	t.Helper()
	state, err := msgpack.Marshal(from.(operator.Stateful).State())
	if err == nil {
		err = msgpack.Unmarshal(state, to.(operator.Stateful).State())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestSinkAppliesItsModeOnAFreshStartOnly(t *testing.T) {
	start(t)
	h := sinkOf(t, "csv", "out", operator.ErrorIfExists, marked("n int"))
	h.Feed("select 1 as n", mark(1))
	h.Crash()
	h.Feed("select 2 as n", mark(2))
	if _, err := sinkOf(t, "csv", "out", operator.ErrorIfExists, marked("n int")).Try(optest.Input{}); !operator.IsFatal(err) {
		t.Errorf("a new flow: %v", err)
	}
	sinkOf(t, "csv", "out", operator.Ignore, marked("n int")).Feed("select 3 as n", mark(1))
	replacing := sinkOf(t, "csv", "out", operator.Overwrite, marked("n int"))
	replacing.Feed("", watermark.Mark{Number: 1, Status: watermark.Failed})
	wantFiles(t, "1|2")
	replacing.Feed("select 4 as n", mark(2))
	wantFiles(t, "4")
	h.Feed("select 5 as n", mark(3))
	if got := entries(t, "out/part-*"); len(got) != 2 {
		t.Errorf("the two flows left %v", got)
	}
	move(t, "out", "aside")
	sinkOf(t, "csv", "out", operator.Append, marked("n int")).Feed("select 6 as n", mark(1))
	if _, err := h.Try(markInput("select 7 as n", 4)); !operator.IsFatal(err) || !strings.Contains(err.Error(), "not the folder") {
		t.Errorf("the flow whose folder was replaced: %v", err)
	}
}

func TestBoundedFlowWithoutRowsLeavesAFolderThatLoads(t *testing.T) {
	s := start(t)
	for _, format := range []string{"csv", "json", "parquet"} {
		sinkOf(t, format, format, operator.Append, optest.Table("n int")).End()
		s.Prints("load "+format+".`"+format+"` as t; select count(n) as n from t as output;", `{"n":0}`)
	}
}

func TestBoundedFlowWritesOneFileAndOnlyThenFinishesItsMarks(t *testing.T) {
	start(t)
	table := marked("n int")
	table.Unbounded = false
	h := sinkOf(t, "csv", "out/all.csv", operator.Overwrite, table)
	if out := h.Feed("select 1 as n", mark(1)); len(out.Marks) > 0 {
		t.Errorf("finished early: %v", out.Marks)
	}
	h.Crash()
	h.Feed("select 2 as n", mark(2))
	if _, err := os.Stat("out"); err == nil {
		t.Error("written early")
	}
	if out := h.End(); len(out.Marks) != 2 {
		t.Errorf("finished %v", out.Marks)
	}
	wantFiles(t, "1 2")
}
