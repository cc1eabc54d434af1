package main

import (
	"fmt"

	"github.com/nats-io/nats.go"
)

func init() {
	register(group{name: "rescale", about: "a running aggregate of 3 million keys goes from two partitions to three, as KEYS-A-MESSAGE", prepare: func(l *lab) (jobs []job) {
		for _, perMessage := range messageSizes {
			jobs = append(jobs, rescale{l.events(3_000_000), perMessage}.job())
		}
		return jobs
	}})
}

// rescale is a count for each of some keys, which are loaded once each.
type rescale struct{ keys, perMessage int }

func (rescale) script(parallelism int) string {
	return setting("flowName", "rescale") + setting("parallelism", parallelism) + sampledCounts
}

// job times from the submit until the new partitions have answered a step of keys.
// What the worker does in the background after loading counts for neither that nor the load.
func (r rescale) job() job {
	return job{name: fmt.Sprint(r.perMessage), count: r.keys, unit: "keys", guarantee: exactlyOnce, run: func(t *trial) {
		r.publish(t)
		once, twice := r.sample(1), r.sample(2)
		probes := min(rowsPerStep, len(twice)/2)
		worker := t.worker()
		loading, rescaling := stretch{process: worker}, stretch{process: worker}
		t.while(worker, func() {
			out := t.readPairs(output)
			t.awaitQuiet(worker)
			loading.begin()
			quietly(t.tidemark("submit", r.script(2)))
			out.expect(once)
			loading.end()
			t.awaitQuiet(worker)

			rescaling.begin()
			quietly(t.tidemark("submit", r.script(3))) // it returns at the takeover, so the old partitions cannot answer
			t.publishKeysOf(twice[:probes])
			out.expect(twice[:probes])
			rescaling.end()

			t.publishKeysOf(twice[probes:]) // a key that was dealt to the wrong partition would count from 1 again
			out.expect(twice[probes:])
			out.expectEnd()
			check(t.expect(r.tableCheck()))
		})
		t.count(rescaling)
		t.figure("%.2f of the time to load", rescaling.wall.Seconds()/loading.wall.Seconds())
		t.figure("which is %.2f s", loading.wall.Seconds())
	}}
}

func (r rescale) publish(t *trial) {
	t.createStream(liveSubject)
	n := 0
	publishAll(t.ctx, t.js.Conn(), liveSubject, max(1, answerEvery/r.perMessage), func(message *nats.Msg) bool {
		message.Data = message.Data[:0]
		for end := min(n+r.perMessage, r.keys); n < end; n++ {
			message.Data = append(appendKey(message.Data, nthKey(n)), '\n')
		}
		return n < r.keys
	})
}

// sample is the keys that the script writes out, each with this count.
func (r rescale) sample(count int64) (rows []pair) {
	for n := range r.keys {
		if k := nthKey(n); k%sampledKeys == 0 {
			rows = append(rows, pair{k, count})
		}
	}
	return rows
}

// tableCheck is a script over all of the flow's counts, and what it must print once the sample has come a second time.
func (r rescale) tableCheck() (script, want string) {
	return "load flow.`rescale.counts` as counts;\n" +
			fmt.Sprintf("select %s as k from range(%d) as loaded;\n", nthKeySQL, r.keys) +
			fmt.Sprintf("select count(*) as found, count(distinct l.k) as known, count_if(c.n = if(l.k %% %d = 0, 2, 1)) as correct\n", sampledKeys) +
			"from counts c left join loaded l on c.k = l.k as checked;",
		fmt.Sprintf("%d,%[1]d,%[1]d", r.keys)
}
