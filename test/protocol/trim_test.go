package protocol_test

import (
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// noisy turns each small message into 64 kB that do not compress, and passes them through two logs.
var noisy = load + flowtest.Script(`
select n, concat_ws('', transform(sequence(1, 2000), i -> md5(concat(n, '-', i)))) as noise from events as noisy;
run noisy as Pass.'' as passed;
select n from passed where length(noise) > 0 as slim;
run slim as Pass.'' as last;
save append last as jetstream.'out' where name="out";`)

const noisyRow = 64_000

func TestAStalledReaderPausesTheFlowAndTheLogsStayFlat(t *testing.T) {
	w := newWorld(t)
	const rows, budget = 60, 2 * noisyRow
	var stalled atomic.Bool
	stalled.Store(true)
	// This crash comes after the step's rows are in the log, so an attempt may leave some behind.
	at := flowtest.Point{Service: "passed", Name: "files stored"}
	var recorder flowtest.Recorder
	run := w.Start(noisy, func(r *scheduler.Runner) { r.Budget = budget }, recorder.Record(),
		flowtest.Crash(func(p flowtest.Point) bool { return p == at && stalled.Load() }))
	w.Eventually("the flow to start", func() bool { _, _, running := run.Runner.Progress(); return running })
	read := func() int { count, _, _ := run.Runner.Progress(); return int(count) }
	paused := func() bool { return w.Status().Services[0].WaitsFor == "the slow reader passed" }
	n := 0
	for !paused() && n < rows {
		n++
		w.Publish("in", flowtest.Numbered(n, n)...)
		w.Eventually("the row to be read", func() bool { return read() == n || paused() })
	}
	w.Publish("in", flowtest.Numbered(n+1, rows)...)
	attempts := recorder.Count(at)
	w.Eventually("more attempts", func() bool { return recorder.Count(at) >= attempts+3 })
	// The source's log has the budget and one step, and its reader's has one attempt at those.
	if size := logBytes(w); read() > 4 || size > 2*(budget+noisyRow)+noisyRow/2 {
		t.Errorf("%d rows were read, and the logs have %d bytes", read(), size)
	}
	// That is the first claim and commit, and one attempt: two claims and its rows.
	if count := streamOf(w, "tidemark.log.flow.passed.>").CachedInfo().State.Msgs; count > 6 {
		t.Errorf("failed attempts have left %d messages in the log", count)
	}

	w.Eventually("the lag of the paused source", func() bool { return w.Status().Services[0].Lag == int64(rows-read()) })
	w.Publish("in", flowtest.Numbered(rows+1, rows+1)...)
	w.Eventually("its lag to grow", func() bool { return w.Status().Services[0].Lag == int64(rows+1-read()) })

	stalled.Store(false)
	w.Want(w.Await("out", rows+1), flowtest.Numbered(1, rows+1))
	w.Eventually("the logs to be trimmed", func() bool { return logBytes(w) < noisyRow/2 })
}

func TestLogsAreTrimmedAroundHeldRows(t *testing.T) {
	w := newWorld(t)
	const rows = 20
	// The file sink holds its first row for an hour, at the front of its log.
	text := noisy + flowtest.Script(`save append slim as parquet.'${dir}/lake' where duration="1 hour" and name="lake";`)
	run := w.Start(text)
	for n := 1; n <= rows; n++ {
		w.Publish("in", flowtest.Numbered(n, n)...)
		w.Await("out", n)
	}
	w.Eventually("the logs to be trimmed", func() bool { return logBytes(w) < noisyRow/2 })
	// The held rows are now in the sink's log and nowhere else.
	_ = run.Kill()
	if files := must(filepath.Glob(filepath.Join(w.Dir, "lake", "*.parquet"))); len(files) > 0 {
		t.Fatalf("the sink has not held its rows, but written %s", files)
	}
	w.Once(text)
	w.Want(w.Query("from '${dir}/lake/*.parquet'"), flowtest.Numbered(1, rows))
}

func TestSmallSegmentsDoNotHoldALogBackForEver(t *testing.T) {
	w := newWorld(t)
	const rows = 80 // 5 MB pass through the log
	text := load + flowtest.Script(`
		select n, concat_ws('', transform(sequence(1, 2000), i -> md5(concat(n, '-', i)))) as noise from events as noisy;
		run noisy as Deduplicate.'' where by="n" as once;
		select n from once where length(noise) > 0 as slim; save append slim as jetstream.'out';`)
	run := w.Start(text)
	for n := 1; n <= rows; n++ {
		w.Publish("in", flowtest.Numbered(n, n)...)
		w.Await("out", n)
	}
	w.Eventually("the logs to be trimmed", func() bool { return logBytes(w) < noisyRow })
	_ = run.Kill()
	w.Publish("in", flowtest.Numbered(1, rows+1)...)
	w.Once(text)
	w.Want(w.Read("out"), flowtest.Numbered(1, rows+1))
}
