package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	rowsPerStep = 100
	// A step moves event time on by a tick.
	tickSeconds = 2
	// keysPerTick is how many keys come with each tick, and so how many grow too old, where keys do.
	keysPerTick = rowsPerStep / 2
)

func init() {
	register(group{name: "steps", about: "the CPU time of a step of 100 rows, as OPERATOR/KEYS", prepare: func(l *lab) (jobs []job) {
		for _, w := range workloads {
			jobs = append(jobs, l.atTwoSizes(w.job)...)
		}
		return jobs
	}})
}

// workload is a stateful operator, and the rows that keep it at work on a steady number of keys.
type workload struct {
	name string
	// script reads the table events, and saves pairs. horizon is how long a key stays, as an interval.
	script func(t *trial, keys int, horizon string) string
	// model is called before the first step.
	model func(keys int) stepModel
	// loadsEvents says that its keys come as events, and echoesThem that each of those makes a row of output.
	loadsEvents, echoesThem bool
}

// stepModel makes up the rows of a tick, and says what the operator must write for them.
type stepModel func(tick int, random *rand.Rand) (rows []keyedRow, want []pair)

// keyedRow has the nth key. A join has it on its right side if it is a repeat.
type keyedRow struct {
	n      int
	repeat bool
}

func (r keyedRow) appendJSON(to []byte, tick int) []byte {
	return fmt.Appendf(to, `{"k":%d,"ts":%d,"again":%t}`, nthKey(r.n), 1_600_000_000+tick*tickSeconds, r.repeat)
}

// loadKeys spreads the first keys over the horizon.
func (t *trial) loadKeys(keys int) {
	t.publishRows(liveSubject, keys, func(to []byte, n int) []byte { return keyedRow{n: n}.appendJSON(to, n/keysPerTick) })
}

func (t *trial) publishTick(tick int, rows []keyedRow) {
	t.publishRows(liveSubject, len(rows), func(to []byte, i int) []byte { return rows[i].appendJSON(to, tick) })
}

// fullScript is serial, since the hops between services would add the same to a step at any number of keys.
func (w workload) fullScript(t *trial, keys int) string {
	// The horizon ends between two ticks, so no row lies on a bound.
	horizon := fmt.Sprint(keys/keysPerTick*tickSeconds-1, " seconds")
	return setting("schedule", "serial") +
		"load jetstream.`" + liveSubject + "` where schema=\"k bigint, ts timestamp, again boolean\" and epochUnit=\"s\" and eventTime=\"ts\" as events;\n" +
		w.script(t, keys, horizon)
}

// job sends each step's rows in one message, once the output of the last has come and is right.
func (w workload) job(keys, steps int) job {
	return job{name: fmt.Sprint(w.name, "/", keys), count: steps, unit: "steps", guarantee: exactlyOnce, once: true, run: func(t *trial) {
		t.createStream(liveSubject)
		if w.loadsEvents {
			t.loadKeys(keys)
		}
		measured := stretch{process: t.tidemark("run", w.fullScript(t, keys))}
		t.while(measured.process, func() {
			out, model, random, tick := t.readPairs(output), w.model(keys), rand.New(rand.NewPCG(1, 2)), keys/keysPerTick
			take := func(steps int) {
				for range steps {
					rows, want := model(tick, random)
					t.publishTick(tick, rows)
					out.expect(want)
					tick++
				}
			}
			for n := 0; w.echoesThem && n < keys; n++ {
				out.line()
			}
			t.timeSteps(&measured, steps, take)
			out.expectEnd()
		})
		t.countSteps(measured, steps)
	}}
}

// atTwoSizes gives a job with little state, and the same with much, whose baseline that is.
func (l *lab) atTwoSizes(sized func(size, steps int) job) []job {
	steps := max(1, int(float64(l.size(1000, 10))*l.scale))
	few, many := sized(l.size(30_000, 1000), steps), sized(l.size(3_000_000, 20_000), steps)
	many.baseline = few.name
	return []job{few, many}
}

// timeSteps warms a flow up, and measures some steps. What the process does in the background is counted
// from when it has come to rest before the steps to when it has after them.
func (t *trial) timeSteps(measured *stretch, steps int, take func(steps int)) {
	take(t.size(20, 2))
	t.awaitQuiet(measured.process)
	measured.begin()
	take(steps)
	busy := time.Since(measured.began)
	t.awaitQuiet(measured.process)
	measured.end()
	measured.wall = busy
}

func (t *trial) countSteps(measured stretch, steps int) {
	t.count(measured)
	t.compare("CPU", "%.2f ms of CPU a step", measured.cpu.Seconds()*1000/float64(steps), 0)
}
