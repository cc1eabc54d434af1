// Package property checks flows against models and plain queries, on random input.
package property

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 1, "how many seeds to try")
)

func eachSeed(t *testing.T, test func(*testing.T, uint64)) {
	t.Helper()
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { t.Parallel(); test(t, seed) })
	}
}

const delay, lateness = 5, 12

var epoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

type event struct {
	id, key, value, second int
	// reached is the event time at its arrival.
	reached int
}

func (e event) String() string {
	key := fmt.Sprintf("%q", string(rune('a'+e.key)))
	if e.key == 0 {
		key = "null"
	}
	return fmt.Sprintf(`{"id":%d,"k":%s,"v":%d,"ts":%q}`, e.id, key, e.value, epoch.Add(time.Duration(e.second)*time.Second).Format(time.RFC3339))
}

// disordered makes events of which most are in time, some behind the delay, and a few far behind.
// The last one closes every window.
func disordered(dice *rand.Rand, firstID, count int) (events []event) {
	now, reached := 0, -1000
	for i := range count {
		now += []int{0, 0, 1, 1, 2, 9}[dice.IntN(6)]
		e := event{id: firstID + i, key: dice.IntN(4), value: dice.IntN(9), second: now - dice.IntN([]int{1, 4, 4, 12, 40}[dice.IntN(5)]), reached: reached}
		events, reached = append(events, e), max(reached, e.second-delay)
	}
	return append(events, event{id: firstID + count, key: 9, second: 100_000, reached: reached})
}

// A timeCase reads the streams a and b. Its result must be that of the same SQL over files of the accepted events.
type timeCase struct {
	name, sql string
	// late says which events must be rejected; it is nil where that depends on the events before.
	late func(event) bool
	// overFiles, if set, is an independent way to say sql.
	overFiles string
	// sorted says that the rows begin with their window's end, and come in that order.
	sorted bool
	// corrects gives the loads an allowedLateness, so that the result is what its changes add up to.
	corrects bool
}

func floor(n, by int) int { return n - (n%by+by)%by }

func lateForWindow(size int) func(event) bool {
	return func(e event) bool { return floor(e.second, size)+size <= e.reached }
}

// lateForCorrection is for windows that begin every 10 seconds.
func lateForCorrection(size int) func(event) bool {
	return func(e event) bool { return floor(e.second, 10)+size+lateness <= e.reached }
}

const (
	partials = "count(*) as n, sum(v) as total, min(v) as least, round(avg(v), 6) as mean, round(stddev(v), 6) as spread, count(distinct v) as kinds, " +
		"first(id) as first, last(id) as last, max_by(id, v) as top, count(*) filter (where v > 4) as high"
	everyRow = "median(v) as middle, collect_list(id) as ids, first(v) as first, count(distinct v) as kinds"
)

var timeCases = []timeCase{
	{name: "tumbling", sorted: true, late: lateForWindow(10),
		sql: "select window.end, k, " + partials + " from a group by window(ts, '10 seconds'), k as out;"},
	{name: "rows", sorted: true, late: lateForWindow(20),
		sql: "select window.end, k, " + everyRow + " from a group by window(ts, '20 seconds'), k having count(*) > 1 as out;"},
	{name: "stacked", sorted: true, late: lateForWindow(5),
		sql: `with small as (select window_time(window) as t, k, sum(v) as v from a group by window(ts, '5 seconds'), k)
			select window.end, max(v) as most, count(*) as n from small group by window(t, '25 seconds', '10 seconds') as out;`},
	{name: "sliding", sorted: true, late: func(e event) bool { return floor(e.second, 10)+25 <= e.reached },
		sql: "select window.end, k, count(*) as n, sum(id) as ids from a group by window(ts, '25 seconds', '10 seconds'), k as out;",
		overFiles: `select window(ts, '25 seconds', '10 seconds') as w, * from a as windowed;
			select w.end, k, count(*) as n, sum(id) as ids from windowed where w.end > reached group by w, k as out;`},
	{name: "session", sorted: true,
		sql: "select session_window.end, session_window.start, k, " + partials + " from a group by session_window(ts, '6 seconds'), k as out;"},
	{name: "session rows", sorted: true,
		sql: "select session_window.end, k, sort_array(collect_list(id)) as ids, median(v) as middle from a group by session_window(ts, '9 seconds'), k as out;"},
	{name: "marks", sorted: true, late: lateForWindow(15),
		sql: "run a as AddWaterMark.`` where window='15 seconds' as marked; select getWMV('windowEnd') as end, id from marked order by v desc, id limit 2 as out;",
		overFiles: "select window(ts, '15 seconds') as w, * from a as windowed; " +
			"select w.end, id from windowed qualify row_number() over (partition by w order by v desc, id) <= 2 as out;"},
	{name: "inner join", late: func(e event) bool { return e.second+8 < e.reached },
		sql: "select a.id, b.id as other, a.v + b.v as v from a join b on a.k = b.k and b.ts between a.ts - interval 3 seconds and a.ts + interval 8 seconds and a.v <> b.v as out;"},
	{name: "left join",
		sql: "select a.id, b.id as other from a left join b on a.k = b.k and b.ts > a.ts - interval 2 seconds and b.ts - interval 8 seconds <= a.ts and b.v > 2 as out;"},
	{name: "window of a join", sorted: true, late: func(e event) bool { return e.second+6 < e.reached },
		sql: "select window.end, count(*) as n, sum(b.id) as ids from a, b where a.k = b.k and a.ts between b.ts and b.ts + interval 6 seconds group by window(a.ts, '20 seconds') as out;",
		overFiles: `select window(a.ts, '20 seconds') as w, b.id, greatest(a.reached, b.reached) - interval 6 seconds as reached from a, b
				where a.k = b.k and a.ts between b.ts and b.ts + interval 6 seconds as matches;
			select w.end, count(*) as n, sum(id) as ids from matches where w.end > reached group by w as out;`},
	{name: "window of a union", sorted: true, late: lateForWindow(10),
		sql: "select window.end, k, sum(id) as ids from (select * from a union all select * from b) group by window(ts, '10 seconds'), k as out;"},
	{name: "corrected tumbling", corrects: true, late: lateForCorrection(10),
		sql: "select window.end, k, " + partials + " from a group by window(ts, '10 seconds'), k as out;"},
	{name: "corrected sliding rows", corrects: true, late: lateForCorrection(15),
		sql: "select window.end, k, " + everyRow + " from a group by window(ts, '15 seconds', '10 seconds'), k having count(*) < 4 as out;",
		overFiles: `select window(ts, '15 seconds', '10 seconds') as w, * from a as windowed;
			select w.end, k, ` + everyRow + ` from windowed where w.end + interval 12 seconds > reached group by w, k having count(*) < 4 as out;`},
	{name: "corrected session", corrects: true,
		sql: "select session_window.end, session_window.start, k, sum(id) as ids, last(id) as last from a group by session_window(ts, '4 seconds'), k as out;"},
	{name: "corrected session rows", corrects: true,
		sql: "select session_window.end, " + everyRow + " from a group by session_window(ts, '2 seconds') as out;"},
	{name: "window of a corrected union", corrects: true, late: lateForCorrection(10),
		sql: `with small as (select window_time(window) as t, k, sum(id) as ids from (select * from a union all select * from b) group by window(ts, '10 seconds'), k)
			select window.end, max(ids) as most, count(*) as n from small group by window(t, '30 seconds') as out;`},
	{name: "corrected window of a join", corrects: true, late: func(e event) bool { return e.second+6+lateness < e.reached },
		sql: "select window.end, count(*) as n, sum(b.id) as ids from a, b where a.k = b.k and a.ts between b.ts and b.ts + interval 6 seconds group by window(a.ts, '20 seconds') as out;",
		overFiles: `select window(a.ts, '20 seconds') as w, b.id, greatest(a.reached, b.reached) - interval 18 seconds as reached from a, b
				where a.k = b.k and a.ts between b.ts and b.ts + interval 6 seconds as matches;
			select w.end, count(*) as n, sum(id) as ids from matches where w.end > reached group by w as out;`},
	{name: "deduplicate", late: func(e event) bool { return e.second+12 <= e.reached },
		sql: "run a as Deduplicate.`` where by='k' and within='12 seconds' as once; select id from once as out;"},
}

func TestStreamGivesTheRowsOfAFile(t *testing.T) {
	for _, c := range timeCases {
		t.Run(c.name, func(t *testing.T) { t.Parallel(); eachSeed(t, c.check) })
	}
}

func (c timeCase) check(t *testing.T, seed uint64) {
	dice, w := rand.New(rand.NewPCG(seed, uint64(len(c.sql)))), flowtest.New(t)
	streams := map[string][]event{"a": disordered(dice, 0, 120), "b": disordered(dice, 1000, 120)}
	allowed, mode := "", ""
	if c.corrects {
		allowed, mode = fmt.Sprintf("and allowedLateness='%d seconds'", lateness), "where mode='changes'"
	}
	script := randomSettings(dice) + loadsOf(w, streams, allowed) + c.sql + "save append out as jetstream.`out` " + mode + ";"
	t.Log(script)
	feed(w, dice, script, streams, nil)

	rejected := c.rejectedIDs(t, w, streams)
	files := ""
	for name, events := range streams {
		var accepted []event
		for _, e := range events {
			isRead := name == "a" || strings.Contains(c.sql, " b ") || strings.Contains(c.sql, " b)")
			if c.late != nil && isRead && c.late(e) != rejected[e.id] || rejected[e.id] && e.second > e.reached {
				t.Fatalf("%+v on %s: rejected is %v", e, name, rejected[e.id])
			}
			if !rejected[e.id] && e.key != 9 {
				accepted = append(accepted, e)
			}
		}
		files += fileOf(w, name, accepted)
	}
	got := slices.DeleteFunc(w.Read("out"), func(row string) bool { return strings.HasPrefix(row, `{"id":120`) })
	if c.corrects {
		got = afterChanges(t, got)
	}
	if c.sorted && !slices.IsSortedFunc(got, func(a, b string) int { return strings.Compare(a[:28], b[:28]) }) {
		t.Errorf("the windows are out of order: %v", got)
	}
	if c.name == "deduplicate" {
		w.Want(got, firstOfEachKey(streams["a"], rejected))
		return
	}
	if c.overFiles == "" {
		c.overFiles = c.sql
	}
	want := w.Once(files + c.overFiles)
	if len(want) < 5 || len(rejected) == 0 {
		t.Errorf("the case is too easy: %d rows, %d rejects", len(want), len(rejected))
	}
	w.Want(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func randomSettings(dice *rand.Rand) string {
	return fmt.Sprintf("set parallelism = %d; set schedule = %q;\n", 1+dice.IntN(3), []string{"parallel", "parallel", "serial"}[dice.IntN(3)])
}

// loadsOf makes a subject for each stream, and loads it with some more options.
func loadsOf(w *flowtest.World, streams map[string][]event, options string) (loads string) {
	for name := range streams {
		w.Publish(name)
		loads += fmt.Sprintf("load jetstream.`%s` where schema='id int, k string, v int, ts timestamp' and eventTime='ts' and delay='%d seconds' %[3]s as %[1]s;\n", name, delay, options)
	}
	return loads
}

// fileOf writes events, each with the event time at its arrival, and loads them.
func fileOf(w *flowtest.World, name string, events []event) (load string) {
	var lines []string
	for _, e := range events {
		lines = append(lines, fmt.Sprintf(`%s,"reached":%q}`, strings.TrimSuffix(e.String(), "}"), epoch.Add(time.Duration(e.reached)*time.Second).Format(time.RFC3339)))
	}
	w.Write(name+".json", strings.Join(lines, "\n"))
	return fmt.Sprintf("load json.`${dir}/%s.json` where schema='id int, k string, v int, ts timestamp, reached timestamp' as %[1]s;\n", name)
}

// afterChanges is the rows that some changes leave. None may delete a row that is not there.
func afterChanges(t *testing.T, changes []string) (rows []string) {
	t.Helper()
	for _, change := range changes {
		op, rest, _ := strings.Cut(change, ",")
		if at := slices.Index(rows, "{"+rest); op == `{"_op":"insert"` {
			rows = append(rows, "{"+rest)
		} else if at >= 0 {
			rows = slices.Delete(rows, at, at+1)
		} else {
			t.Fatalf("%s deletes a row that is not there", change)
		}
	}
	return rows
}

// feed publishes the events in random batches, between stops and crashes. caughtUp, unless it is nil, is told
// how many have been sent whenever the flow has read them all.
func feed(w *flowtest.World, dice *rand.Rand, script string, streams map[string][]event, caughtUp func(sent map[string]int)) {
	sent := map[string]int{}
	publish := func(most int) {
		for _, name := range []string{"a", "b"} {
			for range min(dice.IntN(most)+most/10, len(streams[name])-sent[name]) {
				w.Publish(name, streams[name][sent[name]].String())
				sent[name]++
			}
		}
	}
	for range 2 {
		publish(40)
		run := w.Start(script, flowtest.CrashAtRandom(dice.Uint64(), 0.05, 4)).Ready()
		for range 6 {
			publish(10)
			w.Query("select sum(range) from range(100000)") // lets a step or two go by
		}
		if dice.IntN(2) == 0 {
			run.Stop()
		} else {
			_ = run.Kill()
		}
		if caughtUp != nil {
			w.Once(script)
			caughtUp(sent)
		}
	}
	publish(10_000)
	w.Once(script, flowtest.CrashAtRandom(dice.Uint64(), 0.05, 4))
	if caughtUp != nil {
		caughtUp(sent)
	}
}

func (c timeCase) rejectedIDs(t *testing.T, w *flowtest.World, streams map[string][]event) map[int]bool {
	t.Helper()
	rejected := map[int]bool{}
	for _, line := range w.Rejects() {
		var reject struct {
			Reason, Payload, Error string
			Origin                 struct {
				Subject  string
				Sequence int
			}
		}
		w.Check(json.Unmarshal([]byte(line), &reject))
		if strings.HasSuffix(c.name, "window of a join") && strings.HasPrefix(reject.Error, "its window") {
			continue // a match, and no event
		}
		e := streams[reject.Origin.Subject][reject.Origin.Sequence-1]
		if reject.Reason != "late" || reject.Payload != e.String() || rejected[e.id] {
			t.Fatalf("a wrong or repeated reject of %s: %s", e, line)
		}
		rejected[e.id] = true
	}
	return rejected
}

func firstOfEachKey(events []event, rejected map[int]bool) (rows []string) {
	until := map[int]int{}
	for _, e := range events {
		if before, seen := until[e.key]; !rejected[e.id] && e.key != 9 && (!seen || e.second >= before) {
			until[e.key], rows = e.second+12, append(rows, fmt.Sprintf(`{"id":%d}`, e.id))
		}
	}
	return rows
}
