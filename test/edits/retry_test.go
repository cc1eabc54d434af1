package edits_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/operator"
)

// picky rejects a fraction as it loads it, and a 3 in one of two tables. mended takes both.
var (
	picky = script(`load jetstream.'in' where schema="n int" as t;
select if(n = 3, raise_error('no threes'), n) as n from t as checked;
select 'all' as k, sum(n) as n from checked as total;
save append t as jetstream.'out.all'; save append checked as jetstream.'out.checked'; save append total as kv.'out' where keyCol="k";`)
	mended = strings.NewReplacer("n int", "n double", "n = 3", "n = -3").Replace(picky)
)

func (w *world) wantRetried(reason operator.Reason, want string) {
	w.t.Helper()
	w.Want([]string{fmt.Sprint(w.Retry(reason))}, []string{want})
}

func TestARejectIsTriedOnceAndOnlyWhereItIsLacking(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", `{"n":1}`, `{"n":2.5}`, `{"n":3}`, `{"n":"x"}`)
	w.Once(picky)
	w.Once(mended)
	w.wantRetried(operator.FailedSQL, "[{checked error 1 }]")
	w.Once(mended)
	w.Want(w.Read("out.checked"), []string{`{"n":1}`, `{"n":3.0}`})

	w.wantRetried("", "[{t type 2 }]")
	w.wantRetried("", "[]")
	w.Once("set parallelism = 2;" + mended)
	w.Want(w.Read("out.all"), []string{`{"n":1}`, `{"n":3}`, `{"n":2.5}`})
	w.Want(w.Read("out.checked"), []string{`{"n":1}`, `{"n":3.0}`, `{"n":2.5}`})
	w.Want(w.bucket("out"), []string{`all {"k":"all","n":6.5}`})
	w.Want(sorted(w.rejects()), []string{"checked error", "t type", "t type", "t type"})
	w.wantRetried("", "[{t type 1 }]")
}

func TestARetryAfterARebuildGoesOnlyToTheSinksThatLackTheRow(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", `{"n":1}`, `{"n":2.5}`, `{"n":3}`)
	w.Once(picky)
	added := mended + script(`save append t as jetstream.'out.added';`)
	w.Once(added, rebuild)
	w.Want(w.bucket("out"), []string{`all {"k":"all","n":6.5}`})
	w.Once(added, rebuild)
	w.Retry("")
	w.Once(added)
	w.Want(w.Read("out.all"), []string{`{"n":1}`, `{"n":3}`, `{"n":2.5}`})
	w.Want(sorted(w.Read("out.checked")), []string{`{"n":1}`, `{"n":2.5}`, `{"n":3.0}`})
	w.Want(w.Read("out.added"), []string{`{"n":1.0}`, `{"n":2.5}`, `{"n":3.0}`})
	w.Want(w.bucket("out"), []string{`all {"k":"all","n":6.5}`})
}

func TestRejectsFromBeforeAResetAreNotTried(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", `{"n":2.5}`)
	w.Once(picky)
	w.Check(flowstore.Reset(t.Context(), w.Conn, "flow"))
	w.Publish("in", `{"n":"x"}`)
	w.Once(mended)
	w.wantRetried("", "[{t type 1 }]")
	w.Once(mended)
	w.Want(w.Read("out.all"), []string{`{"n":2.5}`})
}

func TestLateRowsTakeARebuild(t *testing.T) {
	w := newWorld(t)
	version := func(delay string) string {
		return script(`load jetstream.'in' where schema="n int, ts timestamp" and epochUnit="s" and eventTime="ts" and delay="` + delay + `" as t;
			select unix_seconds(window.start) as start, sum(n) as n from t group by window(ts, "10 seconds") as sums; save append sums as kv.'out' where keyCol="start";`)
	}
	w.Publish("in", `{"n":1,"ts":1}`, `{"n":2,"ts":25}`)
	w.Once(version("1 second"))
	w.Publish("in", `{"n":4,"ts":2}`, `{"n":8,"ts":100}`)
	w.Once(version("1 second"))
	w.wantRetried("", "[{sums late 1 late rows take a rebuild}]")
	w.Once(version("1 minute"), rebuild)
	w.Want(w.bucket("out"), []string{`0 {"start":0,"n":5}`, `20 {"start":20,"n":2}`})
}

func TestARowThatARebuildHasMendedIsNotCountedAgain(t *testing.T) {
	w := newWorld(t)
	version := func(bad string) string { return strings.Replace(picky, "n = 3", "n in ("+bad+")", 1) }
	w.Publish("in", `[{"n":1},{"n":3},{"n":4}]`, `{"n":8}`)
	w.Once(version("3, 4"))
	w.Once(version("4, 8"), rebuild)
	w.Once(version("0"))
	w.wantRetried("", "[{checked error 2 } {checked error 1 the last rebuild rejected these, so the tables with state lack them until another}]")
	w.Once(version("0"))
	w.Want(sorted(w.Read("out.checked")), []string{`{"n":1}`, `{"n":3}`, `{"n":4}`, `{"n":8}`})
	w.Want(w.bucket("out"), []string{`all {"k":"all","n":8}`})
}

func TestARejectOfTwoTablesComesOnceWhenOneReadsTheOther(t *testing.T) {
	w := newWorld(t)
	const check = "select if(n = 3, raise_error('no threes'), n) as n from "
	saves := script(`save append a as jetstream.'out.a'; save append b as jetstream.'out.b';`)
	w.Publish("in", `{"n":3}`, `{"n":"x"}`)
	w.Once(script(`load jetstream.'in' where schema="n int" as t;`) + check + "t as a;" + check + "t as b;" + saves)
	hoisted := script(`load jetstream.'in' where schema="n int" as renamed; select n from renamed as a; select n from a as b;`) + saves
	w.Once(hoisted)
	w.Retry("")
	w.Once(hoisted)
	w.Want(append(w.Read("out.a"), w.Read("out.b")...), []string{`{"n":3}`, `{"n":3}`})
	w.Want(w.rejects()[3:], []string{"renamed type"})
}

func TestARetriedChangeYieldsToLaterOnesOfItsKey(t *testing.T) {
	w := newWorld(t)
	version := func(kind string) string {
		return script(`load jetstream.'in' where schema="id int, v ` + kind + `" and keyCol="id" as t; save append t as kv.'out' where keyCol="id";`)
	}
	w.Publish("in", `{"id":3,"v":1}`, `{"id":1,"v":5000000000}`, `{"id":1,"v":7}`, `{"id":2,"v":6000000000}`, `{"id":2,"_op":"delete"}`, `{"id":3,"v":7000000000}`, `bad`)
	w.Once(version("int"))
	w.wantRetried(operator.WrongType, "[{t type 3 }]")
	w.Once(version("bigint"))
	w.Want(w.bucket("out"), []string{`1 {"id":1,"v":7}`, `3 {"id":3,"v":7000000000}`})
	w.Want(w.rejects(), []string{"t type", "t type", "t type", "t decode"})

	w.Check(w.stream("in").Purge(t.Context()))
	w.Retry("")
	w.Once(version("bigint"))
	if rejects := w.Rejects(); len(rejects) != 5 || !strings.Contains(rejects[4], "a later message may have replaced") {
		t.Fatal(rejects)
	}
}

func TestARetryRepeatsNoChangeThatAnotherStreamHasReplaced(t *testing.T) {
	w := newWorld(t)
	version := func(kind string) string {
		return script(`load jetstream.'a,b' where schema="id int, v ` + kind + `" and keyCol="id" as t; save append t as kv.'out' where keyCol="id";`)
	}
	w.Publish("b")
	w.Publish("a", `{"id":1,"v":5000000000}`, `{"id":2,"v":1}`)
	w.Once(version("int"))
	w.Publish("b", `{"id":2,"v":7}`)
	w.Once(version("bigint"))
	w.Retry("")
	w.Once(version("bigint"))
	w.Want(w.bucket("out"), []string{`2 {"id":2,"v":7}`})
	w.Want(w.rejects(), []string{"t type", "t type"})
}

func TestARetryFollowsASaveThatHasChangedPlaces(t *testing.T) {
	w := newWorld(t)
	load, picky, other := script(`load jetstream.'in' where schema="n int, s string" as raw; select n, s from raw as t;`),
		script(`save append t as jetstream.'routed.*' where subjectCol="s";`), script(`save append t as jetstream.'out';`)
	w.Publish("in", `{"n":1,"s":"x"}`)
	w.Once(load + picky + other)
	mended := strings.Replace(load, "n, s from", "n, 'routed.' || s as s from", 1) + other + picky
	w.Once(mended)
	w.Retry("")
	w.Once(mended)
	w.Want(append(w.Read("out"), w.Read("routed.x")...), []string{`{"n":1,"s":"x"}`, `{"n":1,"s":"routed.x"}`})
}

func TestARetryAfterEmitFromGoesByTheTimeOfTheMessage(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", `{"n":1.5}`)
	then := time.Now()
	w.Publish("in", `{"n":2.5}`)
	w.Once(picky)
	w.Once(mended, flowtest.Rebuild(flowstore.RebuildOptions{EmitFrom: then}))
	w.Retry("")
	w.Once(mended)
	w.Want(w.Read("out.all"), []string{`{"n":2.5}`, `{"n":1.5}`})
}

func TestARejectThatFailsAgainStopsNoStrictFlow(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", `{"n":"x"}`, `{"n":1}`)
	w.Once(copyAll)
	w.Retry("")
	w.Publish("in", `{"n":2}`)
	w.Once(strings.Replace(copyAll, " as t;", ` and onError="fail" as t;`, 1))
	w.Want(append(w.Read("out"), w.rejects()...), []string{`{"n":1}`, `{"n":2}`, "t type", "t type"})
}
