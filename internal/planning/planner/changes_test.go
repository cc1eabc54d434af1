package planner_test

import "testing"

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
		for _, sink := range []string{"kv.`x` where keyCol='k,ts'", "console.`` where mode='update'"} {
			w.Fails(totals+sql+" as u; save append u as "+sink+";", "flow.byzer:3", "could not be told apart", "is worked out from", "group by")
		}
	}
}

func TestAChangingValueIsNoKeyUnderAnyName(t *testing.T) {
	w := world(t)
	for sql, phrase := range map[string]string{
		"select * from (select k, ts, n from totals) t(n, ts, k)":                                           "keyCol names k",
		"select * from totals t(n, ts, k)":                                                                  "keyCol names k",
		"with u(n, ts, k) as (select k, ts, n from totals) select * from u":                                 "keyCol names k",
		"select k, ts, n / (select max(n) from names) as share from totals where share > 5":                 "take rows back",
		"select k, ts, sum(n) / (select max(n) from names) as share from c group by k, ts having share > 5": "take rows back",
		"select k, ts, twice from totals, lateral (select n * 2 as twice) where twice > 5":                  "take rows back",
		"select t.k, ts from totals t join names using (n)":                                                 "keep its key",
	} {
		w.Fails(totals+sql+" as u; save append u as kv.`x` where keyCol='k,ts';", phrase)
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
		w.Plan(totals + sql + " as u; save append u as kv.`x` where keyCol='" + key + "';")
	}
}
