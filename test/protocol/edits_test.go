package protocol_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

var (
	firstVersion = flowtest.Script(`load jetstream.'in' where schema="k string, n int" as events;
select k, sum(n) as n from events group by k as sums;
save append sums as kv.'sums' where keyCol="k" and name="bucket";
save append sums as jetstream.'changes' where mode="changes" and name="log";
save append events as jetstream.'out' where name="subject";`)
	rescaled = "set parallelism = 2;" + strings.Replace(firstVersion, "n int", "n bigint", 1) +
		flowtest.Script(`select k, max(n) as n from events group by k as tops; save append tops as jetstream.'tops' where mode="update" and name="top";`)
	rebuilt = strings.NewReplacer("select k, sum(n)", "select lower(k) as k, sum(n)", "group by k as sums", "group by lower(k) as sums").Replace(rescaled)
)

func TestARescaleARetryAndARebuildThroughACrashAtEachPoint(t *testing.T) {
	walk(t, exerciseEdits,
		flowtest.Point{Service: "flow", Name: "logs made"}, flowtest.Point{Service: "flow", Name: "record stored"}, flowtest.Point{Service: "flow", Name: "round stored"},
		flowtest.Point{Service: "bucket", Name: "kv window sent"}, flowtest.Point{Service: "tops_part2", Name: "committed"})
}

func exerciseEdits(w *flowtest.World, option func() flowtest.Option) {
	rows := []string{`{"k":"a","n":1}`, `{"k":"A","n":2}`, `{"k":"b","n":5000000000}`, `{"k":"b","n":4}`, `{"k":"B","n":8}`}
	w.Publish("in", "["+strings.Join(rows[:2], ",")+"]", rows[2])
	w.Once(firstVersion)
	w.Retry("")
	w.Once(rescaled, option())
	w.Publish("in", "["+strings.Join(rows[3:], ",")+"]")
	w.Once(rebuilt, option(), flowtest.Rebuild(flowstore.RebuildOptions{}))

	w.Want(w.Read("out"), rows)
	sums := []string{`{"k":"a","n":3}`, `{"k":"b","n":5000000012}`}
	w.Want(sorted(slices.DeleteFunc(w.Read("$KV.sums.>"), func(value string) bool { return value == "" })), sums)
	var table []string
	for _, change := range w.Read("changes") {
		op, row, _ := strings.Cut(change, ",")
		if i := slices.Index(table, "{"+row); op == `{"_op":"delete"` && i >= 0 {
			table = slices.Delete(table, i, i+1)
		} else {
			table = append(table, "{"+row)
		}
	}
	w.Want(sorted(table), sums)
	if rejects := w.Rejects(); len(rejects) != 1 {
		w.Want(rejects, []string{"one reject"})
	}
}
