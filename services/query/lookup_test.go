package query_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/services/query"
)

// lookupTables has two tables that are too large to be lent whole, and one that is not.
const lookupTables = `
select int(id % 1500) as k, concat('Name', id % 1500) as name, id as v, if(id % 7 = 0, null, id % 5) as g from range(3000) as big;
select id as v, id * 2 as twice from range(2000) as other;
select id as k, id + 100 as w from range(4) as small;
select id as i, concat('NAME', id) collate utf8_lcase as anycase from range(4) as collated;
`

var lookupShapes = []struct {
	sql string
	// byKey is the number of tables that the select must read by key.
	byKey int
}{
	{"select e.n, b.v from e join big b on e.n = b.k", 1},
	{"select e.n, b.v from big b join e on b.k = e.n + 1 and b.v > 1000", 1},
	{"select n, v from e left join big on k = n", 1},
	{"select n, v from big right join e on k = n", 1},
	{"select n from e left semi join big on k = n", 1},
	{"select n from e left anti join big on k = n", 1},
	{"select n, v from e, big where k = n and g = 1", 1},
	{"select k, v from (select n as k from e) x join big using (k)", 1},
	{"select n, v from e join big on lower(name) = lower(s) and g <=> n % 5", 1},
	{"select n, v from e join big on g <=> n and v < 30", 1},
	{"select n, twice from e join big b on n = k left join other o on o.v = b.v", 2},
	{"select n, v from e join big on k = int(s) where s not like 'N%'", 1},
	{"select n, w from e left join small on k = n", 1},
	{"with x as (select n + 1 as m from e) select m, v from x join big on k = m", 1},
	{"select n, v from e join big on k = n or v = n", 0},
	{"select n, v from e left join big on v < 2 where k = n or n = 5", 0},
	{"select n, v from e join big on k between n and n + 1", 0},
	{"select n, v from e join big on k = n + int(rand() / 2)", 0},
	{"select n, v from e join big on k = n where v > (select avg(v) from big)", 0},
	{"select n from e where n not in (select g from big)", 0},
	{"select n, v from e join big on k = double(n) / 2", 0},
	{"select n, v from e join collated on i = n join big on name = anycase", 0},
	{"with x as (select n, anycase from e join collated on i = n) select n, v from x join big on name = anycase", 0},
}

func TestALookupGivesASmallStepWhatItGivesAFile(t *testing.T) {
	t.Parallel()
	events := []string{`{"n":1,"s":"NAME1"}`, `{"n":5,"s":"7"}`, `{"n":null,"s":null}`, `{"n":1499,"s":"Name1499"}`, `{"n":9000000000,"s":"12"}`, `{"n":1,"s":"Name2"}`, `{"n":-1,"s":"3"}`}
	w := flowtest.New(t)
	w.Write("e.json", strings.Join(events, "\n"))
	w.Publish("in", events...)
	script := func(load string) string {
		text := "set schedule = \"serial\"; " + flowtest.Script(load+` where schema="n bigint, s string" as e;`) + lookupTables
		for i, shape := range lookupShapes {
			text += fmt.Sprintf("%s as q%d; select %[2]d as shape, * from q%[2]d as o%[2]d; save append o%[2]d as console.``;\n", shape.sql, i)
		}
		return text
	}
	want, got := w.Once(script("load json.'${dir}/e.json'")), w.Once(script("load jetstream.'in'"))
	if len(want) < 100 {
		t.Fatalf("the file gives only %q", want)
	}
	w.Want(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))

	planned := w.Plan(script("load jetstream.'in'"))
	for i, shape := range lookupShapes {
		var settings query.Settings
		w.Check(planned.Node(fmt.Sprint("o", i)).GetSettings(&settings))
		if byKey := slices.DeleteFunc(settings.Lookups, func(l query.Lookup) bool { return l.Key == nil }); len(byKey) != shape.byKey {
			t.Errorf("%s reads %d tables by key, want %d", shape.sql, len(byKey), shape.byKey)
		}
	}
}

func TestARefreshReplacesALookupsIndex(t *testing.T) {
	t.Parallel()
	for _, rows := range []int{3, 1500} {
		w := flowtest.New(t)
		write := func(value int) {
			var text strings.Builder
			for k := range rows {
				fmt.Fprintf(&text, `{"k":%d,"v":%d}`+"\n", k, value)
			}
			w.Write("next.json", text.String())
			w.Check(os.Rename(filepath.Join(w.Dir, "next.json"), filepath.Join(w.Dir, "table.json")))
		}
		write(1)
		run := w.Start(flowtest.Script(`load jetstream.'in' where schema="n bigint" as e; load json.'${dir}/table.json' where refresh="100 ms" as t;
			select v from e join t on k = n as found; save append found as jetstream.'out';`))
		sent := 0
		next := func() string {
			sent++
			w.Publish("in", `{"n":2}`)
			return w.Await("out", sent)[sent-1]
		}
		w.Want([]string{next()}, []string{`{"v":1}`})
		write(2)
		w.Eventually("the new rows", func() bool { return next() == `{"v":2}` })
		run.Stop()
	}
}
