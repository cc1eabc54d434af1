package server_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestRunScript(t *testing.T) {
	t.Parallel()
	s := serve(t, twoUsers+"serve: {max-request-mb: 1, max-result-mb: 1}")
	alice, nobody := s.as("alice"), client{site: s}
	const one = "select 1 as n as t;"

	alice.do("GET", "/run/script", "sql", one).is(`[{"n":1}]`)
	alice.send("POST", "/run/script", "application/json", `{"sql": "select * from range(9) as t;", "outputSize": 2, "async": false, "owner": null}`).is(`[{"id":0},{"id":1}]`)
	alice.send("POST", "/run/script", "application/x-www-form-urlencoded", "sql="+one).is(`[{"n":1}]`)
	nobody.run(one, "access_token", "alice-token").is(`[{"n":1}]`)
	nobody.run(one, "owner", "alice").has(403, "token")
	s.as("eve").run(one).has(403, "token")
	alice.run("select '${OWNER}' as who as t;", "owner", "bob").is(`[{"who":"alice"}]`)

	alice.run("select 9007199254740993 as big, array(1) as a as t;", "includeSchema", "true").is(`{"data":[{"big":9007199254740993,"a":[1]}],"schema":{"fields":[` +
		`{"metadata":{},"name":"big","nullable":true,"type":"long"},` +
		`{"metadata":{},"name":"a","nullable":true,"type":{"containsNull":true,"elementType":"integer","type":"array"}}],"type":"struct"}}`)
	alice.run(`set a = "1";`).is(`[]`)
	var rows []struct{ ID int }
	if alice.run("select * from range(1000000000000) as t;").into(&rows); len(rows) != 5000 {
		t.Errorf("got %d rows, want the first 5000", len(rows))
	}
	alice.run("select * from range(3) as t; run t as AddWaterMark.´´ as m; select currentMark() as mark, count(*) as n from m as t;").is(`[{"mark":1,"n":3}]`)
	alice.run("select * from range(3) as t; run t as AddWaterMark.´´ as m; set n = ´select count(*) from m´ where type=\"sql\"; select ${n} as n as t;").is(`[{"n":3}]`)

	alice.run("select 1 as n as t;\nselect nope from t as u;").has(500, "script:2:8")
	alice.run("").has(400, "sql")
	alice.run(one, "timeout", "soon").has(400, "timeout")
	alice.run(one, "executeMode", "analyze").has(400, "executeMode")
	alice.send("POST", "/run/script", "application/json", `{"sql"`).has(400, "JSON")
	alice.run(strings.Repeat(" ", 1<<20)+one).has(413, "1 MB")
	alice.run("select repeat('x', 1000) as s from range(2000) as t;").has(500, "1 MB")
}

func TestCatalogLastsAndStaysLazy(t *testing.T) {
	t.Parallel()
	s := serve(t, twoUsers)
	alice := s.as("alice")
	s.write("users/alice/in.csv", "a\n1\n")
	alice.run(`load csv.´in.csv´ where header="true" as source;`).is(`[{"a":"1"}]`)
	alice.run("select * from source as lazy; save overwrite lazy as parquet.´/tmp/table1´; load parquet.´/tmp/table1´ as cut;").is(`[{"a":"1"}]`)
	if _, err := os.Stat(filepath.Join(s.folder, "users/alice/tmp/table1")); err != nil {
		t.Errorf("an absolute path must start at the user's folder: %v", err)
	}
	s.write("users/alice/in.csv", "a\n2\n")
	alice.run("select * from lazy as t;").is(`[{"a":"2"}]`)
	alice.run("select * from cut as t;").is(`[{"a":"1"}]`)
	alice.do("GET", "/api/catalog").has(200, `{"name":"lazy","names":["lazy"],"does":"select * from source","inputs":[1]}`)
	alice.do("GET", "/api/columns", "table", "lazy").is(`[{"name":"a","type":"string"}]`)

	alice.run("select * from lazy as t;", "sessionPerRequest", "true").has(500, "no table")
	alice.run("select 1 as n as passing;", "sessionPerRequest", "true").is(`[{"n":1}]`)
	alice.run("select * from passing as t;").has(500, "no table")

	alice.run(`set kept = "k" where scope="session"; set brief = "b";`).is(`[]`)
	alice.run("select '${kept}' as v as t;").is(`[{"v":"k"}]`)
	alice.run("select '${brief}' as v as t;").has(500, "not set")

	const noon = "select timestamp'2026-01-31 12:00:00Z' as at as t;"
	alice.run(`set timeZone = "Asia/Shanghai";` + noon).is(`[{"at":"2026-01-31T20:00:00+08:00"}]`)
	alice.run(noon).is(`[{"at":"2026-01-31T12:00:00Z"}]`)
}

// Each script here would hold the catalog for ever if its query went on.
func TestJobsReallyStop(t *testing.T) {
	t.Parallel()
	alice := serve(t, twoUsers+"serve: {max-jobs: 2}").as("alice")
	alice.run(endless, "timeout", "200").has(500, "timeout of 200 ms")

	first, waiting := alice.start(endless, "first"), alice.start(endless, "waiting")
	alice.run("select 1 as n as t;").has(429, "2 jobs")
	alice.do("POST", "/killjob", "jobName", "waiting").is(`{}`)
	(<-waiting).has(500, "killed")
	alice.run("!show jobs;").has(200, `{"name":"first"}`)
	alice.run("!kill first;").is(`[]`)
	(<-first).has(500, "killed")

	flow := alice.start("select * from range(1000000000000000) where hash(id) = 1 as t; run t as AddWaterMark.´´ as marked;", "flow")
	var jobs map[string]struct{ GroupID, Owner string }
	alice.do("GET", "/runningjobs").into(&jobs)
	for id := range jobs {
		alice.do("GET", "/killjob", "groupId", id).is(`{}`)
	}
	(<-flow).has(500, "killed")
	alice.run("select 1 as n as t;").is(`[{"n":1}]`)
	alice.do("GET", "/runningjobs").is(`{}`)

	last := alice.start(endless, "last")
	alice.stop()
	(<-last).has(500, "shutting down")
}

func TestCallback(t *testing.T) {
	t.Parallel()
	var strayCalls atomic.Int32
	unlisted := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayCalls.Add(1) }))
	defer unlisted.Close()
	calls := make(chan url.Values, 1)
	listed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm()
		calls <- r.PostForm
		http.Redirect(w, r, unlisted.URL, http.StatusTemporaryRedirect)
	}))
	defer listed.Close()
	s := serve(t, twoUsers+"serve: {callback-hosts: ['"+listed.Listener.Addr().String()+"']}")
	alice := s.as("alice")

	alice.run("select 1 as n as t;", "async", "true", "callback", listed.URL, "jobName", "mine").is(`[]`)
	if call := <-calls; call.Get("stat") != "succeeded" || call.Get("res") != `[{"n":1}]` || !strings.Contains(call.Get("jobInfo"), `"jobName":"mine"`) {
		t.Errorf("called back with %v", call)
	}
	alice.run("select nope as t;", "async", "true", "callback", listed.URL).is(`[]`)
	if call := <-calls; call.Get("stat") != "failed" || !strings.Contains(call.Get("msg"), "nope") {
		t.Errorf("called back with %v", call)
	}
	alice.run("select 1 as n as t;", "async", "true", "callback", unlisted.URL).has(400, "callback-hosts")
	if s.stop(); strayCalls.Load() > 0 {
		t.Error("a host that is not listed was called")
	}
}

func TestFlowIsSubmittedAndOutlivesTheServer(t *testing.T) {
	t.Parallel()
	const settings = twoUsers + "serve: {max-flows: 1}"
	const source = `load jetstream.´alice.in´ where schema="n int" as numbers;`
	const flow = source + "select n * 2 as n from numbers as doubled; save append doubled as jetstream.´alice.out´;"
	const out = `load jetstream.´alice.out´ where schema="n int" as out;`
	s := serve(t, settings)
	alice := s.as("alice")
	alice.run(flow).has(500, "set flowName")
	alice.run(`set flowName = "double";` + flow).is(`[]`)
	alice.run(flow, "jobName", "second").has(500, "as many flows")
	s.command(`{"n": 1}`, "publish", "alice.in")
	alice.run(out, "outputSize", "1", "timeout", "50000").is(`[{"n":2}]`)
	alice.run(out, "timeout", "3000").has(200, "[")
	alice.run("select 1 as n as one; !cache one; select * from numbers join one using (n) as both;").has(500, "!uncache")

	s.stop()
	s = serveIn(t, s.folder, settings)
	alice = s.as("alice")
	s.command(`{"n": 2}`, "publish", "alice.in")
	alice.run(out, "outputSize", "2", "timeout", "50000").is(`[{"n":2},{"n":4}]`)

	eventually(t, "the first row of a changing table", func() bool {
		return strings.TrimSpace(alice.run(out+"select n from out order by n desc as sorted;", "outputSize", "1", "timeout", "1500").body) == `[{"n":4}]`
	})

	alice.do("GET", "/runningjobs").has(200, `"jobType":"stream","jobName":"double"`)
	alice.do("POST", "/killjob", "jobName", "double").is(`{}`)
	alice.until(`"state":"stopped","format":2,"submitted"`, "/api/flows")
	alice.do("GET", "/runningjobs").is(`{}`)
	alice.do("POST", "/api/flow/reset", "name", "@alice/double").is("")
	alice.do("GET", "/api/flows").is(`[]`)
}
