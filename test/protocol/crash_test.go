package protocol_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/runtime"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

func TestACrashAtEachPoint(t *testing.T) {
	t.Parallel()
	const feeds, size = 2, 25
	exercise := func(w *flowtest.World, option func() flowtest.Option) {
		for i := range feeds {
			w.Feed(i*size, (i+1)*size)
			w.Once(flowtest.EverySink, option())
		}
		w.Want(w.Flaws(feeds, size), nil)
	}
	var recorder flowtest.Recorder
	exercise(flowtest.New(t), recorder.Record)
	services := map[string][]string{}
	for _, point := range recorder.Points() {
		services[point.Name] = append(services[point.Name], point.Service)
	}
	for _, name := range []string{"claimed", "intent stored", "committed", "trimmed", "file renamed", "jetstream window sent", "kv window sent"} {
		if services[name] == nil {
			t.Errorf("the script never reaches the point %q", name)
		}
	}
	for name, reaching := range services {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			crashed := map[string]bool{}
			w := flowtest.New(t)
			// The second crash in a row hits the recovery from the first, and the fourth a later step.
			exercise(w, func() flowtest.Option {
				reached := map[string]int{}
				return flowtest.Crash(func(p flowtest.Point) bool {
					if p.Name != name {
						return false
					}
					reached[p.Service]++
					crashed[p.Service] = true
					return reached[p.Service] <= 2 || reached[p.Service] == 4
				})
			})
			slices.Sort(reaching)
			w.Want(slices.Sorted(maps.Keys(crashed)), reaching)
		})
	}
}

func TestCrashesAtRandomUnderLoad(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	const feeds, size = 12, 100
	for round := range 3 {
		run := w.Start(flowtest.EverySink, flowtest.CrashAtRandom(uint64(round), 0.1, 30))
		for i := round * feeds / 3; i < (round+1)*feeds/3; i++ {
			w.Feed(i*size, (i+1)*size)
			w.Await("out", i*size+1)
		}
		_ = run.Kill()
	}
	w.Once(flowtest.EverySink)
	w.Want(w.Flaws(feeds, size), nil)
}

// compete runs two instances of every service, and says what went wrong.
func compete(t *testing.T, unfenced bool) (*flowtest.World, []string) {
	t.Parallel()
	w := flowtest.New(t)
	const feeds, size = 5, 50
	w.Publish("out")
	run := w.Start(flowtest.EverySink, func(r *runtime.Runner) { r.Faults.Twins, r.Faults.Unfenced = true, unfenced })
	for i := range feeds {
		w.Feed(i*size, (i+1)*size)
		w.Eventually("the rows", func() bool { return run.Ended() || streamOf(w, "out").CachedInfo().State.Msgs >= uint64((i+1)*size) })
	}
	if run.Ended() {
		return w, []string{fmt.Sprint("the flow has ended: ", run.Wait())}
	}
	_ = run.Kill()
	if _, err := w.Try(flowtest.EverySink); err != nil {
		return w, []string{err.Error()}
	}
	return w, w.Flaws(feeds, size)
}

func TestTwoInstancesOfEveryServiceCompete(t *testing.T) {
	w, found := compete(t, false)
	w.Want(found, nil)
	if !strings.Contains(w.Log(), "another instance has taken over") {
		t.Error("no instance was ever fenced")
	}
}

func TestCompetingGoesWrongWithoutFencing(t *testing.T) {
	if _, found := compete(t, true); len(found) == 0 {
		t.Error("the result is right without fencing, so the test of fencing shows nothing")
	}
}
