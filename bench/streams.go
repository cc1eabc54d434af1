package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

const (
	// output is the subject, and the stream, that jobs write to.
	output = "out"

	exactlyOnce = "exactly once"
	atLeastOnce = "at least once"

	manyEvents, fewerEvents, bentoEvents, shortEvents = 3_000_000, 1_000_000, 300_000, 50_000
)

var (
	messageSizes = []int{1, 1000}
	schedules    = []string{"parallel", "serial"}
)

func init() {
	register(group{name: "streams", about: "flows over JetStream as JOB/EVENTS-A-MESSAGE/SCHEDULE, beside their limits and peers", prepare: prepareStreams})
}

func prepareStreams(l *lab) []job {
	many, fewer := allEvents(l.events(manyEvents), 1), allEvents(l.events(fewerEvents), 1)
	forBento := allEvents(l.events(bentoEvents), 1)
	jobs := []job{many.readLimit()}
	add := func(name string, in input, flowOver func(input) flow, baseline string, peers ...string) {
		for _, in.perMessage = range messageSizes {
			for _, schedule := range schedules {
				j := flowOver(in).with("schedule", schedule).job(variantName(name, in.perMessage, schedule))
				j.baseline, j.peers = baseline, peers
				jobs = append(jobs, j)
			}
		}
	}
	add("filter-1%", many, onePercent.flow, "", "go/filter-1%", "bento/filter-1%")
	add("window", many, scoreWindow.flow, "")
	jobs = append(jobs, consumerJob("filter-1%", many, onePercent), bentoJob("filter-1%", forBento, onePercent))
	if fewer != many {
		jobs = append(jobs, forBento.readLimit(), fewer.readLimit())
	}
	add("filter-50%", fewer, filter{percent: 50}.flow, "")
	add("join", fewer, joinFlow, "")
	add("per-mark", fewer, perMarkFlow, "")
	add("parquet", fewer, parquetFlow, "")
	add("postgres", fewer, postgresFlow, "")
	add("pass-through", fewer, passThrough.flow, "publish-limit/headers", "go/pass-through", "bento/pass-through")
	return append(jobs, publishLimit(fewer, false), publishLimit(fewer, true),
		consumerJob("pass-through", fewer, passThrough), bentoJob("pass-through", forBento, passThrough), stalledJob(many))
}

func variantName(name string, perMessage int, schedule string) string {
	return fmt.Sprintf("%s/%d/%s", name, perMessage, schedule)
}

// job is a row for something that takes all of the input. It is yet to be told how to run.
func (in input) job(name, guarantee string) job {
	return job{name: name, count: in.count, unit: "events", limit: in.readLimit().name, guarantee: guarantee, needs: []need{in}}
}

// flow is a script over an input, and the check of what it writes.
type flow struct {
	in     input
	script string
	check  func(*trial) error
	// extraEvents and extraNeeds are for a flow that takes more than its input.
	extraEvents int
	extraNeeds  []need
	// comparesSize shows its state, its logs and its memory as multiples of the baseline's, in place of its time.
	comparesSize bool
}

func (f flow) with(name string, value any) flow {
	f.script = setting(name, value) + f.script
	return f
}

// job times `tidemark run --once`.
func (f flow) job(name string) job {
	j := f.in.job(name, exactlyOnce)
	j.count, j.needs = j.count+f.extraEvents, append(j.needs, f.extraNeeds...)
	j.run = func(t *trial) {
		logs := t.watchLogs()
		if f.comparesSize {
			address := freeport.Address()
			state := t.watchState(address)
			t.time(t.tidemark("run", f.script, "--once", "--http", address))
			t.compare("state", "state at most %.1f MB", float64(state.Load())/1e6, 0)
			t.compare("logs", "logs at most %.1f MB", float64(max(must(t.logBytes()), logs.peak.Load()))/1e6, 0) // the watch may have missed the last step
			t.compare("memory", "memory %.0f MB", float64(t.sample.peakBytes)/1e6, 0)
		} else {
			t.time(t.tidemark("run", f.script, "--once"))
			t.note("logs at most %s", megabytes(logs.peak.Load()))
		}
		check(f.check(t))
	}
	return j
}

func setting(name string, value any) string { return fmt.Sprintf("set %s = \"%v\";\n", name, value) }

func saveOutput(table, options string) string {
	return fmt.Sprintf("save append %s as jetstream.`%s`%s;\n", table, output, options)
}

const logSubjects = "tidemark.log.>"

func (t *trial) logBytes() (size int64, err error) {
	logs, err := t.streams(logSubjects)
	for _, log := range logs {
		size += int64(log.State.Bytes)
	}
	return size, err
}

// logWatch follows the bytes that the services' logs hold on the server.
type logWatch struct {
	peak atomic.Int64
	grew atomic.Pointer[time.Time]
}

// watchLogs looks ten times a second, until the trial ends.
func (t *trial) watchLogs() *logWatch {
	w := &logWatch{}
	ctx, stop := context.WithCancel(t.ctx)
	t.atEnd(stop)
	go func() {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			size, _ := t.logBytes() // a missed look is made up for by the next
			peak := w.peak.Load()
			// A sink that retries writes a few small records each time.
			if size > peak+peak/100 {
				w.grew.Store(new(time.Now()))
			}
			w.peak.Store(max(peak, size))
		}
	}()
	return w
}

// unchangedFor is how long ago the logs last grew, or 0 if they are yet to be written.
func (w *logWatch) unchangedFor() time.Duration {
	if grew := w.grew.Load(); grew != nil {
		return time.Since(*grew)
	}
	return 0
}
