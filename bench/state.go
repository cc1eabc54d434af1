package main

import (
	"fmt"
	"time"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

const (
	keysPerStep = 1000
	// The open keys lie in a window that is this many hours ahead of event time.
	hoursAhead = 1000
)

const stateScript = "load jetstream.`keys` where schema=\"k bigint, ts timestamp\" and epochUnit=\"s\" and eventTime=\"ts\" and delay=\"2000 hours\" as keys;\n" +
	"select k, count(*) as n from keys group by window(ts, \"1 hour\"), k having k = 0 as counts;\n" +
	"save append counts as jetstream.`counts`;\n"

func init() {
	register(group{name: "state", about: "steps of a window that holds many open keys, and its recovery", prepare: func(l *lab) []job {
		steps := l.size(200, 10)
		few, many := stateJob("few-keys", l.size(100_000, 1000), steps), stateJob("many-keys", l.size(10_000_000, 50_000), steps)
		many.baseline = few.name
		return []job{few, many}
	}})
}

// stateJob loads the open keys and recovers from the log. Its time is that of the window's own steps
// afterwards: some that add keys, and as many that each close a window of them.
func stateJob(name string, open, steps int) job {
	return job{name: name, count: 2 * steps, unit: "steps", once: true, run: func(t *trial) {
		t.createStream("keys")
		t.createStream("counts")
		t.publishKeys(open, hoursAhead, 0)
		t.time(t.tidemark("run", stateScript, "--once"))
		loading, began, address := t.sample, time.Now(), freeport.Address()
		var recovery, adding, closing time.Duration
		t.while(t.tidemark("run", stateScript, "--http", address), func() {
			t.stepTime(address, 1, func(int) { t.publishKeys(1, hoursAhead, 0) })
			recovery = time.Since(began)
			adding = t.stepTime(address, steps, func(step int) { t.publishKeys(keysPerStep, step, 0) })
			closing = t.stepTime(address, steps, func(step int) { t.publishKeys(keysPerStep, step, step+1) })
		})
		t.sample.wall, t.sample.peakBytes = adding+closing, max(t.sample.peakBytes, loading.peakBytes)
		perStep := func(total time.Duration) float64 { return total.Seconds() * 1000 / float64(steps) }
		t.note("%s open keys, loaded in %.1f s; %.1f ms a step, %.1f ms one that closes a window; at work %.1f s after its start",
			thousands(float64(open)), loading.wall.Seconds(), perStep(adding), perStep(closing), recovery.Seconds())
		check(t.expect("load jetstream.`counts` where bounded=\"true\" as counts; select count(*), min(n), max(n) from counts as checked;", fmt.Sprintf("%d,2,2", steps)))
	}}
}

// publishKeys sends the keys from 0 up into the window of an hour, and moves event time on to another.
func (t *trial) publishKeys(count, hour, reached int) {
	second := func(hour int) int { return 1_600_002_000 + 3600*hour }
	var message []byte
	for k := range count {
		message = fmt.Appendf(message, "{\"k\":%d,\"ts\":%d}\n", k, second(hour))
		if k == count-1 {
			message = fmt.Appendf(message, `{"k":-1,"ts":%d}`, second(reached+2*hoursAhead))
		} else if len(message) < 500_000 {
			continue
		}
		must(t.js.Publish(t.ctx, "keys", message))
		message = message[:0]
	}
}

// stepTime feeds the window one step after another, and returns the time that it says they took.
func (t *trial) stepTime(address string, steps int, feed func(step int)) time.Duration {
	const rows, seconds = "tidemark_rows_in_total", "tidemark_step_duration_seconds_sum"
	before := windowMetric(address, seconds)
	for step := range steps {
		taken := windowMetric(address, rows)
		feed(step)
		t.await("a step", 2*time.Minute, func() bool { return windowMetric(address, rows) > taken })
	}
	return time.Duration((windowMetric(address, seconds) - before) * float64(time.Second))
}

// windowMetric reads one of the window's service.
func windowMetric(address, name string) float64 {
	return metric(address, name+`{flow="job",service="counts"}`)
}
