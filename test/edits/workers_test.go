package edits_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/running/placement"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// A worker that is stopped drains nothing, so its services end wherever they are, as in a kill.
func TestEditsUnderLoadAndKills(t *testing.T) {
	w := newWorld(t)
	checked := func(text, bad string) string {
		return text + script(`select if(id % 50 = `+bad+`, raise_error('not this one'), id) as id from t as checked; save append checked as jetstream.'out.checked';`)
	}
	w.feed(200)
	w.Submit(checked(wrong, "0"))
	var workers []func()
	started := uint64(0)
	replace := func() {
		started++
		if workers = append(workers, w.Work(placement.Offer{}, flowtest.CrashAtRandom(started, 0.02, 4))); len(workers) > 2 {
			workers[0]()
			workers = workers[1:]
		}
	}
	replace()
	replace()
	var loading sync.WaitGroup
	loaded := make(chan struct{})
	stopLoad := sync.OnceFunc(func() { close(loaded); loading.Wait() })
	defer stopLoad()
	loading.Go(func() {
		for tick := time.Tick(40 * time.Millisecond); ; w.feed(10) {
			select {
			case <-tick:
			case <-loaded:
				return
			}
		}
	})
	// Each change loses a worker at its start, and then ever less often.
	await := func() {
		for patience := 150 * time.Millisecond; ; patience *= 2 {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			err := flowstore.Await(ctx, w.Conn, "flow")
			if cancel(); !errors.Is(err, context.DeadlineExceeded) || patience > flowtest.Patience {
				w.Check(err)
				return
			}
			replace()
		}
	}
	w.Await("out.checked", 200)
	w.Submit(checked("set parallelism = 2;"+wrong, "-1"))
	await()
	rejected := len(w.Rejects())
	w.wantRetried("", fmt.Sprintf("[{checked error %d }]", rejected))
	replace()
	_, err := w.SubmitRebuild(checked("set parallelism = 2;"+right, "-1"), flowstore.RebuildOptions{})
	w.Check(err)
	await()
	w.Submit(checked("set parallelism = 3;"+right, "-1"))
	await()
	stopLoad()
	w.Await("out.ids", w.sent)
	w.Await("out.checked", w.sent)
	w.Check(flowstore.Stop(t.Context(), w.Conn, "flow"))

	w.wantRight()
	w.Want(sorted(w.Read("out.checked")), sorted(w.Read("out.ids")))
	w.Want(w.rejects(), slices.Repeat([]string{"checked error"}, rejected))
	if rejected < 4 || strings.Contains(w.Log(), "refused") {
		t.Errorf("%d rejects", rejected)
	}
}
