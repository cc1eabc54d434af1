package scheduler_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/planning/edit"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// holdOlderLease plays a worker of the first release, which is live until leave is called.
func holdOlderLease(t *testing.T, w *flowtest.World, offer string) (leave func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var held sync.WaitGroup
	lease := w.Conn.NewLease(rand.Text(), []byte(offer))
	held.Go(func() { _ = lease.Hold(ctx, zerolog.Nop()) }) // the wait below shows a failure
	leave = func() { cancel(); held.Wait() }
	t.Cleanup(leave)
	w.Eventually("the older worker's lease", func() bool { return len(lease.Holders()) > 0 })
	return leave
}

func record(t *testing.T, w *flowtest.World) *flowstore.Record {
	return must(flowstore.Read(t.Context(), w.Conn, "flow"))
}

func awaitLeases(t *testing.T, w *flowtest.World, count int) {
	w.Eventually(fmt.Sprint(count, " leases"), func() bool { return len(must(w.Conn.Leases(t.Context()))) == count })
}

// serviceLogs is every message in the logs of the flow's services.
func serviceLogs(t *testing.T, w *flowtest.World) (messages []string) {
	for _, log := range must(w.Conn.ServiceLogs(t.Context(), "flow")) {
		messages = append(messages, w.Read(log.Subjects())...)
	}
	return slices.Sorted(slices.Values(messages))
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

func TestWorkersMoveAFlowOnceTheLastOlderOneHasGone(t *testing.T) {
	t.Parallel()
	w := openSample(t, sample)
	released, untouched := record(t, w), serviceLogs(t, w)
	submit := func() flowstore.Change {
		return must(w.Editor().Submit(t.Context(), record(t, w).Plan, nil))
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
	holdOlderLease(t, w, `{"flows":["another"]}`)
	leave := holdOlderLease(t, w, `{"only":["events","marked","sums"]}`)
	w.Work(anything)
	w.Work(anything)
	w.Eventually("both workers to say what waits", func() bool { return strings.Count(w.Log(), "until then nobody runs out") == 2 })
	awaitService(w, "out", monitor.Unowned, "last older worker to be replaced")

	_, err := flowstore.Upgrade(t.Context(), w.Conn, "flow")
	w.WantError(err, "older tidemark")
	w.Fails(sampled, "older tidemark", "Nothing was changed")
	if change := submit(); !change.KeepsFormat || change.Edit {
		t.Errorf("got %+v", change)
	}
	edited := strings.Replace(sampled, "sum(n) as n", "sum(n) + 0 as n", 1)
	_, err = w.Editor().Submit(t.Context(), w.Plan(edited), nil)
	w.WantError(err, "older tidemark", "Replace the flow's workers")
	kept := record(t, w)
	if kept.Format != 1 || !bytes.Equal(kept.EncodedPlan, released.EncodedPlan) || !slices.Equal(serviceLogs(t, w), untouched) {
		t.Fatalf("the flow has changed; its record is %+v", kept)
	}

	leave()
	awaitOwners(w, 2)
	moved := record(t, w)
	if moved.Format != 2 || moved.Incarnation != kept.Incarnation || moved.Generation <= kept.Generation || !edit.SameWork(moved.Plan, kept.Plan) {
		t.Fatalf("the record is now %+v", moved)
	}
	flowOn()
	for _, message := range serviceLogs(t, w) {
		var frame struct {
			Format int `msgpack:"format"`
		}
		if w.Check(msgpack.Unmarshal([]byte(message), &frame)); frame.Format != 2 && !slices.Contains(untouched, message) {
			t.Errorf("a log has gained %q", message)
		}
	}

	// An older worker that comes back gets none of it, and no longer holds an edit up.
	holdOlderLease(t, w, `{}`)
	if change := submit(); change.KeepsFormat || !must(flowstore.Upgrade(t.Context(), w.Conn, "flow")).IsRun(moved) {
		t.Errorf("the flow has moved again: %+v", change)
	}
	w.Submit(edited)
	w.Check(flowstore.Await(t.Context(), w.Conn, "flow"))
	flowOn()
}

// A rolling update replaces the next older worker only once the new one is ready.
func TestAWorkerIsReadyWhileOlderOnesKeepItsFlow(t *testing.T) {
	t.Parallel()
	w := openSample(t, sample)
	holdOlderLease(t, w, `{"only":["events"]}`)
	worker := &scheduler.Worker{Conn: w.Conn, Log: zerolog.Nop(), Metrics: monitor.NewMetrics(nil), Offer: only("out")}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = worker.Run(t.Context()) }) // the wait below shows a failure
	w.Eventually("the worker to be ready", worker.Ready)
}

func TestAFlowOfTheFirstFormatStaysStoppedWhenItMoves(t *testing.T) {
	t.Parallel()
	w := openSample(t, sample)
	if err := flowstore.Stop(t.Context(), w.Conn, "flow"); !errors.Is(err, flowstore.ErrUnattended) || w.Status().Format != 1 {
		t.Fatalf("got %v and %+v", err, w.Status())
	}
	w.Publish("in", `{"n":0}`)
	w.Work(anything)
	w.Eventually("the flow to move and drain", func() bool { return w.Status().Format == 2 && w.Status().State == monitor.Stopped })
	w.Want(w.Read("out"), []string{`{"n":3}`, `{"n":7}`})
}

func TestAFlowThatOnlyOlderWorkersWouldRunIsRefusedOrReported(t *testing.T) {
	w := newWorld(t)
	holdOlderLease(t, w, `{}`)
	stop := w.Work(only("events"))
	awaitLeases(t, w, 2)
	_, err := w.Editor().Submit(t.Context(), w.Plan(copyAll), nil)
	w.WantError(err, "older tidemark", "its service save_events")
	w.Want(must(w.Conn.Flows(t.Context())), nil)
	stop()

	stop = w.Work(anything)
	w.Eventually("the flow to be accepted", func() bool {
		_, err := w.Editor().Submit(t.Context(), w.Plan(copyAll), nil)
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

func TestAnEditThatWaitsInTheFirstFormatTakesOverOnceTheFlowHasMoved(t *testing.T) {
	t.Parallel()
	flows := stuckFlows(t)
	for _, name := range []string{"a save that is removed", "a full stream that has part of an intent"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c := flows[name](w)
			log := w.Conn.FlowLog("flow")
			log.Format = bus.FirstFormat
			w.Publish("in", flowtest.Numbered(1, 5)...)
			w.Submit(c.old)
			stop := w.Work(anything)
			w.Eventually("the rows to be on their way", func() bool {
				services := w.Status().Services
				return services[0].RowsOut == 5 && slices.ContainsFunc(services, func(s monitor.ServiceStatus) bool { return s.Name == "store" && s.KeepsFailing })
			})
			stop()
			rewriteLast(t, log, func(fields map[string]any) { fields["next"] = must(w.Plan(c.edited).Encode()) })
			w.Work(anything)
			w.Check(flowstore.Await(t.Context(), w.Conn, "flow"))
			w.Publish("in", `{"n":6}`)
			w.Eventually("the last row", func() bool { return slices.Contains(c.saved(), `{"n":6}`) })
			w.Want(c.saved(), flowtest.Numbered(1, 6))
		})
	}
}
