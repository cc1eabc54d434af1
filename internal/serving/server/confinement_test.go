package server_test

import (
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// secret is what no answer to alice may hold, as content or as a file's name.
const secret = "s3cret"

// snapshot is each path below a folder, with its content.
func snapshot(t *testing.T, folder string) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	return files
}

func TestPathsStayInTheFolder(t *testing.T) {
	t.Parallel()
	s := serve(t, twoUsers)
	alice, bobs := s.as("alice"), filepath.Join(s.folder, "users/bob")
	file := s.write("users/bob/data/f.csv", secret+"\n")
	s.write("users/bob/data/"+secret+".csv", secret+"\n")
	s.write("users/alice/own/f.csv", "mine\n")
	s.write("users/alice/own/part.byzer", quoted("load text.´${scriptDir}/f.csv´ as included;"))
	s.write("users/alice/nested/f.csv", "mine\n")
	s.write("users/alice/parts/f.csv", "mine\n")
	for link, target := range map[string]string{
		"file.csv": file, "folder": filepath.Dir(file), "nested/g.csv": file, "dangling.csv": filepath.Join(bobs, "new.csv"),
		"via": "nested", "parts/k=1": filepath.Dir(file), "inside": "own",
	} {
		must(t, os.Symlink(target, filepath.Join(s.folder, "users/alice", link)))
	}
	before := snapshot(t, bobs)

	reads := []string{
		"load csv.´%s´ as t;", "load text.´%s´ as t;", "load json.´%s´ as t;", "load parquet.´%s´ as t;", "load excel.´%s´ as t;",
		`load text.´%s´ where watch="true" and settle="0" as t;`, "connect csv where sep=\",\" as c; load csv.´c:%s´ as t;",
		"include local.´%s´;", `!fs -ls "%s";`, `!fs -count "%s";`, "register KMeans.´%s´ as f;",
		"select * from read_text('%s') as t;", "select * from read_csv(['own/f.csv', '%s']) as t;", "select * from glob('%s') as t;",
		"select (select first(content) from read_blob('%s')) as c as t;",
		"run command as AddWaterMark.´´ as m; run m as AddWaterMarkVariable.´´ where v=\"(select first(content) from read_text('%s'))\" as t;",
	}
	writes := []string{
		"save overwrite command as csv.´%s´;", "select 1 as k, 2 as v as t; save append t as csv.´%s´ partitionBy k;",
		"run command as AddWaterMark.´´ as m; save append m as json.´%s´;",
		`load text.´own´ where watch="true" and doneDir="%s" as t;`, `load text.´own´ where watch="true" and rejectDir="%s" as t;`,
		`select vec_dense(array(id)) as features from range(9) as t; train t as KMeans.´%s´ where k="2";`,
	}
	for _, path := range []string{
		"../bob/data/f.csv", "/../bob/data", "own/../../bob/data/*", "{..,x}/bob/data/*", ".{.,}/bob/data/f.csv",
		"file.csv", "folder", "folder/f.csv", "f*/*", "nested", "via/*.csv", "**/f.csv", "{own,folder}/f.csv", "dangling.csv", "parts",
	} {
		for _, statement := range append(reads, writes...) {
			alice.run(fmt.Sprintf(statement, path)).has(500, "outside your folder").lacks(secret, s.folder)
		}
	}
	alice.run("load text.´file://../bob/data/f.csv´ as t;").has(500, "outside your folder")
	for _, statement := range []string{`select * from read_text('..\\bob\\data\\f.csv') as t;`, `select * from glob('..\\bob\\data\\*') as t;`, "select * from glob('.*/bob/data/*') as t;"} {
		alice.run(statement).lacks(secret)
	}
	// The real path is only one more below her own folder.
	for _, statement := range reads[:3] {
		alice.run(fmt.Sprintf(statement, file)).has(500, "no file").lacks(secret)
	}
	alice.run("save overwrite command as csv.´" + filepath.Dir(file) + "´;").is(`[]`)
	alice.run("save overwrite command as csv.´/´;").has(500, "whole folder")

	for _, query := range []string{
		"select * from '%s'", "select * from read_text(concat('%s', ''))", "select * from query('from read_text(''%s'')')", "select * from query_table('%s')",
		"select * from json_execute_serialized_sql(json_serialize_sql('from read_text(''%s'')'))", "select * from system.main.read_text('%s')",
		"select * from enable_logging(storage_path = '%s')", "select * from enable_profiling(save_location = '%s')", "select * from read_duckdb('%s')",
	} {
		alice.run(fmt.Sprintf(query, file)+" as t;").has(500, "").lacks(secret)
	}
	for _, path := range []string{"../bob/data/f.csv", "file.csv", "folder/f.csv", "folder", file} {
		alice.do("GET", "/api/file", "path", path).lacks(secret)
		alice.do("GET", "/api/folder", "path", path).lacks(secret)
	}
	for _, path := range []string{"../bob/data/f.csv", "folder/f.csv", "dangling.csv"} {
		alice.send("PUT", "/api/file?"+form("path", path), "", "overwritten")
		alice.do("DELETE", "/api/file", "path", path)
	}
	if after := snapshot(t, bobs); !maps.Equal(before, after) {
		t.Errorf("bob's files have changed: %v", after)
	}

	for _, script := range []string{
		"load text.´own/f.csv´ as t;", "load text.´${HOME}/inside/*.{csv,tsv}´ as t;", "include local.´/own/part.byzer´;",
		"select column0 as value from read_csv('/own/f.csv', header := false) as t;",
	} {
		alice.run(script).is(`[{"value":"mine"}]`)
	}
	alice.run("!fs -ls /own/f.csv;").has(200, `"path":"/own/f.csv"`)
}

func TestShellAndEnvironmentNeedAGrant(t *testing.T) {
	t.Setenv("SERVE_TEST_SECRET", secret)
	t.Setenv("SERVE_TEST_SHARED", "shared")
	s := serve(t, "users: {alice: {token: alice-token}, bob: {token: bob-token, shell: true, env: [SERVE_TEST_SHARED]}}")
	alice, bob := s.as("alice"), s.as("bob")
	s.write("users/alice/f.csv", "1\n")
	const pieces = `set v = ´select concat('$', '{env.SERVE_TEST_SECRET}')´ where type="sql";`
	for _, script := range []string{
		`set v = "echo hi" where type="shell";`, "select '${env.SERVE_TEST_SECRET}' as v as t;", `!println "${env.SERVE_TEST_SECRET}";`,
		`load csv.´f.csv´ where encoding="${env.SERVE_TEST_SECRET}" as t;`,
		pieces + `load csv.´f.csv´ where encoding="${v}" as t;`, pieces + `load csv.´f.csv´ where eventTime="${v}" as t;`,
		pieces + `connect csv where eventTime="${v}" as c; load csv.´c:f.csv´ as t;`, pieces + "load csvStr.´v´ as t;",
		pieces + `register WaterMarkInPlace.´command´ as _ where inputTable="${v}";`,
	} {
		alice.run(script).has(500, "is off on this server").lacks(secret)
	}
	alice.run("select '${HOME}' as home, '${scriptDir}' as here as t;").is(`[{"home":"/","here":"/"}]`)
	bob.run(`set v = "echo hi" where type="shell"; select '${v} ${env.SERVE_TEST_SHARED}' as v as t;`).is(`[{"v":"hi shared"}]`)
	bob.run("select '${env.SERVE_TEST_SECRET}' as v as t;").has(500, "is off")
}

func TestTablesJobsAndFlowsArePrivate(t *testing.T) {
	t.Parallel()
	s := serve(t, "users: {alice: {token: alice-token}, bob: {token: bob-token}, carol: {token: carol-token, flows: ['*'], subjects: [bob.out]}}")
	alice, bob, carol := s.as("alice"), s.as("bob"), s.as("carol")
	const name = "@bob/" + secret
	bob.run(`set v = "x" where scope="session"; select 1 as n as hidden; !cache hidden; save hidden as kv.´bob_b´ where keyCol="n";`).is(`[]`)
	bob.run(`load jetstream.´bob.in´ where schema="n int" as t; save append t as jetstream.´bob.out´;`, "jobName", secret).is(`[]`)
	s.command("{\"n\": 1}\n"+secret, "publish", "bob.in")
	bob.until(`"payload":"`+secret, "/api/flow/rejects", "name", name)
	bob.run(`load jetstream.´tidemark.rejected.%40bob%2F`+secret+`´ where bounded="true" as t;`).has(200, secret)
	job := bob.start(endless, "job-"+secret)

	alice.run("select * from hidden as t;", "owner", "bob", "sessionPerUser", "false").has(500, "no table")
	alice.run("select '${v}' as v as t;").has(500, "not set")
	alice.run("select * from duckdb_tables() as t;").has(500, "is off")
	alice.run("!show tables;").is(`[]`)
	alice.do("GET", "/api/columns", "table", "hidden").has(500, "no table")
	alice.run("!show jobs;").has(200, "name").lacks(secret)
	alice.run(`!kill "job-`+secret+`";`).has(500, "no job")
	alice.do("GET", "/runningjobs").is(`{}`)
	var jobs map[string]struct{ JobName string }
	bob.do("GET", "/runningjobs").into(&jobs)
	for id, listed := range jobs {
		alice.do("POST", "/killjob", "groupId", id).has(404, "no such job")
		alice.do("POST", "/killjob", "jobName", listed.JobName, "owner", "bob").has(404, "no such job")
	}
	alice.do("GET", "/api/flows").is(`[]`)
	alice.do("GET", "/metrics").has(403, "flows")
	for _, call := range []string{"GET ", "GET /rejects", "GET /table", "POST /retry", "POST /stop", "POST /resume", "POST /reset"} {
		method, path, _ := strings.Cut(call, " ")
		alice.do(method, "/api/flow"+path, "name", name).has(404, "no flow")
		alice.do(method, "/api/flow"+path, "name", "@alice/none").lacks(secret)
	}
	for _, subject := range []string{"bob.in", ">", "*.in", "alice.in, bob.in", "alice", "$KV.bob_b.>", "tidemark.log.>", "tidemark.rejected.*", "tidemark.rejected.%40bob%2F" + secret} {
		alice.run(`load jetstream.´`+subject+`´ where bounded="true" as t;`).has(500, "not yours")
		alice.run(`load nats.´`+subject+`´ where schema="n int" as t;`).has(500, "not yours")
	}
	for _, save := range []string{"jetstream.´bob.in´", "nats.´bob.in´", `jetstream.´*.in´ where subjectCol="value"`, `kv.´bob_b´ where keyCol="value"`} {
		alice.run("save append command as "+save+";").has(500, "not yours")
	}
	alice.run("select 'bob.in' as s as t; save append t as jetstream.´alice.>´ where subjectCol=\"s\";").has(500, "does not match alice.>")
	alice.run("load kv.´bob_b´ as t;").has(500, "not yours")
	alice.run(`load jetstream.´alice.in´ where schema="n int" and consumer="bob_c" as t;`).has(500, "starts with alice_")
	alice.run(`load jetstream.´alice.in´ where schema="n int" as t; save append t as jetstream.´alice.out´;`, "jobName", name).is(`[]`)
	alice.do("GET", "/api/flows").has(200, `"name":"@alice/@bob/`)

	carol.run(`load jetstream.´bob.out´ where schema="n int" as t;`, "outputSize", "1", "timeout", "50000").is(`[{"n":1}]`)
	carol.run(`load jetstream.´bob.in´ where bounded="true" as t;`).has(500, "not yours")
	carol.do("GET", "/api/flow", "name", name).has(200, `"state":"running","format":2,"submitted"`)
	carol.do("POST", "/api/flow/reset", "name", name).has(403, "owner")
	bob.do("POST", "/killjob", "jobName", "job-"+secret).is(`{}`)
	(<-job).has(500, "killed")
}

// decoy is a port that counts who connects, and hangs up.
func decoy(t *testing.T) (string, *atomic.Int32) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	var visits atomic.Int32
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			visits.Add(1)
			conn.Close()
		}
	}()
	return listener.Addr().String(), &visits
}

func TestHostsNeedAGrant(t *testing.T) {
	t.Parallel()
	listed, listedVisits := decoy(t)
	other, otherVisits := decoy(t)
	s := serve(t, twoUsers+fmt.Sprintf("serve: {everyone: {databases: ['%s'], nats-servers: ['%[1]s']}}", listed))
	alice, outside := s.as("alice"), s.write("users/bob/key", secret)
	_, port, _ := net.SplitHostPort(other)
	for url, want := range map[string]string{
		"jdbc:postgresql://" + other + "/d": "your databases", "postgres://" + listed + "," + other + "/d": "your databases",
		"postgres://" + listed + "@" + other + "/d": "your databases", "postgres://" + listed + "/d?port=" + port: "port is off",
		"postgres://" + listed + "/d?passfile=" + outside: "passfile is off", "jdbc:postgresql://" + listed + "/d?sslkey=" + outside: "sslkey is off",
	} {
		alice.run(`load jdbc.´t´ where url="`+url+`" and password="p" as t;`).has(500, want)
		alice.run(`connect jdbc where url="`+url+`" and password="p" as db; save append command as jdbc.´db.t´;`).has(500, want)
	}
	alice.run(`load jdbc.´t´ where url="postgres://`+listed+`/d" as t;`).has(500, "needs password")
	for _, url := range []string{other, "nats://" + listed + ", nats://" + other, s.nats} {
		alice.run(`load kv.´b´ where url="`+url+`" as t;`).has(500, "your nats-servers")
	}
	alice.run(`load kv.´b´ where url="`+listed+`" and creds="../bob/key" as t;`).has(500, "outside your folder")
	alice.run(`load kv.´b´ where url="`+listed+`" and creds="`+outside+`" as t;`).has(500, "no such file")
	if listedVisits.Load() > 0 {
		t.Error("a statement that was refused has connected")
	}
	alice.run(`load jdbc.´t´ where url="postgres://`+listed+`/d" and password="p" as t;`).has(500, "")
	afterDatabase := listedVisits.Load()
	alice.run(`load kv.´b´ where url="`+listed+`" as t;`).has(500, "cannot be reached")
	if afterDatabase == 0 || listedVisits.Load() == afterDatabase || otherVisits.Load() > 0 {
		t.Errorf("visits: %d and then %d to the listed host, %d to the other", afterDatabase, listedVisits.Load(), otherVisits.Load())
	}
}

func TestSubmittedFlowsAreConfined(t *testing.T) {
	t.Parallel()
	s := serve(t, "users: {alice: {token: alice-token, subjects: [lent]}}")
	alice, outside := s.as("alice"), s.write("outside.txt", secret)
	s.write("users/alice/inbox/a.txt", "mine")
	alice.run(`load text.´/inbox´ where watch="true" and settle="0" and doneDir="/done" as t; save append t as jetstream.´alice.lines´;`, "jobName", "watch").is(`[]`)
	alice.run(`load jetstream.´lent´ where schema="n int" as t; save append t as jetstream.´alice.copy´;`, "jobName", "borrow").is(`[]`)
	alice.until("a.txt", "/api/folder", "path", "done")
	must(t, os.Symlink(outside, filepath.Join(s.folder, "users/alice/inbox/b.txt")))
	alice.until("/inbox/b.txt is a link that leads outside", "/api/flow", "name", "@alice/watch")

	s.stop()
	alice = serveIn(t, s.folder, twoUsers).as("alice")
	alice.until("the subject lent is not yours", "/api/flow", "name", "@alice/borrow")
	alice.run(`load jetstream.´alice.lines´ where bounded="true" and schema="value string" as t;`).has(200, "[").lacks(secret)
}

func TestAGrantedHostDoesNotOpenTheServersOwnNATS(t *testing.T) {
	t.Parallel()
	open := flowtest.NewServer(t, "jetstream: true").ClientURL()
	for nats, refusal := range map[string]string{"nats: " + open + "\n": "own NATS", "": "Authorization Violation"} {
		s := serve(t, nats+twoUsers+"serve: {everyone: {nats-servers: [127.0.0.1]}}")
		s.as("bob").run(`select '`+secret+`' as v as t; save append t as jetstream.´bob.x´ where create="true";`).has(200, "")
		s.as("alice").run(`load jetstream.´bob.x´ where bounded="true" and url="`+s.nats+`" as t;`).has(500, refusal)
	}
}
