package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const mirror = `load jetstream.´in´ where schema="a string, b int, n int" and keyCol="a,b" as t; save append t as jdbc.´db.t´ where idCol="a,b";`

// change publishes one step's messages, and runs a script that has to write the step twice.
func (w *world) change(script string, messages ...string) {
	w.t.Helper()
	w.Publish("in", strings.Join(messages, "\n"))
	w.run(script, flowtest.CrashAt(flowtest.Point{Service: "save_t", Name: "intent stored"}, 1))
}

func put(a string, b, n int) string { return fmt.Sprintf(`{"a":%s,"b":%d,"n":%d}`, a, b, n) }
func del(a string, b int) string    { return fmt.Sprintf(`{"a":%s,"b":%d,"_op":"delete"}`, a, b) }

const mirrored = "select concat(a, b, '=', n) from t order by a, b"

func TestAChangingTableIsCreatedAndFollowed(t *testing.T) {
	w := newWorld(t)
	const odd = `"'\t\\N"`
	w.change(mirror, put(`"x"`, 1, 1), put(`"x"`, 2, 2), put("null", 1, 3), put(odd, 1, 4), put(`"\u0000"`, 1, 5))
	w.has("select count(*) from t", "3")
	w.change(mirror, del(`"x"`, 1), put(`"x"`, 2, 20), del("null", 1), del(odd, 1), del(`"\u0000"`, 1))
	w.has(mirrored, "x2=20")
	if rejects := w.rejects("PostgreSQL says"); len(rejects) != 2 {
		t.Errorf("only the two inserts are to be rejected: %q", rejects)
	}
}

func TestAnEmptyChangingTableOverwrites(t *testing.T) {
	w := newWorld(t)
	w.sql("create table t (a text, b int, n int, unique (a, b)); insert into t values ('old', 1, 1)")
	script := strings.Replace(mirror, "append", "overwrite", 1)
	w.change(script, del(`"x"`, 1))
	w.has(mirrored)
	w.change(script, put(`"x"`, 1, 1))
	w.change(script, put(`"y"`, 1, 1))
	w.has(mirrored, "x1=1", "y1=1")
}

func TestRowsSwapTheirUniqueValues(t *testing.T) {
	w := newWorld(t)
	w.sql("create table t (a text, b int, n int unique, primary key (a, b))")
	w.change(mirror, put(`"x"`, 1, 1), put(`"y"`, 1, 2), put(`"z"`, 1, 3))
	w.change(mirror, put(`"x"`, 1, 2), put(`"y"`, 1, 1), put(`"z"`, 1, 1))
	w.has(mirrored, "x1=2", "y1=1")
	if rejects := w.rejects("duplicate key"); len(rejects) != 1 {
		t.Errorf("only z is to be rejected: %q", rejects)
	}
}

func TestADeleteThatTheTableRefusesIsRejected(t *testing.T) {
	w := newWorld(t)
	w.sql("create table t (a text, b int unique, n int references t (b), primary key (a, b))")
	w.change(mirror, put(`"x"`, 1, 1), put(`"x"`, 2, 2), put(`"x"`, 3, 1), put(`"x"`, 4, 2))
	w.change(mirror, del(`"x"`, 1), del(`"x"`, 2), put(`"x"`, 4, 4))
	w.has(mirrored, "x1=1", "x3=1", "x4=4")
	if rejects := w.rejects("cannot be deleted"); len(rejects) != 1 {
		t.Errorf("only the row that is still referred to is to be rejected: %q", rejects)
	}
}

func TestARoleThatMayNotDeleteIsToldSoAtTheFirstRow(t *testing.T) {
	w := newWorld(t)
	w.sql("create role " + w.database + "; grant create on schema public to " + w.database +
		"; create table t (a text, b int, n int, primary key (a, b)); grant select, insert, update on t to " + w.database)
	w.parameters = "?options=-c%20role=" + w.database
	w.Publish("in", put(`"x"`, 1, 1))
	w.fails(mirror, "grant delete on")
}

func TestARebuildDeletesNothingFromATableThatWouldRefuseItsRows(t *testing.T) {
	w := newWorld(t)
	version := func(key string) string {
		return `load jetstream.´in´ where schema="k int, j int, n int" as t; select ` + key + `, sum(n) as n from t group by 1 as sums;
			save append sums as jdbc.´db.t´ where idCol="` + key + `";`
	}
	rebuild := func() error {
		_, err := w.Try(w.script(version("j")), flowtest.Rebuild(flowstore.RebuildOptions{}))
		return err
	}
	w.Publish("in", `{"k":1,"j":7,"n":1}`, `{"k":2,"j":7,"n":2}`, `{"k":3,"j":8,"n":9}`)
	w.run(version("k"))
	for _, step := range [][2]string{
		{"has no column j", "alter table t add j int"},
		{"unique index", "create unique index on t (j)"},
		{"column k, which the script does not write", "alter table t drop constraint t_pkey, alter k drop not null, add constraint small check (n < 5 or j is null)"},
	} {
		w.WantError(rebuild(), step[0], "Nothing was changed")
		w.has("select count(*) from t", "3")
		w.sql(step[1])
	}
	w.Check(rebuild())
	w.has("select concat(k, ' ', j, ' ', n) from t", " 7 3")

	// The total that the table has refused comes with the next rebuild.
	w.sql("alter table t drop constraint small")
	w.Check(rebuild())
	w.has("select concat(j, ' ', n) from t order by j", "7 3", "8 9")
}
