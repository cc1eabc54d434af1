package protocol_test

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/running/scheduler"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
	"github.com/tidemark/tidemark/pkg/operator"
)

func TestTwoInstancesOfEveryServiceCompete(t *testing.T) {
	w := newWorld(t)
	const feeds, size = 5, 50
	run := w.Start(flowtest.EverySink, func(r *scheduler.Runner) { r.Faults.Twins = true })
	for i := range feeds {
		w.Feed(i*size, (i+1)*size)
		w.Await("out", (i+1)*size)
	}
	if run.Ended() {
		t.Fatal("the flow has ended: ", run.Wait())
	}
	_ = run.Kill()
	w.Once(flowtest.EverySink)
	w.Want(w.Flaws(feeds, size), nil)
	if !strings.Contains(w.Log(), "another instance has taken over") {
		t.Error("no instance was ever fenced")
	}
}

// ledger is a sink that does all that the protocol asks of one, and no more: an intent that is
// published twice counts once. The built-in sinks have guards of their own, which would hide a lack of fencing.
type ledger struct {
	// The first step with rows sets frozen, and waits until thaw is closed.
	frozen atomic.Bool
	thaw   chan struct{}
	// intents has each published intent as a key: an id and the rows, with spaces between them.
	intents sync.Map
}

func (l *ledger) Prepare(ctx context.Context, s *operator.Step) (intent operator.Intent, err error) {
	if s.In[0].Count == 0 {
		return intent, nil
	}
	if !l.frozen.Swap(true) {
		select {
		case <-l.thaw:
		case <-ctx.Done():
		}
	}
	var rows string
	err = s.DB.QueryRowContext(ctx, "select string_agg(n, ' ') from "+s.In[0].Rows).Scan(&rows)
	return operator.Intent{Data: []byte(rand.Text() + " " + rows)}, err
}

func (l *ledger) Publish(_ context.Context, intent operator.Intent) error {
	l.intents.Store(string(intent.Data), true)
	return nil
}

func (l *ledger) rows() (rows []string) {
	for intent := range l.intents.Range {
		rows = append(rows, strings.Fields(intent.(string))[1:]...)
	}
	return sorted(rows)
}

// overtake runs a sink twice, over the rows 1, 2 and 3. One instance freezes in the middle of its step,
// and thaws once the other has published the rows. The result is what the sink has when both are through.
func overtake(w *flowtest.World, unfenced bool) []string {
	sink := &ledger{thaw: make(chan struct{})}
	w.Registry = append(w.Registry, &operator.Spec{
		Verb: operator.Save, Name: "ledger",
		Sink: func(context.Context, *operator.Env, *operator.Node) (operator.Sink, error) { return sink, nil },
	})
	text := load + flowtest.Script(`save append events as ledger.'' where name="sink";`)

	// The source does its part beforehand, and alone: its reader would notice two writers, and stop the flow.
	w.Publish("in", "["+strings.Join(flowtest.Numbered(1, 3), ",")+"]")
	run := w.Start(text, stall("sink", "claimed"))
	w.Eventually("the rows to be read", func() bool { read, _, _ := run.Runner.Progress(); return read == 3 })
	_ = run.Kill()

	var recorder flowtest.Recorder
	run = w.Start(text, stall("events", "claimed"), recorder.Record(),
		func(r *scheduler.Runner) { r.Faults.Twins, r.Faults.Unfenced = true, unfenced })
	count := func(point string) int { return recorder.Count(flowtest.Point{Service: "sink", Name: point}) }
	w.Eventually("the other instance to publish the rows", func() bool { return count("published") > 0 })
	starts := count("claimed")
	close(sink.thaw)
	w.Eventually("the frozen instance to publish or start again", func() bool { return count("published") > 1 || count("claimed") > starts })
	_ = run.Kill()
	return sink.rows()
}

func TestAnInstanceThatWasOvertakenPublishesNothing(t *testing.T) {
	w := newWorld(t)
	w.Want(overtake(w, false), []string{"1", "2", "3"})
}

// This shows that the test above owes its result to fencing.
func TestCompetingGoesWrongWithoutFencing(t *testing.T) {
	w := newWorld(t)
	w.Want(overtake(w, true), []string{"1", "1", "2", "2", "3", "3"})
}
