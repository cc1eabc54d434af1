package scheduler_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// changingSelects has each operator of changing tables.
var changingSelects = []string{
	"select k, sum(n) as n, sum(x) as x, var_pop(x) as spread, max(n) as top, count(distinct n) as kinds from t group by k",
	"select k, median(n) as n from t group by k",
	"select a.id, b.id as other from t a left join t b on a.n = b.id",
	"select a.id, b.id as other from t a full join t b on a.k = b.k and a.n < b.n",
	"select id from t where n > (select avg(n) from t)",
	"select id, row_number() over (order by k desc, n) as place from t qualify place <= 2",
	"select id, lag(id) over (partition by k order by n) as before from t",
	"select n from t except all select id from t",
	"select id, rand() < 2 as drawn from t",
	"select id from t order by id offset 1",
}

func changingFlow() string {
	flow := script(`load jetstream.'in' where schema='id int, v int, k string, n int, x double, ts timestamp' and epochUnit='s' and eventTime='ts'
		and keyCol='id' and versionCol='v' and retain='1 minute' as t;
		save append t as jetstream.'out.keyed' where mode='changes' and keyCol='k';`)
	for i, sql := range changingSelects {
		flow += fmt.Sprintf("%s as q%d; save append q%[2]d as jetstream.`out.%[2]d` where mode='changes';\n", sql, i)
	}
	return flow
}

func beginChanges(w *flowtest.World) {
	w.Publish("out.*")
	w.Publish("in", `[{"id":1,"v":2,"k":"a","n":2,"x":0.1,"ts":1},{"id":2,"v":2,"k":"a","n":5,"x":1e20,"ts":30},{"id":3,"v":2,"k":"b","n":7,"x":0.5,"ts":31},
		{"id":4,"v":2,"k":"b","n":9,"x":0.25,"ts":32},{"id":5,"v":2,"_op":"delete","ts":33},{"id":6,"v":2,"k":"a","n":3,"x":0.3,"ts":34}]`)
	w.Once(changingFlow())
}

func TestStoredChangingTablesGoOn(t *testing.T) {
	t.Parallel()
	if *writeSample {
		writeZip(t, fmt.Sprintf("testdata/format%d-changes.zip", bus.NewestFormat), func(_ *testing.T, w *flowtest.World) { beginChanges(w) })
	}
	stored, fresh := openSample(t, "testdata/format2-changes.zip"), flowtest.New(t)
	beginChanges(fresh)
	subjects, before := []string{"out.keyed"}, map[string]int{}
	for i := range changingSelects {
		subjects = append(subjects, fmt.Sprint("out.", i))
	}
	for _, subject := range subjects {
		before[subject] = len(stored.Read(subject))
	}
	for _, w := range []*flowtest.World{stored, fresh} {
		w.Publish("in", `[{"id":2,"v":3,"_op":"delete","ts":40},{"id":5,"v":1,"k":"c","n":1,"ts":41},{"id":4,"v":3,"k":"c","n":3,"x":2,"ts":70}]`)
		w.Once(changingFlow())
	}
	for _, subject := range subjects {
		changes := stored.Read(subject)
		if len(changes) == before[subject] {
			t.Errorf("nothing has changed on %s", subject)
		}
		stored.Want(slices.Sorted(slices.Values(changes)), slices.Sorted(slices.Values(fresh.Read(subject))))
	}
}
