package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestARefusalNamesTheConstructAndAdvisesWhatGivesItsRows(t *testing.T) {
	w := world(t)
	w.Publish("a", at(1, "x", 1), at(70, "x", 2))
	w.Publish("b", at(2, "x", 3))
	const shops = "select 'x' as k, timestamp'2026-01-01' as ts as shops;"
	for query, name := range map[string]string{
		"select n - lag(n) over (partition by k order by ts) from a":                     "the window function lag",
		"select * from (select k, rank() over (order by n) r from a) where r < 3":        "the window function rank",
		"with u as (select sum(n) over (order by ts) s from a) select s from u limit 1":  "the window function sum",
		"select a.n from a asof join b on a.k = b.k and a.ts >= b.ts":                    "asof join",
		"select s.k from shops s asof join b on s.k = b.k and s.ts >= b.ts":              "asof join",
		"select k from a order by n desc limit 3":                                        "top list",
		"select k, sum(n) n from a group by k order by n desc limit 3":                   "top list",
		"select k from a limit 3":                                                        "limit",
		"select k from a except select k from b":                                         "except",
		"select k from a union select k from b":                                          "union cannot",
		"select k from a where n > (select avg(n) from a)":                               "a subquery",
		"select k from a left anti join b on a.k = b.k":                                  "anti join",
		"select s.k from shops s left join a on a.k = s.k":                               "a left join that keeps",
		"select k, sum(n) from a group by cube(k)":                                       "cube",
		"select a.k, row_number() over (order by 1) from a join (select * from shops) s": "the window function row_number",
	} {
		script := loads + shops + query + " as out;"
		_, err := w.Try(script)
		message, _, _ := strings.Cut(fmt.Sprint(err), "\n")
		if !strings.Contains(message, name) || !strings.Contains(message, `bounded="true"`) || strings.Contains(strings.ToLower(message), "mark") {
			t.Errorf("%s\n got %v\nwant %q", query, err, name)
		}
		if _, err := w.Try(strings.ReplaceAll(script, " where schema", " where bounded='true' and schema")); err != nil {
			t.Errorf("%s\nthe advice fails: %v", query, err)
		}
	}
}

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

	w.Fails(totals+"save append totals as json.`${dir}/out` where mode='complete';", "console only", `mode="update"`)
	w.Fails(totals+complete+"save append totals as kv.`t` where keyCol='k';", "to itself")
	w.Fails("set parallelism = 2;"+totals+complete, "parallelism")
	w.Fails(loads+"save append c as console.`` where mode='complete';", "never change")
	w.Fails(loads+"select count(*) n from a group by window(ts, '1 minute') as totals;"+complete, "never change")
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
	w.Publish("c", at(1, "x", 1), at(2, "X", 2), at(3, "y", 3))
	w.Once(loads + collated + "select n from x where k = 'X' as y; select count(*) n from y as out;" + update)
	w.Want(w.Read("out"), []string{`{"n":2}`})
}
