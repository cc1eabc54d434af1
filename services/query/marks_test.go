package query_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// The marks take these rows in turn, for t and for u. The last mark of u is missing.
var contents = [][2]string{
	{`(1, 'y', 5, null), (2, 'x', 2, 'bab'), (3, null, 9, 'c'), (4, 'y', null, 'a'), (5, 'x', 2, 'c'), (6, 'y', 8, null), (7, 'x', 1, 'a')`,
		`(11, 'x', 2, 'a'), (12, 'z', 8, 'b'), (13, 'x', 3, null)`},
	{``, `(14, 'y', null, 'a'), (15, null, 1, 'a')`},
	{`(8, 'z', 3, 'a'), (9, 'x', 4, null), (10, 'z', 7, 'b')`, ``},
}

const names = "select * from values ('x', 'ex'), ('y', 'why'), ('w', 'double') as v(g, label) as names;\n"

// numberedRows is a table with the rows of so many marks, whose numbers are in m. Each has one more row, with the id 0.
func numberedRows(side, marks int) string {
	var rows []string
	for m := range marks {
		all := strings.TrimSuffix("(0, '', 0, ''), "+contents[m%len(contents)][side], ", ")
		rows = append(rows, strings.ReplaceAll(all, "(", fmt.Sprintf("(%d, ", m+1)))
	}
	return "select * from values " + strings.Join(rows, ", ") + " as v(m, id, g, n, s)"
}

// printShapes prints each query's rows after its place and a mark, and sorts the lines out by that place.
func printShapes(t *testing.T, script, mark string, queries []string) [][]string {
	t.Helper()
	for i, query := range queries {
		script += fmt.Sprintf("\n%s as q%d; select %[2]d as shape, %s as mark, * from q%[2]d as o%[2]d; save append o%[2]d as console.``;", query, i, mark)
	}
	rows := make([][]string, len(queries))
	for _, line := range flowtest.New(t).Once(names + script) {
		var i int
		if _, err := fmt.Sscanf(line, `{"shape":%d`, &i); err != nil {
			t.Fatal(line, err)
		}
		_, row, _ := strings.Cut(line, `"mark":`)
		rows[i] = append(rows[i], row)
	}
	return rows
}

func TestEachMarkGivesWhatItsRowsGiveAlone(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/shapes.sql")
	if err != nil {
		t.Fatal(err)
	}
	shapes := slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || strings.HasPrefix(line, "--") })
	var queries, references []string
	for _, shape := range shapes {
		both := strings.Split(strings.TrimPrefix(shape, "~"), " => ")
		queries, references = append(queries, both[0]), append(references, both[len(both)-1])
	}
	var alone [][][]string
	for i := range contents {
		script := ""
		for side, name := range []string{"t", "u"} {
			script += fmt.Sprintf("%s as rows; select * exclude (m) from rows where m = %d and id > 0 as %s;", numberedRows(side, i+1), i+1, name)
		}
		alone = append(alone, printShapes(t, script, "0", references))
	}
	// Nine marks share one query. Fewer have one each, which leaves less to go wrong: a sample will do.
	for marks, every := range map[int]int{1: 7, 3: 4, 9: 1} {
		script := "set schedule = 'serial';"
		for side, name := range []string{"t", "u"} {
			script += fmt.Sprintf("%s as rows; run rows as AddWaterMark.`` where by='m' as marked; select * exclude (m) from marked where id > 0 as %s;",
				numberedRows(side, max(marks-side, 1)), name)
		}
		var sample []string
		for i := 0; i < len(queries); i += every {
			sample = append(sample, queries[i])
		}
		for j, got := range printShapes(t, script, "currentMark()", sample) {
			var want []string
			for m := range marks {
				for _, row := range alone[m%len(contents)][j*every] {
					want = append(want, fmt.Sprint(m+1, row[1:]))
				}
			}
			if strings.HasPrefix(shapes[j*every], "~") {
				slices.Sort(got)
				slices.Sort(want)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s, over %d marks: %s", sample[j], marks, flowtest.Difference(got, want))
			}
		}
	}
}

func TestOnlyTheMarkOnWhichSQLFailsIsRejected(t *testing.T) {
	t.Parallel()
	for name, sql := range map[string]string{
		"row by row": "select if(n in (4, 17), raise_error('no'), n) as n from marked",
		"each mark":  "select if(max(n) in (4, 17), raise_error('no'), max(n)) as n from marked",
		"variable":   "run marked as AddWaterMarkVariable.`` where v=\"if(n in (4, 17), raise_error('no'), n)\"",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := flowtest.New(t)
			w.Publish("in", flowtest.Numbered(1, 21)...)
			w.Once("load jetstream.`in` where schema='n int' as t; run t as AddWaterMark.`` where by='n' as marked;" + sql + " as checked;" +
				"select sum(n) as n from checked as out; save append out as jetstream.`out`;")
			w.Want(w.Read("out"), slices.Concat(flowtest.Numbered(1, 3), flowtest.Numbered(5, 16), flowtest.Numbered(18, 20)))
			if rejects := w.Rejects(); len(rejects) != 2 || !strings.Contains(rejects[0], `"mark":4,`) || !strings.Contains(rejects[1], `"mark":17,`) {
				t.Errorf("the rejects are %v", rejects)
			}
		})
	}
}

func TestMissingSidesAreEmpty(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Want(w.Once(`select * from values (1) as v(n) as few; select * from values (10), (20) as v(n) as more;
		run few as AddWaterMark.`+"``"+` where by='n' as a; run a as AddWaterMarkVariable.`+"``"+` where both='n' as a;
		run more as AddWaterMark.`+"``"+` where by='n' as b; run b as AddWaterMarkVariable.`+"``"+` where both='n' and own='n' as b;
		select currentMark() as mark, getWMV('both') as v, getWMV('own') as own, a.n as a, b.n as b from a full join b on true as out;`),
		[]string{`{"mark":1,"v":1,"own":10,"a":1,"b":10}`, `{"mark":2,"v":null,"own":20,"a":null,"b":20}`})
}

func TestWindowsPairByTheirEnds(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	at := func(minutes ...int) (lines []string) {
		for _, minute := range minutes {
			lines = append(lines, fmt.Sprintf(`{"ts":"2026-03-01T00:%02d:30Z"}`, minute))
		}
		return lines
	}
	script := ""
	for _, name := range []string{"a", "b"} {
		script += fmt.Sprintf("load jetstream.`%s` where schema='ts timestamp' and eventTime='ts' and delay='0 seconds' as s;"+
			"run s as AddWaterMark.`` where window='1 minute' as %[1]s;", name)
	}
	script += "select minute(getWMV('windowEnd')) as e, (select count(*) from a) as a, (select count(*) from b) as b as out; save append out as jetstream.`out`;"
	w.Publish("a", at(0, 2, 2, 9)...)
	w.Publish("b", at(1, 2)...)
	w.Once(script)
	want := []string{`{"e":1,"a":1,"b":0}`, `{"e":2,"a":0,"b":1}`, `{"e":3,"a":2,"b":1}`, `{"e":5,"a":0,"b":1}`}
	w.Want(w.Read("out"), want[:2])
	w.Publish("b", at(4, 9)...)
	w.Once(script)
	w.Want(w.Read("out"), want)
}
