package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/planning/explain"
	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

const (
	keyed     = "load jetstream.`t` where schema=\"id int, k string, n double\" and keyCol=\"id\" as t;\n"
	toChanges = "\nsave append out as jetstream.`out` where mode=\"changes\" and create=\"true\";"
)

// changer runs a script once for each batch of messages on the subject t.
type changer struct {
	*flowtest.World
	script string
	seen   int
}

func changes(t *testing.T, statements string) *changer {
	return &changer{World: world(t), script: keyed + statements + toChanges}
}

// step publishes rows as "id k n", or deletes as "id", and checks the changes that come of them, as "+values" and "-values".
func (c *changer) step(rows string, want ...string) {
	var messages []string
	for row := range strings.SplitSeq(rows, ",") {
		if fields := strings.Fields(row); len(fields) == 1 {
			messages = append(messages, fmt.Sprintf(`{"id":%s,"_op":"delete"}`, fields[0]))
		} else {
			messages = append(messages, fmt.Sprintf(`{"id":%s,"k":%q,"n":%s}`, fields[0], fields[1], fields[2]))
		}
	}
	c.Publish("t", "["+strings.Join(messages, ",")+"]")
	c.Once(c.script)
	var got []string
	for _, change := range c.Read("out")[c.seen:] {
		var values []string
		for _, field := range strings.Split(strings.Trim(change, "{}"), ",")[1:] {
			values = append(values, strings.Trim(field[strings.Index(field, ":")+1:], `"`))
		}
		got, c.seen = append(got, map[bool]string{true: "+", false: "-"}[strings.Contains(change, `"insert"`)]+strings.Join(values, " ")), c.seen+1
	}
	c.Want(got, want)
}

func TestRowsThatTieKeepTheirPlaces(t *testing.T) {
	for name, sql := range map[string]string{
		"a top list":        "select * from (select id, k, row_number() over (order by n) as place from t) where place <= 2",
		"a window function": "select * from (select id, k, row_number() over (order by n) as place from t) where place + 0 <= 2",
	} {
		t.Run(name, func(t *testing.T) {
			c := changes(t, sql+" as out;")
			c.step("9 z 5, 8 y 5, 7 x 5", "+9 z 1", "+8 y 2")
			c.step("1 a 5")
			c.step("9 zz 5", "-9 z 1", "+9 zz 1")
			c.step("7, 2 b 6")
			c.step("8", "-8 y 2", "+1 a 2")
			c.step("3 c 5, 1 aa 5", "-1 a 2", "+1 aa 2")
		})
	}
}

func TestAFloatSumKeepsNoTraceOfADeletedValue(t *testing.T) {
	c := changes(t, "select k, sum(n) as s, var_pop(n) as v from t group by k as out;")
	c.step("1 a 0.5, 2 a 0.25", "+a 0.75 0.015625")
	c.step("3 a 1e30", "-a 0.75 0.015625", "+a 1e30 2.2222222222222223e59")
	c.step(`3 a "NaN"`, "-a 1e30 2.2222222222222223e59", "+a NaN NaN")
	c.step(`3`, "-a NaN NaN", "+a 0.75 0.015625")
}

func TestARowOnWhichSQLFailsIsRejectedOnceAndLeavesItsKeyNoRow(t *testing.T) {
	const fails = "if(%s.k = 'bad', raise_error('no'), %[1]s.n)"
	for name, sql := range map[string]string{
		"a select":      "select id from t where " + fmt.Sprintf(fails, "t") + " > 0",
		"one that sees": "select id from t where " + fmt.Sprintf(fails, "t") + " > rand() - 1",
		"an aggregate":  "select id from t group by id having sum(" + fmt.Sprintf(fails, "t") + ") > 0",
		"a join":        "select t.id from t join t u on t.id = u.id and " + fmt.Sprintf(fails, "t") + " + u.n > 0",
		"a whole table": "select id from t where " + fmt.Sprintf(fails, "t") + " > 0 order by id offset 0",
	} {
		t.Run(name, func(t *testing.T) {
			c := changes(t, sql+" as out;")
			c.step("1 a 1", "+1")
			c.step("1 bad 1, 2 b 1", "-1", "+2")
			c.step("3 c 1", "+3")
			c.step("1 a 2", "+1")
			if rejects := c.Rejects(); len(rejects) != 1 || !strings.Contains(rejects[0], `"sequence":2`) {
				t.Errorf("got the rejects %v", rejects)
			}
		})
	}
}

func TestAScalarSubqueryWithTwoRowsRejectsOnlyTheRowThatAsks(t *testing.T) {
	c := changes(t, "select id, (select n from t u where u.k = t.k and u.id > 5) as n from t where id < 5 as out;")
	c.step("1 a 0, 6 a 1, 7 b 1, 8 b 2", "+1 1.0")
	c.step("9 a 2", "-1 1.0")
	c.step("6", "+1 2.0")
	if rejects := c.Rejects(); len(rejects) != 1 || !strings.Contains(rejects[0], "more than one row") {
		t.Errorf("got the rejects %v", rejects)
	}
}

func TestARowIsDeletedAsItWasInsertedWhateverALookupSaysNow(t *testing.T) {
	c := changes(t, "load csv.`${dir}/names.csv` where header='true' as names; select id, name from t join names using (k) as out;")
	c.Write("names.csv", "k,name\na,old\n")
	c.step("1 a 0, 2 b 0", "+1 old")
	c.Write("names.csv", "k,name\na,new\nb,late\n")
	c.step("1 a 1, 2", "-1 old", "+1 new")
}

func TestTablesWhoseRowsAreFinalStayAppendOnly(t *testing.T) {
	w := world(t)
	w.Publish("a", at(1, "x", 1), at(2, "x", 2), at(70, "y", 3))
	w.Publish("b", at(2, "x", 3))
	script := loads
	want := map[string]int{
		"select distinct k from a": 2, "select k from a union select k from b": 2, "select k from a intersect select k from b": 1,
		"select a.n from a join b using (k)": 2, "select n from a where k in (select k from b)": 2, "select n from a limit 2": 2,
		"select count(*) n from (select distinct k, ts from a) group by window(ts, '1 minute')":                   1,
		"select distinct n from (select count(*) n from a group by window(ts, '1 minute'))":                       1,
		"select distinct a.k from a left join b on a.k = b.k and b.ts between a.ts and a.ts + interval 5 seconds": 1,
	}
	var queries []string
	for sql := range want {
		script += fmt.Sprintf("%s as q%d; save append q%[2]d as jetstream.`out%[2]d` where create='true';", sql, len(queries))
		queries = append(queries, sql)
	}
	w.Once(script)
	for i, sql := range queries {
		if rows := w.Read(fmt.Sprint("out", i)); len(rows) != want[sql] {
			t.Errorf("%s gives %v", sql, rows)
		}
	}
}

func TestASortedTableKeepsItsOrderThroughLaterSelects(t *testing.T) {
	w := world(t)
	w.Publish("c", at(1, "x", 2), at(2, "y", 3), at(3, "z", 1))
	const sorted = loads + "select k from c order by n desc as sorted;"
	w.Want(w.Once(sorted+"select upper(k) as k from sorted where k <> 'x' as out;"), []string{`{"k":"Y"}`, `{"k":"Z"}`})
	w.Want(w.Once(sorted+"select * from sorted limit 2 as out;"), []string{`{"k":"y"}`, `{"k":"x"}`})
	w.Want(w.Once(sorted+"select * from sorted offset 1 as out;"), []string{`{"k":"x"}`, `{"k":"z"}`})
}

func TestExplainSaysWhatATableHoldsAndRedoes(t *testing.T) {
	w := world(t)
	w.Publish("t")
	for sql, phrases := range map[string][]string{
		"select k, median(n) m from t group by k":                               {"rows       changing", "key        k", "redoes     each group that it touches (k)", `retain="…" on the load of t`},
		"select id, rank() over (order by n) r from t":                          {"key        id", "table out: a step works out again the whole table"},
		"select id, rank() over (order by n) r from t as u; from u where r < 4": {"top 3 by n"},
		"select id from t where n > (select avg(n) from t)":                     {"comparison of n with a value that changes"},
		"select a.n from a join c using (k)":                                    {"rows       append-only", "a bound on both event times"},
		"set parallelism = 2; select * from t order by n limit 1":               {"not split"},
	} {
		p := w.Plan(loads + keyed + strings.Replace(sql, "; from", "; select * from", 1) + " as out;" + toChanges)
		text := explain.Text(p) + strings.Join(explain.Warnings(p), "\n")
		if slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) }) {
			t.Errorf("%s\nwant %q in\n%s", sql, phrases, text)
		}
	}
}

func TestAllThatLiesOnTwoPathsToAChangingTableSharesItsService(t *testing.T) {
	w := world(t)
	p := w.Plan(loads + "run c as Deduplicate.`` where by='k' as once; run a as Deduplicate.`` where by='k' as apart;" +
		"select count(*) n from once left join c using (k) left join apart using (k) as out;" + toChanges)
	home := func(id string) *plan.Service {
		return p.Services[slices.IndexFunc(p.Services, func(s *plan.Service) bool { return slices.Contains(s.Nodes, id) })]
	}
	if home("once") != home("out") || home("apart") == home("out") || home("c") == home("out") {
		t.Error(explain.Text(p))
	}
}

func TestAnEditOfAFilterSendsTheDifferences(t *testing.T) {
	const filtered = "select id from t where n > 0 as out;"
	c := changes(t, filtered)
	c.step("1 a 1, 2 a 9", "+1", "+2")
	c.script = strings.Replace(c.script, "n > 0", "n > 5", 1)
	c.step("3 a 7", "-1", "+3")
	c.script = "-- A comment is no edit.\n" + c.script + "load jetstream.`c`" + schema + " as c; save append c as jetstream.`copy` where create='true';"
	c.step("1, 2", "-2")
}

func TestAChangingTableThatAnEditFeedsFromElsewhereIsWorkedOutAnew(t *testing.T) {
	other := strings.ReplaceAll(keyed, "t`", "u`")
	other = strings.Replace(other, "as t;", "as u;", 1) + "save append u as jetstream.`copy` where mode='changes' and create='true';"
	c := changes(t, other+"select k, sum(n) as n from t group by k as out;")
	c.Publish("u", `{"id":1,"k":"a","n":7}`)
	c.step("1 a 1", "+a 1.0")
	c.script = strings.NewReplacer("as t;", "as renamed;", "from t", "from renamed").Replace(c.script)
	c.step("2 a 2", "-a 1.0", "+a 3.0")
	c.script = strings.Replace(c.script, "from renamed", "from u", 1) + "save append renamed as jetstream.`other` where mode='changes' and create='true';"
	c.step("1", "-a 3.0", "+a 7.0")
}

func TestALoadThatHasRunCannotGainAKey(t *testing.T) {
	c := changes(t, "select id from t as out;")
	keyedScript := c.script
	c.script = strings.Replace(c.script, ` and keyCol="id"`, "", 1)
	c.step("1 a 1", "+1")
	c.Fails(keyedScript, "its rows were not kept")
}

func TestALimitOnARankLeavesOtherReadersTheirRows(t *testing.T) {
	c := changes(t, `select id, row_number() over (order by id) as place from t as ranked;
		with w as (select * from ranked) select id, (select count(*) from w) as total from w where place <= 1 as out;`)
	c.step("1 a 1, 2 a 1, 3 a 1", "+1 3")
}

func TestAsOfNowIsRefusedWhereNoRowIsJoinedOnce(t *testing.T) {
	w := world(t)
	for _, sql := range []string{
		"select id from t where exists (select 1 from t for system_time as of now() u where u.id = t.n)",
		"select t.id from t for system_time as of now() u left join t on u.id = t.n",
		"select t.id from t full join t for system_time as of now() u on u.id = t.n",
		"select u.k from (select 1 as id) one join t for system_time as of now() u on u.id = one.id",
	} {
		w.Fails(keyed+sql+" as out;"+toChanges, "must be the right side")
	}
}

func TestAnAsOfJoinTakesSeveralSteps(t *testing.T) {
	w := world(t)
	w.Publish("t")
	running := w.Start(keyed + "select count(*) as n, max(b.id) as last from t a asof join t b on a.k = b.k and a.n > b.n as out;" + toChanges).Ready()
	for step := range 4 {
		var rows []string
		for id := 1500 * step; id < 1500*(step+1); id++ {
			rows = append(rows, fmt.Sprintf(`{"id":%d,"k":"%d","n":%[1]d}`, id, id%3))
		}
		w.Publish("t", "["+strings.Join(rows, ",")+"]")
		want := fmt.Sprintf(`{"_op":"insert","n":%d,"last":%d}`, 1500*(step+1)-3, 1500*(step+1)-4)
		w.Eventually(want, func() bool { return running.Ended() || slices.Contains(w.Read("out"), want) })
		if running.Ended() {
			t.Fatal(running.Wait())
		}
	}
}
