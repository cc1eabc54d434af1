package protocol_test

import (
	"maps"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// stepPoints are the crash points of the step loop itself, which every walk must reach.
var stepPoints = []string{"claimed", "stepped", "files stored", "intent stored", "published", "committed", "trimmed"}

// exercise feeds a flow and runs it, several times over and each time with a new option, and then checks every row.
type exercise func(w *flowtest.World, option func() flowtest.Option)

// walk records the crash points that an exercise reaches. For each of them it then does the exercise
// again, in a new world, and crashes every service that gets there.
func walk(t *testing.T, exercise exercise, required ...flowtest.Point) {
	var recorder flowtest.Recorder
	exercise(newWorld(t), recorder.Record)
	services := map[string][]string{}
	for _, point := range recorder.Points() {
		services[point.Name] = append(services[point.Name], point.Service)
	}
	for _, point := range required {
		if recorder.Count(point) == 0 {
			t.Errorf("the script never reaches the point %q, but only %q", point, recorder.Points())
		}
	}
	for _, name := range stepPoints {
		if services[name] == nil {
			t.Errorf("no service reaches the point %q", name)
		}
	}
	for name, reaching := range services {
		t.Run(name, func(t *testing.T) {
			w, crashed := newWorld(t), map[string]bool{}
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
			if name != "commit deferred" { // a run's last step commits at once, and may be a sink's only one
				w.Want(slices.Sorted(maps.Keys(crashed)), slices.Sorted(slices.Values(reaching)))
			}
		})
	}
}

func TestACrashAtEachPoint(t *testing.T) {
	t.Parallel()
	t.Run("sinks", func(t *testing.T) {
		walk(t, exerciseSinks,
			flowtest.Point{Service: "store", Name: "file renamed"},
			flowtest.Point{Service: "subject", Name: "jetstream window sent"},
			flowtest.Point{Service: "bucket", Name: "kv window sent"})
	})
	t.Run("state", func(t *testing.T) {
		walk(t, exerciseState(1), commitsOf("fixed", "sessions", "joined", "totals", "distinct_keys")...)
	})
	t.Run("partitions", func(t *testing.T) {
		walk(t, exerciseState(2), commitsOf("fixed_part2", "sessions_part2", "joined_part2", "totals_part2")...)
	})
}

func commitsOf(services ...string) (points []flowtest.Point) {
	for _, service := range services {
		points = append(points, flowtest.Point{Service: service, Name: "committed"})
	}
	return points
}

func exerciseSinks(w *flowtest.World, option func() flowtest.Option) {
	const feeds, size = 2, 25
	for i := range feeds {
		w.Feed(i*size, (i+1)*size)
		w.Once(flowtest.EverySink, option())
	}
	w.Want(w.Flaws(feeds, size), nil)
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

func TestCrashesBeforeADeferredCommit(t *testing.T) {
	t.Parallel()
	for _, schedule := range []string{"parallel", "serial"} {
		t.Run(schedule, func(t *testing.T) {
			w := newWorld(t)
			const rows = 30
			var reached atomic.Int64
			text := `set schedule = "` + schedule + `"; ` + load + flowtest.Script(`run events as Deduplicate.'' where by="n" as once; save append once as jetstream.'out';`)
			run := w.Start(text, flowtest.Crash(func(p flowtest.Point) bool { return p.Name == "commit deferred" && reached.Add(1)%3 == 0 }))
			for n := 1; n <= rows; n++ {
				w.Publish("in", flowtest.Numbered(max(n-2, 1), n)...)
				w.Await("out", n)
			}
			_ = run.Kill()
			w.Once(text)
			w.Want(w.Read("out"), flowtest.Numbered(1, rows))
			if reached.Load() < rows/2 {
				t.Errorf("only %d commits were deferred", reached.Load())
			}
		})
	}
}
