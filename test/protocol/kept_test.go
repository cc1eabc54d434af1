package protocol_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

var manyKeys = load + flowtest.Script(`
run events as Deduplicate.'' where by="n" as once;
select * from once where n % 10000 = 0 as few; save append few as jetstream.'out';`)

func publishKeys(w *flowtest.World, from, to int) {
	w.Publish("in", "["+strings.Join(flowtest.Numbered(from, to), ",")+"]")
}

func everyTenThousandth(upTo int) (lines []string) {
	for n := 10_000; n <= upTo; n += 10_000 {
		lines = append(lines, flowtest.Numbered(n, n)...)
	}
	return lines
}

func TestAServiceThatStartsAgainKeepsItsStateFiles(t *testing.T) {
	t.Parallel()
	for _, point := range []string{"stepped", "files stored", "committed"} {
		t.Run(point, func(t *testing.T) {
			w := newWorld(t)
			var armed atomic.Bool
			run := w.Start(manyKeys, flowtest.Crash(func(p flowtest.Point) bool {
				return p == flowtest.Point{Service: "once", Name: point} && armed.CompareAndSwap(true, false)
			}))
			publishKeys(w, 1, 40_000)
			w.Await("out", 4)
			// An instance that fetched the state would now find it gone.
			stored := records(w, "once", bus.State)
			if len(stored) == 0 {
				t.Fatal("the state has no file")
			}
			for _, sequence := range stored {
				w.Check(logOf(w, "once").DeleteMsg(t.Context(), sequence))
			}
			armed.Store(true)
			publishKeys(w, 20_001, 70_000)
			w.Await("out", 7)
			publishKeys(w, 30_001, 80_000)
			w.Await("out", 8)
			run.Stop()
			if armed.Load() {
				t.Error("the service has not crashed")
			}
			w.Want(w.Read("out"), everyTenThousandth(80_000))
		})
	}
}

func TestABusySinkWritesOneRecordAStep(t *testing.T) {
	w := newWorld(t)
	const steps = 100
	var recorder flowtest.Recorder
	run := w.Start(load+flowtest.Script(`save append events as jetstream.'out' where name="sink";`), recorder.Record())
	published := flowtest.Point{Service: "sink", Name: "published"}
	n := 0
	for ; recorder.Count(published) < steps; n++ {
		w.Publish("in", flowtest.Numbered(n+1, n+1)...)
	}
	w.Await("out", n)
	run.Stop()
	intents, commits := recorder.Count(published), recorder.Count(flowtest.Point{Service: "sink", Name: "committed"})
	if commits > intents/2 {
		t.Errorf("%d steps have %d commits beside their intents", intents, commits)
	}
	w.Want(w.Read("out"), flowtest.Numbered(1, n))
}
