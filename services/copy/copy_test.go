package copy_test

import (
	"context"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/operator"
)

// doubler edits its input in place.
type doubler struct{}

func (doubler) Step(ctx context.Context, s *operator.Step) error {
	if _, err := s.DB.Exec(ctx, "update "+s.In[0].Rows+" set n = 2 * n"); err != nil {
		return err
	}
	return s.Pass(ctx)
}

func TestAnEditReachesNoOtherConsumer(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Registry = append(w.Registry, &operator.Spec{
		Verb: operator.Run, Name: "Double", EditsInPlace: true,
		Operator: func(context.Context, *operator.Env, *operator.Node) (operator.Operator, error) { return doubler{}, nil },
	})
	const start = "select 1 as n as t; run t as AddWaterMark.`` as t;"
	const consumers = "\nrun t as Double.`` as a; run t as Double.`` as b; select t.n as t, a.n as a, b.n as b from a, b, t as out;"
	w.Fails(start+consumers, "flow.byzer:2:", "DatasetCopy")
	for _, schedule := range []string{"serial", "parallel"} {
		w.Want(w.Once("set schedule = '"+schedule+"';"+start+"run t as DatasetCopy.`` as t;"+consumers), []string{`{"t":1,"a":2,"b":2}`})
	}
}

func TestEachConsumerOfAStreamCopyGetsAllOfIt(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	const start, consumers = "load stdin.`` where schema='n int' as t;", "save append t as jetstream.`a`;\nsave append t as jetstream.`b`;"
	w.Fails(start+consumers, "flow.byzer:2:", "StreamCopy")
	lines := flowtest.Numbered(1, 500)
	// One consumer falls behind, as it crashes again and again.
	crashes := 0
	w.Once(start+"run t as StreamCopy.`` as t;"+consumers,
		func(r *scheduler.Runner) { r.Env.Stdin = strings.NewReader(strings.Join(lines, "\n")) },
		flowtest.Crash(func(p flowtest.Point) bool {
			if p.Service != "save_t#2" || crashes == 3 {
				return false
			}
			crashes++
			return true
		}))
	w.Want(w.Read("a"), lines)
	w.Want(w.Read("b"), lines)
	if crashes != 3 {
		t.Errorf("the consumer crashed %d times", crashes)
	}
}
