package protocol_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// stall keeps a service from getting past a point.
func stall(service, point string) flowtest.Option {
	return flowtest.Crash(func(p flowtest.Point) bool { return p == flowtest.Point{Service: service, Name: point} })
}

func TestAGapInALogStopsItsReader(t *testing.T) {
	t.Parallel()
	// Rows of this size are a record of their own, beside their commit.
	text := load + flowtest.Script(`select n, repeat('x', 200000) as padding from events as wide;
		run wide as Pass.'' as reader; select n from reader as slim; save append slim as jetstream.'out';`)
	for _, kind := range []bus.Kind{bus.Commit, bus.Data} {
		t.Run(string(kind), func(t *testing.T) {
			w := newWorld(t)
			w.Publish("in", flowtest.Numbered(1, 1)...)
			w.Once(text)
			// Rows 2 and 3 wait in the source's log, each in a step of its own.
			run := w.Start(text, stall("reader", "claimed"))
			for n := 2; n <= 3; n++ {
				w.Publish("in", flowtest.Numbered(n, n)...)
				w.Eventually("the row to be read", func() bool { read, _, _ := run.Runner.Progress(); return int(read) == n-1 })
			}
			_ = run.Kill()
			data := records(w, "events", bus.Data)
			second := data[len(data)-2]
			// The first record of the kind from there on belongs to the step of row 2.
			sequences := records(w, "events", kind)
			at, _ := slices.BinarySearch(sequences, second)
			w.Check(logOf(w, "events").DeleteMsg(t.Context(), sequences[at]))

			w.Fails(text, "service reader: commits of events that it had yet to read are gone", "tidemark reset flow")
			w.Want(w.Read("out"), flowtest.Numbered(1, 1))
		})
	}
}

func TestALostSegmentStopsItsService(t *testing.T) {
	t.Parallel()
	text := load + flowtest.Script(`run events as Deduplicate.'' where by="n" as once; select * from once where n <= 2 as few; save append few as jetstream.'out';`)
	for kind, keys := range map[bus.Kind]int{bus.State: 40_000, bus.Commit: 2} {
		t.Run(string(kind), func(t *testing.T) {
			w := newWorld(t)
			w.Publish("in", "["+strings.Join(flowtest.Numbered(1, keys), ",")+"]")
			run := w.Start(text)
			w.Await("out", 2)
			holder := records(w, "once", kind)
			run.Stop() // with a commit that only names the segment
			w.Check(logOf(w, "once").DeleteMsg(t.Context(), holder[len(holder)-1]))

			// Without the segment, a repeat would pass for new.
			w.Publish("in", flowtest.Numbered(1, 2)...)
			w.Fails(text, "service once: rows that it held are gone", "tidemark reset flow")
			w.Want(w.Read("out"), flowtest.Numbered(1, 2))
		})
	}
}

func TestTheLostRowsOfAnIntentStopTheirSink(t *testing.T) {
	w := newWorld(t)
	// Rows of this size are a record of their own, beside the intent.
	text := load + flowtest.Script(`select n, repeat('x', 500000) as padding from events as wide; save append wide as jetstream.'out' where name="sink";`)
	w.Publish("in", "["+strings.Join(flowtest.Numbered(1, 4), ",")+"]")
	var intended atomic.Bool
	run := w.Start(text, flowtest.Crash(func(p flowtest.Point) bool {
		if p == (flowtest.Point{Service: "sink", Name: "intent stored"}) {
			intended.Store(true)
		}
		return p.Service == "sink" && intended.Load()
	}))
	w.Eventually("the intent", intended.Load)
	_ = run.Kill()
	w.Check(logOf(w, "sink").DeleteMsg(t.Context(), records(w, "sink", bus.State)[0]))

	w.Fails(text, "service sink: rows that it was publishing are gone", "tidemark reset flow")
	w.Want(w.Read("out"), nil)
}
