package scheduler_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// older is the offer of a worker that knows only format 1.
var older = placement.Offer{Format: bus.FirstFormat}

func record(t *testing.T, w *flowtest.World) *flowstore.Record {
	return must(flowstore.Read(t.Context(), w.Conn, "flow"))
}

func awaitLeases(t *testing.T, w *flowtest.World, count int) {
	w.Eventually(fmt.Sprint(count, " leases"), func() bool { return len(must(w.Conn.Leases(t.Context()))) == count })
}

// wantFirstFormat fails unless the flow's logs have only frames and fields that the first release knows.
func wantFirstFormat(t *testing.T, w *flowtest.World) {
	t.Helper()
	for _, log := range append(must(w.Conn.ServiceLogs(t.Context(), "flow")), w.Conn.FlowLog("flow")) {
		for _, message := range w.Read(log.Subjects()) {
			var frame map[string]any
			w.Check(msgpack.Unmarshal([]byte(message), &frame))
			if fmt.Sprint(frame["format"]) != "1" || strings.Contains(message, "targets") || strings.Contains(message, "stateIdentity") {
				t.Fatalf("%s has %q", log.Subjects(), message)
			}
		}
	}
}

// rewriteLast stores a log's last commit again with a change, as another program could.
func rewriteLast(t *testing.T, log bus.Log, change func(map[string]any)) {
	fields := map[string]any{}
	if err := msgpack.Unmarshal(must(log.Latest(t.Context(), bus.Commit, bus.Trigger)).Body, &fields); err != nil {
		t.Fatal(err)
	}
	change(fields)
	must(must(log.Claim(t.Context(), struct{}{})).Append(t.Context(), bus.Commit, fields))
}

func TestAFlowKeepsItsFormatUntilTheLastOlderWorkerHasGone(t *testing.T) {
	t.Parallel()
	w := openSample(t, sample)
	released := record(t, w)
	submit := func() flowstore.Change {
		return must(flowstore.Submit(t.Context(), w.Conn, w.Registry, record(t, w).Plan))
	}
	// Each pair of rows finishes the mark before it, and one of its own.
	want := []string{`{"n":3}`, `{"n":7}`, `{"n":5}`}
	flowOn := func() {
		t.Helper()
		w.Publish("in", `{"n":0}`, `{"n":5}`)
		want = append(want, `{"n":0}`)
		w.Want(w.Await("out", len(want)), want)
		want = append(want, `{"n":5}`)
	}
	stopOlder := w.Work(older)
	w.Work(anything)
	awaitOwners(w, 2)
	flowOn()

	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	w.Fails(sampled, "older tidemark", "Nothing was changed")
	if change := submit(); !change.KeepsFormat || change.Edit {
		t.Errorf("got %+v", change)
	}
	edited := strings.Replace(sampled, "sum(n) as n", "sum(n) + 0 as n", 1)
	_, err := flowstore.Submit(t.Context(), w.Conn, w.Registry, w.Plan(edited))
	w.WantError(err, "older tidemark", "Replace the flow's workers")
	awaitOwners(w, 2)
	flowOn()
	wantFirstFormat(t, w)
	kept := record(t, w)
	if w.Status().Format != 1 || !bytes.Equal(kept.EncodedPlan, released.EncodedPlan) {
		t.Fatalf("the record is now %+v", kept)
	}

	stopOlder()
	awaitLeases(t, w, 1)
	submit()
	moved := record(t, w)
	if w.Status().Format != 2 || moved.Incarnation != kept.Incarnation || moved.Generation <= kept.Generation {
		t.Fatalf("the record is now %+v", moved)
	}
	// An older worker that comes back gets none of it, and no longer holds an edit up.
	w.Work(older)
	w.Eventually("advice", func() bool { return strings.Contains(w.Log(), "upgrade this one") })
	awaitLeases(t, w, 2)
	if change := submit(); change.KeepsFormat || !record(t, w).IsRun(moved) {
		t.Errorf("the flow has moved again: %+v", change)
	}
	flowOn()
	w.Submit(edited)
	w.Check(flowstore.AwaitEdit(t.Context(), w.Conn, "flow"))
	awaitOwners(w, 1)
	flowOn()
}

func TestAFlowThatOnlyOlderWorkersWouldRunIsRefusedOrReported(t *testing.T) {
	w := newWorld(t)
	w.Work(older)
	stop := w.Work(only("events"))
	awaitLeases(t, w, 2)
	_, err := flowstore.Submit(t.Context(), w.Conn, w.Registry, w.Plan(copyAll))
	w.WantError(err, "older tidemark", "its service save_events")
	w.Want(must(w.Conn.Flows(t.Context())), nil)
	stop()

	stop = w.Work(anything)
	w.Eventually("the flow to be accepted", func() bool {
		_, err := flowstore.Submit(t.Context(), w.Conn, w.Registry, w.Plan(copyAll))
		return err == nil
	})
	w.Publish("in", `{"n":1}`)
	w.Await("out", 1)
	stop()
	awaitService(w, "events", monitor.Unowned, "a worker that knows format 2")
}

func TestWhatANewerVersionStoredIsRefusedAndHarmsNoOtherFlow(t *testing.T) {
	t.Parallel()
	addField := func(fields map[string]any) { fields["novel"] = true }
	for what, store := range map[string]func(*testing.T, *flowtest.World){
		"a format": func(t *testing.T, w *flowtest.World) {
			log := w.Conn.FlowLog("flow")
			log.Format = bus.NewestFormat + 1
			rewriteLast(t, log, func(map[string]any) {})
		},
		"a field of the record": func(t *testing.T, w *flowtest.World) { rewriteLast(t, w.Conn.FlowLog("flow"), addField) },
		"a field of the plan": func(t *testing.T, w *flowtest.World) {
			rewriteLast(t, w.Conn.FlowLog("flow"), func(fields map[string]any) {
				fields["plan"] = bytes.Replace(fields["plan"].([]byte), []byte(`"id":`), []byte(`"novel":true,"id":`), 1)
			})
		},
		"a field of a commit": func(t *testing.T, w *flowtest.World) {
			rewriteLast(t, w.Conn.ServiceLog("flow", "events", record(t, w).Incarnation), addField)
		},
		"a field of a checkpoint": func(t *testing.T, w *flowtest.World) {
			rewriteLast(t, w.Conn.ServiceLog("flow", "events", record(t, w).Incarnation), func(fields map[string]any) {
				addField(fields["state"].(map[string]any))
			})
		},
	} {
		t.Run(what, func(t *testing.T) {
			w := newWorld(t)
			w.Submit(copyAll)
			w.Submit(load + script(`set flowName = "neighbour"; save append events as jetstream.'near';`))
			store(t, w)
			w.Publish("in", `{"n":1}`)
			refuses := func(s monitor.ServiceStatus) bool {
				return s.Stuck && strings.Contains(s.LastError, "upgrade this one")
			}
			if flows := must(flowstore.List(t.Context(), w.Conn)); len(flows) != 2 || !slices.ContainsFunc(flows[0].Services, refuses) {
				t.Errorf("got %+v", flows)
			}
			w.Work(anything)
			w.Await("near", 1)
			w.Eventually("advice", func() bool { return strings.Contains(w.Log(), "upgrade this one") })
			w.Eventually("the status", func() bool { return slices.ContainsFunc(w.Status().Services, refuses) })
			w.Want(w.Read("out"), nil)
		})
	}
}

// Format 1 cannot store a mended plan, so an edit that an older version submitted gets past a stuck save only once it is submitted again.
func TestAStuckEditInTheFirstFormatTakesOverWhenItIsSubmittedAgain(t *testing.T) {
	t.Parallel()
	flows := stuckFlows(t)
	for _, name := range []string{"a save that is removed", "a full stream that has part of an intent", "a folder that cannot be made, for rows that are held"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c := flows[name](w)
			log := w.Conn.FlowLog("flow")
			log.Format = bus.FirstFormat
			w.Publish("in", flowtest.Numbered(1, 5)...)
			w.Submit(c.old)
			rewriteLast(t, log, func(map[string]any) {})
			w.Work(anything)
			w.Eventually("the rows to be on their way", func() bool {
				services := w.Status().Services
				return services[0].RowsOut == 5 && slices.ContainsFunc(services, func(s monitor.ServiceStatus) bool { return s.Name == "store" && s.KeepsFailing })
			})
			rewriteLast(t, log, func(fields map[string]any) { fields["next"] = must(w.Plan(c.edited).Encode()) })
			if result, err := flowstore.AdvanceEdit(t.Context(), w.Conn, nil, record(t, w), zerolog.Nop()); result != nil || err != nil {
				t.Fatalf("got %+v and %v, want the edit to wait", result, err)
			}
			w.Submit(c.edited)
			w.Check(flowstore.AwaitEdit(t.Context(), w.Conn, "flow"))
			w.Publish("in", `{"n":6}`)
			w.Eventually("the last row", func() bool { return slices.Contains(c.saved(), `{"n":6}`) })
			w.Want(c.saved(), flowtest.Numbered(1, 6))
		})
	}
}
