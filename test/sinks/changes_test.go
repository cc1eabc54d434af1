package sinks_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/planning/explain"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const keyed = "load jetstream.`in` where schema='id int, k string, size int' and keyCol='id' as rows;"

// keeper is a sink that holds the table t(k, id, s), by k. It refuses a row whose size is tooLarge.
type keeper func(*testing.T, *flowtest.World) (before, save, load string)

const tooLarge = 2_000_000

var keepers = map[string]keeper{
	"kv": func(*testing.T, *flowtest.World) (string, string, string) {
		return "", "kv.`out` where keyCol='k'", "kv.`out` where schema='k string, id int'"
	},
	"jdbc": func(t *testing.T, w *flowtest.World) (string, string, string) {
		connect, query := postgres(t, w)
		query("create table t (k text primary key, id int, s varchar(8))")
		return connect, "jdbc.`db.t` where idCol='k'", "jdbc.`db.t`"
	},
}

func row(id int, k string, size int) string {
	return fmt.Sprintf(`{"id":%d,"k":%q,"size":%d}`, id, k, size)
}
func gone(id int) string { return fmt.Sprintf(`{"id":%d,"_op":"delete"}`, id) }

// held lists a table as "k=id", in order.
func held(w *flowtest.World, before, load string) string {
	rows := w.Once(before + "load " + load + " as t; select concat(k, '=', id) as s from t as u;")
	slices.Sort(rows)
	return strings.NewReplacer(`{"s":"`, "", `"}`, "").Replace(strings.Join(rows, " "))
}

func TestAKeyedSinkHoldsTheTableThroughCrashes(t *testing.T) {
	for name, open := range keepers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := flowtest.New(t)
			before, save, load := open(t, w)
			script := before + keyed + "select k, id, repeat('x', size) as s from rows as t; save append t as " + save + ";"
			for i, round := range []struct {
				changes []string
				want    string
				rejects int
			}{
				{[]string{row(1, "a", 1), row(2, "b", 1), row(3, "c", 1), row(4, "a", 1)}, "a=4 b=2 c=3", 0},
				{[]string{gone(4), gone(2), row(3, "d", 1), gone(9)}, "a=1 d=3", 0},
				{[]string{row(1, "a", tooLarge), row(2, "b", 1)}, "b=2 d=3", 1},
				{[]string{row(1, "a", 1), row(3, "d", tooLarge)}, "a=1 b=2", 2},
				{[]string{gone(1), gone(2), gone(3)}, "", 2},
			} {
				w.Publish("in", round.changes...)
				w.Once(script, flowtest.CrashAt(flowtest.Point{Service: "save_t", Name: []string{"published", "intent stored"}[i%2]}, 1), flowtest.CrashAtRandom(uint64(i), 0.1, 2))
				w.Want([]string{held(w, before, load), fmt.Sprint(len(w.Rejects()))}, []string{round.want, fmt.Sprint(round.rejects)})
			}
		})
	}
}

func TestAGroupWhoseRowIsRefusedHasNoneUntilTheNext(t *testing.T) {
	for name, open := range keepers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := flowtest.New(t)
			before, save, load := open(t, w)
			script := before + "load jetstream.`in` where schema='id int, k string, size int' as rows;" +
				"select k, max(id) as id, repeat('x', sum(size)) as s from rows group by k as t; save append t as " + save + ";"
			for i, want := range []string{"a=0 b=0", "b=1", "a=2 b=2"} {
				w.Publish("in", row(i, "a", []int{1, tooLarge, -tooLarge}[i]), row(i, "b", 1))
				w.Once(script)
				w.Want([]string{held(w, before, load)}, []string{want})
			}
		})
	}
}

func TestBothZerosAreOneKeyOfABucket(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	for _, change := range []string{`{"id":1,"k":-0.0}`, `{"id":2,"k":0.0}`} {
		w.Publish("in", change)
		w.Once("load jetstream.`in` where schema='id int, k double' and keyCol='id' as t; save append t as kv.`out` where keyCol='k';")
	}
	w.Want(w.Once("load kv.`out` where schema='id int' as t;"), []string{`{"id":2}`})
}

func TestAKeyedSaveThatMovesGetsAllItsRows(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Publish("in", row(1, "a", 1))
	save := func(bucket, file string) string {
		return keyed + "save append rows as kv.`" + bucket + "` where keyCol='id'; save append rows as json.`${dir}/" + file + "` where mode='complete';"
	}
	w.Once(save("out", "a.json"))
	w.Once(save("other", "a.json"))
	w.Want(w.Once("load kv.`other` where schema='id int' as t;"), []string{`{"id":1}`})
	w.Once(save("out", "b.json"))
	w.Want(w.Once("load json.`${dir}/b.json` as t; select id from t as u;"), []string{`{"id":1}`})
	w.Want(w.Submit(save("out", "c.json")).Kept, []string{"rows", "save_rows"})
}

func TestASavesOwnCopyIsNamedIfItGrowsForEver(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Publish("in")
	const load, windows = "load jetstream.`in` where schema='id int, ts timestamp' and eventTime='ts' and ", "select window.start s, count(*) n from t group by window(ts, '1 minute')"
	for _, c := range []struct {
		options, query string
		grows          bool
	}{
		{"allowedLateness='1 hour'", windows, true},
		{"keyCol='id'", "select 1 n, id from t", true},
		{"retain='1 hour'", "select id n from t", false},
		{"keyCol='id'", "select id + 1 n from t order by ts limit 3", false},
		{"keyCol='id'", "select count(*) n from t", false},
	} {
		for _, save := range []string{"kv.`out` where keyCol='n'", "console.`` where mode='complete'"} {
			notes := explain.Costs(w.Plan(load + c.options + " as t;" + c.query + " as u; save append u as " + save + ";"))
			if named := strings.Contains(fmt.Sprint(notes), "save_u keeps rows for ever"); named != c.grows {
				t.Errorf("%+v to %s: %q", c, save, notes)
			}
		}
	}
	printed := explain.Costs(w.Plan(load + "allowedLateness='1 hour' as t;" + windows + " as u;"))
	if len(printed) != 1 || !strings.Contains(printed[0], "table u keeps rows for ever") {
		t.Errorf("of a printed table: %q", printed)
	}
}

func TestChangesByKeyAreNotSpreadOverFolders(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Publish("in")
	const save = keyed + "save append rows as json.`${dir}/out` where mode='changes' and keyCol='id' partitionBy "
	w.Fails(save+"k;", "partitionBy k", "lose their order")
	w.Plan(save + "ID;")
}

func TestABucketIsNotSavedIntoItself(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Publish("in")
	const load, save = "load kv.`b` where schema='id int, n int' and watch='true' as b;", " as t; save append t as kv.`b` where keyCol='id';"
	w.Fails(load+"select id, n + 1 as n from b"+save, "its own output", "table b watches")
	w.Plan(load + "load jetstream.`in` where schema='id int' as e; select e.id, c.n from e left join b for system_time as of now() c on c.id = e.id" + save)
}
