package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// newTrial has an empty output stream, on the server of a world that can run scripts.
func newTrial(t *testing.T) (*trial, *flowtest.World) {
	t.Parallel()
	w := flowtest.New(t)
	run := &trial{lab: &lab{ctx: t.Context(), js: w.Conn.JetStream()}}
	run.createStream(output)
	return run, w
}

func TestFlowsPassTheirChecksOnlyOnceTheyHaveRun(t *testing.T) {
	in, hours := allEvents(12_000, 1000), spreadOver(historyHours, 12_000)
	hours.perMessage = in.perMessage
	for name, f := range map[string]flow{
		"filter": onePercent.flow(in), "pass-through": passThrough.flow(in), "join": joinFlow(in),
		"window": scoreWindow.flow(in), "per-mark": perMarkFlow(in), "keys": keyedWindow(in, 100),
		"lag": windowFunctions[0].flow(hours), "moving-sum": windowFunctions[1].flow(hours),
	} {
		t.Run(name, func(t *testing.T) {
			run, w := newTrial(t)
			for _, n := range append(f.extraNeeds, f.in) {
				w.Check(catch(func() { n.provide(run.lab) }))
			}
			w.WantError(f.check(run), "wrong output")
			w.Once(f.script)
			w.Check(f.check(run))
		})
	}
}

func TestTheModelsHoldLongAfterTheLoadedKeysAreGone(t *testing.T) {
	const keys, ticks = 4 * keysPerTick, 20
	for _, workload := range workloads {
		if !slices.Contains([]string{"sessions", "join"}, workload.name) {
			continue
		}
		t.Run(workload.name, func(t *testing.T) {
			run, w := newTrial(t)
			defer run.close()
			run.createStream(liveSubject)
			run.loadKeys(keys)
			var want []pair
			model, random := workload.model(keys), rand.New(rand.NewPCG(1, 2))
			for tick := keys / keysPerTick; tick < ticks; tick++ {
				rows, written := model(tick, random)
				run.publishTick(tick, rows)
				want = append(want, written...)
			}
			w.Once(workload.fullScript(run, keys))
			out := run.readPairs(output)
			w.Check(catch(func() { out.expect(want); out.expectEnd() }))
			want[0].N++
			w.WantError(catch(func() { run.readPairs(output).expect(want) }), "wrong output")
		})
	}
}

func TestTheChangesOfEachQueryAddUpToItsModel(t *testing.T) {
	for _, q := range changingQueries {
		t.Run(q.name, func(t *testing.T) {
			run, w := newTrial(t)
			defer run.close()
			table := &keyedTable{make([]int64, 1000), rand.New(rand.NewPCG(1, 2))}
			run.createStream(liveSubject)
			run.publishRows(liveSubject, len(table.values), table.update)
			w.Once(q.script())
			out := replica{run.readPairs(output), map[pair]bool{}}
			out.applyMessage()
			q.publishStep(run, table, out)
			if out.is(q.result(table.values)) {
				t.Error("the step does not change the result")
			}
			w.Once(q.script())
			if out.applyMessage(); !out.is(q.result(table.values)) {
				t.Errorf("the table is not the model's: %v", out.rows)
			}
		})
	}
}

func TestARebuildPassesItsChecksOnlyOnceItHasTakenOver(t *testing.T) {
	run, w := newTrial(t)
	r, live := newRebuild(5000, 1000), 0
	r.history.provide(run.lab)
	run.createStream(totalsSubject)
	runOnNextEvent := func(script string, options ...flowtest.Option) {
		w.Check(r.publishLive(run.js, live))
		live++
		w.Eventually("the event to be stored", func() bool { return run.checkStored(r.history.subject(), 5+live) == nil })
		w.Once(script, options...)
	}
	runOnNextEvent(r.script(1))
	w.WantError(r.checkLive(run, live), "the last of version 1")
	w.WantError(r.checkTotals(run, live), "do not add up")
	runOnNextEvent(r.script(2), flowtest.Rebuild(flowstore.RebuildOptions{}))
	runOnNextEvent(r.script(2))
	w.Check(errors.Join(r.checkLive(run, live), r.checkTotals(run, live)))
	w.WantError(r.checkLive(run, live+1), "4 live events gave 3 rows")
	w.Publish(output, w.Read(output)[live-1])
	w.WantError(r.checkLive(run, live), "after 3 live rows")
}

func TestARescaledFlowCountsOn(t *testing.T) {
	run, w := newTrial(t)
	defer run.close()
	r := rescale{keys: 5000, perMessage: 300}
	r.publish(run)
	w.Once(r.script(2))
	script, _ := r.tableCheck()
	before := w.Once(script)
	run.publishKeysOf(r.sample(2))
	w.Once(r.script(3))
	out := run.readPairs(output)
	w.Check(catch(func() { out.expect(r.sample(1)); out.expect(r.sample(2)); out.expectEnd() }))
	const counts = `{"found":5000,"known":5000,"correct":%d}`
	w.Want(append(before, w.Once(script)...), []string{fmt.Sprintf(counts, r.keys-len(r.sample(2))), fmt.Sprintf(counts, r.keys)})
}

func TestAPauseCountsIfItBeginsInThePeriod(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	times := []time.Time{at(0), at(20), at(21), at(24), at(25), at(32), at(50)}
	for _, c := range []struct{ from, to, want int64 }{{19, 25, 3}, {15, 25, 5}, {19, 26, 7}, {49, 60, 10}} {
		if got := longestPause(times, at(c.from), at(c.to)); got != time.Duration(c.want)*time.Second {
			t.Errorf("from %d to %d it is %s, want %d s", c.from, c.to, got, c.want)
		}
	}
}

func TestTheCheckHoldsAJobToWhatItPromises(t *testing.T) {
	for complaint, c := range map[string]struct {
		ids              []int
		refuses, accepts delivery
	}{
		"comes after":    {[]int{0, 2, 1}, inOrder, inAnyOrder},
		"is there twice": {[]int{0, 1, 1, 2}, inAnyOrder, inAnyOrderWithRepeats},
	} {
		t.Run(complaint, func(t *testing.T) {
			run, w := newTrial(t)
			for _, id := range c.ids {
				w.Publish(output, string(newEvent(id).appendJSON(nil)))
			}
			w.WantError(run.checkPassed(allEvents(3, 1), passThrough, c.refuses), complaint)
			w.Check(run.checkPassed(allEvents(3, 1), passThrough, c.accepts))
		})
	}
}

func TestAPatternChoosesJobsWithTheirLimitsAndBaselinesButNoPeers(t *testing.T) {
	jobs := prepareStreams(&lab{options: options{scale: 0.01}})
	for pattern, want := range map[string][]string{
		"streams/window/*/serial":       {"read-limit/30000", "window/1/serial", "window/1000/serial"},
		"streams/pass-*/1000/parallel":  {"read-limit/10000", "pass-through/1000/parallel", "publish-limit/headers"},
		"streams/go":                    {"read-limit/30000", "go/filter-1%", "read-limit/10000", "go/pass-through"},
		"streams/window/1/sequentially": nil,
	} {
		results, err := chosenJobs("streams", jobs, []string{pattern})
		var got []string
		for _, r := range results {
			got = append(got, r.name)
		}
		if !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s chooses %v (%v), want %v", pattern, got, err, want)
		}
	}
}

func TestAJobThatGivesUpEndsItsProcessAndLeavesNoStream(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	l := &lab{ctx: t.Context(), js: w.Conn.JetStream(), folder: t.TempDir()}
	var process *exec.Cmd
	err := catch(func() {
		l.try(job{run: func(run *trial) {
			process = run.command("sleep", "600")
			run.while(process, func() { check(nil, errors.New("no rows came")) })
			t.Error("the job went on")
		}})
	})
	w.WantError(err, "no rows came")
	if left := must(l.streams(">")); process.ProcessState == nil || len(left) > 0 {
		t.Errorf("the process is in the state %v, and %d streams are left", process.ProcessState, len(left))
	}
}
