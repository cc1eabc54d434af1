package scheduler_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/commitloop"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// scrape lists a gauge's series as service=value.
func scrape(registry *prometheus.Registry, name string) (series []string) {
	for _, family := range must(registry.Gather()) {
		for _, metric := range family.GetMetric() {
			if family.GetName() == name {
				series = append(series, fmt.Sprint(metric.GetLabel()[1].GetValue(), "=", metric.GetGauge().GetValue()))
			}
		}
	}
	return series
}

func measured(registry *prometheus.Registry) flowtest.Option {
	return func(r *scheduler.Runner) { r.Metrics = monitor.NewMetrics(registry) }
}

func TestAFullStreamOfRejectsPausesTheFlow(t *testing.T) {
	t.Parallel()
	for _, madeBefore := range []bool{false, true} {
		t.Run(fmt.Sprint("made before: ", madeBefore), func(t *testing.T) {
			t.Parallel()
			const size, count = 1 << 20, 30
			w := connect(t, bus.Options{URL: flowtest.NewServer(t, "jetstream: true").ClientURL(), StreamBytes: size})
			js, subject := w.Conn.JetStream(), commitloop.RejectsSubject("flow")
			if madeBefore {
				must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: bus.StreamName(subject), Subjects: []string{subject}, MaxBytes: size}))
			}
			w.Submit(copyAll)
			for range 10 {
				must(js.Publish(t.Context(), subject, make([]byte, 100_000)))
			}
			w.Work(anything)
			w.Publish("in", append(slices.Repeat([]string{strings.Repeat("x", 5000)}, count), `{"n":1}`)...)
			paused := awaitService(w, "events", monitor.Restarting, "room for the flow's rejects")
			if !paused.Stuck || !strings.Contains(paused.LastError, "nats stream edit "+bus.StreamName(subject)) {
				t.Errorf("got %+v", paused)
			}
			config := streamOf(w, subject).CachedInfo().Config
			config.MaxBytes *= 2
			must(js.UpdateStream(t.Context(), config))
			w.Want(w.Await("out", 1), flowtest.Numbered(1, 1))
			if state := streamOf(w, subject).CachedInfo().State; state.FirstSeq != 1 || state.Msgs != 10+count {
				t.Errorf("the stream of rejects has %+v", state)
			}
		})
	}
}

func TestAFailedRefreshShowsUntilOneWorks(t *testing.T) {
	w, registry := newWorld(t), prometheus.NewRegistry()
	w.Write("known.json", `{"v":1}`)
	w.Start(load+script(`load json.'${dir}/known.json' where refresh="1 millisecond" as known;
		select v as n from events join known on true as joined; save append joined as jetstream.'out';`), measured(registry)).Ready()
	w.Publish("in", `{"n":0}`)
	w.Await("out", 1)
	w.Check(os.Remove(filepath.Join(w.Dir, "known.json")))
	w.Publish("in", `{"n":0}`)
	w.Await("out", 2)
	stale := func() bool { return slices.Contains(scrape(registry, "tidemark_stale_lookups"), "events=1") }
	w.Eventually("the metric", stale)
	if s := w.Status().Services[0]; !strings.Contains(s.LastError, "cannot refresh") || !strings.Contains(s.LastError, "known.json") {
		t.Errorf("got %+v", s)
	}
	w.Write("known.json", `{"v":2}`)
	w.Publish("in", `{"n":0}`)
	w.Want(w.Await("out", 3), []string{`{"n":1}`, `{"n":1}`, `{"n":2}`})
	w.Eventually("all to be well", func() bool { return !stale() && w.Status().Services[0].LastError == "" })
}

func TestOnlyAFlowThatShouldRunIsWanted(t *testing.T) {
	w, registry := newWorld(t), prometheus.NewRegistry()
	await := func(series ...string) {
		w.Eventually(fmt.Sprint(series), func() bool { return slices.Equal(scrape(registry, "tidemark_service_wanted"), series) })
	}
	w.Submit(copyAll)
	stop := w.Work(only("events"), measured(registry))
	await("events=1", "save_events=1")
	w.Work(anything)
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	await("=0")
	w.Check(flowstore.Resume(t.Context(), w.Conn, "flow"))
	await("events=1", "save_events=1")
	w.Check(flowstore.Reset(t.Context(), w.Conn, "flow"))
	await("=0")
	stop()

	registry = prometheus.NewRegistry()
	run := w.Start(copyAll, measured(registry)).Ready()
	await("events=1", "save_events=1")
	run.Stop()
	await("=0")

	registry = prometheus.NewRegistry()
	w.Publish("in", "not JSON")
	_, err := w.Try(strings.Replace(copyAll, " as events;", ` and onError="fail" as events;`, 1), measured(registry))
	w.WantError(err, "onError")
	await("events=1", "save_events=1")
}

func TestAFlowOutlivesItsScratchFiles(t *testing.T) {
	t.Parallel()
	for what, pattern := range map[string]string{"the folders": "", "the files": "*"} {
		t.Run(what, func(t *testing.T) {
			w := newWorld(t)
			const feeds, size = 4, 25
			run := w.Start(flowtest.EverySink).Ready()
			for i := range feeds {
				w.Feed(i*size, (i+1)*size)
				w.Await("out", (i+1)*size)
				for _, folder := range run.Runner.DB.Scratch.Folders() {
					for _, path := range must(filepath.Glob(filepath.Join(folder, pattern))) {
						_ = os.RemoveAll(path) // the flow may be making files meanwhile
					}
				}
			}
			run.Stop()
			w.Want(w.Flaws(feeds, size), nil)
		})
	}
}

func TestAFlowWhoseScratchFolderCannotBeMadeAgainSaysSo(t *testing.T) {
	w := newWorld(t)
	var folders []string
	addHook(w, func(context.Context) error {
		for _, folder := range folders {
			for os.RemoveAll(folder) != nil || os.WriteFile(folder, nil, 0o600) != nil {
				t.Log("the flow was quicker")
			}
		}
		return nil
	})
	w.Publish("in", "["+strings.Join(flowtest.Numbered(1, 30_000), ",")+"]") // few rows would need no file
	run := w.Start(hooked, func(r *scheduler.Runner) { folders = r.DB.Scratch.Folders() })
	w.WantError(run.Wait(), "has been deleted", "TMPDIR")
}

func TestAFlowThatStoresNothingEndsWhenItsLogsAreDeleted(t *testing.T) {
	w := newWorld(t)
	run := w.Start(load + script(`save append events as console.'';`)).Ready()
	w.Eventually("the flow to end", func() bool {
		_ = os.RemoveAll(run.Runner.DB.Scratch.Folders()[0]) // the flow may be making files meanwhile
		return run.Ended()
	})
	w.WantError(run.Wait(), "scratch folder", "TMPDIR")
}
