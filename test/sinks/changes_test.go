package sinks_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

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
