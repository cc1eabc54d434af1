package scheduler_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// The sample has rows on their way and intents without their commits, which the old plan must finish first.
func TestAFlowOfTheFirstReleaseIsRescaledAndRebuilt(t *testing.T) {
	t.Parallel()
	w := openSample(t, "testdata/format1-partitions.zip")
	rescaled := strings.Replace(keyedFlow, "parallelism = 2", "parallelism = 3", 1)
	w.Publish("in", `{"k":"a","n":7,"ts":7}`)
	w.Once(rescaled)
	w.Want(slices.Sorted(slices.Values(w.Once(script(`load flow.'flow.totals' as t;`)))),
		[]string{`{"k":"a","n":11,"top":7}`, `{"k":"b","n":6,"top":4}`, `{"k":"c","n":5,"top":5}`, `{"k":"d","n":6,"top":6}`})

	counted := script(`select k, count(*) as n from t group by k as counts; save append counts as jetstream.'counts' where mode='changes';`)
	w.Publish("in", `[{"k":"b","n":0,"ts":8},{"k":"z","n":9,"ts":999}]`)
	w.Once(rescaled+counted, flowtest.Rebuild(flowstore.RebuildOptions{}))
	for table, rows := range keyedRows {
		w.Want(slices.Sorted(slices.Values(w.Read("out."+table))), rows)
	}
	w.Want(slices.Sorted(slices.Values(w.Once(script(`load flow.'flow.counts' as t; select k || n as n from t as u;`)))),
		[]string{`{"n":"a3"}`, `{"n":"b3"}`, `{"n":"c1"}`, `{"n":"d1"}`, `{"n":"z1"}`})
}

func TestAFlowOfTheFirstReleaseIsRebuiltAtOnce(t *testing.T) {
	t.Parallel()
	w := openSample(t, "testdata/format1-serial.zip")
	w.Publish("in", `[{"k":"a","n":7,"ts":7},{"k":"b","n":0,"ts":8},{"k":"z","n":9,"ts":999}]`)
	must(w.SubmitRebuild(serialFlow+script(`select n from t as numbers; save append numbers as jetstream.'numbers';`), flowstore.RebuildOptions{}))
	w.Work(anything)
	w.Check(flowstore.Await(t.Context(), w.Conn, "flow"))
	w.Await("numbers", 9)
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	w.Want(slices.Sorted(slices.Values(w.Read("out.totals"))), serialRows["totals"])
	w.Want(slices.Sorted(slices.Values(w.Read("numbers"))), append(flowtest.Numbered(0, 7), `{"n":9}`))
}

func sumsBy(kind, key string) string {
	return script(`load jetstream.'in' where schema="k string, n ` + kind + `" as t; select ` + key + ` as k, sum(n) as n from t group by 1 as sums;
		save append sums as kv.'sums' where keyCol="k" and name="bucket"; save append t as jetstream.'out' where name="subject";`)
}

// killInMidRebuild leaves a flow that has been rebuilt and has retried, whose bucket is still owed its differences, with another rebuild to come.
func killInMidRebuild(t *testing.T, w *flowtest.World) {
	w.Publish("in", `{"k":"a","n":1}`, `{"k":"A","n":2}`, `{"k":"b","n":5000000000}`)
	w.Once(sumsBy("int", "k"))
	must(w.SubmitRebuild(sumsBy("bigint", "lower(k)"), flowstore.RebuildOptions{}))
	old := record(t, w).Incarnation
	stop := w.Work(anything, flowtest.Crash(func(p flowtest.Point) bool {
		return p.Service == "bucket" && record(t, w).Incarnation != old
	}))
	w.Check(flowstore.Await(t.Context(), w.Conn, "flow"))
	w.Retry("")
	w.Await("out", 3)
	stop()
	must(w.SubmitRebuild(sumsBy("bigint", "upper(k)"), flowstore.RebuildOptions{EmitFrom: time.Now()}))
	if !isOwed(t, w) {
		t.Error("the sample lacks rows that a sink is owed")
	}
}

func isOwed(t *testing.T, w *flowtest.World) bool {
	stored := record(t, w)
	for _, service := range stored.Plan.Services {
		if state := must(stored.Logs(w.Conn).Summarize(t.Context(), stored.Plan, service)).State.Nodes["bucket"]; state != nil {
			return len(state.Owed) > 0
		}
	}
	return false
}

func TestAStoredRebuildGoesOn(t *testing.T) {
	t.Parallel()
	if *writeSample {
		writeZip(t, fmt.Sprintf("testdata/format%d-rebuild.zip", bus.NewestFormat), killInMidRebuild)
	}
	w := openSample(t, "testdata/format2-rebuild.zip")
	w.Work(anything)
	w.Check(flowstore.Await(t.Context(), w.Conn, "flow"))
	w.Publish("in", `{"k":"b","n":4}`)
	w.Await("out", 4)
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	w.Want(w.Read("out"), []string{`{"k":"a","n":1}`, `{"k":"A","n":2}`, `{"k":"b","n":5000000000}`, `{"k":"b","n":4}`})
	w.Want(slices.Sorted(slices.Values(w.Once(script(`load kv.'sums' as t;`)))), []string{`{"k":"A","n":3}`, `{"k":"B","n":5000000004}`})
}
