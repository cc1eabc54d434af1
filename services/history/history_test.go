package history_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const (
	timed = ` where schema="k string, n decimal(38, 0), ts timestamp" and epochUnit="s" and eventTime="ts"`
	loads = "load jetstream.`in.a`" + timed + " as a; load jetstream.`in.b`" + timed + " as b;\n"
	save  = " as out; save append out as jetstream.`out`;"
	byKey = " over (partition by k order by ts"
)

func at(second int, key string, n any) string {
	return fmt.Sprintf(`{"k":%q,"n":%v,"ts":%d}`, key, n, second)
}

func world(t *testing.T) *flowtest.World {
	t.Parallel()
	w := flowtest.New(t)
	w.Publish("in.*")
	return w
}

func wantRejects(t *testing.T, w *flowtest.World, phrases ...string) {
	t.Helper()
	rejects := w.Rejects()
	for _, phrase := range phrases {
		if len(rejects) != len(phrases) || !slices.ContainsFunc(rejects, func(reject string) bool { return strings.Contains(reject, phrase) }) {
			t.Fatalf("the rejects are %v, and should have %q", rejects, phrases)
		}
	}
}

func TestARowWithoutAPlaceIsRejectedAndInNoFrame(t *testing.T) {
	w := world(t)
	w.Publish("in.a", at(5, "x", 1), `{"k":"x","n":2}`, at(4, "x", 3), at(9_000_000_000, "x", 4), at(5, "x", 5))
	w.Once(loads + "select n, lag(n)" + byKey + ") as before from a" + save)
	w.Want(w.Read("out"), []string{`{"n":1,"before":null}`, `{"n":5,"before":1}`})
	wantRejects(t, w, "no time in ts", `"reason":"late"`, `"reason":"future"`)
}

func TestARowWhoseFrameFailsIsRejectedAlone(t *testing.T) {
	huge := strings.Repeat("9", 37)
	for _, call := range []string{"sum(n)", "sum(distinct n)"} { // the second is left to DuckDB
		t.Run(call, func(t *testing.T) {
			w := world(t)
			w.Publish("in.a", at(1, "x", -1), at(2, "x", huge+"1"), at(3, "x", huge+"2"), at(4, "x", -1), at(5, "x", 2))
			w.Once(loads + "select unix_seconds(ts) as s from a qualify " + call + byKey + " rows 1 preceding) is not null" + save)
			w.Want(w.Read("out"), []string{`{"s":1}`, `{"s":2}`, `{"s":4}`, `{"s":5}`})
			wantRejects(t, w, `"sequence":3`)
		})
	}
}

func TestARowOfAStreamThatMeetsItselfIsRejectedOnce(t *testing.T) {
	for name, sql := range map[string]string{
		"as of":  "select a.n from a asof join a b on a.k = b.k and a.ts > b.ts",
		"exists": "select n from a where n > 0 and exists (select 1 from a b where a.k = b.k and b.ts between a.ts - interval 1 minute and a.ts - interval 1 second)",
	} {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			w.Publish("in.a", at(5, "x", 1), at(4, "x", 2), at(6, "x", 3), at(7, "y", 0))
			w.Once(loads + sql + save)
			w.Want(w.Read("out"), []string{`{"n":3}`})
			wantRejects(t, w, `"sequence":2`)
		})
	}
}

func TestAFailingConditionRejectsOneRow(t *testing.T) {
	const on = " b on a.k = b.k and cast(a.n as bigint) * cast(b.n as bigint) > 0 and b.ts between a.ts and a.ts + interval 1 minute"
	for kind, want := range map[string]string{"semi": `{"n":1}`, "anti": `{"n":-1}`} {
		t.Run(kind, func(t *testing.T) {
			w := world(t)
			w.Publish("in.a", at(1, "x", 1), at(2, "x", 1<<40), at(3, "x", -1), at(999, "z", 0))
			w.Publish("in.b", at(9, "x", 1<<40), at(999, "y", 0))
			w.Once("set schedule = 'serial';" + loads + "select n from a " + kind + " join" + on + save)
			// Of a pair, the one that came last is to blame, and in a semi join the other may then lack its match.
			if rows := w.Read("out"); len(w.Rejects()) != 1 || !slices.Equal(rows, []string{want}) && (kind == "anti" || len(rows) > 0) {
				t.Fatal(rows, w.Rejects())
			}
		})
	}
}

var waitingSelects = map[string][2]string{
	"range":     {"select sum(n)" + byKey + ") as n from (select * from a union all select * from b)", `{"n":1}`},
	"as of":     {"select a.n from a asof left join b on a.k = b.k and a.ts >= b.ts", `{"n":1}`},
	"anti join": {"select n from a anti join b on a.k = b.k and b.ts between a.ts and a.ts + interval 1 second", `{"n":1}`},
	"full join": {"select a.n from a full join b on a.k = b.k and b.ts between a.ts and a.ts + interval 1 second", `{"n":1}`},
}

func TestStatusNamesTheSourceThatARowWaitsFor(t *testing.T) {
	for name, c := range waitingSelects {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			w.Publish("in.a", at(10, "x", 1))
			w.Start("set parallelism = 2;" + loads + c[0] + save).Ready()
			waitsFor := func(what string) {
				w.Eventually("a partition to wait for "+what, func() bool {
					return slices.ContainsFunc(w.Status().Services, func(s monitor.ServiceStatus) bool { return strings.Contains(s.Name, "part") && s.WaitsFor == what })
				})
			}
			waitsFor("a first event from in.b")
			w.Publish("in.b", at(100, "y", 0))
			waitsFor("events from in.a that move event time past 1970-01-01T00:00:10Z")
		})
	}
}

func TestIdleLetsRowsGoThatNoEventWould(t *testing.T) {
	for name, c := range waitingSelects {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			w.Publish("in.a", at(10, "x", 1))
			w.Start(strings.ReplaceAll(loads, timed, timed+` and idle="200ms"`) + c[0] + save)
			w.Want(w.Await("out", 1), c[1:])
		})
	}
}

func TestAnEditKeepsTheHistoryWhileItsFunctionsAndColumnsStay(t *testing.T) {
	w := world(t)
	const before, total = "lag(n)" + byKey + ")", "sum(n)" + byKey + " rows 2 preceding)"
	w.Publish("in.a", at(1, "x", 1))
	w.Once(loads + "select k, n, " + before + " as before, " + total + " as total from a" + save)
	w.Publish("in.a", at(2, "x", 2))
	w.Once(loads + "select " + total + " as total, n - " + before + " as jump, k from a qualify jump > 0" + save)
	w.Want(w.Read("out")[1:], []string{`{"total":3,"jump":1,"k":"x"}`})
	w.Publish("in.a", at(3, "x", 0), at(4, "x", 4))
	w.Once(loads + "select k, n, " + before + " as before, " + total + " as total from a where n > 0" + save)
	w.Want(w.Read("out")[2:], []string{`{"k":"x","n":4,"before":2,"total":7}`})
	w.Fails(loads+"select k, n, "+before+" as before, "+strings.Replace(total, "2", "3", 1)+" as total from a"+save, "does not fit the edited script", "3 PRECEDING")
}

func TestAnAsOfJoinCannotGoByAnotherKey(t *testing.T) {
	w := world(t)
	const sql = "select a.n from a asof join b on lower(a.k) = lower(b.k) and a.ts >= b.ts"
	w.Once(loads + sql + save)
	w.Fails(loads+strings.ReplaceAll(sql, "lower", "upper")+save, "does not fit the edited script")
}

func TestParallelismKeepsTiesInTheirOrderOfArrival(t *testing.T) {
	const numbered = "select n, row_number() over (partition by ts order by ts) as place from "
	for name, sql := range map[string]string{
		"subjects":  "load jetstream.`in.a,in.b`" + timed + " as t;" + numbered + "t where n < 8",
		"anti join": loads + numbered + "a anti join b on a.k = b.k and b.ts between a.ts + interval 1 second and a.ts + interval 2 seconds",
	} {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			var want []string
			for n := range 8 {
				subject := "in.a"
				if name == "subjects" && n%2 == 1 {
					subject = "in.b"
				}
				w.Publish(subject, at(1, fmt.Sprint("k", n), n))
				want = append(want, fmt.Sprintf(`{"n":%d,"place":%d}`, n, n+1))
			}
			w.Publish("in.a", at(99, "z", 9))
			w.Publish("in.b", at(99, "z", 9))
			w.Once("set parallelism = 3;" + sql + save)
			w.Want(w.Read("out"), want)
		})
	}
}

// New York's clocks went back at 02:00 on that day.
func TestLocalTimes(t *testing.T) {
	const load = "set timeZone = 'America/New_York'; load jetstream.`in.a` where schema='n int, ts timestamp_ntz' and eventTime='ts' as a;"
	for name, c := range map[string][]string{
		"windows grouped again": {"select sum(n) as n from (select window, n from a group by window(ts, '30 minutes'), n) group by window", `{"n":1}`, `{"n":2}`, `{"n":3}`},
		"a window after a range that looks ahead": {"select sum(n) as n from (select ts, max(n) over (order by ts range between current row and interval 5 seconds following) as n from a) " +
			"group by window(ts, '10 seconds')", `{"n":1}`, `{"n":2}`, `{"n":3}`},
		"a bound": {"select n from a anti join a b on b.ts > a.ts and b.ts <= a.ts + interval 2 minutes", `{"n":1}`, `{"n":2}`, `{"n":3}`},
	} {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			for n, time := range []string{"02T00:40", "02T01:10", "03T09:29", "03T09:32"} {
				w.Publish("in.a", fmt.Sprintf(`{"n":%d,"ts":"2025-11-%s:00"}`, n+1, time))
			}
			w.Once(load + c[0] + save)
			w.Want(w.Read("out"), c[1:])
		})
	}
}

func TestTheEventTimeMayBeAField(t *testing.T) {
	const load = "load jetstream.`in.a` where schema='k string, n int, m struct<at:struct<ts:timestamp>>' and epochUnit='s' and eventTime='M.at.ts' as a;"
	for name, c := range map[string][2]string{
		"lag":         {"select lag(n) over (order by m.at.ts) as n from a qualify n = 2", `{"n":1}`},
		"passed on":   {"select m.at as inner, n from a as u; select sum(n) as n from u group by window(inner.ts, '1 minute')", `{"n":3}`},
		"marks":       {"run a as AddWaterMark.`` where window='1 minute' as u; select sum(n) as n from u", `{"n":3}`},
		"deduplicate": {"run a as Deduplicate.`` where by='k' and within='1 day' as u; select sum(n) as n from u group by window(m.at.ts, '1 minute')", `{"n":1}`},
		"after a join": {"select a.m, b.n from a join a b on a.k = b.k and b.m.at.ts between a.m.at.ts + interval 1 second and a.m.at.ts + interval 2 seconds as u;" +
			"select sum(n) as n from u group by window(m.at.ts, '1 minute')", `{"n":2}`},
	} {
		t.Run(name, func(t *testing.T) {
			w := world(t)
			w.Publish("in.a", `{"k":"x","n":1,"m":{"at":{"ts":1}}}`, `{"k":"x","n":2,"m":{"at":{"ts":2}}}`, `{"k":"x","n":9,"m":{"at":{"ts":999}}}`)
			w.Once(load + c[0] + save)
			w.Want(w.Read("out"), c[1:])
		})
	}
}

// The 29th of March has 23 hours in Berlin.
func TestDaysAreGroupedAgainAsSoonAsTheyEnd(t *testing.T) {
	w := world(t)
	const midnight = 1774738800
	w.Publish("in.a", at(midnight-1, "x", 1), at(midnight, "x", 2), at(midnight+1, "y", 3), at(midnight+23*3600, "z", 0))
	w.Once("set timeZone = 'Europe/Berlin';" + loads + "select window.start as day, k, sum(n) as n from a group by window(ts, '1 day'), k as days;" +
		"select day(day) as day, max(n) as most, sum(max(n)) over (order by day range interval 1 day preceding) as two from days group by days.day" + save)
	w.Want(w.Read("out"), []string{`{"day":28,"most":1,"two":1}`, `{"day":29,"most":3,"two":4}`})
}

func TestWhatEventTimeCannotFinishSaysWhy(t *testing.T) {
	w := world(t)
	for sql, phrase := range map[string]string{
		"select lag(n) over (order by ts desc) from a":                                                          "Its lag would be final if it were ordered by an eventTime column alone",
		"select lag(n) over (order by ts, n) from a":                                                            "Its lag would be final",
		"select sum(n) over (order by ts rows between 1 preceding and unbounded following) from a":              "Its sum has no plain rows or range frame",
		"select rank() over (order by session_window) from a group by session_window(ts, '5 seconds'), k":       "Its rank would be final",
		"select ntile(2) over (order by ts) from a":                                                             "Its ntile has no",
		"select lag(m) over (order by ts) from (select ts, lead(n) over (order by ts) m from a)":                "After lead",
		"select a.n from a asof join b on a.ts <= b.ts":                                                         "left.ts >= right.ts",
		"select n from a where not exists (select 1 from b where b.ts > a.ts)":                                  "bounded those both ways",
		"select ts, lead(n) over (order by ts) m from a as u; run u as AddWaterMark.`` where window='1 minute'": "Work out lead",
		"load jetstream.`in.a` where schema='m struct<ts:int>' and eventTime='m.ts'":                            `schema="m struct<ts:timestamp>, …"`,
		"load jetstream.`in.a` where schema='m struct<ts:int>' and eventTime='m.tz'":                            `no column "tz"`,
		"load jetstream.`in.a` where schema='m string' and eventTime='m.ts'":                                    "only a struct has fields",
	} {
		w.Fails(loads+sql+save, phrase)
	}
}
