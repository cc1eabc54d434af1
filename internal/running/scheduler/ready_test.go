package scheduler_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/running/monitor"
	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// A producer that waits for readiness must not send before start="new" has been fixed.
func TestAFlowIsNotReadyUntilItsSourceHasFixedItsStart(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	w.Publish("in", flowtest.Numbered(1, 1)...)
	var first sync.Once
	var readyEarly atomic.Bool
	run := w.Start("load jetstream.`in` where schema='n int' and start='new' as t; save append t as jetstream.`out`;", func(r *scheduler.Runner) {
		r.Faults.Crash = func(service, point string) error {
			if service == "t" && point == "stepped" {
				first.Do(func() {
					awaitService(w, "save_t", monitor.Running, "")
					readyEarly.Store(r.Ready())
				})
			}
			return nil
		}
	}).Ready()
	w.Publish("in", flowtest.Numbered(2, 3)...)
	w.Want(w.Await("out", 2), flowtest.Numbered(2, 3))
	if run.Stop(); readyEarly.Load() {
		t.Error("the flow was ready before its start was stored")
	}
}
