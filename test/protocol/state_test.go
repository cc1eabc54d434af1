package protocol_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// stateful has each operator that keeps rows from step to step.
var stateful = flowtest.Script(`
load jetstream.'in' where schema="n bigint, k bigint, ts timestamp" and eventTime="ts" and epochUnit="s" as events;
select unix_seconds(window.start) as start, k, sum(n) as total from events group by window(ts, "10 seconds"), k as fixed;
select k, min(n) as first, count(*) as size from events group by session_window(ts, "30 seconds"), k as sessions;
select a.n, b.n as next from events a left join events b
  on a.k = b.k and b.ts between a.ts + interval 1 second and a.ts + interval 10 seconds as joined;
select k, sum(n) as total from events group by k as totals;
run events as Deduplicate.'' where by="k" and within="8 seconds" as distinct_keys;
select n from distinct_keys as firsts;
save append fixed as jetstream.'fixed';
save append sessions as jetstream.'sessions';
save append joined as jetstream.'joined';
save append totals as jetstream.'totals' where mode="update";
save append firsts as jetstream.'firsts';`)

// events has five keys in turn, a second apart, in bursts of fifteen. The last begins a burst, and so closes all before it.
const events = `with events as (select n, n % 5 as k, (n - 1) // 15 as burst, n + 100 * burst as ts from range(1, 62) t(n)),
	closed as (from events where n < 61) `

// exerciseState stops the flow once, in the middle of a window, a session and a join's bound.
// What it expects is worked out by DuckDB alone.
func exerciseState(parallelism int) exercise {
	text := fmt.Sprintf("set parallelism = %d;", parallelism) + stateful
	return func(w *flowtest.World, option func() flowtest.Option) {
		w.Publish("in", w.Query(events+"select n, k, ts from events where n <= 38 order by n")...)
		w.Once(text, option())
		// A late row makes these services publish a reject, which takes them through the points of a sink.
		w.Publish("in", `{"n":0,"k":0,"ts":0}`)
		w.Publish("in", w.Query(events+"select n, k, ts from events where n > 38 order by n")...)
		w.Once(text, option())

		for subject, query := range map[string]string{
			"fixed":    "select ts // 10 * 10 as start, k, sum(n) as total from closed group by all",
			"sessions": "select k, min(n) as first, count(*) as size from closed group by k, burst",
			"joined":   "select a.n, b.n as next from closed a left join events b on a.k = b.k and b.ts between a.ts + 1 and a.ts + 10",
		} {
			w.Want(sorted(w.Read(subject)), sorted(w.Query(events+query)))
		}
		w.Want(w.Read("firsts"), w.Query(events+"select n from events where (n - 1) % 15 not between 5 and 9 order by n"))
		w.Want(latestByKey(w.Read("totals")), w.Query(events+"select k, sum(n) as total from events group by k order by k"))
		var rejecting []string
		for _, line := range w.Rejects() {
			var reject struct{ Table, Reason string }
			w.Check(json.Unmarshal([]byte(line), &reject))
			rejecting = append(rejecting, reject.Table+" "+reject.Reason)
		}
		w.Want(sorted(rejecting), []string{"distinct_keys late", "fixed late", "joined late", "joined late", "sessions late"})
	}
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

// latestByKey keeps the last of the rows that have the same first field.
func latestByKey(rows []string) []string {
	latest := map[string]string{}
	for _, row := range rows {
		key, _, _ := strings.Cut(row, ",")
		latest[key] = row
	}
	return slices.Sorted(maps.Values(latest))
}
