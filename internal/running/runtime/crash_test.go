package runtime_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/runtime"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// everySink has a service of each kind: one that rejects, one that holds rows, one that waits for a trigger, and each sink.
var everySink = script(`
load jetstream.'in' where schema="n bigint" as events;
select n, cast(floor((n - 1) / 10) as bigint) as ten from events as tens;
run tens as AddWaterMark.'' where by="ten" as marked;
select n from marked as rows;
select count(*) as n from marked as receipt;
select 'last' as k, n from events as keyed;
save append events as jetstream.'out' where name="subject";
save append events as parquet.'${dir}/plain' where name="plain";
save append keyed as kv.'latest' where keyCol="k" and name="bucket";
save append rows as parquet.'${dir}/marked' where name="store";
save append receipt as jetstream.'receipts' where trigger="store" and name="receipts";`)

var quotedPath, badValue = regexp.MustCompile(`\.'([^']*)'`), regexp.MustCompile(`bad \d+`)

// script lets a test write backquotes around a path as single quotes.
func script(text string) string {
	return quotedPath.ReplaceAllString(text, ".`$1`")
}

// feed publishes the rows from after one number up to another, and one bad message among them.
func feed(w *flowtest.World, after, upTo int) {
	w.Publish("in", slices.Insert(flowtest.Numbered(after+1, upTo), 1, fmt.Sprintf(`{"n":"bad %d"}`, upTo))...)
}

// flaws lists what differs from the result of everySink after that many feeds of that size.
func flaws(w *flowtest.World, feeds, size int) (found []string) {
	rows := feeds * size
	finished := (rows - 1) / 10 // the last mark stays open
	var rejects []string
	for i := range feeds {
		rejects = append(rejects, fmt.Sprintf("bad %d", (i+1)*size))
	}
	rejected, latest := w.Rejects(), w.Read("$KV.latest.last")
	for i, reject := range rejected {
		rejected[i] = badValue.FindString(reject)
	}
	for name, pair := range map[string][2][]string{
		"subject":  {w.Read("out"), flowtest.Numbered(1, rows)},
		"plain":    {w.Query("from '${dir}/plain/*.parquet'"), flowtest.Numbered(1, rows)},
		"marked":   {w.Query("from '${dir}/marked/*.parquet'"), flowtest.Numbered(1, finished*10)},
		"receipts": {w.Read("receipts"), slices.Repeat([]string{`{"n":10}`}, finished)},
		"bucket":   {latest[max(len(latest)-1, 0):], {fmt.Sprintf(`{"k":"last","n":%d}`, rows)}},
		"rejects":  {rejected, rejects},
	} {
		if !slices.Equal(pair[0], pair[1]) {
			found = append(found, name+": "+flowtest.Difference(pair[0], pair[1]))
		}
	}
	return found
}

func TestACrashAtEachPoint(t *testing.T) {
	t.Parallel()
	const feeds, size = 2, 25
	exercise := func(w *flowtest.World, option func() flowtest.Option) {
		for i := range feeds {
			feed(w, i*size, (i+1)*size)
			w.Once(everySink, option())
		}
		w.Want(flaws(w, feeds, size), nil)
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
		run := w.Start(everySink, flowtest.CrashAtRandom(uint64(round), 0.1, 30))
		for i := round * feeds / 3; i < (round+1)*feeds/3; i++ {
			feed(w, i*size, (i+1)*size)
			w.Await("out", i*size+1)
		}
		_ = run.Kill()
	}
	w.Once(everySink)
	w.Want(flaws(w, feeds, size), nil)
}

// compete runs two instances of every service, and says what went wrong.
func compete(t *testing.T, unfenced bool) (*flowtest.World, []string) {
	t.Parallel()
	w := flowtest.New(t)
	const feeds, size = 5, 50
	w.Publish("out")
	run := w.Start(everySink, func(r *runtime.Runner) { r.Faults.Twins, r.Faults.Unfenced = true, unfenced })
	for i := range feeds {
		feed(w, i*size, (i+1)*size)
		w.Eventually("the rows", func() bool { return run.Ended() || streamOf(w, "out").CachedInfo().State.Msgs >= uint64((i+1)*size) })
	}
	if run.Ended() {
		return w, []string{fmt.Sprint("the flow has ended: ", run.Wait())}
	}
	_ = run.Kill()
	if _, err := w.Try(everySink); err != nil {
		return w, []string{err.Error()}
	}
	return w, flaws(w, feeds, size)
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
