package scheduler_test

import (
	"archive/zip"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// The samples of format 1 were written by the first release. Nothing here can write them again.

// sample is a server's store with a submitted flow in full swing: a plan, rows on their way, held rows,
// a reject, and an intent that is published and not committed.
const sample = "testdata/format1.zip"

var sampled = load + script(`select n, n > 2 as high, n > 4 as higher from events as flags;
	select n, cast(high as int) + cast(higher as int) as level from flags as levels;
	run levels as AddWaterMark.'' where by="level" as marked;
	select sum(n) as n from marked as sums;
	save append sums as jetstream.'out' where name="out";`)

func openStore(t *testing.T, folder string) *flowtest.World {
	return flowtest.On(t, must(bus.Embed(t.Context(), bus.ServerOptions{Data: folder})))
}

func openSample(t *testing.T, path string) *flowtest.World {
	archive, folder := must(zip.OpenReader(path)), t.TempDir()
	if err := errors.Join(os.CopyFS(folder, archive), archive.Close()); err != nil {
		t.Fatal(err)
	}
	return openStore(t, folder)
}

func TestAStoredSampleGoesOn(t *testing.T) {
	t.Parallel()
	w := openSample(t, sample)
	w.Work(anything)
	w.Publish("in", `{"n":6}`, `{"n":0}`)
	w.Eventually("the flow to go on", func() bool { return w.Status().Services[0].Lag == 0 && len(w.Read("out")) >= 3 })
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	w.Want(w.Read("out"), []string{`{"n":3}`, `{"n":7}`, `{"n":11}`})
	if rejects := w.Rejects(); len(rejects) != 1 {
		t.Errorf("rejected %q", rejects)
	}
	w.Once(sampled) // today's plan of the same script can take over
}

// TestAStoredSampleOfTimeGoesOn opens a flow in which each operator on event time holds something.
func TestAStoredSampleOfTimeGoesOn(t *testing.T) {
	t.Parallel()
	const path = "testdata/format1-time.zip"
	flow := "set parallelism = 2; load jetstream.`in` where schema='k string, n int, ts timestamp' and epochUnit='s' and eventTime='ts' as t;" +
		"select k, sum(n) as n, stddev(n) as spread, first(n) as first from t group by window(ts, '1 minute'), k as windows;" +
		"select median(n) as n from t group by session_window(ts, '1 minute') as sessions;" +
		"select a.n, b.n as m from t a left join t b on a.n < b.n and b.ts between a.ts and a.ts + interval 1 minute as pairs;" +
		"run t as Deduplicate.`` where by='k' and within='1 minute' as once; select n from once as firsts;" +
		"run t as AddWaterMark.`` where window='1 minute' as marked; select currentMark() as mark, sum(n) as n from marked as marks;" +
		"select k, sum(n) as n from t where k = 'a' group by k as totals;"
	want := map[string][]string{
		"windows": {`{"k":"a","n":4,"spread":1.4142135623730951,"first":1}`}, "sessions": {`{"n":2.0}`}, "pairs": {`{"n":1,"m":3}`, `{"n":3,"m":null}`},
		"firsts": {`{"n":1}`, `{"n":0}`}, "marks": {`{"mark":1,"n":4}`}, "totals": {`{"k":"a","n":1}`, `{"k":"a","n":4}`},
	}
	for name := range want {
		flow += fmt.Sprintf("save append %s as jetstream.`out.%[1]s` where mode='update';", name)
	}
	w := openSample(t, path)
	w.Publish("in", `{"k":"a","n":3,"ts":2}`, `{"k":"z","n":0,"ts":999}`)
	w.Once(flow)
	for name, rows := range want {
		w.Want(w.Read("out."+name), rows)
	}
}

// keyedFlow has each operator that keeps rows, in partitions.
var keyedFlow = "set parallelism = 2;" + loadTimed + script(`
	select k, sum(n) as n, max(struct(n, k)).n as top from t group by window(ts, '1 minute'), k as windows;
	select k, sum(n) as n from t group by session_window(ts, '1 minute'), k as sessions;
	select k, median(n) as n from t group by session_window(ts, '1 minute'), k as medians;
	select a.n, b.n as m, length(a.pad || b.k) as pad from t a left join t b
		on a.k = b.k and a.n < b.n and b.ts between a.ts and a.ts + interval 1 minute as pairs;
	run t as Deduplicate.'' where by='k' and within='1 minute' as once; select n from once as firsts;
	run t as AddWaterMark.'' where window='1 minute' as marked; select sum(n) as n, sum(length(pad)) as pad from marked as marks;
	select k, sum(n) as n, max(struct(n, k)).n as top from t group by k as totals;
	select k, count(distinct n % 3) as n from t group by k as kinds;`) + savesOf(keyedRows)

var keyedRows = map[string][]string{
	"windows":  {`{"k":"a","n":11,"top":7}`, `{"k":"b","n":6,"top":4}`, `{"k":"c","n":5,"top":5}`, `{"k":"d","n":6,"top":6}`},
	"sessions": {`{"k":"a","n":11}`, `{"k":"b","n":6}`, `{"k":"c","n":5}`, `{"k":"d","n":6}`},
	"medians":  {`{"k":"a","n":3.0}`, `{"k":"b","n":2.0}`, `{"k":"c","n":5.0}`, `{"k":"d","n":6.0}`},
	"pairs": {
		`{"n":0,"m":null,"pad":null}`, `{"n":1,"m":3,"pad":200001}`, `{"n":1,"m":7,"pad":200001}`, `{"n":2,"m":4,"pad":null}`, `{"n":3,"m":7,"pad":null}`,
		`{"n":4,"m":null,"pad":null}`, `{"n":5,"m":null,"pad":null}`, `{"n":6,"m":null,"pad":null}`, `{"n":7,"m":null,"pad":null}`,
	},
	"firsts": {`{"n":1}`, `{"n":2}`, `{"n":5}`, `{"n":6}`, `{"n":9}`},
	"marks":  {`{"n":28,"pad":400000}`},
	"totals": {
		`{"k":"a","n":1,"top":1}`, `{"k":"a","n":11,"top":7}`, `{"k":"a","n":4,"top":3}`, `{"k":"b","n":2,"top":2}`, `{"k":"b","n":6,"top":4}`, `{"k":"b","n":6,"top":4}`,
		`{"k":"c","n":5,"top":5}`, `{"k":"d","n":6,"top":6}`, `{"k":"z","n":9,"top":9}`,
	},
	"kinds": {
		`{"k":"a","n":1}`, `{"k":"a","n":2}`, `{"k":"a","n":2}`, `{"k":"b","n":1}`, `{"k":"b","n":2}`, `{"k":"b","n":3}`,
		`{"k":"c","n":1}`, `{"k":"d","n":1}`, `{"k":"z","n":1}`,
	},
}

// serialFlow has one save, which the first release ran in a service of its own.
var serialFlow = `set schedule = "serial";` + loadTimed + script(`
	run t as Deduplicate.'' where by='k' as once;
	select a.n as first, b.n from once a join t b on a.k = b.k and b.ts between a.ts and a.ts + interval 1 minute where a.k <> 'd' as pairs;
	select sort_array(collect_list(n)) as seen, max(struct(first, n)) as top from pairs as totals;`) + savesOf(serialRows)

var serialRows = map[string][]string{"totals": {
	`{"seen":[0,1,2,3,4,5,7,9],"top":{"first":9,"n":9}}`, `{"seen":[1,2,3,4,5],"top":{"first":5,"n":5}}`,
	`{"seen":[1,2,3,4],"top":{"first":2,"n":4}}`, `{"seen":[1,2],"top":{"first":2,"n":2}}`,
}}

var loadTimed = script(`load jetstream.'in' where schema='k string, n int, pad string, ts timestamp' and epochUnit='s' and eventTime='ts' as t;`)

func savesOf(tables map[string][]string) (saves string) {
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		saves += fmt.Sprintf("save append %s as jetstream.`out.%[1]s` where mode='update';", name)
	}
	return saves
}

// killedFeeds is the messages that each killed flow was sent, one step at a time. A padded row is too large to lie inside a commit.
var killedFeeds = [][]string{
	{`[{"k":"a","n":1,"ts":1,"pad":"` + pad + `"},{"k":"b","n":2,"ts":2}]`},
	{`[{"k":"a","n":3,"ts":3},{"k":"b","n":4,"ts":4}]`},
	{`{"k":"c","n":5,"ts":5,"pad":"` + pad + `"}`, `{"n":"bad"}`},
	{`{"k":"d","n":6,"ts":6}`},
}

var pad = strings.Repeat("x", 200_000)

// In each sample the saves were killed with an intent for the second of the killedFeeds, and the later ones are on their way.
func TestAKilledFlowGoesOn(t *testing.T) {
	t.Parallel()
	if *writeSample {
		writeNewestSample(t)
	}
	for name, c := range map[string]struct {
		flow string
		want map[string][]string
	}{
		"format1-serial":     {serialFlow, serialRows},
		"format1-partitions": {keyedFlow, keyedRows},
		"format2":            {keyedFlow, keyedRows},
	} {
		for way, goOn := range map[string]func(*testing.T, *flowtest.World, ...flowtest.Option){
			"with the stored plan": func(t *testing.T, w *flowtest.World, options ...flowtest.Option) {
				w.Work(anything, options...)
				for table, rows := range c.want {
					w.Await("out."+table, len(rows))
				}
				w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
			},
			"with a new plan": func(_ *testing.T, w *flowtest.World, options ...flowtest.Option) { w.Once(c.flow, options...) },
		} {
			t.Run(name+" "+way, func(t *testing.T) {
				t.Parallel()
				w := openSample(t, "testdata/"+name+".zip")
				w.Publish("in", `[{"k":"a","n":7,"ts":7},{"k":"b","n":0,"ts":8},{"k":"z","n":9,"ts":999}]`)
				goOn(t, w, crashInFirstSteps())
				for table, rows := range c.want {
					w.Want(slices.Sorted(slices.Values(w.Read("out."+table))), rows)
				}
				if rejects := w.Rejects(); len(rejects) != 1 {
					t.Errorf("rejected %q", rejects)
				}
			})
		}
	}
}

// crashInFirstSteps crashes each service once, in the step that moves its state out of an older format.
func crashInFirstSteps() flowtest.Option {
	crashed := map[string]bool{}
	return flowtest.Crash(func(p flowtest.Point) bool {
		first := p.Name == "files stored" && !crashed[p.Service]
		crashed[p.Service] = crashed[p.Service] || first
		return first
	})
}
