package window_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const loadLate = "load jetstream.`in` where schema='k string, n decimal(38, 0), ts timestamp' and epochUnit='s' and eventTime='ts' and allowedLateness='100 seconds' as t;"

func at(second int, key string, n any) string {
	return fmt.Sprintf(`{"k":%q,"n":%v,"ts":%d}`, key, n, second)
}

// round is some events, and what a run must then add to the subject out.
type round struct{ events, want []string }

func play(t *testing.T, script string, rounds ...round) *flowtest.World {
	t.Helper()
	t.Parallel()
	w, before := flowtest.New(t), 0
	for _, r := range rounds {
		w.Publish("in", r.events...)
		w.Once(script)
		out := w.Read("out")
		w.Want(out[before:], r.want)
		before = len(out)
	}
	return w
}

func wantRejects(t *testing.T, w *flowtest.World, phrases ...string) {
	t.Helper()
	rejects := w.Rejects()
	for i, phrase := range phrases {
		if len(rejects) != len(phrases) || !strings.Contains(rejects[i], phrase) {
			t.Fatalf("the rejects are %v, and should have %q", rejects, phrases)
		}
	}
}

func TestALateRowSendsOnlyWhatItChanges(t *testing.T) {
	w := play(t, loadLate+"select unix_seconds(window.start) as s, k, max(n) as n from t group by window(ts, '10 seconds'), k as most;"+
		"save append most as jetstream.`out` where mode='changes';",
		round{[]string{at(1, "a", 5), at(2, "b", 5), at(25, "a", 1)}, []string{`{"_op":"insert","s":0,"k":"a","n":5}`, `{"_op":"insert","s":0,"k":"b","n":5}`}},
		round{[]string{at(3, "a", 4), at(3, "b", 6), at(12, "c", 1), at(26, "a", 2)},
			[]string{`{"_op":"delete","s":0,"k":"b","n":5}`, `{"_op":"insert","s":0,"k":"b","n":6}`, `{"_op":"insert","s":10,"k":"c","n":1}`}},
		round{[]string{at(109, "z", 0), at(4, "a", 7), at(110, "z", 0), at(5, "a", 8)},
			[]string{`{"_op":"delete","s":0,"k":"a","n":5}`, `{"_op":"insert","s":0,"k":"a","n":7}`, `{"_op":"insert","s":20,"k":"a","n":2}`, `{"_op":"insert","s":100,"k":"z","n":0}`}},
	)
	wantRejects(t, w, "with its allowedLateness")
}

func TestALateRowMergesSessions(t *testing.T) {
	play(t, loadLate+"select unix_seconds(session_window.start) as s, sum(n) as n from t where k = 'a' group by session_window(ts, '10 seconds'), k as visits;"+
		"save append visits as jetstream.`out` where mode='changes';",
		round{[]string{at(0, "a", 1), at(20, "a", 2), at(35, "z", 0)}, []string{`{"_op":"insert","s":0,"n":1}`, `{"_op":"insert","s":20,"n":2}`}},
		round{[]string{at(10, "a", 4)}, []string{`{"_op":"delete","s":0,"n":1}`, `{"_op":"delete","s":20,"n":2}`, `{"_op":"insert","s":0,"n":7}`}},
		round{[]string{at(29, "a", 8)}, []string{`{"_op":"delete","s":0,"n":7}`}},
		round{[]string{at(50, "z", 0)}, []string{`{"_op":"insert","s":0,"n":15}`}},
	)
}

func TestAGroupThatFailsLosesItsRow(t *testing.T) {
	huge := strings.Repeat("9", 38)
	w := play(t, loadLate+"select k, sign(sum(n)) > 0 as up from t group by window(ts, '10 seconds'), k as sums; save append sums as jetstream.`out` where mode='changes';",
		round{[]string{at(1, "a", huge), at(1, "b", 1), at(10, "z", 0)}, []string{`{"_op":"insert","k":"a","up":true}`, `{"_op":"insert","k":"b","up":true}`}},
		round{[]string{at(2, "a", huge), at(2, "b", -2)}, []string{`{"_op":"delete","k":"a","up":true}`, `{"_op":"delete","k":"b","up":true}`, `{"_op":"insert","k":"b","up":false}`}},
	)
	wantRejects(t, w, "Overflow")
}

func TestDaysAreCorrectedByTheWallClock(t *testing.T) {
	const midnight = 15 * 3600 // in Tokyo
	w := play(t, "set timeZone = 'Asia/Tokyo';"+loadLate+"select window.end as day, sum(n) as n from t group by window(ts, '1 day') as days;"+
		"save append days as jetstream.`out` where mode='update';",
		round{[]string{at(midnight-1, "a", 1), at(midnight+99, "a", 0), at(midnight-2, "a", 2)}, []string{`{"day":"1970-01-02T00:00:00+09:00","n":3}`}},
		round{[]string{at(midnight-3, "a", 4), at(midnight+100, "a", 0), at(midnight-4, "a", 8)}, []string{`{"day":"1970-01-02T00:00:00+09:00","n":7}`}},
	)
	wantRejects(t, w, `"late"`)
}

func TestAWindowIsHeldUntilItIsFinal(t *testing.T) {
	for _, window := range []string{"window", "session_window"} {
		t.Run(window, func(t *testing.T) {
			t.Parallel()
			w := flowtest.New(t)
			w.Publish("in", at(0, "a", 1), at(0, "b", 1), at(20, "a", 1), at(50, "a", 1))
			w.Start(loadLate + "select k, sum(n) as n from t group by " + window + "(ts, '10 seconds'), k as sums; save append sums as jetstream.`out` where mode='changes';").Ready()
			holds := func(count int64) {
				w.Eventually(fmt.Sprint(count, " held rows"), func() bool {
					return slices.ContainsFunc(w.Status().Services, func(s monitor.ServiceStatus) bool { return s.HeldRows["sums"] == count })
				})
			}
			holds(3)
			w.Publish("in", at(0, "a", 1), at(111, "a", 1))
			holds(2)
		})
	}
}

func TestAKeyedSaveNeedsNoStateOfItsOwn(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Publish("in")
	var holds []string
	for _, node := range w.Plan(loadLate + "select window.start as s, k, count(*) as n from t group by window(ts, '1 minute'), k as c;" +
		"save append c as jetstream.`out` where mode='changes' and keyCol='s,k';").Nodes {
		if node.Cost.Holds != "" {
			holds = append(holds, node.Cost.Holds+node.Cost.FreedBy)
		}
	}
	w.Want(holds, []string{"each window until 1m40s after its end"})
}

func TestWhatCannotTakeCorrectionsIsRefused(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Publish("in")
	grouped := func(window, options string) string {
		return loadLate + "select " + window + ".start as s, count(*) as n from t group by " + window + "(ts, '1 minute') as c; save append c as jetstream.`out`" + options
	}
	w.Fails(grouped("window", ";"), `mode="update"`, "the load of t has allowedLateness")
	w.Fails(grouped("session_window", " where mode='update';"), "can lose a row")
	w.Fails("load jetstream.`in` where schema='n int' and allowedLateness='1 hour' as t;", "allowedLateness needs eventTime")

	w.Once(grouped("window", " where mode='update';"))
	w.Fails(strings.Replace(grouped("window", " where mode='update';"), " and allowedLateness='100 seconds'", "", 1), "--rebuild")
}
