package scheduler_test

import (
	"archive/zip"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

var writeSample = flag.Bool("write-sample", false, "store a new sample; never replace that of a released format")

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
	if *writeSample {
		storeSample(t)
	}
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

func storeSample(t *testing.T) {
	folder := t.TempDir()
	t.Run("write", func(t *testing.T) {
		w := openStore(t, folder)
		w.Submit(sampled)
		var recorder flowtest.Recorder
		w.Work(anything, recorder.Record(), flowtest.Crash(func(p flowtest.Point) bool { return p == flowtest.Point{Service: "out", Name: "published"} }))
		w.Feed(0, 3)
		w.Await("out", 1)
		before := recorder.Count(flowtest.Point{Service: "sums", Name: "committed"})
		w.Publish("in", `[{"n":4},{"n":5}]`)
		w.Eventually("the second sum", func() bool { return recorder.Count(flowtest.Point{Service: "sums", Name: "committed"}) > before })
	})
	packSample(t, folder, sample)
}

func packSample(t *testing.T, folder, path string) {
	file := must(os.Create(path))
	archive := zip.NewWriter(file)
	if err := errors.Join(archive.AddFS(os.DirFS(folder)), archive.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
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
	if *writeSample {
		folder := t.TempDir()
		t.Run("write", func(t *testing.T) {
			w := openStore(t, folder)
			w.Publish("in", `{"k":"a","n":1,"ts":1}`)
			w.Once(flow)
		})
		packSample(t, folder, path)
	}
	w := openSample(t, path)
	w.Publish("in", `{"k":"a","n":3,"ts":2}`, `{"k":"z","n":0,"ts":999}`)
	w.Once(flow)
	for name, rows := range want {
		w.Want(w.Read("out."+name), rows)
	}
}
