package scheduler_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// withMemory gives a run a database with that limit, as --memory-limit does.
func withMemory(t *testing.T, limit string) flowtest.Option {
	return func(r *scheduler.Runner) {
		db, err := duck.Open(duck.Config{MemoryLimit: limit})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = db.Close() })
		r.DB, r.Env.DB = db, db.DB
	}
}

func TestLargeValuesThatDoNotFitTogetherGoInPieces(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	var in, want []string
	for n := range 100 {
		in, want = append(in, fmt.Sprintf(`{"n":%d}`, 1_000_000+n)), append(want, fmt.Sprintf(`{"n":%d}`, 1_000_000+n))
	}
	in[40], in[70] = `{"n":300000000}`, `{"n":60000000}`
	want = append(append(want[:40:40], want[41:70]...), want[71:]...)
	w.Publish("in", in...)
	w.Once("load jetstream.`in` where schema='n int' as t; select length(repeat('x', n)) as n from t as u; save append u as jetstream.`out`;", withMemory(t, "50MB"))
	w.Want(w.Read("out"), want)
	if rejects := w.Rejects(); len(rejects) != 2 || !strings.Contains(rejects[0], "limit for one value") || !strings.Contains(rejects[1], "--memory-limit") {
		t.Fatal(rejects)
	}
}

const collected = "load jetstream.`in` where schema='k int, n int, ts timestamp' and eventTime='ts' as t;" +
	"select k, repeat(md5(string(n * 1000 + i)), 8) as s, ts from t lateral view explode(sequence(1, n)) e as i as wide;" +
	"select k, size(collect_list(s)) as n from wide group by window(ts, '1 minute'), k as u; save append u as jetstream.`out`;"

func TestGroupsThatDoNotFitTogetherGoOutInPieces(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	var want []string
	for k := range 100 {
		w.Publish("in", fmt.Sprintf(`{"k":%d,"n":1500,"ts":"2026-01-01T00:00:00Z"}`, k))
		want = append(want, fmt.Sprintf(`{"k":%d,"n":1500}`, k))
	}
	w.Publish("in", `{"k":0,"n":1,"ts":"2026-01-01T00:01:00Z"}`)
	w.Once(collected, withMemory(t, "100MB"))
	w.Want(w.Read("out"), want)
	w.Want(w.Rejects(), nil)
}
