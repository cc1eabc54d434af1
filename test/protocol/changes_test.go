package protocol_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

var changingSinks = flowtest.Script(`
load jetstream.'in' where schema="id int, k int, n int" and keyCol="id" as rows;
select k, sum(n) as n from rows group by k as sums;
save append sums as kv.'sums' where keyCol="k" and name="bucket";
save append sums as jetstream.'changes' where mode="changes" and name="log";
save overwrite sums as json.'${dir}/sums' where mode="complete" and name="whole";`)

func TestChangesLeaveOnceThroughACrashAtEachPoint(t *testing.T) {
	walk(t, exerciseChangingSinks, flowtest.Point{Service: "whole", Name: "file renamed"}, flowtest.Point{Service: "bucket", Name: "kv window sent"})
}

func exerciseChangingSinks(w *flowtest.World, option func() flowtest.Option) {
	sum := func(k, n int) string { return fmt.Sprintf(`{"k":%d,"n":%d}`, k, n) }
	change := func(op string, k, n int) string { return `{"_op":"` + op + `",` + sum(k, n)[1:] }
	w.Write("sums/old.json", sum(9, 9))
	w.Publish("in", `{"id":1,"k":1,"n":1}`+"\n"+`{"id":2,"k":2,"n":2}`)
	w.Once(changingSinks, option())
	w.Publish("in", `{"id":1,"_op":"delete"}`+"\n"+`{"id":3,"k":2,"n":3}`)
	w.Once(changingSinks, option())

	w.Want(w.Read("changes"), []string{change("insert", 1, 1), change("insert", 2, 2), change("delete", 1, 1), change("delete", 2, 2), change("insert", 2, 5)})
	w.Want(slices.DeleteFunc(w.Read("$KV.sums.>"), func(value string) bool { return value == "" }), []string{sum(2, 5)})
	w.Want(w.Query("from '${dir}/sums/*.json'"), []string{sum(2, 5)})
}
