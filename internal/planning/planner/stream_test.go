package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const (
	schema = ` where schema="k string, n bigint, ts timestamp"`
	timed  = schema + ` and eventTime="ts" and delay="0 seconds"`
	loads  = "load jetstream.`a`" + timed + " as a; load jetstream.`b`" + timed + " as b; load jetstream.`c`" + schema + " as c;\n"
	save   = "\nsave append out as jetstream.`out`;"
)

func at(second int, k string, n int64) string {
	return fmt.Sprintf(`{"k":%q,"n":%d,"ts":%q}`, k, n, time.Date(2026, 1, 1, 0, 0, second, 0, time.UTC).Format(time.RFC3339))
}

func world(t *testing.T) *flowtest.World {
	t.Parallel()
	w := flowtest.New(t)
	for _, subject := range []string{"a", "b", "c"} {
		w.Publish(subject)
	}
	return w
}

func TestRefusalsSayWhatWouldWork(t *testing.T) {
	w := world(t)
	const running = "select k, sum(n) as n from c group by k as totals;"
	for script, phrases := range map[string][]string{
		"select count(*) from c group by window(ts, '1 minute') as out;":                                          {"flow.byzer:3", "c has no event time", `eventTime="ts"`},
		"select count(*) from a group by window(ts + interval 1 hour, '1 minute') as out;":                        {"eventTime column as it is", "ts"},
		"select k from a as u; run u as AddWaterMark.`` where window='1 minute' as out;":                          {"lost its eventTime column"},
		"select k, count(*) n from a group by window(ts, '1 minute'), k order by n as out;":                       {"Without its order by"},
		"save append c as jetstream.`x` where name='s'; save append c as jetstream.`y` where name='S'; --":        {"another save is named"},
		"set flowName = 'x~1'; select * from c as out;":                                                           {"x~1", "flowName"},
		"select count(*) from a group by session_window(ts, k) as out;":                                           {"gap must be a constant"},
		"select a.k from a full join b on b.ts >= a.ts as out;":                                                   {"table out change", `mode="changes"`},
		running + "select * from totals as out;":                                                                  {"table out change", "kv", `mode="update"`},
		running + "select * from totals where n > 5 as u; save append u as console.`` where mode='update'; --":    {"can lose a row", `mode="changes"`},
		running + "run totals as AddWaterMark.`` as out;":                                                         {"takes each row as final", "run totals as Changes"},
		running + "select n from totals as u; save append u as console.`` where mode='update'; --":                {"lacks its key k"},
		"load jetstream.`a` where schema='ts bigint' and eventTime='ts' as out;":                                  {"must be a timestamp", "epochUnit"},
		"run a as AddWaterMark.`` where window='1 minute' and slide='2 minutes' as out;":                          {"slide no more than its size"},
		"run c as Deduplicate.`` where by='k' and within='1 hour' as out;":                                        {"c has no event time"},
		"run a as Deduplicate.`` where by='key' as out;":                                                          {`no column "key"`},
		"run c as StreamCopy.`` as out; register WaterMarkInPlace.`out` as _ where eventTime='ts' and idle='1s';": {"idle", "on the load"},
	} {
		if !strings.HasSuffix(script, "--") {
			script += save
		}
		if _, err := w.Try(loads + script); err == nil || slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(err.Error(), p) }) {
			t.Errorf("%s\n got %v\nwant %q", script, err, phrases)
		}
	}
}

func TestAFailingRowOrGroupIsRejectedAlone(t *testing.T) {
	w := world(t)
	const most = 1<<63 - 1
	w.Publish("a", at(1, "x", 1), at(2, "x", most), `{"k":"x","n":1}`, at(3, "y", most/2), at(4, "y", most/2), at(5, "x", 2), at(60, "z", 0))
	w.Once(loads + "select k, sum(n * 2) as n from a group by window(ts, '1 minute'), k as out;" + save)
	w.Want(w.Read("out"), []string{`{"k":"x","n":6}`})
	rejects := strings.Join(w.Rejects(), "\n")
	if len(w.Rejects()) != 3 || strings.Count(rejects, `"table":"out"`) != 3 || !strings.Contains(rejects, "no time in ts") {
		t.Fatal(rejects)
	}
}

func TestAFailingPairRejectsTheRowThatCameLast(t *testing.T) {
	w := world(t)
	script := loads + "select a.n, b.n as m from a left join b on a.n * b.n > 0 and b.ts between a.ts and a.ts + interval 1 minute as out;" + save
	w.Publish("a", at(1, "x", 1<<40))
	w.Once(script)
	w.Publish("b", at(2, "x", 1), at(3, "x", 1<<40), at(4, "x", 2), at(999, "x", 1))
	w.Publish("a", at(999, "x", 0))
	w.Once(script)
	w.Want(w.Read("out"), []string{`{"n":1099511627776,"m":1}`, `{"n":1099511627776,"m":2}`})
	if rejects := w.Rejects(); len(rejects) != 1 || !strings.Contains(rejects[0], `"subject":"b","sequence":2`) {
		t.Fatal(rejects)
	}
}

func TestEachListedSubjectHasItsOwnEventTime(t *testing.T) {
	for _, parallelism := range []string{"1", "2"} {
		t.Run(parallelism, func(t *testing.T) {
			w := world(t)
			w.Publish("s.>")
			script := "set parallelism = " + parallelism + "; load jetstream.`s.fast,s.slow.*`" + timed +
				" as t; select sum(n) as n from t group by window(ts, '1 minute') as out;" + save
			w.Publish("s.fast", at(1, "", 1), at(500, "", 0), at(2, "", 100))
			w.Publish("s.slow.x", at(3, "", 2))
			w.Once(script)
			w.Want(w.Read("out"), nil)
			w.Publish("s.slow.y", at(4, "", 4), at(60, "", 0))
			w.Once(script)
			w.Want(w.Read("out"), []string{`{"n":7}`})
			// Each subject keeps its time and its place when the load is shared out anew.
			w.Publish("s.slow.x", at(61, "", 8), at(120, "", 0))
			w.Once(strings.Replace(script, parallelism, map[string]string{"1": "2", "2": "1"}[parallelism], 1))
			w.Want(w.Read("out"), []string{`{"n":7}`, `{"n":8}`})
		})
	}
}

func TestIdleClosesAWindowThatNoEventWould(t *testing.T) {
	w := world(t)
	w.Publish("a", at(1, "x", 5))
	w.Start("load jetstream.`a,b`" + timed + ` and idle="100ms" as t; select sum(n) as n from t group by window(ts, '1 minute') as out;` + save)
	w.Want(w.Await("out", 1), []string{`{"n":5}`})
}

func TestEventTimeNeverPassesTheTimeOfStoring(t *testing.T) {
	w := world(t)
	now := time.Now()
	row := func(ahead time.Duration) string {
		return fmt.Sprintf(`{"n":1,"ts":%q}`, now.Add(ahead).Format(time.RFC3339))
	}
	w.Publish("a", row(50*time.Minute), row(10*time.Minute), row(2*time.Hour))
	w.Once("load jetstream.`a` where schema='n int, ts string' as raw; select n, cast(ts as timestamp) as ts from raw as t;" +
		"register WaterMarkInPlace.`t` as _ where eventTimeCol='ts' and delayThreshold='0 seconds';" +
		"select count(*) from t group by window(ts, '1 minute') as out;" + save)
	if rejects := w.Rejects(); len(rejects) != 1 || !strings.Contains(rejects[0], `"reason":"future"`) || len(w.Read("out")) > 0 {
		t.Fatal(rejects, w.Read("out"))
	}
}

func TestRunningAggregateSurvivesFoldsAndCrashes(t *testing.T) {
	w := world(t)
	w.Write("names.csv", "k,name\n7,seven\n")
	script := "set parallelism = 2; load jetstream.`c`" + schema + " as c; load csv.`${dir}/names.csv` where header='true' as names;" +
		"select k, sum(n) as n, count(distinct n % 2) as kinds, first(n) as first from c group by k as totals;" +
		"select t.*, name from totals t join names on t.k = names.k as out; save append out as jetstream.`out` where mode='update';"
	for round := range int64(3) {
		rows := make([]string, 30_000)
		for i := range rows {
			rows[i] = fmt.Sprintf(`{"k":"%d","n":%d}`, i, round+1)
		}
		for chunk := range slices.Chunk(rows, 10_000) {
			w.Publish("c", strings.Join(chunk, "\n"))
		}
		w.Once(script, flowtest.CrashAtRandom(uint64(round), 0.1, 3))
	}
	w.Want(w.Read("out"), []string{
		`{"k":"7","n":1,"kinds":1,"first":1,"name":"seven"}`, `{"k":"7","n":3,"kinds":2,"first":1,"name":"seven"}`, `{"k":"7","n":6,"kinds":2,"first":1,"name":"seven"}`,
	})
}

func TestEditsKeepStateThatFits(t *testing.T) {
	w := world(t)
	flow := func(list string) string {
		return loads + "run a as Deduplicate.`` where by='n' and within='1 hour' as once;" + list + " as out;" + save
	}
	w.Publish("a", at(1, "x", 1), at(2, "x", 2))
	w.Once(flow("select k, sum(n) as n, max(n) as most from once group by window(ts, '1 minute'), k"))
	for _, edit := range []string{
		"select k, sum(n) as n, max(n) as most from once group by window(ts, '2 minutes'), k",
		"select k, sum(n + 1) as n, max(n) as most from once group by window(ts, '1 minute'), k",
		"select k, n from once",
	} {
		w.Fails(flow(edit), "table out", "windows (size: 1m0s", "--rebuild")
	}
	w.Publish("a", at(3, "x", 2), at(4, "x", 4), at(60, "x", 9))
	w.Once(strings.Replace(flow("select max(o.n) + 1 as most, sum(o.n) as n from once o where n > 0 group by k, window(ts, '1 minute') having k = 'x'"), "ts timestamp", "ts timestamp, more int", 1))
	w.Want(w.Read("out"), []string{`{"most":5,"n":7}`})
}

func TestAFileInAnyOrderHasNoLateRows(t *testing.T) {
	w := world(t)
	w.Write("t.json", strings.Join([]string{at(7200, "x", 1), at(1, "x", 2), at(2, "y", 4), at(7201, "x", 8)}, "\n"))
	load := "load json.`${dir}/t.json`" + timed + " as t; select k, n, ts as time from t as u;"
	w.Want(w.Once(load+"run u as AddWaterMark.`` where window='1 hour' as m; select currentMark() as m, sum(n) as n from m as out;"), []string{`{"m":1,"n":6}`, `{"m":2,"n":9}`})
	w.Want(w.Once(load+"select * from t order by ts as s; run s as Deduplicate.`` where by='k' and within='1 hour' as d; select n from d as out;"), []string{`{"n":2}`, `{"n":4}`, `{"n":1}`})
}

func TestWindowsJoinOnTheirTime(t *testing.T) {
	w := world(t)
	w.Publish("a", at(1, "x", 1), at(2, "y", 5), at(61, "x", 3), at(62, "y", 2), at(999, "x", 0))
	w.Once(loads + `with sums as (select window_time(window) as t, k, sum(n) as n from a group by window(ts, '1 minute'), k),
		tops as (select window_time(window) as t, max(n) as n from sums group by window(t, '1 minute'))
		select k, sums.n from sums join tops on sums.t = tops.t and sums.n = tops.n as out;` + save)
	w.Want(w.Read("out"), []string{`{"k":"y","n":5}`, `{"k":"x","n":3}`})
}

func TestOnlyTheColumnsInUseAreDecoded(t *testing.T) {
	w := world(t)
	for sql, unused := range map[string]string{
		"select * from a where n > 0 as u; select n from u as out;":                                     "k",
		"select count(*) from a group by window(ts, '1 minute') as out;":                                "k n",
		"with u as (select * from a union all select * from a) select k from (select * from u) as out;": "n",
		"select k as n, n as k from a as u; select k from u as out;":                                    "k",
		"select k as j, j as i, n from a as u; select i from u as out;":                                 "n",
		"select * from a lateral view explode(array(n)) as m as u; select k from u as out;":             "",
		"select a.n from a join b on a.ts = b.ts as out;":                                               "k",
	} {
		if got := strings.Join(w.Plan(loads+sql+save).Node("a").Output.Unused, " "); got != unused {
			t.Errorf("%s\nleaves %q unused, want %q", sql, got, unused)
		}
	}
}

func TestAGroupWhoseAggregateFailsIsRejectedAlone(t *testing.T) {
	w := world(t)
	w.Publish("a", at(1, "NaN", 1), at(2, "1", 1), at(3, "2", 2), at(4, "4", 2), at(60, "0", 0))
	w.Once(loads + "select n, kurtosis(cast(k as double)) is null as flat from a group by window(ts, '1 minute'), n as out;" + save)
	w.Want(w.Read("out"), []string{`{"n":2,"flat":false}`})
	if rejects := w.Rejects(); len(rejects) != 1 || !strings.Contains(rejects[0], `\"n\":1`) {
		t.Fatal(rejects)
	}
}

func TestALeftJoinTakesRowsUntilTheirPartnersBoundHasClosed(t *testing.T) {
	w := world(t)
	join := loads + "select a.k, b.n%s from a left join b on a.k = b.k and b.ts between a.ts and a.ts + interval 100 seconds as out;" + save
	w.Publish("a", at(0, "x", 0), at(0, "y", 0))
	w.Once(fmt.Sprintf(join, ", a.n as dropped"))
	w.Publish("a", at(0, "z", 0))
	w.Once(fmt.Sprintf(join, ""))
	w.Publish("b", at(50, "", 0), at(10, "x", 1), at(101, "", 0), at(90, "y", 2))
	w.Publish("a", at(101, "", 0))
	w.Once(fmt.Sprintf(join, ""))
	w.Want(slices.Sorted(slices.Values(w.Read("out"))), []string{`{"k":"","n":0}`, `{"k":"x","n":1}`, `{"k":"y","n":null}`, `{"k":"z","n":null}`})
	if rejects := w.Rejects(); len(rejects) != 1 || !strings.Contains(rejects[0], `"subject":"b","sequence":4`) {
		t.Fatal(rejects)
	}
}

func TestAWindowAfterAJoinClosesOnceTheBoundHasPassed(t *testing.T) {
	w := world(t)
	w.Publish("a", at(0, "x", 1), at(160, "y", 0))
	w.Publish("b", at(90, "x", 2), at(160, "z", 0))
	w.Once(loads + `select 'x' as k as names; select count(*) as n from a join b on a.k = b.k left join names on a.k = names.k
		where b.ts between a.ts and a.ts + interval 100 seconds group by window(a.ts, '1 minute') as out;` + save)
	w.Want(w.Read("out"), []string{`{"n":1}`})
}

func TestEqualWindowsBoundAJoin(t *testing.T) {
	w := world(t)
	w.Publish("a", at(1, "x", 1), at(61, "x", 3), at(999, "x", 0))
	w.Publish("b", at(70, "x", 5), at(999, "x", 0))
	w.Once(loads + `select window, sum(n) as n from a group by window(ts, '1 minute') as x; select window, sum(n) as n from b group by window(ts, '1 minute') as y;
		select x.n, y.n as m from x join y on x.window = y.window as out;` + save)
	w.Want(w.Read("out"), []string{`{"n":3,"m":5}`})
}

func TestEditsThatWouldChangeResultsSilently(t *testing.T) {
	w := world(t)
	sums := func(name, key string) string {
		return loads + fmt.Sprintf("select sum(n) as n from a where k = '%s' group by window(ts, '1 day') as %s; save append %[2]s as jetstream.`out`;", key, name)
	}
	w.Publish("a", at(1, "eu", 100))
	w.Once(sums("eu", "eu"))
	w.Fails("set timeZone = 'Asia/Tokyo';"+sums("eu", "eu"), "zone: UTC", "zone: Asia/Tokyo")
	w.Publish("a", at(86_400, "eu", 10))
	w.Once(sums("europe", "eu"))
	w.Publish("a", at(86_401, "us", 1), at(2*86_400, "", 0))
	w.Once(sums("us", "us"))
	w.Want(w.Read("out"), []string{`{"n":100}`, `{"n":1}`})
}

func TestEventTimeDeclaredLater(t *testing.T) {
	w := world(t)
	const window = "register WaterMarkInPlace.`t` as _ where eventTimeCol='ts' and delayThreshold='0'; select sum(n) as n from t group by window(ts, '1 minute') as out;"
	w.Publish("a", at(1, "", 1), at(9000, "", 2))
	w.Publish("b", at(2, "", 4), at(122, "", 8))
	w.Once("set parallelism = 2; load jetstream.`a,b`" + schema + " as t;" + window + save)
	w.Want(w.Read("out"), []string{`{"n":5}`})
	w.Want(w.Once("load jetstream.`a`"+timed+" as t;"+window), []string{`{"n":1}`})
}

func TestARowIsLateOnlyIfItsSessionHasGoneOut(t *testing.T) {
	w := world(t)
	script := loads + "select k, sum(n) as n from a group by session_window(ts, '30 seconds'), k as out;" + save
	w.Publish("a", at(0, "short", 1), at(0, "long", 1), at(20, "long", 1), at(40, "long", 1))
	w.Once(script)
	w.Publish("a", at(25, "short", 100), at(5, "long", 1), at(25, "new", 1), at(999, "", 0))
	w.Once(script)
	w.Want(w.Read("out"), []string{`{"k":"short","n":1}`, `{"k":"new","n":1}`, `{"k":"long","n":4}`})
	if rejects := w.Rejects(); len(rejects) != 1 || !strings.Contains(rejects[0], "its session had closed") {
		t.Fatal(rejects)
	}
}
