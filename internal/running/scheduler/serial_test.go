package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/planning/plan"
	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/operator"
)

const serial = `set schedule = "serial"; `

func awaitLastingFailure(w *flowtest.World) {
	w.Eventually("a service to keep failing", func() bool {
		return slices.ContainsFunc(w.Status().Services, func(s monitor.ServiceStatus) bool { return s.KeepsFailing })
	})
}

// withSaveApart packs a serial plan with one save as the first release did.
func withSaveApart(p *plan.Plan) *plan.Plan {
	nodes := p.Services[0].Nodes
	last := len(nodes) - 1
	p.Services = []*plan.Service{{Name: p.Name, Nodes: nodes[:last]}, {Name: nodes[last], Nodes: nodes[last:]}}
	return p
}

func TestAnEditMendsTheSaveOfASerialFlow(t *testing.T) {
	t.Parallel()
	flows := stuckFlows(t)
	for _, c := range []struct {
		name  string
		apart bool
	}{
		{name: "a wrong address"},
		{name: "a save that is removed"},
		{name: "a full stream that has part of an intent"},
		{name: "a full stream that has part of an intent", apart: true},
		{name: "a folder that cannot be made, for rows that are held"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			flow := flows[c.name](w)
			w.Publish("in", flowtest.Numbered(1, 5)...)
			old := w.Plan(serial + flow.old)
			if c.apart {
				old = withSaveApart(old)
			}
			must(w.Editor().Submit(t.Context(), old, nil))
			w.Work(anything, flowtest.CrashAtRandom(1, 0.1, 5))
			awaitLastingFailure(w)
			w.Submit(serial + flow.edited)
			w.Check(flowstore.Await(t.Context(), w.Conn, "flow"))
			w.Publish("in", `{"n":6}`)
			w.Eventually("the last row", func() bool { return slices.Contains(flow.saved(), `{"n":6}`) })
			w.Want(flow.saved(), flowtest.Numbered(1, 6))
			if services := w.Status().Services; len(services) != 1 {
				t.Errorf("got %+v", services)
			}
		})
	}
}

func TestASaveThatIsNotToBlameKeepsItsRowsThroughAMend(t *testing.T) {
	w := newWorld(t)
	addPicky(w)
	spec := w.Registry[len(w.Registry)-1]
	start := spec.Operator
	spec.Operator = func(ctx context.Context, env *operator.Env, node *operator.Node) (operator.Operator, error) {
		if node.Options.Bool("fails") {
			return nil, operator.Fatal(errors.New("not today"))
		}
		return start(ctx, env, node)
	}
	toFiles := func(fails string) string {
		return serial + strings.Replace(picky(fails), script(`jetstream.'out'`), script(`json.'${dir}/lake' where duration="1 hour"`), 1)
	}
	w.Publish("in", flowtest.Numbered(1, 3)...)
	run := w.Start(toFiles("false")).Ready()
	w.Eventually("the rows to be held", func() bool { return w.Status().Services[0].RowsOut == 3 })
	_ = run.Kill()

	// From here on the operator cannot even start, so its service cannot drain.
	rewriteLast(t, w.Conn.FlowLog("flow"), func(fields map[string]any) { fields["plan"] = must(w.Plan(toFiles("true")).Encode()) })
	w.Publish("in", `{"n":4}`)
	w.Once(serial + picky("false"))
	w.Want(w.Query("from '${dir}/lake/*.json'"), flowtest.Numbered(1, 3))
	w.Want(w.Read("out"), flowtest.Numbered(4, 4))
}

func TestASerialFlowSavesWhatItHoldsWhileItsSourceIsDown(t *testing.T) {
	w := newWorld(t)
	server := flowtest.NewServer(t, "jetstream: true")
	w.Publish("seed", flowtest.Numbered(1, 3)...)
	w.Once(script(fmt.Sprintf(`load jetstream.'seed' where bounded="true" as t; save append t as jetstream.'in' where create="true" and url=%q;`, server.ClientURL())))
	w.Submit(serial + script(fmt.Sprintf(`load jetstream.'in' where schema="n bigint" and create="true" and url=%q as events;
		save append events as json.'${dir}/lake' where duration="1 hour";`, server.ClientURL())))
	stop := w.Work(anything)
	w.Eventually("the rows to be held", func() bool { return w.Status().Services[0].RowsOut == 3 })
	stop()
	server.Shutdown()
	w.Work(anything)
	awaitService(w, "flow", monitor.Restarting, "the source of events, which is down")
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))
	w.Want(w.Query("from '${dir}/lake/*.json'"), flowtest.Numbered(1, 3))
}
