package postgres_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

// pool puts a PgBouncer in transaction mode between the world's scripts and their database. It has
// that many of the server's sessions, and hands them out in turn.
func (w *world) pool(sessions int) {
	w.t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	if err != nil && os.Getenv("TIDEMARK_CI") == "1" {
		w.t.Fatal("PgBouncer is not installed")
	} else if err != nil {
		w.t.Skip("PgBouncer is not installed; on Debian: apt-get install pgbouncer")
	}
	w.port = freeport.Port()
	base := filepath.Join(w.server.Dir, w.database)
	w.Check(os.WriteFile(base+".users", fmt.Appendf(nil, "%q %q\n", "tester", password), 0o644))
	w.Check(os.WriteFile(base+".ini", fmt.Appendf(nil, "[databases]\n%s = host=127.0.0.1 port=%d\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\n"+
		"auth_type = scram-sha-256\nauth_file = %s.users\npool_mode = transaction\ndefault_pool_size = %d\nserver_round_robin = 1\n",
		w.database, w.server.Port, w.port, base, sessions), 0o644))
	pooler := exec.Command(program, base+".ini")
	pooler.SysProcAttr = &syscall.SysProcAttr{Credential: w.server.Owner}
	w.Check(pooler.Start())
	w.t.Cleanup(func() {
		_ = pooler.Process.Kill()
		_ = pooler.Wait()
	})
	w.Eventually("PgBouncer to listen", func() bool {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", w.port))
		return err == nil && conn.Close() == nil
	})
}

func TestUpsertsShareAPooledSession(t *testing.T) {
	w := newWorld(t)
	w.pool(1)
	w.sql(`create table fine (n int primary key, x numeric(12,6) check (n <> 3)); create table coarse (n int primary key, x numeric(12,2)); create table once (like fine including all)`)
	run := w.Start(w.script(`load jetstream.´in´ where schema="n int, x decimal(12,6)" as t;
		save append t as jdbc.´db.fine´ where idCol="n"; save append t as jdbc.´db.coarse´ where idCol="n";`))
	for n := 1; n <= 4; n++ {
		w.Publish("in", fmt.Sprintf(`{"n":%d,"x":1.234567}`, n))
		w.Eventually("both rows", func() bool {
			return len(w.sql(fmt.Sprintf("select from coarse where n = %d and (n = 3 or n in (select n from fine))", n))) > 0
		})
	}
	run.Stop()
	w.run(`load jdbc.´db.fine´ as t; save append t as jdbc.´db.once´ where idCol="n"`)
	w.has("select * from once order by n", "1|1.234567", "2|1.234567", "4|1.234567")
	w.Want(w.rejects("check constraint"), []string{`error {"n":3,"x":1.234567}`})
	w.has("select relname from pg_class where relpersistence = 't'")
}

func TestSettingsOfTheURLHoldThroughAPooler(t *testing.T) {
	for _, parameters := range []string{"currentSchema=shop", "options=-c%20search_path%3Dnone,%5C%20shop%20--work-mem=1MB"} {
		t.Run(parameters, func(t *testing.T) {
			w := newWorld(t)
			w.pool(2)
			w.parameters = "?" + parameters
			w.sql("create schema shop; create table public.t (n int); create table public.u (n int); insert into t values (0)")
			w.Publish("in", flowtest.Numbered(1, 2)...)
			w.run(strings.Replace(copyStream, "append", "", 1), flowtest.CrashAt(flowtest.Point{Service: "save_t", Name: "intent stored"}, 1))
			w.run("load jdbc.´db.t´ as t; save t as jdbc.´db.u´")
			w.has("select n, target from shop.u, shop.tidemark_sinks order by n", "1|t", "2|t")
			w.has("select n from public.t union all select n from public.u", "0")
		})
	}
}

func TestPoolerRefusalStopsTheFlow(t *testing.T) {
	w := newWorld(t)
	w.pool(1)
	w.Publish("in", `{"n":1}`)
	w.fails(strings.Replace(copyStream, "´db.t´", "´db.t´ where password='wrong'", 1), "authentication failed")
}
