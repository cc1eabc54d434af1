package scheduler_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

func TestEditsUnderLoadLoseAndRepeatNothing(t *testing.T) {
	w := newWorld(t)
	version := func(v int) string {
		return load + script(fmt.Sprintf(`run events as AddWaterMark.'' where by="n" as marked;
			select n, %d as v from marked as step%[1]d; save append step%[1]d as jetstream.'out' where name="out";`, v))
	}
	const edits, size = 4, 200
	w.Submit(version(0))
	w.Work(anything, flowtest.CrashAtRandom(1, 0.05, 10))
	w.Work(anything, flowtest.CrashAtRandom(2, 0.05, 10))
	for v := 1; v <= edits; v++ {
		edited := w.Plan(version(v))
		w.Publish("in", flowtest.Numbered((v-1)*size+1, v*size)...)
		w.Await("out", (v-1)*size+1)
		change := must(w.Editor().Submit(t.Context(), edited, nil))
		w.Want(change.Kept, []string{"events", "marked", "out"})
		w.Check(flowstore.Await(t.Context(), w.Conn, "flow"))
	}
	w.Publish("in", flowtest.Numbered(edits*size+1, edits*size+2)...)
	last := 0
	for i, line := range w.Await("out", edits*size+1) {
		var n, v int
		if must(fmt.Sscanf(line, `{"n":%d,"v":%d}`, &n, &v)); n != i+1 || v < last {
			t.Fatalf("line %d is %s, after version %d", i+1, line, last)
		}
		last = v
	}
	if last != edits {
		t.Errorf("the last row is of version %d", last)
	}
}

func TestAnEditThatDoesNotFitLeavesTheFlowRunning(t *testing.T) {
	w := newWorld(t)
	version := func(columns string) string {
		return load + script(`select `+columns+` from events as wide; run wide as AddWaterMark.'' where by="n" as marked; save append marked as jetstream.'out';`)
	}
	w.Submit(version("n, cast(null as int) as more"))
	w.Work(anything)
	w.Publish("in", flowtest.Numbered(1, 2)...)
	w.Await("out", 1)
	w.Submit(version("n, 'x' as more"))
	w.WantError(flowstore.Await(t.Context(), w.Conn, "flow"), "table marked", "--rebuild")
	w.Publish("in", `{"n":3}`)
	w.Want(w.Await("out", 2), []string{`{"n":1,"more":null}`, `{"n":2,"more":null}`})

	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	_, err := w.Editor().Preview(t.Context(), w.Plan(version("n, 'x' as more")), nil)
	w.WantError(err, "table marked")

	// The row that it holds was read without the new column.
	w.Publish("in", `{"n":4}`, `{"n":5}`)
	w.Once(version("n, cast(null as int) as more, 'x' as added"))
	w.Want(w.Read("out")[2:], []string{`{"n":3,"more":null,"added":null}`, `{"n":4,"more":null,"added":"x"}`})
}

func TestAnEditMendsAFailedFlow(t *testing.T) {
	w := newWorld(t)
	version := func(value string) string {
		return script(`load jetstream.'in' where schema="n bigint" and onError="fail" as events; run events as AddWaterMark.'' as marked;
			select ` + value + ` as n from marked as checked; save append checked as jetstream.'out';`)
	}
	w.Submit(version("n + 9223372036854775807"))
	w.Work(anything)
	w.Publish("in", `{"n":1}`)
	if failed := awaitService(w, "checked", monitor.Failed, "error"); !failed.Stuck || !strings.Contains(strings.ToLower(failed.LastError), "overflow") {
		t.Errorf("got %+v", failed)
	}
	w.Submit(version("n"))
	w.Want(w.Await("out", 1), flowtest.Numbered(1, 1))
}

func TestAnEditDrainsAServiceWhoseWorkerHasGone(t *testing.T) {
	w := newWorld(t)
	addHook(w, func(context.Context) error { return nil })
	w.Submit(load + script(`run events as Hook.'' as hooked; save append hooked as jetstream.'out' where name="out";`))
	w.Work(only("events"))
	w.Work(only("out"))
	w.Publish("in", `{"n":1}`)
	awaitService(w, "hooked", monitor.Unowned, "a worker")
	w.Submit(load + script(`save append events as jetstream.'out' where name="out";`))
	w.Check(flowstore.Await(t.Context(), w.Conn, "flow"))
	w.Publish("in", `{"n":2}`)
	w.Want(w.Await("out", 2), flowtest.Numbered(1, 2))
}

func TestEditsKeepStateOrAreRefused(t *testing.T) {
	w := newWorld(t)
	version := func(by, columns string) string {
		return load + script(`select n, n > 3 as high, n > 6 as higher from events as flags;
			run flags as AddWaterMark.'' where by="`+by+`" as marked;
			select `+columns+` from marked as sums; save append sums as jetstream.'out';`)
	}
	w.Publish("in", flowtest.Numbered(1, 2)...)
	w.Once(version("high", "sum(n) as total"))
	w.Fails(version("higher", "sum(n) as total"), "table marked", "--rebuild")
	w.Fails(strings.Replace(copyAll, "`in`", "`other`", 1), "someone else's")

	w.Publish("in", flowtest.Numbered(3, 4)...)
	w.Once(version("high", "sum(n) as total, max(n) as top"), flowtest.CrashAtRandom(1, 0.2, 10))
	w.Want(w.Read("out"), []string{`{"total":6,"top":3}`})
	if logs := must(w.Conn.ServiceLogs(t.Context(), "flow")); len(logs) != len(record(t, w).Plan.Services) {
		t.Errorf("there are %d logs, so the old plan's are left", len(logs))
	}
}

func TestAnEditDrainsTheRowsOnTheirWayByTheOldScript(t *testing.T) {
	w := newWorld(t)
	version := func(factor string) string {
		return load + script(`run events as AddWaterMark.'' as marked; select n * `+factor+` as n from marked as scaled; save append scaled as jetstream.'out';`)
	}
	w.Publish("in", flowtest.Numbered(1, 3)...)
	run := w.Start(version("1"), flowtest.Crash(func(p flowtest.Point) bool { return p.Service == "scaled" }))
	w.Eventually("the rows to be read", func() bool { rows, _, _ := run.Runner.Progress(); return rows == 3 })
	_ = run.Kill()
	w.Publish("in", `{"n":4}`)
	w.Once(version("10"))
	w.Want(w.Read("out"), slices.Concat(flowtest.Numbered(1, 3), []string{`{"n":40}`}))
}
