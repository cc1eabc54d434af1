package join_test

import (
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

func TestMapsWithTheSameEntriesAreRepeats(t *testing.T) {
	t.Parallel()
	const flow = "load jetstream.`in` where schema='n int, m map<string, int>, deep array<struct<of: map<string, map<string, int>>>>' as t;" +
		"run t as Deduplicate.`` where by='m,deep' as once; select n from once as out; save append out as jetstream.`out`;"
	w := flowtest.New(t)
	w.Publish("in", `{"n":1,"m":{"a":1,"b":2}}`, `{"n":0,"m":{"b":2,"a":1}}`, `{"n":2,"m":{"b":1,"a":2}}`, `{"n":3,"deep":[{"of":{"k":{"a":1,"b":2}}}]}`)
	w.Once(flow)
	w.Publish("in", `{"n":0,"m":{"a":2,"b":1}}`, `{"n":0,"deep":[{"of":{"k":{"b":2,"a":1}}}]}`, `{"n":4,"deep":[{"of":null}]}`, `{"n":5,"deep":[null]}`)
	w.Once(flow)
	w.Want(w.Read("out"), flowtest.Numbered(1, 5))
}
