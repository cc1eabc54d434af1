package scheduler_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/operator"
)

var (
	script  = flowtest.Script
	load    = script(`load jetstream.'in' where schema="n bigint" as events; `)
	copyAll = load + script(`save append events as jetstream.'out';`)
)

func newWorld(t *testing.T) *flowtest.World {
	t.Parallel()
	return flowtest.New(t)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func streamOf(w *flowtest.World, subject string) jetstream.Stream {
	ctx, js := context.Background(), w.Conn.JetStream()
	return must(js.Stream(ctx, must(js.StreamNameBySubject(ctx, subject))))
}

// hook is an operator that calls a function on each batch of rows, and passes them on.
type hook func(context.Context) error

func (h hook) Step(ctx context.Context, s *operator.Step) error {
	if s.In[0].Count == 0 {
		return nil
	}
	if err := h(ctx); err != nil {
		return err
	}
	return s.Pass(ctx)
}

func addHook(w *flowtest.World, h hook) {
	w.Registry = append(w.Registry, &operator.Spec{
		Verb: operator.Run, Name: "Hook",
		Operator: func(context.Context, *operator.Env, *operator.Node) (operator.Operator, error) { return h, nil },
	})
}

var hooked = load + script(`run events as Hook.'' as hooked; save append hooked as jetstream.'out';`)

func TestLossAtTheSourceStopsTheFlowWithAWayOn(t *testing.T) {
	t.Parallel()
	for damage, cause := range map[string]func(*flowtest.World, jetstream.Stream){
		"recreated": func(w *flowtest.World, s jetstream.Stream) {
			w.Check(w.Conn.JetStream().DeleteStream(t.Context(), s.CachedInfo().Config.Name))
		},
		"trimmed": func(w *flowtest.World, s jetstream.Stream) { w.Check(s.Purge(t.Context())) },
	} {
		t.Run(damage, func(t *testing.T) {
			w := newWorld(t)
			w.Publish("in", flowtest.Numbered(1, 3)...)
			w.Once(copyAll)
			w.Publish("in", `{"n":-1}`)
			cause(w, streamOf(w, "in"))
			w.Publish("in", flowtest.Numbered(4, 9)...)
			w.Fails(copyAll, damage, `failOnDataLoss="false"`)
			w.Want(w.Read("out"), flowtest.Numbered(1, 3))
			w.Once(strings.Replace(copyAll, "where ", `where failOnDataLoss="false" and `, 1))
			w.Want(w.Read("out"), flowtest.Numbered(1, 9))
		})
	}
}

func TestASourceThatIsRecreatedUnderARunningFlowStopsIt(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", `{"n":1}`)
	run := w.Start(copyAll)
	w.Await("out", 1)
	w.Check(w.Conn.JetStream().DeleteStream(t.Context(), "in"))
	w.Publish("in", flowtest.Numbered(2, 9)...)
	w.WantError(run.Wait(), "recreated", "failOnDataLoss")
}

func TestALostLogStopsTheFlow(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", `{"n":1}`)
	w.Once(copyAll)
	log := streamOf(w, "tidemark.log.flow.events.>")
	w.Check(log.Purge(t.Context()))
	w.Fails(copyAll, "service events", "tidemark reset flow")
	w.Check(w.Conn.JetStream().DeleteStream(t.Context(), log.CachedInfo().Config.Name))
	w.Fails(copyAll, "its log is gone", "tidemark reset flow")
	w.Want(w.Read("out"), flowtest.Numbered(1, 1))
}

func TestAnOversizedRowIsRejected(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", flowtest.Numbered(1, 3)...)
	w.Once(load + script(`select n, repeat('x', if(n = 2, 3000000, 1)) as s from events as wide; save append wide as jetstream.'out';`))
	w.Want(w.Read("out"), []string{`{"n":1,"s":"x"}`, `{"n":3,"s":"x"}`})
	if rejects := w.Rejects(); len(rejects) != 1 || !strings.Contains(rejects[0], `"reason":"size"`) {
		t.Errorf("rejected %.300q", rejects)
	}
}

func TestAPanicRestartsItsServiceAndNothingElse(t *testing.T) {
	w := newWorld(t)
	var calls atomic.Int32
	addHook(w, func(context.Context) error {
		if calls.Add(1) <= 2 {
			panic("out of range")
		}
		return nil
	})
	w.Publish("in", flowtest.Numbered(1, 5)...)
	var recorder flowtest.Recorder
	w.Once(hooked, recorder.Record())
	w.Want(w.Read("out"), flowtest.Numbered(1, 5))
	var starts []string
	for _, point := range recorder.Points() {
		if point.Name == "claimed" {
			starts = append(starts, fmt.Sprint(point.Service, " ", recorder.Count(point)))
		}
	}
	w.Want(starts, []string{"events 1", "hooked 3", "save_hooked 1"})
	if !strings.Contains(w.Log(), "Hook panicked: out of range") {
		t.Error("the panic was not logged")
	}
}

func TestStoppingDrainsAndFlushes(t *testing.T) {
	w := newWorld(t)
	text := copyAll + script(`save append events as parquet.'${dir}/lake' where duration="1 hour";`)
	for round := range 2 {
		w.Publish("in", flowtest.Numbered(round*5000+1, (round+1)*5000)...)
		run := w.Start(text)
		w.Await("out", round*5000+1)
		run.Stop()
		w.Want(w.Query("from '${dir}/lake/*.parquet'"), w.Read("out"))
	}
	w.Once(text)
	w.Want(w.Query("from '${dir}/lake/*.parquet'"), flowtest.Numbered(1, 10000))
}

func TestALaterRunTakesOver(t *testing.T) {
	w := newWorld(t)
	first := w.Start(copyAll).Ready()
	second := w.Start(copyAll).Ready()
	w.Publish("in", flowtest.Numbered(1, 100)...)
	w.WantError(first.Wait(), "taken over")
	w.Await("out", 100)
	second.Stop()
	w.Want(w.Read("out"), flowtest.Numbered(1, 100))
}

func TestAFlowThatEndsLeavesNoLogs(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", flowtest.Numbered(1, 30)...)
	w.Once(script(`set flowName = "flow"; load jetstream.'in' where bounded="true" as events;
		run events as AddWaterMark.'' as marked; save append marked as jetstream.'out';`), flowtest.CrashAtRandom(1, 0.3, 10))
	w.Want(w.Read("out"), flowtest.Numbered(1, 30))
	w.Want(must(w.Conn.Flows(t.Context())), nil)
	if logs := must(w.Conn.ServiceLogs(t.Context(), "flow")); len(logs) > 0 {
		t.Errorf("%d logs are left", len(logs))
	}
}

func TestRowsGoOnWhenASourceDiesInABacklog(t *testing.T) {
	w := newWorld(t)
	padded := make([]string, 100)
	for i := range padded {
		padded[i] = fmt.Sprintf(`{"n":%d,"padding":"%s"}`, i, strings.Repeat("x", 200_000))
	}
	w.Publish("in", padded...)
	// The first commit says where the source starts, and the second has rows and promises more.
	commits := 0
	w.Start(copyAll, flowtest.Crash(func(p flowtest.Point) bool {
		if p == (flowtest.Point{Service: "events", Name: "committed"}) {
			commits++
		}
		return p.Service == "events" && commits >= 2
	}))
	if got := w.Await("out", 1); len(got) == len(padded) {
		t.Fatal("there was no backlog")
	}
}

func TestASerialStepKeepsATableUntilItsLastReader(t *testing.T) {
	w := newWorld(t)
	const count = 3000
	w.Publish("in", "["+strings.Join(flowtest.Numbered(1, count), ",")+"]")
	addHook(w, func(context.Context) error { return nil })
	w.Once(script(`set schedule = "serial";`) + load + script(`
		run events as SplitDataset.'' where rows="100000" as shared;
		run shared as Hook.'' as borrowed;
		run shared as SplitDataset.'' where rows="100000" as early;
		run early as SplitDataset.'' where rows="100000" as early;
		run borrowed as SplitDataset.'' where rows="100000" as late;
		select n from early where n <= 2000 union all select n from late where n > 2000 as both;
		save append both as jetstream.'out' where rowsPerMessage="1";`))
	w.Want(w.Read("out"), flowtest.Numbered(1, count))
}
