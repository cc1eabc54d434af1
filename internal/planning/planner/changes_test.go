package planner_test

import (
	"slices"
	"testing"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/services/window"
)

const totals = loads + "select 'x' as k, 1 as n as names; select k, ts, sum(n) as n from c group by k, ts as totals;\n"

func TestARunningAggregateMustKeepItsKeyAsItIs(t *testing.T) {
	w := world(t)
	for _, sql := range []string{
		"select substr(k, 1, 1) as k, ts, n from totals",
		"select * replace (upper(k) as k) from totals",
		"select k, cast(ts as date) as ts, n from totals",
		"select concat(k, ts) as k, '' as ts, n from totals",
		"select k, ts, n from (select left(k, 1) as k, ts, n from totals)",
		"with u as (select left(k, 1) as k, ts, n from totals) select * from u",
		"select substr(k, 1, 1) as k, ts, sum(n) as n from c group by c.k, ts",
	} {
		w.Fails(totals+sql+" as u; save append u as console.`` where mode='update';", "flow.byzer:3", "could not be told apart", "is worked out from", "group by")
	}
}

// sendsChanges says whether a script's table u goes to a bucket by its changes, and not only by its new rows.
func sendsChanges(w *flowtest.World, sql, key string) bool {
	nodes := w.Plan(totals + sql + " as u; save append u as kv.`x` where keyCol='" + key + "';").Nodes
	return !slices.ContainsFunc(nodes, func(n *plan.Node) bool { return n.Operator == window.Aggregate })
}

func TestAChangingValueIsNoKeyUnderAnyName(t *testing.T) {
	w := world(t)
	for _, sql := range []string{
		"select * from (select k, ts, n from totals) t(n, ts, k)",
		"select * from totals t(n, ts, k)",
		"with u(n, ts, k) as (select k, ts, n from totals) select * from u",
		"select k, ts, n / (select max(n) from names) as share from totals where share > 5",
		"select k, ts, sum(n) / (select max(n) from names) as share from c group by k, ts having share > 5",
		"select k, ts, twice from totals, lateral (select n * 2 as twice) where twice > 5",
		"select t.k, ts from totals t join names using (n)",
		"select left(k, 1) as k, ts, n from totals",
	} {
		if !sendsChanges(w, sql, "k,ts") {
			t.Errorf("%s\nwould leave old rows in the bucket", sql)
		}
	}
}

func TestAKeyMayBeRenamedAndHaveColumnsMadeOfIt(t *testing.T) {
	w := world(t)
	for sql, key := range map[string]string{
		"select k as name, ts, left(k, 1) as initial, n * 2 as n from totals":                                                             "initial,name,ts",
		"select * from (select left(k, 1) as initial, * from totals) where initial = 'x'":                                                 "k,ts",
		"select left(k, 1) as initial, sum(n) as n from c group by left(k, 1)":                                                            "initial",
		"select concat(k, ':', ts) as id, sum(n) as n from c group by all":                                                                "id",
		"select k, ts, totals.n from totals join names using (k)":                                                                         "k,ts",
		"select k, ts, tier from totals t left join lateral (select k as tier from names where n <= t.n order by n desc limit 1) on true": "k,ts",
		"select k, ts, tier from totals t, lateral (select max(n) as tier from names where n <= t.n)":                                     "k,ts",
		"select * from (select k, ts, n from totals) t(a, b, c)":                                                                          "a,b",
		"select struct(k, ts) as pair, sum(n) as n, count(*) from c group by struct(k, ts)":                                               "pair",
	} {
		if sendsChanges(w, sql, key) {
			t.Errorf("%s\nneeds no old rows, and its stored state is that of a running aggregate", sql)
		}
	}
}

func TestARunningAggregatesRowThatFailsLeavesItsKeyNoRow(t *testing.T) {
	w := world(t)
	const script = loads + "select k as name, if(sum(n) = 3, raise_error('no'), sum(n)) as n from c group by k as out; save append out as kv.`x` where keyCol='name' and create='true';"
	for _, step := range [][2][]string{
		{{at(1, "x", 1), at(1, "y", 1)}, {`{"name":"x","n":1}`, `{"name":"y","n":1}`}},
		{{at(2, "x", 2), at(2, "y", 1)}, {`{"name":"y","n":2}`}},
		{{at(3, "x", 1)}, {`{"name":"x","n":4}`, `{"name":"y","n":2}`}},
	} {
		w.Publish("c", step[0]...)
		w.Once(script)
		w.Want(w.Once("load kv.`x` as t; select * from t order by name as u;"), step[1])
	}
}
