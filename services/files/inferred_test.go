package files_test

import (
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const loadSales = "load csv.`sales.csv` where header=\"true\" and inferSchema=\"true\" as t;\n"

func TestInferredTextIsNotLostInSilence(t *testing.T) {
	s := start(t)
	s.Write("sales.csv", "id,amount\n1,900\n\n2,1 250\n3,N/A\n")
	for _, script := range []string{
		"select sum(amount) from t",
		"select id from t where amount > 100",
		"select id from t where amount between 1 and 5000",
		"select amount * 2 as x, x + 1 as y from t",
		"select amount / 10 as k, count(*) from t group by amount / 10 order by k",
		"select avg(v) over () from (select amount from t) q(v)",
		"select amount as a from t as u; select a as b, 1 as one from u as v; select round(b) from v",
		"with w as (select * from t) select sum(coalesce(trim(amount), 0)) from w",
		"select sum(case when id > 0 then amount else 0 end) from t",
		"select sum(x) from (select '1' as x union all select amount from t)",
		"select (select min(amount) from t) + 1",
		"select sum(x) from (select explode(array(amount)) as x from t)",
		"select sum(s.a) from (select named_struct('a', amount) as s from t)",
		"select aggregate(collect_list(amount), 0D, (total, x) -> total + x) from t",
		"select rank() over (partition by amount % 2 order by amount * 1) from t",
		"select make_date(amount, 1, 1) from t",
		"select percentile_cont(0.5) within group (order by amount) from t",
		"select count(*) from t a join t b on a.amount = b.id",
		"select cast(sum(amount) as int) from t",
	} {
		s.Fails(loadSales+script+" as output;", "sales.csv:4", "column amount", `"1 250"`, `thousands=" "`)
	}
	for script, want := range map[string]string{
		"select sum(cast(amount as int)) as x from t":                       "900",
		"select sum(try_cast(amount as int)) as x from t":                   "900",
		"select sum(int(amount)) as x from t":                               "900",
		"select int(sum(try(amount + 1))) as x from t":                      "901",
		"select int(sum(replace(amount, ' ', ''))) as x from t":             "2150",
		"select int(sum(amount)) as x from t where id <> 2":                 "900",
		"select int(sum(case when id <> 2 then amount + 0 end)) x from t":   "900",
		"select rank() over (order by amount * 1) as x from t where id = 1": "1",
		"select count(*) as x from t where amount = '1 250'":                "1",
		"select int(sum(amount)) as x from (select '1 2' as amount from t)": "null",
	} {
		s.Prints(loadSales+script+" as output;", `{"x":`+want+`}`)
	}
	for _, options := range []string{"", ` and schema="amount string"`, ` and schema="amount string" and inferSchema="true"`} {
		s.Prints("load csv.`sales.csv` where header=\"true\""+options+" as t; select int(sum(amount)) as x from t as output;", `{"x":900}`)
	}
}

func TestALostValueIsFoundInItsOwnFile(t *testing.T) {
	s := start(t)
	s.Write("sales.csv", "id,amount\n1,5\n2,N/A\n")
	s.Write("more/a.json", `{"amount": 7}`)
	s.Write("more/b.json", "{\"amount\": 8}\n{\"amount\": \"$1,250\", \"day\": \"5th Jan\"}")
	both := loadSales + "load json.`more` as j; select amount from t union all select amount from j as u;"
	s.Fails(both+"select sum(amount) from u as output;", "more/b.json:2", `"$1,250"`)
	s.Fails(both+"select sum(replace(amount, ',', '')) from u as output;", "more/b.json:2", `"$1250"`)
	s.Fails(both+"select year(day) from j as output;", "more/b.json:2", `"5th Jan"`, "to_date")
	s.Fails(both+"!cache u script; select sum(amount) from u as output;", "column amount of more", `"$1,250"`)
}

func TestAFlowRejectsTheRowOrTheMarkWithALostValue(t *testing.T) {
	const load = "load csv.`${dir}/in` where inferSchema='true' and watch='true' and settle='0 seconds' as t;"
	for query, want := range map[string][]string{
		"select int(_c0 * 2) as x from t":                                 {`{"x":2}`, `{"x":8}`},
		"run t as AddWaterMark.`` as m; select int(sum(_c0)) as x from m": {`{"x":4}`},
	} {
		w := flowtest.New(t)
		w.Write("in/a.csv", "1\n12%\n")
		w.Write("in/b.csv", "4\n")
		w.Once(load + query + " as out; save append out as jetstream.`out`;")
		w.Want(w.Read("out"), want)
		if rejects := w.Rejects(); len(rejects) != 1 || !strings.Contains(rejects[0], "12%") || !strings.Contains(rejects[0], "a.csv") {
			t.Errorf("%s: rejected %s", query, rejects)
		}
	}
}
