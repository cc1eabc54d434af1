package keyedload_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/running/scheduler"
)

const joinAsOfNow = " as shops; load jetstream.`in` where schema='id int' as orders;" +
	"select o.id, s.n from orders o left join shops for system_time as of now() s on s.id = o.id as named; save append named as jetstream.`out`;"

func TestATableCatchesUpAtEachStartBeforeARowIsJoinedToIt(t *testing.T) {
	const keyed = " where schema='id int, n int' and keyCol='id'"
	for name, load := range map[string]string{
		"stream": "jetstream.`shops`" + keyed,
		"bucket": "kv.`b`" + keyed + " and watch='true'",
		"folder": "json.`${dir}/shops`" + keyed + " and watch='true' and settle='0'",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			b := w.bucket(jetstream.KeyValueConfig{})
			var want []string
			for round, n := range []int{1, 2, 2, 3} { // one start finds nothing new
				if shop := fmt.Sprintf(`{"id":1,"n":%d}`, n); round != 2 {
					w.Publish("shops", shop)
					w.Write(fmt.Sprintf("shops/%d.json", n), shop+"\n")
					b.put("one", shop)
				}
				w.Publish("in", `{"id":1}`)
				if want = append(want, fmt.Sprintf(`{"id":1,"n":%d}`, n)); round == 0 || round == 3 {
					w.Once("load " + load + joinAsOfNow)
				} else {
					run := w.Start("load " + load + joinAsOfNow)
					w.Await("out", len(want))
					run.Stop()
				}
				w.Want(w.Read("out"), want)
			}
		})
	}
}

func TestASourceThatIsNeverDoneHoldsNoJoinBack(t *testing.T) {
	for name, load := range map[string]string{
		"core":      "nats.`shops` where schema='id int, n int' and keyCol='id'",
		"stdin":     "stdin.`` where schema='id int, n int' and keyCol='id'",
		"folder":    "json.`${dir}/shops` where schema='id int, n int' and keyCol='id' and watch='true' and settle='1 hour'",
		"generator": "nexmark.`person` where rate='100' as people; select id, 1 as n from people",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.Publish("in", `{"id":-1}`)
			w.Write("shops/unsettled.json", `{"id":-1,"n":1}`)
			stdin, typed := io.Pipe()
			defer func() { w.Check(typed.Close()) }()
			run := w.Start("load "+load+joinAsOfNow, func(r *scheduler.Runner) { r.Env.Stdin = stdin })
			w.Want(w.Await("out", 1), []string{`{"id":-1,"n":null}`})
			run.Stop()
		})
	}
}
