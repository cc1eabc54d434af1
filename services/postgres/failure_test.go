package postgres_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

func rowsOf(query string) optest.Input { return optest.Input{Batches: []operator.Batch{{Rows: query}}} }

func TestUnloggedTablesAreRefusedAtTheStart(t *testing.T) {
	for name, c := range map[string]struct{ tables, unlogged string }{
		"the table":   {"create unlogged table t (n int)", "t"},
		"a partition": {"create table t (n int) partition by list (n); create table p partition of t default partition by list (n); create unlogged table q partition of p default", "q"},
		"a view":      {"create unlogged table u (n int); create view v as select * from u; create view t as select * from v", "u"},
		"the ledger":  {"create unlogged table tidemark_sinks (id text primary key, flow text, target text, claim bigint, position bigint)", "tidemark_sinks"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.sql(c.tables)
			w.Publish("in", `{"n":1}`)
			const noRows = `load jetstream.´in´ where schema="n int" as t; select * from t where n < 0 as t; save append t as jdbc.´db.t´;`
			w.fails(noRows, "alter table "+c.unlogged+" set logged")
			w.sql("alter table " + c.unlogged + " set logged")
			w.run(noRows)
		})
	}
}

func TestUnloggedPartitionThatComesLater(t *testing.T) {
	w := newWorld(t)
	w.sql("create table t (n int, s text) partition by list (n)")
	sink := w.instance(1)
	sink.Step(optest.Input{})
	w.sql("create unlogged table p partition of t default")
	_, err := sink.Try(rowsOf("select 1 as n, 'a' as s"))
	w.WantError(err, "table p is unlogged")
	w.has("select * from t")
}

func TestCommitsAreSynchronousWhateverTheDefaults(t *testing.T) {
	eachWay(t, func(w *world, table func(string) string) {
		w.sql("alter role tester in database " + w.database + " set synchronous_commit = off; create table t (n int, sync text default current_setting('synchronous_commit'))")
		w.run(table("select 1 as n") + "save append t as jdbc.´db.t´")
		w.has("select sync from t", "local")
	})
}

func TestLastOfEqualKeysWins(t *testing.T) {
	eachWay(t, func(w *world, table func(string) string) {
		w.sql(`create collation blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false); create extension citext;
			create function trim_key() returns trigger language plpgsql as 'begin new.k = trim(new.k); return new; end'`)
		for i, c := range []struct{ create, first, second, last, want string }{
			{"(k text collate blind primary key, n int)", "ab", "aB", "AB", "AB"},
			{"(k text, n int); create unique index on %s (k collate blind)", "AB", "aB", "ab", "ab"},
			{"(k citext primary key, n int)", "ab", "aB", "AB", "AB"},
			{"(k numeric primary key, n int)", "1", "1.0", "1.00", "1.00"},
			{"(k numeric(3,1) primary key, n int)", "1.01", "1.03", "1.02", "1.0"},
			{"(k char(3) primary key, n int)", "a", "a ", "a  ", "a  "},
			{"(k text primary key, n int); create trigger tidy before insert on %s for each row execute function trim_key()", "a", "a ", " a", "a"},
		} {
			name := fmt.Sprint("t", i)
			w.sql("create table " + name + strings.ReplaceAll(c.create, "%s", name) + fmt.Sprintf("; insert into %s values ('%s', 1)", name, c.first))
			w.run(table(fmt.Sprintf("select * from values ('%s', 2), ('%s', 3) v(k, n)", c.second, c.last)) + "save append t as jdbc.´db." + name + "´ where idCol='k'")
			w.has("select * from "+name, c.want+"|3")
		}
	})
}

func TestSinkWaitsAndSaysForWhat(t *testing.T) {
	const table = "create table t (n int, s text"
	for name, c := range map[string]struct{ cause, waitsFor, cure string }{
		"an exhausted serial": {table + ", id smallserial); select setval('t_id_seq', 32766)",
			`exhausted sequence "t_id_seq"`, "alter table t alter id type int; alter sequence t_id_seq as int"},
		"a sequence past its column": {"create sequence ids start 32767;" + table + ", id smallint default nextval('ids'))",
			"exhausted sequence ids", "alter table t alter id type int"},
		"a sequence past its domain": {"create sequence ids start 32767; create domain code as smallint;" + table + ", id code default nextval('ids'))",
			"exhausted sequence ids", "alter table t alter id type int"},
		"a sequence behind its column": {table + ", id serial primary key); insert into t (id) select generate_series(1, 99)",
			"column id of table \"t\"", "select setval('t_id_seq', 99)"},
		"a missing partition": {table + ") partition by list (n); create table p partition of t for values in (1)",
			"(n) = (2)", "create table q partition of t default"},
		"a read-only database": {table + "); alter database {db} set default_transaction_read_only = on",
			"read-only", "set transaction read write; alter database {db} reset all"},
		"a full disk": {table + `); create function fail() returns trigger language plpgsql as 'begin raise disk_full; end';
			create trigger fail before insert on t execute function fail()`, "disk", "drop trigger fail on t"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.sql(strings.ReplaceAll(c.cause, "{db}", w.database))
			const rows = "select * from (values (1, 'a'), (2, 'b')) v(n, s)"
			if _, err := w.instance(1).Try(rowsOf(rows)); !strings.Contains(operator.BlockedBy(err), c.waitsFor) {
				t.Fatalf("waits for %q, want %q; the error is: %v", operator.BlockedBy(err), c.waitsFor, err)
			}
			w.sql(strings.ReplaceAll(c.cure, "{db}", w.database))
			w.instance(2).Step(rowsOf(rows))
			w.has("select n, s from t where n > 0 order by n", "1|a", "2|b")
		})
	}
}

func TestSinkSaysThatItWaitsForALock(t *testing.T) {
	w := newWorld(t)
	w.sql("create table t (n int, s text)")
	holder, err := w.server.Connect(t.Context(), w.database)
	w.Check(err)
	defer func() { _ = holder.Close(context.Background()) }()
	w.Check(holder.Exec(t.Context(), "begin; lock t in share mode").Close())
	if _, err := w.instance(1).Try(rowsOf("select 1 as n, 'a' as s")); !strings.Contains(operator.BlockedBy(err), `lock that another session holds on table "t"`) {
		t.Errorf("waits for %q; the error is: %v", operator.BlockedBy(err), err)
	}
}

func TestColumnThatNoRowFillsStopsTheFlow(t *testing.T) {
	w := newWorld(t)
	w.sql("create table t (n int, owner text not null)")
	w.Publish("in", `{"n":1}`)
	w.fails(copyStream, "needs a value in column owner")
	w.sql("alter table t alter owner set default 'us'")
	w.run(copyStream)
	w.has("select * from t", "1|us")
}

func TestEachRefusedRowHasItsOwnReason(t *testing.T) {
	for name, options := range map[string]string{"append": "", "upsert": "where idCol='n'"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.sql(`create table t (n int primary key, words tsvector, s text, bin varchar(3)) partition by range (n); create table p partition of t for values from (0) to (99);
				create function judge() returns trigger language plpgsql as $$ begin
					if new.n = 2 then raise 'a code of its own' using errcode = 'U0001'; end if;
					if new.n = 10 then raise insufficient_privilege; end if;
					if new.n = 3 then new.s = (select generate_series(1, 2)); end if; return new; end $$;
				create trigger judge before insert on t for each row execute function judge()`)
			w.Publish("in", `{"n":1,"bin":"w7w="}`, `{"n":2}`, `{"n":3}`, `{"n":4,"words":"'open"}`, `{"n":5,"s":"a\u0000"}`,
				`{"n":6,"bin":"/w=="}`, `{"s":"no key"}`, `{"n":8,"bin":"YWJjZA=="}`, `{"n":9,"bin":"XAk="}`, `{"n":10}`)
			w.run(`load jetstream.´in´ where schema="n int, words string, s string, bin binary" as t; save append t as jdbc.´db.t´ ` + options)
			w.has("select n, bin from t order by n", "1|ü", "9|\\\t")
			rejects := w.Rejects()
			for i, phrase := range []string{"column bin holds bytes that are not UTF-8", "a code of its own", "more than one row", "syntax error in tsvector", "cannot hold NUL", "null", "too long", "insufficient"} {
				if len(rejects) != 8 || !strings.Contains(rejects[i], phrase) {
					t.Fatalf("reject %d of 8 lacks %q: %q", i, phrase, rejects)
				}
			}
		})
	}
}

// countTurns relays the world's connections, and counts how often a client speaks after the server has.
func (w *world) countTurns() *atomic.Int64 {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.Check(err)
	w.t.Cleanup(func() { _ = listener.Close() })
	w.port = listener.Addr().(*net.TCPAddr).Port
	turns := &atomic.Int64{}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", w.server.Port))
			if err != nil {
				return
			}
			answered := &atomic.Bool{}
			relay := func(to, from net.Conn, heard func()) {
				_, _ = io.Copy(to, io.TeeReader(from, hook(heard)))
				_ = to.Close()
			}
			go relay(client, server, func() { answered.Store(true) })
			go relay(server, client, func() {
				if answered.Swap(false) {
					turns.Add(1)
				}
			})
		}
	}()
	return turns
}

type hook func()

func (h hook) Write(p []byte) (int, error) {
	h()
	return len(p), nil
}

func TestManyBadRowsTakeFewRoundTrips(t *testing.T) {
	for name, options := range map[string]string{"append": "", "upsert": "where idCol='n'"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			turns := w.countTurns()
			w.sql("create table t (n int primary key check (n % 2 = 0))")
			w.Publish("in", strings.Join(flowtest.Numbered(1, 2000), "\n"))
			w.run(strings.Replace(copyStream, "´db.t´", "´db.t´ "+options, 1))
			w.has("select count(*) from t", "1000")
			if rejects := w.rejects("check constraint"); len(rejects) != 1000 || turns.Load() > 100 {
				t.Errorf("got %d rejects in %d round trips, want 1000 in at most 100", len(rejects), turns.Load())
			}
		})
	}
}
