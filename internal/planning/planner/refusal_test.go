package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestModeCompleteIsTheWholeTableOrRefused(t *testing.T) {
	w := world(t)
	const totals = loads + "select k, sum(n) as n from c group by k as totals;"
	const complete = "save append totals as console.`` where mode='complete';"
	w.Publish("c", at(1, "x", 1), at(1, "y", 2))
	run := w.Start(totals + complete)
	w.Eventually("the first table", func() bool { return len(run.Printed()) == 2 })
	w.Publish("c", at(2, "y", 5))
	w.Eventually("the second table", func() bool { return len(run.Printed()) > 2 })
	run.Stop()
	w.Want(run.Printed()[2:], []string{`{"k":"x","n":1}`, `{"k":"y","n":7}`})

	// With another reader the aggregate gives changes, of which the table is put together again.
	w.Want(w.Once(totals+complete+"save append totals as kv.`t` where keyCol='k' and create='true';"), []string{`{"k":"x","n":1}`, `{"k":"y","n":7}`})
	w.Fails(totals+"save append totals as jetstream.`out` where mode='complete';", "to console and to files", `mode="changes"`)
}

func TestAggregatesOfInfinitiesAreThoseOverAFile(t *testing.T) {
	w := world(t)
	const query = "select k, stddev(x) a, var_pop(x) b, stddev_pop(x) c, variance(x) d, avg(x) e, sum(x) f, min(x) g, max(x) h " +
		"from (select k, cast(element_at(array('Infinity', '-Infinity', 'NaN', '1.5'), n) as double) x from c) group by k as out;"
	// Each row of a group comes in a step of its own, so that parts are merged.
	for step := range 2 {
		for pair := range int64(16) {
			w.Publish("c", at(1, fmt.Sprint(10+pair), []int64{pair / 4, pair % 4}[step]+1))
		}
		w.Once(loads + query + "save append out as jetstream.`out` where mode='update';")
	}
	onFile := w.Once(strings.ReplaceAll(loads, " where schema", " where bounded='true' and schema") + query)
	slices.Sort(onFile)
	w.Want(w.Read("out")[16:], onFile)
}

func TestAConstantIsAKey(t *testing.T) {
	w := world(t)
	w.Publish("c", at(1, "x", 3), at(2, "y", 4))
	for i, c := range []struct {
		query, keys string
		want        []string
	}{
		{"select 'all' as scope, sum(n) as n from c group by 1", "scope", []string{`{"scope":"all","n":7}`}},
		{"select 'all' as scope, sum(n) as n from c", "scope", []string{`{"scope":"all","n":7}`}},
		{"select 2 as scope, k, sum(n) as n from c group by 1, 2", "k", []string{`{"scope":2,"k":"x","n":3}`, `{"scope":2,"k":"y","n":4}`}},
	} {
		w.Once(fmt.Sprintf("set flowName = 'f%d'; %s %s as out; save append out as kv.`b%[1]d` where keyCol='%[4]s' and create='true';", i, loads, c.query, c.keys))
		w.Want(w.Once(fmt.Sprintf("load kv.`b%d` as t; select * from t order by n as u;", i)), c.want)
	}
}

func TestACollationThatWouldBeLostIsRefused(t *testing.T) {
	w := world(t)
	const collated, update = "select n, k collate utf8_lcase as k from c as x;", "save append out as jetstream.`out` where mode='update';"
	for _, rest := range []string{"select k, count(*) n from x group by k as out;", "run x as Deduplicate.`` where by='k' as out;"} {
		w.Fails(loads+collated+rest+update, "collation", "lower(")
	}
	w.Fails(loads+"select k collate utf8_lcase as k from c limit 5 as x; select distinct k from x as out;"+toChanges, "collation")
	w.Publish("c", at(1, "x", 1), at(2, "X", 2), at(3, "y", 3))
	w.Want(w.Once(loads+"select count(*) n from c group by k collate utf8_lcase order by n as out;"), []string{`{"n":1}`, `{"n":2}`})
	w.Plan(loads + "select count(*) n from c group by k collate utf8_lcase as out;" + toChanges)
	w.Once(loads + collated + "select n from x where k = 'X' as y; select count(*) n from y as out;" + update)
	w.Want(w.Read("out"), []string{`{"n":2}`})
}
