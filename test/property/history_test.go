package property

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// A historyCase reads the stream a, and perhaps b. Whenever the flow has caught up, it must have given just the rows that are final.
type historyCase struct {
	name, sql string
	// final gives those from files of the accepted events. In it $now is event time, and ids rise in the order of arrival.
	final string
	both  bool
	// inOrder says that the rows of each k come in the order of their ids' times, and then of their ids.
	inOrder bool
	// late is nil where every event behind event time is.
	late func(event) bool
}

const (
	byKey     = "over (partition by k order by ts"
	byArrival = "over (partition by k order by ts, id"
	within    = "a.k = b.k and b.ts between a.ts - interval 2 seconds and a.ts + interval 7 seconds and a.v <> b.v"
	windowed  = "select window, k, sum(v) as v from a group by window(ts, '10 seconds'), k"
)

// lookingBack has functions whose rows are final when event time reaches them.
func lookingBack(over string) string {
	return strings.ReplaceAll(`select id, k, v - lag(v) $) as jump, lag(id, 3, -v) $) as third, lag(nullif(v, 3)) ignore nulls $) as known, row_number() $) as place,
		rank() `+byKey+`) as rank, first_value(id) $ rows 2 preceding) as first, max(v) $ rows between 20 preceding and 1 preceding) as most,
		round(avg(v) $ rows 4 preceding), 6) as mean, collect_list(id) $ rows 2 preceding) as ids`, "$", over)
}

const ranges = `select id, k, sum(v) ` + byKey + `) as total, count(*) ` + byKey + ` range between interval 20 seconds preceding and current row) as recent,
	min(v) over (partition by v % 2 order by ts range interval 9 seconds preceding) as least, median(v) over (order by ts range interval 5 seconds preceding) as middle`

var historyCases = []historyCase{
	{name: "rows that look back", inOrder: true,
		sql: lookingBack(byKey) + " from a", final: lookingBack(byArrival) + " from a where ts <= $now"},
	{name: "ranges of several keys", inOrder: true,
		sql: ranges + " from a", final: ranges + " from a where ts < $now"},
	{name: "first of each key",
		sql:   "select id, k from a qualify row_number() over (partition by k, v order by ts) = 1",
		final: "select id, k from a where ts <= $now qualify row_number() over (partition by k, v order by ts, id) = 1"},
	{name: "rows that look ahead", inOrder: true,
		sql: "select id, k, lead(id) " + byKey + ") as next, sum(v) " + byKey + " rows between 1 preceding and 2 following) as near, " +
			"count(*) " + byKey + " range interval 30 seconds preceding) as recent from a",
		final: "select id, k, lead(id) " + byArrival + ") as next, sum(v) " + byArrival + " rows between 1 preceding and 2 following) as near, " +
			"count(*) " + byKey + " range interval 30 seconds preceding) as recent from a where ts <= $now qualify ts < $now and lead(id, 2) " + byArrival + ") is not null"},
	{name: "a range that looks ahead", inOrder: true,
		sql:   "select id, k, sum(id) " + byKey + " range between current row and interval 6 seconds following) as soon from a",
		final: "select id, k, sum(id) " + byKey + " range between current row and interval 6 seconds following) as soon from a qualify ts + interval 6 seconds < $now"},
	{name: "stacked on another key", inOrder: true,
		sql: "select id, k, lag(before) " + byKey + ") as other from (select *, lag(id) over (partition by v order by ts) as before from a)",
		final: "select id, k, lag(before) " + byArrival + ") as other " +
			"from (select *, lag(id) over (partition by v order by ts, id) as before from a) where ts <= $now"},
	{name: "a window on top",
		sql: "select window.end, sum(jump) as jumps from (select ts, v - lag(v) " + byKey + ") as jump from a) group by window(ts, '15 seconds')",
		final: "select window.end, sum(jump) as jumps from (select ts, v - lag(v) " + byArrival + ") as jump from a) " +
			"group by window(ts, '15 seconds') having window.end <= $now"},
	{name: "on top of windows", late: lateForWindow(10),
		sql: "select window.end, k, v - lag(v) over (partition by k order by window.start) as rise, rank() over (order by window) as rank, " +
			"sum(v) over (order by window_time(window) range interval 20 seconds preceding) as recent from (" + windowed + ")",
		final: "select window.end, k, v - lag(v) over (partition by k order by window.start) as rise, rank() over (order by window) as rank, " +
			"sum(v) over (order by window.end range interval 20 seconds preceding) as recent from (" + windowed + ") where window.end <= $now"},
	{name: "windows grouped again after a join", late: lateForWindow(10), both: true,
		sql: "select x.window.end, max(x.v + y.v) as most from (" + windowed + ") x join (" + strings.Replace(windowed, "from a", "from b", 1) + ") y " +
			"on x.window = y.window and x.k = y.k group by x.window",
		final: "select x.window.end, max(x.v + y.v) as most from (" + windowed + ") x join (" + strings.Replace(windowed, "from a", "from b", 1) + ") y " +
			"on x.window = y.window and x.k = y.k where x.window.end <= $now group by x.window"},
	{name: "as of", both: true, inOrder: true,
		sql: "select a.id, a.k, b.id as other from a asof left join b on a.k = b.k and a.ts >= b.ts",
		final: "select a.id, a.k, (select max_by(b.id, struct(b.ts, b.id)) from b where a.k = b.k and a.ts >= b.ts) as other " +
			"from a where a.ts < $now"},
	{name: "on top of as of", both: true, inOrder: true,
		sql: "select a.id, a.k, b.id - lag(b.id) over (partition by a.k order by a.ts) as moved from a asof join b on a.k = b.k and b.ts < a.ts",
		final: "select id, k, other - lag(other) " + byArrival + ") as moved from " +
			"(select *, (select max_by(b.id, struct(b.ts, b.id)) from b where a.k = b.k and a.ts > b.ts) as other from a) where ts < $now and other is not null"},
	{name: "exists", both: true,
		sql: "select id from a where exists (select 1 from b where " + within + ")", final: "select id from a semi join b on " + within},
	{name: "anti join", both: true, inOrder: true,
		sql: "select id, k from a anti join b on " + within, final: "select id, k from a anti join b on " + within + " where ts + interval 7 seconds < $now"},
	{name: "gone silent", inOrder: true,
		sql: "select id, k from a where not exists (select 1 from a later where later.k = a.k and later.ts > a.ts and later.ts <= a.ts + interval 8 seconds)",
		final: "select id, k from a anti join a later on later.k = a.k and later.ts > a.ts and later.ts <= a.ts + interval 8 seconds " +
			"where ts + interval 8 seconds < $now"},
	{name: "exists on a busy key", both: true,
		sql:   "select id from a semi join b on b.v = 1 and b.ts > a.ts - interval 9 seconds and b.ts < a.ts + interval 5 seconds",
		final: "select id from a semi join b on b.v = 1 and b.ts > a.ts - interval 9 seconds and b.ts < a.ts + interval 5 seconds"},
	{name: "exists as a value", both: true,
		sql:   "select id, exists (select 1 from b where " + within + ") as found from a",
		final: "select id, found from (select *, exists (select 1 from b where " + within + ") as found from a) where found or ts + interval 7 seconds < $now"},
	{name: "full join", both: true,
		sql: "select a.id, b.id as other from a full join b on " + within,
		final: "select a.id, b.id as other from a full join b on " + within +
			" where a.id + b.id > 0 or a.ts + interval 7 seconds < $now or b.ts + interval 2 seconds < $now"},
}

func TestEachRowOfAHistoryGoesOutOnceItIsFinal(t *testing.T) {
	for _, c := range historyCases {
		t.Run(c.name, func(t *testing.T) { t.Parallel(); eachSeed(t, c.check) })
	}
}

func (c historyCase) check(t *testing.T, seed uint64) {
	dice, w := rand.New(rand.NewPCG(seed, uint64(len(c.sql)))), flowtest.New(t)
	streams := map[string][]event{"a": disordered(dice, 0, 150)}
	if c.both {
		streams["b"] = disordered(dice, 1000, 150)
	}
	if c.late == nil {
		c.late = func(e event) bool { return e.second < e.reached }
	}
	script := randomSettings(dice) + loadsOf(w, streams, "") + c.sql + " as out; save append out as jetstream.`out`;"
	t.Log(script)
	rows := 0
	feed(w, dice, script, streams, func(sent map[string]int) {
		files, now := "", 1<<30
		for name, events := range streams {
			reached := -1000
			for _, e := range events[:sent[name]] {
				reached = max(reached, e.second-delay)
			}
			files, now = files+fileOf(w, name, slices.DeleteFunc(slices.Clone(events[:sent[name]]), c.late)), min(now, reached)
		}
		at := fmt.Sprintf("timestamp '%s'", epoch.Add(time.Duration(now)*time.Second).Format(time.DateTime))
		want := w.Once(files + strings.ReplaceAll(c.final, "$now", at) + " as out;")
		w.Want(slices.Sorted(slices.Values(w.Read("out"))), slices.Sorted(slices.Values(want)))
		rows = len(want)
	})
	rejected := timeCase{}.rejectedIDs(t, w, streams)
	for _, e := range slices.Concat(streams["a"], streams["b"]) {
		if c.late(e) != rejected[e.id] {
			t.Fatalf("%+v: rejected is %v", e, rejected[e.id])
		}
	}
	if rows < 5 || len(rejected) == 0 {
		t.Errorf("the case is too easy: %d rows, %d rejects", rows, len(rejected))
	}
	if c.inOrder {
		checkOrderOfKeys(t, w.Read("out"), streams["a"])
	}
}

func checkOrderOfKeys(t *testing.T, rows []string, events []event) {
	t.Helper()
	last := map[int]event{}
	for _, line := range rows {
		var row struct{ ID int }
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			t.Fatal(err)
		}
		e := events[row.ID]
		// NULL is no key of a join.
		if before, seen := last[e.key]; seen && e.key != 0 && (before.second > e.second || before.second == e.second && before.id > e.id) {
			t.Fatalf("%s went out after %s", e, before)
		}
		last[e.key] = e
	}
}
