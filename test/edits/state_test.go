package edits_test

import (
	"strings"
	"testing"
)

// stateful has each operator whose rows parallelism shares out.
var stateful = load + script(`
select window.start as start, k, sum(n) as n, max(n) as top from t group by window(ts, "10 seconds"), k as fixed;
select k, min(id) as first, median(n) as n from t group by session_window(ts, "6 seconds"), k as sessions;
select a.id, b.id as next from t a left join t b on a.k = b.k and b.ts between a.ts + interval 1 second and a.ts + interval 8 seconds as joined;
select k, sum(n) as n, count(distinct n) as kinds from t group by k as totals;
run t as Deduplicate.'' where by="k" and within="8 seconds" as once;
select id from once as firsts;
save append fixed as jetstream.'out.fixed';
save append sessions as jetstream.'out.sessions';
save append joined as jetstream.'out.joined';
save append totals as jetstream.'out.totals' where mode="update";
save append firsts as jetstream.'out.firsts';`)

func TestStateOutlastsEachKindOfEdit(t *testing.T) {
	w := newWorld(t)
	wider := strings.Replace(stateful, "id int, k string, n int", "id bigint, k string, n bigint, more string", 1)
	for _, text := range []string{stateful, "set parallelism = 3;" + stateful, "set parallelism = 2;" + wider, `set schedule = "serial";` + wider} {
		w.feed(35)
		w.Once(text)
	}
	w.fresh(`set schedule = "serial";` + wider)
	for _, subject := range []string{"out.fixed", "out.sessions", "out.joined", "out.firsts"} {
		w.wantAsFresh(w.Read, subject)
	}
	w.wantAsFresh(w.latest, "out.totals")
	w.wantOnlyTheFlowsLogs()
}

func TestASumGoesOnInAWiderType(t *testing.T) {
	for name, c := range map[string]struct{ from, to, row, want string }{
		"to double":      {"int", "double", "0.5", "3.5"},
		"to decimal":     {"int", "decimal(20,2)", "0.25", "3.25"},
		"to more digits": {"decimal(6,1)", "decimal(12,3)", "0.125", "3.125"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			version := func(kind string) string {
				return script(`load jetstream.'in' where schema="k string, ts timestamp, n ` + kind + `" and eventTime="ts" and epochUnit="s" as t;
					select k, sum(n) as n from t group by k as sums; save append sums as kv.'out' where keyCol="k";
					select sum(n) as n from t group by window(ts, "1 minute") as fixed; save append fixed as jetstream.'out.fixed';
					select sum(n) as n from t group by session_window(ts, "1 minute") as sessions; save append sessions as jetstream.'out.sessions';`)
			}
			w.Publish("in", `{"k":"a","ts":1,"n":1}`, `{"k":"a","ts":2,"n":2}`)
			w.Once(version(c.from))
			w.Publish("in", `{"k":"a","ts":3,"n":`+c.row+`}`, `{"k":"a","ts":999}`)
			w.Once(version(c.to))
			w.Want(w.bucket("out"), []string{`a {"k":"a","n":` + c.want + `}`})
			w.Want(append(w.Read("out.fixed"), w.Read("out.sessions")...), []string{`{"n":` + c.want + `}`, `{"n":` + c.want + `}`})
			w.Fails(version(c.from), "does not fit", "--rebuild")
		})
	}
}

func TestSubjectsComeAndGo(t *testing.T) {
	w := newWorld(t)
	version := func(subjects string) string {
		return script(`load jetstream.'` + subjects + `' where schema="n int" as t; select sum(n) as n, count(*) as size from t as total;
			save append total as jetstream.'out' where mode="update";`)
	}
	w.Once(version("in.*") + `set flowName = "maker";`) // it makes the one stream
	publish := func(n string) {
		w.Publish("in.a", `{"n":`+n+`}`)
		w.Publish("in.b", `{"n":`+n+`0}`)
	}
	for _, step := range [][3]string{{"1", "in.a", `{"n":1,"size":1}`}, {"2", "in.a,in.b", `{"n":33,"size":4}`}, {"3", "in.b", `{"n":63,"size":5}`}, {"4", "in.*", `{"n":110,"size":8}`}} {
		publish(step[0])
		w.Once(version(step[1]))
		sent := w.Read("out")
		w.Want(sent[len(sent)-1:], step[2:])
	}
}

func TestANewSinkGetsAllOfItsTable(t *testing.T) {
	w := newWorld(t)
	before := script(`load jetstream.'in' where schema="id int, k string, n int" as t;
		load jetstream.'in' where schema="k string, n int" and keyCol="k" as latest;
		select k, sum(n) as n from t group by k as sums;
		select n, count(*) as size from latest group by n as sizes;
		save append sums as jetstream.'out.sums' where mode="update"; save append sizes as jetstream.'out.sizes' where mode="changes";`)
	after := before + script(`select k, n * 2 as twice from sums where n > 20 as large; select max(n) as top from latest as top;
		save append sums as kv.'out_sums' where keyCol="k"; save append large as jetstream.'out.large' where mode="changes";
		save append sizes as kv.'out_sizes' where keyCol="n"; save append top as jetstream.'out.top' where mode="changes";`)
	w.feed(60)
	w.Once(before)
	w.feed(2)
	w.Once(after)
	w.fresh(after)
	w.wantAsFresh(w.bucket, "out_sums")
	w.wantAsFresh(w.bucket, "out_sizes")
	for _, subject := range []string{"out.sizes", "out.large", "out.top"} {
		w.wantAsFresh(w.table, subject)
	}
	for table, rows := range map[string][]string{"sums": w.latest("fresh.sums"), "large": w.table("fresh.large"), "sizes": w.table("fresh.sizes")} {
		w.Want(sorted(w.Once(script(`load flow.'flow.`+table+`' as t;`))), rows)
	}
	w.Fails(script(`load flow.'flow.t' as t;`), "append-only")
	w.Fails(script(`load flow.'flow.sum' as t;`), "no table sum", "sums")
	w.Fails(script(`load flow.'flo.sums' as t;`), "no flow named flo")
}

func TestEditsThatWouldMisleadAreRefused(t *testing.T) {
	w := newWorld(t)
	before := script(`load jetstream.'in' where schema="k string, n int" and start="new" as t; select k, sum(n) as n from t group by k as sums;
		save append sums as kv.'out' where keyCol="k";`)
	w.feed(3)
	w.Once(before)
	w.feed(5)
	w.Once(before)
	was := w.bucket("out")
	for _, c := range [][3]string{
		{`start="new"`, `start="all"`, "earlier than"},
		{"sum(n) as n", "sum(n) as n, count(*) as size", "table sums"},
		{"sum(n) as n from t group by k as sums;\n\t\tsave append sums", "sum(n + 1) as n from t group by k as others; save append others", "start again from zero"},
	} {
		w.Fails(strings.Replace(before, c[0], c[1], 1), c[2], "--rebuild")
	}
	w.Once(before)
	w.Want(w.bucket("out"), was)

	earlier := strings.Replace(before, `start="new"`, `start="all"`, 1)
	w.Once(earlier, rebuild)
	w.fresh(earlier)
	w.wantAsFresh(w.bucket, "out")
}

func TestTheSidesOfAJoinCannotBeSwapped(t *testing.T) {
	w := newWorld(t)
	version := func(left, right string) string {
		return strings.NewReplacer("`in`", "`a`", "as t;", "as a;").Replace(load) + strings.NewReplacer("`in`", "`b`", "as t;", "as b;").Replace(load) +
			script(`select l.n, r.n as m from `+left+` l asof join `+right+` r on l.k = r.k and l.ts >= r.ts as pairs; save append pairs as jetstream.'out';`)
	}
	w.Once(version("a", "b"))
	w.Fails(version("b", "a"), "table pairs", "taken for the other's", "--rebuild")
}

func TestTheCallsOfAProcessKeepTheirStatesAndRejectsInAnyOrder(t *testing.T) {
	w := newWorld(t)
	version := func(bad string, calls ...string) string {
		text := script(`load jetstream.'in' where schema="k string, v int, w int" as t; process total(rows) begin
			select k, if(${c} = ` + bad + `, raise_error('not this'), ${c}) as n from rows as picked; select k, sum(n) as n from picked group by k as sums;
			save append sums as kv.'out_${c}' where keyCol="k"; end;`)
		for _, column := range calls {
			text += script(`run t as total.'' where c="` + column + `";`)
		}
		return text
	}
	w.Publish("in", `{"k":"a","v":1,"w":100}`, `{"k":"a","v":7,"w":200}`)
	w.Once(version("7", "v", "w"))
	w.Once(version("0", "w", "v"))
	w.Retry("")
	w.Publish("in", `{"k":"a","v":2,"w":400}`)
	w.Once(version("0", "w", "v"))
	w.Want(append(w.bucket("out_v"), w.bucket("out_w")...), []string{`a {"k":"a","n":10}`, `a {"k":"a","n":700}`})
}
