package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/internal/testkit/freeport"
	"github.com/tidemark/tidemark/pkg/operator"
)

// stuckFlow is a script whose service "store" keeps restarting once it has rows, and an edit that must get past that.
type stuckFlow struct {
	old, edited string
	// saved is all that the sinks have. It must come to the five rows before the edit, and the one after.
	saved func() []string
}

func stuckFlows(t *testing.T) map[string]func(*flowtest.World) stuckFlow {
	save := func(to, options string) string {
		return script(fmt.Sprintf(`save append events as %s where name="store"%s;`, to, options))
	}
	nowhere := save("jetstream.'out'", fmt.Sprintf(` and url="nats://127.0.0.1:%d"`, freeport.Port()))
	on := func(w *flowtest.World, subjects ...string) func() []string {
		return func() (rows []string) {
			for _, subject := range subjects {
				rows = append(rows, w.Read(subject)...)
			}
			return rows
		}
	}
	return map[string]func(*flowtest.World) stuckFlow{
		"a wrong address": func(w *flowtest.World) stuckFlow {
			return stuckFlow{load + nowhere, load + save("jetstream.'out'", ""), on(w, "out")}
		},
		"a wrong address, mended beside another change": func(w *flowtest.World) stuckFlow {
			more := script(`select n + 1 as n from events as more; save append more as jetstream.'more';`)
			return stuckFlow{load + nowhere, load + more + save("jetstream.'out'", ""), on(w, "out")}
		},
		"a save that is removed": func(w *flowtest.World) stuckFlow {
			return stuckFlow{copyAll + nowhere, copyAll, on(w, "out")}
		},
		"a full stream that has part of an intent": func(w *flowtest.World) stuckFlow {
			must(w.Conn.JetStream().CreateStream(context.Background(), jetstream.StreamConfig{Name: "full", MaxMsgs: 2, Discard: jetstream.DiscardNew}))
			return stuckFlow{load + save("jetstream.'full'", ""), load + save("jetstream.'out'", ""), on(w, "full", "out")}
		},
		"a full bucket": func(w *flowtest.World) stuckFlow {
			must(w.Conn.JetStream().CreateKeyValue(context.Background(), jetstream.KeyValueConfig{Bucket: "full", MaxBytes: 200}))
			return stuckFlow{load + save("kv.'full'", ` and keyCol="n"`), load + save("kv.'out'", ` and keyCol="n"`),
				func() []string { return slices.Sorted(slices.Values(w.Read("$KV.out.>"))) }}
		},
		"a folder that cannot be made, for rows that are held": func(w *flowtest.World) stuckFlow {
			w.Write("file", "")
			return stuckFlow{
				load + save("json.'${dir}/file/lake'", ` and duration="1 second"`), load + save("parquet.'${dir}/lake'", ` and duration="1 second"`),
				func() (rows []string) {
					if w.Query("select count(*) as n from glob('${dir}/lake/*.parquet')")[0] != `{"n":0}` {
						rows = w.Query("from '${dir}/lake/*.parquet'")
					}
					return rows
				},
			}
		},
		"an operator that fails on a row": func(w *flowtest.World) stuckFlow {
			addPicky(w)
			return stuckFlow{picky("true"), picky("false"), on(w, "out")}
		},
	}
}

func addPicky(w *flowtest.World) {
	w.Registry = append(w.Registry, &operator.Spec{
		Verb: operator.Run, Name: "Picky", Options: []operator.Option{{Name: "fails", Kind: operator.Bool}},
		Operator: func(_ context.Context, _ *operator.Env, node *operator.Node) (operator.Operator, error) {
			return hook(func(context.Context) error {
				if node.Options.Bool("fails") {
					return errors.New("not this row")
				}
				return nil
			}), nil
		},
	})
}

func picky(fails string) string {
	return load + script(`run events as Picky.'' where fails="`+fails+`" as store; save append store as jetstream.'out';`)
}

func TestAnEditTakesOverWhileAServiceKeepsRestarting(t *testing.T) {
	t.Parallel()
	for name, build := range stuckFlows(t) {
		for _, by := range []string{"workers", "run"} {
			t.Run(name+"/"+by, func(t *testing.T) {
				w := newWorld(t)
				c := build(w)
				w.Publish("in", flowtest.Numbered(1, 5)...)
				var run *flowtest.Run
				if by == "run" {
					run = w.Start(c.old)
					w.Eventually("the flow to be stored", func() bool { return must(flowstore.Read(t.Context(), w.Conn, "flow")) != nil })
				} else {
					w.Submit(c.old)
					w.Work(anything, flowtest.CrashAtRandom(1, 0.1, 5))
				}
				w.Eventually("the rows to be on their way", func() bool {
					services := w.Status().Services
					return services[0].Lag == 0 && strings.Contains(services[0].WaitsFor, "events from") &&
						slices.ContainsFunc(services, func(s monitor.ServiceStatus) bool { return s.Name == "store" && s.KeepsFailing })
				})
				if by == "run" {
					_ = run.Kill()
					w.Start(c.edited, flowtest.CrashAtRandom(2, 0.1, 10))
				} else {
					w.Submit(c.edited)
					w.Check(flowstore.Await(t.Context(), w.Conn, "flow"))
				}
				w.Publish("in", `{"n":6}`)
				w.Eventually("the last row", func() bool { return slices.Contains(c.saved(), `{"n":6}`) })
				w.Want(c.saved(), flowtest.Numbered(1, 6))
			})
		}
	}
}

func TestAnEditThatLeavesAServiceFailingAndDoesNotFitItsRowsIsRefused(t *testing.T) {
	w := newWorld(t)
	addPicky(w)
	w.Publish("in", `{"n":1}`)
	w.Submit(picky("true"))
	stop := w.Work(anything)
	awaitService(w, "store", monitor.Restarting, "its error")
	edited := strings.Replace(picky("true"), "n bigint", "n bigint, more string", 1)
	w.Submit(edited)
	w.WantError(flowstore.Await(t.Context(), w.Conn, "flow"), "not this row", "First mend that")
	stop()
	w.Fails(edited, "not this row", "First mend that")
	w.Once(picky("false"))
	w.Want(w.Read("out"), flowtest.Numbered(1, 1))
}

func TestAFlowDrainsWhileItsSourceIsDown(t *testing.T) {
	w := newWorld(t)
	far := flowtest.NewServer(t, "jetstream: true")
	w.Submit(script(fmt.Sprintf(`load jetstream.'in' where schema="n bigint" and create="true" and url=%q as events;
		save append events as jetstream.'out';`, far.ClientURL())))
	far.Shutdown()
	w.Work(anything)
	awaitService(w, "events", monitor.Restarting, "which is down")
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	awaitService(w, "events", monitor.Stopped, "")
}

func TestHeldRowsAreNotLostToAnotherKindOfSink(t *testing.T) {
	w := newWorld(t)
	to := func(sink string) string { return load + script(`save append events as `+sink+`;`) }
	w.Write("file", "")
	w.Publish("in", flowtest.Numbered(1, 3)...)
	run := w.Start(to(`json.'${dir}/file/lake' where duration="1 hour"`)).Ready()
	w.Eventually("the rows to be held", func() bool { return w.Status().Services[1].RowsIn == 3 })
	_ = run.Kill()
	w.Fails(to(`jetstream.'out'`), "save as json again")
	w.Once(to(`json.'${dir}/lake'`))
	w.Want(w.Query("from '${dir}/lake/*.json'"), flowtest.Numbered(1, 3))
}
