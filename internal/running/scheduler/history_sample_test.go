package scheduler_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// The release made a running aggregate of windows that are grouped again, and its sample has one with state.
func TestStoredWindowsThatAreGroupedAgainGoOn(t *testing.T) {
	t.Parallel()
	w := openSample(t, "testdata/format1-regrouped.zip")
	w.Publish("in", `{"k":"b","n":3,"ts":62}`, `{"k":"a","n":5,"ts":161}`)
	w.Once("load jetstream.`in` where schema='k string, n int, ts timestamp' and epochUnit='s' and eventTime='ts' as t;" +
		"select window.start as minute, k, sum(n) as n from t group by window(ts, '1 minute'), k as sums;" +
		"select minute, max(n) as n from sums group by minute as best; save append best as jetstream.`out` where mode='update';")
	w.Want(w.Read("out"), []string{`{"minute":"1970-01-01T00:00:00Z","n":2}`, `{"minute":"1970-01-01T00:01:00Z","n":5}`})
}

// historySelects has each kind of state that the history of a key keeps.
var historySelects = []string{
	`select n, lag(n, 20) over w as before, rank() over w as rank, nth_value(n, 2) over w as second, sum(n / 4) over w as total,
		min(n) over (w range interval 30 seconds preceding) as least, median(n) over (w rows 25 preceding) as middle,
		lead(n, 18) over w as later, count(*) over (order by ts range between current row and interval 5 seconds following) as soon
		from t window w as (partition by k order by ts)`,
	"select a.n, b.n as m from t a asof left join t b on a.k = b.k and a.ts > b.ts",
	"select n, exists (select 1 from t b where b.n = t.n + 7 and b.ts between t.ts and t.ts + interval 10 seconds) as found from t",
	"select a.n, b.n as m from t a full join t b on b.n = a.n + 7 and b.ts between a.ts and a.ts + interval 10 seconds",
}

func feedHistory(w *flowtest.World, from, to int) {
	flow := "load jetstream.`in` where schema='k string, n int, ts timestamp' and epochUnit='s' and eventTime='ts' and delay='3 seconds' as t;"
	for i, sql := range historySelects {
		flow += fmt.Sprintf("%s as q%d; save append q%[2]d as jetstream.`out.%[2]d`;\n", sql, i)
	}
	var events []string
	for n := from; n < to; n++ {
		events = append(events, fmt.Sprintf(`{"k":"a","n":%d,"ts":%[1]d}`, n))
	}
	w.Publish("out.*")
	w.Publish("in", "["+strings.Join(events, ",")+"]")
	w.Once(flow)
}

func TestAStoredHistoryGoesOn(t *testing.T) {
	t.Parallel()
	if *writeSample {
		writeZip(t, fmt.Sprintf("testdata/format%d-history.zip", bus.NewestFormat), func(_ *testing.T, w *flowtest.World) { feedHistory(w, 0, 50) })
	}
	stored, fresh := openSample(t, "testdata/format2-history.zip"), flowtest.New(t)
	feedHistory(stored, 50, 100)
	feedHistory(fresh, 0, 100)
	for i := range historySelects {
		rows := stored.Read(fmt.Sprint("out.", i))
		if len(rows) < 70 {
			t.Errorf("select %d has given only %d rows", i, len(rows))
		}
		stored.Want(slices.Sorted(slices.Values(rows)), slices.Sorted(slices.Values(fresh.Read(fmt.Sprint("out.", i)))))
	}
}
