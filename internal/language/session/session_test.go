package session_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/language/session"
	"github.com/tidemark/tidemark/internal/testkit/sessiontest"
	"github.com/tidemark/tidemark/services/files"
)

func start(t *testing.T) *sessiontest.Session {
	t.Helper()
	return sessiontest.New(t, session.Config{Registry: files.Specs(), Version: "9.9"})
}

func TestDefinitionsAreLazy(t *testing.T) {
	s := start(t)
	s.Prints("load csv.`gone.csv` as gone; select nope from gone as unused; select 2 as x as t", `{"x":2}`)
	s.Prints("select * from gone as u; set quiet = 'yes'")
	s.Fails("\n\nselect * from unused as v", "s.byzer:1:1:", "gone.csv")

	s.Write("n.csv", "1")
	s.Prints("load csv.`n.csv` as live", `{"_c0":"1"}`)
	s.Write("n.csv", "2,3")
	s.Prints("select * from live as again", `{"_c0":"2","_c1":"3"}`)
}

func TestNamesAreBoundWhenAStatementRuns(t *testing.T) {
	start(t).Prints(`select 1 as n as T; select n from t as before; select n * 7 as n from t as t;
		with before as (select 3 as n) select t.n as a, before.n as b from t, before as shadowed;
		select *, (select n from before) as c from shadowed as out`, `{"a":7,"b":3,"c":1}`)
}

func TestRowsKeepTheirOrder(t *testing.T) {
	s := start(t)
	s.Output("select cast(300000 - id as int) as n from range(300000) r(id) as t; save t as csv.`t.csv`")
	chain := "load csv.`t.csv` where schema='n int' as t;" + strings.Repeat("select n from t where n > 0 as t;", 120)
	s.Prints(chain+"select * from t where n % 100000 = 0 as out", `{"n":300000}`, `{"n":200000}`, `{"n":100000}`)
	s.Prints("select n from t order by n as sorted; set first = `select * from sorted` where type='sql'; select ${first} as n as out", `{"n":1}`)
}

func TestErrorsPointAtTheScript(t *testing.T) {
	s := start(t)
	s.Write("t.csv", "n\n1\nx\n")
	s.Fails("select 1 as n as orders;\nselect * from order_s as u", "s.byzer:2:15:", "did you mean orders")
	s.Fails("set pad = 'a long value';\nselect '${pad}', missing from orders as u", "s.byzer:2:18:", "missing")
	s.Fails("load csv.`t.csv` where header='true'\n and evenTime='n' as t", "s.byzer:2:6:", "did you mean eventTime")
	s.Fails("load csv.`t.csv` where delay='1 second' as t", "s.byzer:1:24:", "needs eventTime")
	s.Fails("load csv.`t.csv` where eventTime='ts' as t", "no column", "_c0")
	s.Fails("load csv.`t.csv` where sep='${env.NOT_SET_HERE}' as t", "s.byzer:1:24:", "NOT_SET_HERE")
	s.Fails("load csv.`t.csv` where header='true' and schema='n int' as t;\nselect n + 1 from t as u", "s.byzer:2:1:", "t.csv:3")
	s.Fails("load cvs.`t.csv` as t", "did you mean csv")
	s.Fails("load kafka.`topic` as t", "no kafka", "jetstream")
	s.Fails("register ScriptUDF.`` as f", "no ScriptUDF")
	s.Fails("select currentMark() from orders as u", "orders has no mark", "AddWaterMark")

	err := s.Run(t.Context(), "s.byzer", "select 2147483647 + n as n from orders as big;\nsave big as json.`out`")
	if err == nil || !strings.HasPrefix(err.Error(), "s.byzer:2:1:") || strings.Contains(err.Error(), "LINE ") {
		t.Errorf("got %v", err)
	}
}

func TestAMalformedScriptDoesNothing(t *testing.T) {
	s := start(t)
	for _, mistake := range []string{
		"select from where as u", "include local.`none`", "!shwo tables", "load csv.`x` where heder='true' as u", "select '${unset}' as u",
		"!if '1 == 1'; include local.`none`; !fi", "!if '1 == 2'; save t; !fi", "set n = `selec 1` where type='sql'",
	} {
		s.Fails("select 1 as n as t; save t as json.`out`;\n"+mistake, "s.byzer:2:")
		if _, err := os.Stat("out"); err == nil {
			t.Fatalf("the save ran before %s", mistake)
		}
	}
}

func TestComputedVariables(t *testing.T) {
	s := start(t)
	s.Write("part_8.byzer", "set found = 'yes'")
	s.Prints("select * from (values (3), (8)) v(n) as t; set top = `select max(n) from t` where type='sql';"+
		"include local.`part_${top}.byzer`; set word = `echo \"it's $found\"` where type='shell';"+
		"set size = `select length('${word}')` where type='sql'; select '${word}' as word, ${size} as size as out", `{"word":"it's yes","size":8}`)
	s.Prints("set data = `select concat('$', '{top}')` where type='sql'; select '${data}' as x as out", `{"x":"${top}"}`)
	s.Prints(`set rows = '''{"a": ${late}}'''; set late = 4; load jsonStr.`+"`rows` as out", `{"a":4}`)
	s.Fails("load jsonStr.`rwos` as out", "s.byzer:1:15:", "rwos is not set")
	s.Fails("set none = `select n from t where n > 9` where type='sql'", "no row")
	s.Fails("set x = `echo broken >&2; exit 3` where type='shell'", "exit status 3", "broken")
}

func TestOnlySessionVariablesOutlastAScript(t *testing.T) {
	s := start(t)
	s.Output("set a = 1 where scope='session'; set b = 2")
	s.Prints("select ${a} as a as t", `{"a":1}`)
	s.Fails("select ${b} as b as t", "b is not set")

	prompt := sessiontest.New(t, session.Config{KeepVariables: true})
	prompt.Output("set b = 2")
	prompt.Prints("select ${b} as b as t", `{"b":2}`)
}

func TestSettings(t *testing.T) {
	s := start(t)
	var log bytes.Buffer
	s.Env.Log = zerolog.New(&log)
	const noon = "select cast('2026-07-01 12:00:00' as timestamp) as ts as t"
	s.Prints("set timeZone = 'Europe/Oslo';"+noon, `{"ts":"2026-07-01T12:00:00+02:00"}`)
	s.Prints("set timeZone = '+08:00';"+noon, `{"ts":"2026-07-01T12:00:00+08:00"}`)
	s.Prints("set spark.sql.shuffle.partitions=200 where type='conf'; !println hello there;"+noon, `{"ts":"2026-07-01T12:00:00Z"}`)
	if !strings.Contains(log.String(), "spark.sql.shuffle.partitions is ignored") || !strings.Contains(log.String(), "hello there") {
		t.Errorf("logged %s", &log)
	}
	s.Fails("set timeZone = 'Mars/Olympus'", "Mars/Olympus")
	s.Fails("set parallelism = 0", "from 1")
	s.Fails("set schedule = 'fast'", "serial")
}

func TestConditions(t *testing.T) {
	s := start(t)
	for condition, want := range map[string]string{
		":big > :small":                "true",
		":half > 3":                    "true",
		`:big != "" and :zip == "007"`: "true",
		`:zip == "7"`:                  "false",
		"null":                         "false",
		"(select max(n) from t) == 5":  "true",
		`select split(:pair, ",")[1] as :b, :big + 1 as :c; :b == "y" and :c == 11`: "true",
	} {
		s.Prints("set big=10; set small=9; set half=3.5; set zip='007'; set pair='x,y'; select 5 as n as t;"+
			"!if '''"+condition+"'''; select true as b as out; !else; select false as b as out; !fi", `{"b":`+want+`}`)
	}
	s.Prints(`set n=0; set again='''!if "select :n + 1 as :n; :n < 3"; !again; !fi'''; !again; select ${n} as n as out`, `{"n":3}`)
	s.Fails("\n!if ''':nope == 1'''; !fi", "s.byzer:2:9:", "nope is not set")
}

func TestConnections(t *testing.T) {
	s := start(t)
	s.Write("t.csv", "a|b\n1|2\n")
	s.Prints("connect csv where header='true' and inferSchema='true' and sep=';' as Exports;"+
		"load csv.`exports:t.csv` where delimiter='|' as t; save t as csv.`exports:u.csv`; load text.`u.csv` as out", `{"value":"a;b"}`, `{"value":"1;2"}`)
	s.Fails("connect csv where heder='true' as c", "did you mean header")
	s.Fails("connect hive where a='b' as c", "no hive")
}

func TestCommands(t *testing.T) {
	s := start(t)
	s.Write("in/a.csv", "1\n")
	s.Write("in/b.csv", "22\n")
	s.Prints("load csv.`in/a.csv` as a; select 1 as n, 'x' as s as b; !show tables", `{"name":"a"}`, `{"name":"b"}`)
	s.Prints("!desc b", `{"col_name":"n","data_type":"int"}`, `{"col_name":"s","data_type":"string"}`)
	s.Prints("!show version", `{"name":"tidemark","version":"9.9"}`)
	s.Prints("!show jobs")
	s.Prints("select count(*) as n from command as out", `{"n":1}`)
	for command, name := range map[string]string{
		"show datasources": "parquet", "show functions": "regexp_extract", "show datasources/params/csv": "header",
		"show commands": "desc", "fs -ls in": "b.csv", "hdfs -ls in/*.csv": "a.csv",
	} {
		s.Prints("!"+command+"; !lastCommand named l; select distinct name from l where name = '"+name+"' as out", `{"name":"`+name+`"}`)
	}
	s.Prints("!fs -count in", `{"path":"in","directories":1,"files":2,"bytes":5}`)
	if got := s.Output("select * from a as c; !explain c"); !strings.Contains(got, "a.csv") || !strings.HasSuffix(got, `"left_out":"b, l, out"}`) {
		t.Errorf("explained %s", got)
	}
	s.Fails("!kill nothing", "no job")
	s.Fails("!fs -rm in", "-ls")
	s.Fails("!desc", "!desc table")
	s.Fails("!assertNotNull a 'n'", "no !assertNotNull", "!assert")
	s.Fails("!assert name in __set__ 'x'", "no __set__")
	s.Fails("!python env", "no !python")
}

func TestExplainShowsNoValueOfTheEnvironment(t *testing.T) {
	t.Setenv("SECRET", "hush")
	s := start(t)
	s.Write("t.csv", "1\n")
	if got := s.Output("load csv.`t.csv` where nullValue='${env.SECRET}' as t; select 41 as n from t as u; !explain u"); strings.Contains(got, "hush") || !strings.Contains(got, "41") {
		t.Errorf("explained %s", got)
	}
}

func TestAssertions(t *testing.T) {
	s := start(t)
	s.Prints(`set most = 9; select * from (values (1, "a"), (2, "b")) v(n, s) as t; !assert t ''':N == 1 and :s == "a" and :n < :most''' "no"`)
	s.Fails(`!assert t ''':n == 2''' "two, please"`, "s.byzer:1:1:", "two, please")
	s.Fails(`!assert t ''':m == 2''' "x"`, "no column or variable m")
	s.Fails(`select * from t where n > 5 as none; !assert none ''':n > 5''' "x"`, "has no rows")
}

func TestCaching(t *testing.T) {
	s := start(t)
	s.Write("n.csv", "1")
	s.Output("load csv.`n.csv` as t; select _c0 as n from t as earlier; !cache t")
	s.Write("n.csv", "2")
	s.Prints("select * from earlier as out", `{"n":"1"}`)
	s.Prints("!uncache t; !cache t script; select * from earlier as out", `{"n":"2"}`)
	s.Write("n.csv", "3")
	s.Prints("select * from earlier as out", `{"n":"3"}`)
}

func TestProcesses(t *testing.T) {
	s := start(t)
	s.Prints("set by = 1000; select 5 as n as outside;"+
		"process scale(x) begin set own = 'mine'; select n * ${by} as n from x as hidden; end;"+
		"process sum(a, b) begin run a as scale.`` where BY='${first}' as a; select a.n + b.n + outside.n as n from a, b, outside as r; end;"+
		"select 1 as n as one; run one as scale.`` as two; run one as sum.`` where b='two' and first='20' as out", `{"n":1025}`)
	s.Fails("select * from hidden as t", `no table "hidden"`)
	s.Fails("run one as scale.`` as t; select '${own}' as u", "own is not set")
	s.Fails("run one as sum.`` where first='1' as t", "parameter b")
	s.Fails("run one as scale.`` where bye='1' as t", "s.byzer:1:27:", "did you mean by")
	s.Fails("run one as scael.`` as t", "did you mean scale")
	s.Fails("process again(x) begin run x as again.`` as y; end; run one as again.`` as t", "100 deep")

	s.Prints("process keep(x) begin select * from x as y; save y as json.`${to}`; end; run one as keep.`` where to='kept'")
	s.Prints("load json.`kept` as out", `{"n":1}`)
}

func TestDryRun(t *testing.T) {
	var actions []session.Action
	s := sessiontest.New(t, session.Config{Registry: files.Specs(), Explained: func(a session.Action) { actions = append(actions, a) }})
	s.Env.DryRun = true
	const script = "select 1 as spare as spare; select 41 as n as t; save overwrite t as parquet.`p`; save t as csv.`c`;" +
		"load csv.`c` as c; save c as json.`j`; set x = `touch ran` where type='shell'; select ${x} as v; select * from v as w;" +
		"load parquet.`p` as back;"
	s.Prints(script + "select n from back as out")
	var what []string
	for _, action := range actions {
		what = append(what, action.What)
	}
	if !slices.Equal(what, []string{"save overwrite t as parquet.`p`", "save errorIfExists t as csv.`c`", "print out"}) ||
		!strings.Contains(actions[0].SQL, "41") || !slices.Equal(actions[0].LeftOut, []string{"spare"}) {
		t.Errorf("explained %+v", actions)
	}
	if written, _ := os.ReadDir("."); len(written) > 0 {
		t.Errorf("wrote %v", written)
	}
	s.Fails(script+"select m from back as out", "m")
}

func TestALongChainThatForksAtEveryLink(t *testing.T) {
	chain := strings.Repeat("select a.id, b.n + 1 as n from t a join t b on a.id = b.id as t;", 200)
	start(t).Prints("select 7 as id, 0 as n as t;"+chain, `{"id":7,"n":200}`)
}

func TestAFlowCannotSaveIntoTheFolderThatItWatches(t *testing.T) {
	s := start(t)
	for watched, saved := range map[string]string{"in": "./in/", "in/*.csv": "in", "in/*": "in/out"} {
		s.Fails("load csv.`"+watched+"` where watch='true' as t; select * from t as u; save append u as csv.`"+saved+"`", "its own output", watched)
	}
}
