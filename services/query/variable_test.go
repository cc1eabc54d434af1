package query_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// values has expressions of every type, at the edges where a detour through text or JSON would show.
var values = []string{
	"true", "cast(-128 as tinyint)", "-9223372036854775807L", "cast('170141183460469231731687303715884105727' as hugeint)",
	"cast('nan' as double)", "cast('-inf' as float)", "cast('inf' as double)", "cast(0.1 as float)", "1e300", "cast('-0.0' as double)", "0.1D + 0.2D",
	"cast('12345678901234567890.123456789' as decimal(38,9))", "''", "'NULL'", "concat('it', chr(39), 's 水', chr(0), chr(10), chr(92))", "unhex('00ff5c')", "unhex('')",
	"date'0001-01-01'", "timestamp'2026-01-01 01:02:03.123456+02:00'", "timestamp'0001-01-01 00:00:00'", "cast('2026-01-01 01:02:03.5' as timestamp_ntz)",
	"interval 1 microsecond", "interval 14 months", "null", "cast(null as array<int>)", "array()", "array(null)",
	"array('a,b', 'NULL', null, '', ' x')", "array(cast('12345678901234567890.123456789' as decimal(38,9)), null)", "array(interval 1 microsecond)",
	"array(cast('nan' as double), cast('-inf' as double), 0.1D + 0.2D)", "array(cast('170141183460469231731687303715884105727' as hugeint))",
	"named_struct('b', unhex('00ff5c'), 't', timestamp'2026-01-01 01:02:03.123456', 'd', date'2026-01-02', 'a b', cast(0.1 as float))",
	"named_struct('i', interval 1 day, 's', concat('x', chr(39), ', NULL'))", "named_struct('a', cast(null as int))",
	"map(1, 'x', 2, null)", "map(date'2026-01-01', array(1.5))", "map('NULL', interval 1 day)", "map(array(1), 2)", "array(map(named_struct('a', 'x'), unhex('ff')))",
}

func listOf(format, separator string) string {
	items := make([]string, len(values))
	for i, value := range values {
		items[i] = fmt.Sprintf(format, i, value)
	}
	return strings.Join(items, separator)
}

func TestEveryTypeCrossesTheBus(t *testing.T) {
	t.Parallel()
	const start = "set timeZone = 'Asia/Kolkata'; select 1 as n as one; run one as AddWaterMark.`` as marked;"
	columns := "select " + listOf("%[2]s as v%[1]d", ", ")
	// A variable, like a stored column, does not keep an interval's fields.
	show := "select " + listOf("v%[1]d, regexp_replace(typeof(v%[1]d), 'interval [a-z ]+', 'interval') as t%[1]d", ", ") + " from t as out;"
	fields := func(w *flowtest.World, script string) []string {
		return strings.Split(strings.Join(w.Once(start+script+show), ""), `,"v`)
	}
	for name, script := range map[string]string{
		"as a column": columns + " from marked as t; run t as DatasetCopy.`` as t;",
		"as a variable": "run marked as AddWaterMarkVariable.`` where " + listOf(`v%d="%s"`, " and ") + " as named;" +
			"select " + listOf("getWMV('v%[1]d') as v%[1]d", ", ") + " from named as t;",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := flowtest.New(t)
			got, want := fields(w, script), fields(w, columns+" as t;")
			for i, value := range values {
				if got[i] != want[i] {
					t.Errorf("%s came as %s, not as %s", value, got[i], want[i])
				}
			}
		})
	}
}

func TestVariablesFollowTheOrderOfTheRows(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Want(w.Once("select id div 10000 as k, id from range(300000) as t; run t as AddWaterMark.`` where by='k' as marked;"+
		"run marked as AddWaterMarkVariable.`` where plain='id' and f='first(id)' and l='last(id)' and ids='collect_list(id)[5000]' and m='currentMark()' as named;"+
		"select min(id) as least, first(id) as f, collect_list(id)[5000] as middle, getWMV('plain') as vp, getWMV('f') as vf, getWMV('l') as vl, getWMV('ids') as vm, getWMV('m') as m from named as facts;"+
		"run facts as ClearWaterMark.`` as plain;"+
		"select count(*) as n from plain where least = (m - 1) * 10000 and f = least and vp = least and vf = least and vl = least + 9999 and middle = least + 5000 and vm = middle as out;"),
		[]string{`{"n":30}`})
}

const twoMarks = "select * from values ('a', 1), ('b', 2) as v(k, n) as t; run t as AddWaterMark.`` where by='k' as marked;\n"

func TestAColumnMayNameTheVariable(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Want(w.Once(twoMarks+"run marked as AddWaterMarkVariable.`` where a='n' and b='n * 10' as v; select getWMV(k) as x, getWMV(v.k) as y, getWMV(upper(k)) as z from v as out;"),
		[]string{`{"x":1,"y":1,"z":null}`, `{"x":20,"y":20,"z":null}`})
}

func TestVariablesInsideLambdas(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	for _, marks := range []int{2, 9} {
		var want []string
		for n := range marks {
			want = append(want, fmt.Sprintf(`{"l":[%d],"s":["a","b"],"i":%d,"e":%[2]d}`, 2*n+2, n))
		}
		w.Want(w.Once(fmt.Sprintf("select id as n from range(%d) as t;", marks)+"run t as AddWaterMark.`` where by='n' as marked;"+
			"run marked as AddWaterMarkVariable.`` where n='n' and text='string(n)' and list='array(n)' as v;"+
			"select transform(array(1), x -> x + getWMV('n') + currentMark()) as l, split(concat('a', n, 'b'), getWMV('text')) as s,"+
			"cast(getWMV('text') as int) as i, transform(array(0), x -> getWMV('list')[x])[0] as e from v as out;"), want)
	}
}

func TestMistakesWithVariablesAreRefused(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	add := func(options string) string { return "run marked as AddWaterMarkVariable.`` " + options + " as v;" }
	for script, phrase := range map[string]string{
		add(""):                                                        "needs a variable to add",
		add("where a='orders'"):                                        "text needs quotes of its own",
		add("where a='sum(n) over ()'"):                                "leave out the over",
		add("where a='explode(array(1, 2))'"):                          "must be one value",
		add("where a='(select max(n) from t)'"):                        "join other tables to it",
		"select currentMark() from t as v;":                            "has no mark",
		add("where size='n'") + "select getWMV('Size') from v as out;": "did you mean size?",
		add("where size='n'") + "select getWMV(size) from v as out;":   "getWMV('size')",
		add("where size='n'") + "run v as AddWaterMark.`` as again; select getWMV('size') from again as out;": "size is not set on table again",
		"load stdin.`` where schema='n int' as s; select * from marked join s using (n) as out;":              "mark s too",
	} {
		w.Fails(twoMarks+script, "flow.byzer:2:", phrase)
	}
}
