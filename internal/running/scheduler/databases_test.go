package scheduler_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/operator"
)

// wrecker passes rows on, but has DuckDB invalidate its database at the first of them.
type wrecker struct{ done *atomic.Bool }

func (w wrecker) Step(ctx context.Context, s *operator.Step) error {
	if s.In[0].Count == 0 || w.done.Swap(true) {
		return s.Pass(ctx)
	}
	_, err := s.DB.Exec(ctx, `create table wreck (n int); set debug_force_commit_revert_failure = true;
		set debug_force_commit_failure = true; insert into wreck values (1)`)
	return err
}

func addWrecker(w *flowtest.World) {
	shared := wrecker{new(atomic.Bool)}
	w.Registry = append(w.Registry, &operator.Spec{
		Verb: operator.Run, Name: "Hook",
		Operator: func(context.Context, *operator.Env, *operator.Node) (operator.Operator, error) { return shared, nil },
	})
}

func TestAWorkerReplacesABrokenDatabase(t *testing.T) {
	w := newWorld(t)
	addWrecker(w)
	w.Submit(hooked)
	w.Submit(script(`set flowName = "neighbour"; load jetstream.'near' where schema="n int" as t; save append t as jetstream.'far';`))
	w.Work(anything)
	w.Publish("near", flowtest.Numbered(1, 1)...)
	w.Await("far", 1)
	w.Publish("in", flowtest.Numbered(1, 3)...)
	w.Want(w.Await("out", 3), flowtest.Numbered(1, 3))
	w.Publish("near", flowtest.Numbered(2, 2)...)
	w.Want(w.Await("far", 2), flowtest.Numbered(1, 2))
}

func TestARunEndsWithItsDatabase(t *testing.T) {
	w := newWorld(t)
	addWrecker(w)
	w.Publish("in", flowtest.Numbered(1, 3)...)
	w.Fails(hooked, "DuckDB has failed")
	w.Once(hooked)
	w.Want(w.Read("out"), flowtest.Numbered(1, 3))
}
