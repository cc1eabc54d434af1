package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/testkit/freeport"
	"github.com/tidemark/tidemark/pkg/operator"
)

var anything = placement.Offer{}

func only(services ...string) placement.Offer {
	return placement.Offer{Flows: []string{"flow"}, Only: services}
}

// awaitOwners waits until the flow runs on that many workers, and returns their shares, sorted.
func awaitOwners(w *flowtest.World, count int) (shares []int) {
	w.Eventually(fmt.Sprint(count, " owners"), func() bool {
		status, owners := w.Status(), map[string]int{}
		for _, service := range status.Services {
			owners[service.Owner]++
		}
		shares = nil
		for _, share := range owners {
			shares = append(shares, share)
		}
		return status.State == monitor.Running && len(owners) == count
	})
	slices.Sort(shares)
	return shares
}

// awaitService waits until a service is in a state, and waits for something with those words in it.
func awaitService(w *flowtest.World, name string, state monitor.State, waitsFor string) (found monitor.ServiceStatus) {
	w.Eventually(fmt.Sprintf("%s to be %s and wait for %s", name, state, waitsFor), func() bool {
		return slices.ContainsFunc(w.Status().Services, func(s monitor.ServiceStatus) bool {
			found = s
			return s.Name == name && s.State == state && strings.Contains(s.WaitsFor, waitsFor)
		})
	})
	return found
}

func TestWorkersShareServicesAndHandThemOver(t *testing.T) {
	w := newWorld(t)
	const feeds, size = 4, 50
	w.Submit(flowtest.EverySink)
	var stops []func()
	for i := range 3 {
		w.Feed(i*size, (i+1)*size)
		stops = append(stops, w.Work(anything, flowtest.CrashAtRandom(uint64(i), 0.05, 5)))
		awaitOwners(w, i+1)
	}
	w.Feed(3*size, 4*size)
	stops[0]()
	stops[1]()
	w.Await("out", feeds*size)
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	w.Want(w.Flaws(feeds, size), nil)
}

func TestADeadWorkersServicesAreTakenOver(t *testing.T) {
	w := newWorld(t)
	w.Submit(copyAll)
	w.Work(anything)
	awaitOwners(w, 1)
	// This lease is preferred for both services, and is never renewed.
	must(must(w.Conn.JetStream().KeyValue(t.Context(), "tidemark_workers")).PutString(t.Context(), "dead", `{"only":["events","save_events"],"format":2}`))
	awaitService(w, "events", monitor.Unowned, "a worker")
	w.Publish("in", flowtest.Numbered(1, 3)...)
	w.Want(w.Await("out", 3), flowtest.Numbered(1, 3))
}

func TestStopAndResume(t *testing.T) {
	w := newWorld(t)
	text := load + script(`save append events as parquet.'${dir}/lake' where duration="1 hour"; save append events as jetstream.'out';`)
	w.Submit(text)
	if err := flowstore.Stop(t.Context(), w.Conn, "flow"); !errors.Is(err, flowstore.ErrUnattended) {
		t.Fatalf("stopping without a worker gave %v", err)
	}
	w.Work(anything)
	for i, resume := range []func(){func() { w.Check(flowstore.Resume(t.Context(), w.Conn, "flow")) }, func() { w.Submit(text) }} {
		w.Publish("in", flowtest.Numbered(i+1, i+1)...)
		awaitService(w, "events", monitor.Stopped, "")
		w.Want(w.Read("out"), flowtest.Numbered(1, i))
		resume()
		w.Await("out", i+1)
		w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
		w.Want(w.Query("from '${dir}/lake/*.parquet'"), flowtest.Numbered(1, i+1))
	}
}

func TestStopAndResetReachARun(t *testing.T) {
	w := newWorld(t)
	run := w.Start(copyAll).Ready()
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	w.Check(run.Wait())
	if status := w.Status(); status.State != monitor.Stopped {
		t.Errorf("got %+v", status)
	}
	run = w.Start(copyAll).Ready()
	w.Check(flowstore.Reset(t.Context(), w.Conn, "flow"))
	w.WantError(run.Wait(), "was reset")
	w.WantError(flowstore.Stop(t.Context(), w.Conn, "flow"), "no flow named flow")
}

func TestARunDoesNotStealFromWorkers(t *testing.T) {
	w := newWorld(t)
	w.Submit(copyAll)
	w.Work(anything)
	awaitOwners(w, 1)
	w.Fails(copyAll, "workers are running", "tidemark stop flow")
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	w.Publish("in", `{"n":1}`)
	w.Once(copyAll)
	w.Want(w.Read("out"), flowtest.Numbered(1, 1))
}

func TestWorkersDeleteACompleteFlow(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", flowtest.Numbered(1, 30)...)
	w.Work(anything)
	w.Submit(script(`set flowName = "flow"; load jetstream.'in' where bounded="true" as events;
		run events as AddWaterMark.'' as marked; save append marked as jetstream.'out';`))
	w.Eventually("the flow to be deleted", func() bool {
		return len(must(w.Conn.Flows(t.Context())))+len(must(w.Conn.ServiceLogs(t.Context(), "flow"))) == 0
	})
	w.Want(w.Read("out"), flowtest.Numbered(1, 30))
}

func TestFlowsInOneWorkerKeepTheirOwnLookupsAndZones(t *testing.T) {
	w := newWorld(t)
	w.Work(anything)
	for i, zone := range []string{"UTC", "Asia/Tokyo"} {
		w.Submit(load + script(fmt.Sprintf(`set flowName = "lookup%d"; select %[1]d as v as known;
			select v as n from events join known on true as joined; save append joined as jetstream.'lookup%[1]d';`, i)))
		w.Submit(load + script(fmt.Sprintf(`set flowName = "zone%d"; set timeZone = %q;
			select hour(timestamp_seconds(n)) as n from events as hours; save append hours as jetstream.'zone%[1]d';`, i, zone)))
	}
	for round := 1; round <= 2; round++ {
		w.Publish("in", `{"n":0}`)
		for subject, n := range map[string]int{"lookup0": 0, "lookup1": 1, "zone0": 0, "zone1": 9} {
			w.Want(w.Await(subject, round), slices.Repeat(flowtest.Numbered(n, n), round))
		}
	}
}

func TestWhatCannotBeSubmitted(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", `{"n":1}`)
	for text, advice := range map[string]string{
		`load jetstream.'in' as t; save append t as jetstream.'out';`:                 `schema="`,
		`load stdin.'' where schema="n int" as t; save append t as jetstream.'out';`:  "no standard input",
		`load jetstream.'in' where schema="n int" as t; save append t as console.'';`: "tidemark run",
	} {
		_, err := w.Editor().Submit(t.Context(), w.Plan(script(text)), nil)
		w.WantError(err, advice)
	}
}

func TestSecretsAreNotStoredOrShown(t *testing.T) {
	w := flowtest.New(t)
	t.Setenv("OTHER_NATS", strings.Replace(w.Conn.URL(), "//", "//user:hunter2@", 1))
	w.Submit(load + script(`save append events as jetstream.'out' where url="${env.OTHER_NATS}" and create="true";`))
	w.Work(anything)
	w.Publish("in", `{"n":1}`)
	w.Await("out", 1)
	stored := fmt.Sprint(w.Read("tidemark.flow.flow.*"), w.Read("tidemark.log.flow.save_events.>"), w.Status(), w.Log())
	if strings.Contains(stored, "hunter2") || !strings.Contains(stored, "${env.OTHER_NATS}") {
		t.Errorf("got %q", stored)
	}
}

func TestStatusSaysWhatEachServiceWaitsFor(t *testing.T) {
	w := newWorld(t)
	var down atomic.Bool
	down.Store(true)
	w.Registry = append(w.Registry, &operator.Spec{
		Verb: operator.Save, Name: "remote",
		Sink: func(context.Context, *operator.Env, *operator.Node) (operator.Sink, error) { return remote{&down}, nil },
	})
	w.Submit(load + script(`run events as AddWaterMark.'' as marked; save append marked as remote.'' where name="store";
		run marked as WaitFor.'' where trigger="store" as stored; save append stored as jetstream.'out';`))
	awaitService(w, "events", monitor.Unowned, "a worker")
	w.Work(anything)
	awaitService(w, "events", monitor.Running, "events from in")
	w.Publish("in", `{"n":1}`, `{"n":"x"}`)
	if store := awaitService(w, "store", monitor.Restarting, "the sink store, which is down"); !store.Stuck || store.LastError == "" {
		t.Errorf("got %+v", store)
	}
	if stored := awaitService(w, "stored", monitor.Running, "the trigger store"); stored.HeldMarks < 1 {
		t.Errorf("got %+v", stored)
	}
	down.Store(false)
	w.Await("out", 1)
	w.Eventually("the flow to be well", func() bool {
		status := w.Status()
		return status.State == monitor.Running && status.Services[0].Rejects == 1 && status.Services[1].RowsIn == 1 && status.Services[1].RowsOut == 1
	})
}

func TestASinkThatIsDownFromTheStartIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.Submit(load + script(fmt.Sprintf(`save append events as jetstream.'out' where name="far" and url="nats://127.0.0.1:%d";`, freeport.Port())))
	w.Work(anything)
	awaitService(w, "far", monitor.Restarting, "the sink far, which is down")
}

// remote is a sink that takes no rows while it is down.
type remote struct{ down *atomic.Bool }

func (r remote) Prepare(_ context.Context, s *operator.Step) (operator.Intent, error) {
	if s.In[0].Count > 0 && r.down.Load() {
		return operator.Intent{}, fmt.Errorf("the remote %w", operator.ErrUnreachable)
	}
	return operator.Intent{}, nil
}

func (remote) Publish(context.Context, operator.Intent) error { return nil }
