package postgres_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const copyStream = `load jetstream.´in´ where schema="n int" as t; save append t as jdbc.´db.t´;`

// rejects gives each reject as its reason and payload, and checks that its error has a phrase.
func (w *world) rejects(phrase string) (lines []string) {
	w.t.Helper()
	for _, message := range w.Rejects() {
		var r struct{ Reason, Error, Payload string }
		w.Check(json.Unmarshal([]byte(message), &r))
		if lines = append(lines, r.Reason+" "+strings.Join(strings.Fields(r.Payload), " ")); !strings.Contains(r.Error, phrase) {
			w.t.Errorf("the error %q lacks %q", r.Error, phrase)
		}
	}
	return lines
}

func TestRefusedRowsAreRejectedAlone(t *testing.T) {
	for name, options := range map[string]string{"append": "", "upsert": "where idCol='n'"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.sql(`create table known (n int primary key); insert into known select n from generate_series(1, 999) n where n not in (1, 500, 501);
				create table t (n smallint primary key references known deferrable initially deferred)`)
			w.Publish("in", append(flowtest.Numbered(1, 1000), `{"n":40000}`)...)
			w.run(`load jetstream.´in´ where schema="n int" as t; save append t as jdbc.´db.t´ `+options, flowtest.CrashAt(flowtest.Point{Service: "save_t", Name: "intent stored"}, 1))
			w.Want(w.sql("select n from t order by n"), w.sql("select n from known order by n"))
			w.Want(w.rejects("PostgreSQL says"), []string{`error {"n":1}`, `error {"n":500}`, `error {"n":501}`, `error {"n":1000}`, `type {"n":40000}`})
		})
	}
}

func TestEveryRowRefused(t *testing.T) {
	w := newWorld(t)
	w.sql("create table t (n smallint); insert into t values (1)")
	w.Publish("in", flowtest.Numbered(40001, 40300)...)
	w.run(strings.Replace(copyStream, "append", "overwrite", 1))
	if rejects := w.rejects("out of range"); len(rejects) != 300 {
		t.Errorf("got %d rejects, want 300", len(rejects))
	}
	w.has("select n from t", "1")
}

func TestRefusedMarkFailsAndGetsNoReceipt(t *testing.T) {
	const script = `load csv.´${dir}/in´ where schema="n int" and watch="true" and settle="0" as files; run files as AddWaterMark.´´ as t;
		save append t as jdbc.´db.t´ where name="store";
		select currentMark() as mark, count(*) as n from t as receipt; save append receipt as jetstream.´receipts´ where trigger="store";
		load trigger.´store´ as fired; select mark, status, rows from fired as told; save append told as jetstream.´told´;`
	for _, point := range []string{"nowhere", "intent stored", "published"} {
		t.Run(point, func(t *testing.T) {
			w := newWorld(t)
			w.sql("create table t (n int primary key)")
			w.Write("in/a", "1\n2\n")
			w.Write("in/b", "3\n2\n4\n")
			w.Write("in/c", "4\n5\n")
			w.run(script, flowtest.CrashAt(flowtest.Point{Service: "store", Name: point}, 1))
			w.has("select n from t order by n", "1", "2", "4", "5")
			w.Want(w.rejects("(n)=(2) already exists"), []string{`error {"n":3} {"n":2} {"n":4}`})
			w.Want(w.Read("receipts"), []string{`{"mark":1,"n":2}`, `{"mark":3,"n":2}`})
			w.Want(w.Read("told"), []string{`{"mark":1,"status":"ok","rows":2}`, `{"mark":2,"status":"failed","rows":0}`, `{"mark":3,"status":"ok","rows":2}`})
		})
	}
}

func TestCrashAtEveryPoint(t *testing.T) {
	w := newWorld(t)
	w.sql("create table t (n int); insert into t values (0)")
	script := strings.Replace(copyStream, "append", "overwrite", 1)
	at := func(name string) flowtest.Option {
		return flowtest.CrashAt(flowtest.Point{Service: "save_t", Name: name}, 1)
	}
	for i, point := range []string{"rows copied again", "taken over", "rows copied", "files stored", "intent stored", "published", "committed"} {
		var recorder flowtest.Recorder
		options := []flowtest.Option{recorder.Record(), at(point)}
		if i == 0 {
			options = append(options, at("intent stored"))
		}
		w.Publish("in", flowtest.Numbered(10*i+1, 10*i+10)...)
		w.run(script, options...)
		w.has("select count(*), count(distinct n), min(n) from t", fmt.Sprintf("%d|%[1]d|1", 10*i+10))
		if recorder.Count(flowtest.Point{Service: "save_t", Name: point}) == 0 {
			t.Errorf("%s was not reached", point)
		}
	}
}

func TestRowsRefusedOnlyAfterARestartAreNotLost(t *testing.T) {
	w := newWorld(t)
	w.sql("create table t (n int primary key)")
	w.Publish("in", flowtest.Numbered(1, 3)...)
	stage := 0
	run := w.Start(w.script(copyStream), flowtest.Crash(func(p flowtest.Point) bool {
		if stage == 1 && p.Name == "taken over" {
			_, _ = w.server.Query(w.database, "insert into t values (1)")
			stage++
		} else if stage == 0 && p == (flowtest.Point{Service: "save_t", Name: "intent stored"}) {
			stage++
			return true
		}
		return false
	}))
	w.WantError(run.Wait(), "refuses them now", "(n)=(1) already exists", "run the script again")
	w.fails(copyStream, "refuses them now")
	w.sql("delete from t")
	w.run(copyStream)
	w.has("select n from t order by n", "1", "2", "3")
}

func TestRestoredDatabaseStopsTheFlow(t *testing.T) {
	w := newWorld(t)
	w.Publish("in", `{"n":1}`)
	w.run(copyStream)
	w.sql("drop table t, tidemark_sinks")
	w.Publish("in", `{"n":2}`)
	w.fails(copyStream, "restored from a backup", "--rebuild", "tidemark reset flow", "twice")
}

func TestRoleWithoutTheRightToCreate(t *testing.T) {
	w := newWorld(t)
	role := "writer_" + w.database
	w.sql(`create role ` + role + ` login password '` + password + `'; revoke create on schema public from public; create table t (n int); grant select, insert on t to ` + role)
	script := strings.Replace(copyStream, "´db.t´", "´db.t´ where user='"+role+"'", 1)
	w.Publish("in", `{"n":1}`)
	w.fails(script, "tidemark_sinks", "permission denied")
	w.sql(`create table tidemark_sinks (id text primary key, flow text not null, target text not null, claim bigint not null, position bigint not null);
		grant select, insert, update on tidemark_sinks to ` + role)
	w.run(script)
	w.has("select n from t", "1")
}

func TestRunningAggregateIsUpserted(t *testing.T) {
	w := newWorld(t)
	const totals = `load jetstream.´in´ where schema="n int" as t; select n % 2 as odd, count(*) as rows, sum(n) as total from t group by n % 2 as totals;`
	for i := range 3 {
		w.Publish("in", flowtest.Numbered(10*i+1, 10*i+10)...)
		w.run(totals+`save append totals as jdbc.´db.totals´ where idCol="odd"`, flowtest.CrashAtRandom(uint64(i), 0.1, 3))
	}
	w.has("select * from totals order by odd", "0|15|240", "1|15|225")
	w.fails(totals+`save append totals as jdbc.´db.totals´`, "idCol")
}

func TestUpsertsThatOnlyFitInOrderAreRepeatedInOrder(t *testing.T) {
	w := newWorld(t)
	w.sql("create table t (n int primary key, s text unique); insert into t values (2, 'taken')")
	w.Publish("in", `{"n":2,"s":"other"}`+"\n"+`{"n":1,"s":"taken"}`)
	w.run(`load jetstream.´in´ where schema="n int, s string" as t; save append t as jdbc.´db.t´ where idCol="n"`,
		flowtest.CrashAt(flowtest.Point{Service: "save_t", Name: "intent stored"}, 1))
	w.has("select * from t order by n", "1|taken", "2|other")
}
