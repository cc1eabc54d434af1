package edits_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// wrong counts a key apart from its capital, into each kind of sink. right does not, and has an aggregate more.
var (
	wrong = load + script(`select id, k, n, ts from t as clean;
select k, sum(n) as n from clean group by k as sums;
select unix_seconds(window.start) as start, sum(n) as n from clean group by window(ts, "10 seconds") as windows;
select unix_seconds(window.start) || '_' || k as name, sum(n) as n from clean group by window(ts, "10 seconds"), k as cells;
select id from clean as ids;
save append sums as kv.'out_sums' where keyCol="k";
save append sums as jetstream.'out.changes' where mode="changes";
save append cells as kv.'out_cells' where keyCol="name";
save append windows as jetstream.'out.windows';
save append ids as jetstream.'out.ids';`)
	right = strings.NewReplacer("id, k, n, ts from", "id, lower(k) as k, n, ts from", "select k, sum(n) as n", "select k, sum(n) as n, count(*) as size").Replace(wrong)
)

func (w *world) wantRight() {
	w.t.Helper()
	w.fresh(right)
	w.wantAsFresh(w.bucket, "out_sums")
	w.wantAsFresh(w.bucket, "out_cells")
	w.wantAsFresh(w.table, "out.changes")
	w.wantAsFresh(w.Read, "out.windows")
	w.wantAsFresh(w.Read, "out.ids")
}

func TestARebuildMendsKeyedSinksAndRepeatsNothing(t *testing.T) {
	w := newWorld(t)
	w.feed(45)
	w.Once(wrong)
	w.Fails(right, "--rebuild")
	w.feed(20)
	added := script(`save append ids as jetstream.'out.added';`)
	w.Once("set parallelism = 2;"+right+added, rebuild)
	w.feed(20)
	w.Once(right + added)
	w.wantRight()
	w.Want(w.Read("out.added"), w.Read("out.ids"))
	w.wantOnlyTheFlowsLogs()

	changes := len(w.Read("out.changes"))
	w.Once(right+added, rebuild)
	if more := w.Read("out.changes")[changes:]; len(more) > 0 {
		t.Errorf("a rebuild that changes nothing has sent %q", more)
	}
}

var copyAll = script(`load jetstream.'in' where schema="n int" as t; save append t as jetstream.'out';`)

func (w *world) stream(subject string) jetstream.Stream {
	w.t.Helper()
	name, err := w.Conn.JetStream().StreamNameBySubject(w.t.Context(), subject)
	w.Check(err)
	stream, err := w.Conn.JetStream().Stream(w.t.Context(), name)
	w.Check(err)
	return stream
}

func TestEmitFromSendsTheRowsSinceThenAgain(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", flowtest.Numbered(1, 3)...)
	then := time.Now()
	w.Publish("in", flowtest.Numbered(4, 6)...)
	w.Once(copyAll)
	w.Publish("in", flowtest.Numbered(7, 8)...)
	w.Once(copyAll, flowtest.Rebuild(flowstore.RebuildOptions{EmitFrom: then}))
	w.Want(w.Read("out"), slices.Concat(flowtest.Numbered(1, 6), flowtest.Numbered(4, 8)))
}

func TestARebuildNeedsAllOfHistoryUnlessPartial(t *testing.T) {
	w := newWorld(t)
	sum := script(`load jetstream.'in' where schema="n int" as t; select 'all' as k, sum(n) as n from t as total; save append total as kv.'out' where keyCol="k";`)
	w.Publish("in", flowtest.Numbered(1, 4)...)
	w.Once(sum)
	w.Check(w.stream("in").Purge(t.Context(), jetstream.WithPurgeSequence(3)))
	_, err := w.Try(sum, rebuild)
	w.WantError(err, "at most 2 of the 4 messages", "--partial")
	w.Publish("in", `{"n":5}`)
	w.Once(sum)
	w.Want(w.bucket("out"), []string{`all {"k":"all","n":15}`})
	w.Once(sum, flowtest.Rebuild(flowstore.RebuildOptions{Partial: true}))
	w.Want(w.bucket("out"), []string{`all {"k":"all","n":12}`})
	w.wantOnlyTheFlowsLogs()
}

func TestASubjectThatARebuildHasDroppedComesBackOnlyByAnother(t *testing.T) {
	w := newWorld(t)
	version := func(subjects string) string {
		return script(`load jetstream.'` + subjects + `' where schema="n int" as t; select 'all' as k, sum(n) as n from t as total;
			save append total as kv.'out' where keyCol="k"; save append t as jetstream.'out';`)
	}
	w.Publish("a", `{"n":1}`)
	w.Once(version("a"))
	w.Publish("b", `{"n":2}`)
	w.Once(version("a,b"))
	w.Once(version("a"), rebuild)
	w.wantTotal("1", "1", "2")
	w.Publish("b", `{"n":4}`)
	w.Fails(version("a,b"), "messages of b", "--rebuild")
	w.Once(version("a,b"), rebuild)
	w.wantTotal("7", "1", "2", "4")
}

func TestKeysThatSpellTimesKeepTheirZone(t *testing.T) {
	w := newWorld(t)
	text := load + script(`save append t as kv.'out' where keyCol="ts";`)
	w.Once(text)
	w.Fails(`set timeZone = "Asia/Tokyo";`+text, "another bucket")
	_, err := w.Try(`set timeZone = "Asia/Tokyo";`+text, rebuild)
	w.WantError(err, "another bucket")
}

func TestARebuildThatFailsLeavesTheFlowRunning(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", flowtest.Numbered(1, 3)...)
	w.Submit(copyAll)
	w.Work(placement.Offer{})
	w.Await("out", 3)
	_, err := w.SubmitRebuild(script(`load jetstream.'in' where schema="n int" and onError="fail" as t;
		select if(n = 2, raise_error('not this row'), n) as n from t as checked; save append checked as jetstream.'out';`), flowstore.RebuildOptions{})
	w.Check(err)
	w.WantError(flowstore.Await(t.Context(), w.Conn, "flow"), "the rebuild has failed", "not this row")
	w.Publish("in", `{"n":4}`)
	w.Want(w.Await("out", 4), flowtest.Numbered(1, 4))
	w.Eventually("its logs to go", func() bool {
		logs, _ := w.Conn.ServiceLogs(t.Context(), "flow")
		return len(logs) == len(w.Status().Services)
	})
}

func TestAStoppedFlowWaitsForItsRebuildWhichTheOldScriptWithdraws(t *testing.T) {
	w := newWorld(t)
	w.feed(30)
	w.Once(wrong)
	w.feed(10)
	// Only the rebuilt script has the service more, so its shadow cannot get on while that crashes.
	more := right + script(`run t as Deduplicate.'' where by="id" as more; save append more as jetstream.'out.more';`)
	var isHeld atomic.Bool
	isHeld.Store(true)
	w.Work(placement.Offer{}, flowtest.Crash(func(p flowtest.Point) bool { return p.Service == "more" && isHeld.Load() }))
	begin := func() {
		change, err := w.SubmitRebuild(more, flowstore.RebuildOptions{})
		w.Check(err)
		w.Want([]string{fmt.Sprint(change.Rebuild, change.Continues, change.Corrected, change.Continued, change.Replayed)}, []string{"true false [save_sums save_cells] [save_windows save_ids] [save_more]"})
		w.Eventually("the status to say why", func() bool {
			status := w.Status().Rebuild
			return status.Read >= 30 && strings.Contains(status.WaitsFor, "crashed on purpose")
		})
	}
	begin()
	if change := w.Submit(more); !change.Continues || len(w.Read("out.ids")) != 30 {
		t.Fatalf("%+v, and %d rows", change, len(w.Read("out.ids")))
	}
	if change := w.Submit(wrong); !change.Withdraws || w.Status().Rebuild != nil {
		t.Fatalf("%+v", change)
	}
	w.Await("out.ids", 40)
	w.wantOnlyTheFlowsLogs()

	begin()
	w.feed(10)
	w.Await("out.ids", 50) // the old plan goes on meanwhile
	isHeld.Store(false)
	w.Check(flowstore.Await(t.Context(), w.Conn, "flow"))
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	w.wantRight()
}

func TestARebuildSaysWhereItCannotTellWhatWasSent(t *testing.T) {
	w := newWorld(t)
	uncertain := func() []string {
		change, err := w.Editor().Preview(t.Context(), w.Plan(right), &flowstore.RebuildOptions{})
		w.Check(err)
		return change.Uncertain
	}
	w.Once(wrong)
	w.Want(uncertain(), nil)
	w.Once(strings.Replace(wrong, "from t as clean", "from t where n > 1 as clean", 1))
	w.Want(uncertain(), []string{"save_cells"})

	joined := func(bound string) string {
		return load + script(`select a.id, b.id as next from t a left join t b on b.ts between a.ts and a.ts + interval `+bound+` seconds as pairs;
			save append pairs as jetstream.'out.pairs';`)
	}
	w.Once(joined("5"))
	for bound, want := range map[string][]string{"5": nil, "60": {"save_pairs"}} {
		change, err := w.SubmitRebuild(joined(bound), flowstore.RebuildOptions{})
		w.Check(err)
		w.Want(change.Seams, want)
	}
}

func TestWindowsGoOnFromTheLastThatWasSent(t *testing.T) {
	version := func(size, from string) string {
		return load + script(`load jetstream.'quiet' where schema="n int, ts timestamp" and epochUnit="s" and eventTime="ts" as quiet;
			select unix_seconds(window.start) as start, sum(n) as n from `+from+` group by window(ts, "`+size+` seconds") as sums; save append sums as jetstream.'out';`)
	}
	for name, c := range map[string]struct {
		after string
		want  []string
	}{
		"smaller":            {version("10", "t"), []string{`{"start":20,"n":2}`, `{"start":30,"n":4}`}},
		"larger":             {version("30", "t"), []string{`{"start":0,"n":3}`, `{"start":30,"n":4}`}},
		"with a slow source": {version("20", "(select n, ts from t union all select n, ts from quiet)"), []string{`{"start":20,"n":6}`}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Publish("quiet")
			w.Publish("in", `{"n":1,"ts":1}`, `{"n":2,"ts":21}`, `{"n":4,"ts":38}`)
			w.Once(version("20", "t"))
			w.Once(c.after, rebuild)
			w.Publish("in", `{"ts":999}`)
			w.Publish("quiet", `{"ts":999}`)
			w.Once(c.after)
			w.Want(w.Read("out"), append([]string{`{"start":0,"n":1}`}, c.want...))
		})
	}
}

func TestARebuildRepeatsNoWindowOfATableWithTwoSizes(t *testing.T) {
	w := newWorld(t)
	text := load + script(`select window.end as e, sum(n) as n from t group by window(ts, "10 seconds")
		union all select window.end, -sum(n) from t group by window(ts, "60 seconds") as both_sizes; save append both_sizes as jetstream.'out';`)
	w.feed(60)
	w.Once(text)
	w.feed(30)
	w.Once(text, rebuild)
	w.fresh(text)
	w.wantAsFresh(w.Read, "out")
}
