package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	liveSubject = "live"
	// leastTail is what the republisher's 99th percentile counts as at least, in milliseconds. Below that it is the machine's noise.
	leastTail = 2
)

func init() {
	programs["republish"] = client(republish)
	register(group{name: "latency", about: "from publish to output as EVENTS-A-SECOND/SCHEDULE, beside a consumer that only republishes", prepare: prepareLatency})
}

// load is a steady rate of events, one a message, of which one in every is written out whole.
type load struct{ rate, every int }

func prepareLatency(l *lab) (jobs []job) {
	// Writing all of 50,000 would keep two cores so busy that the figure were that of a queue.
	for _, ld := range []load{{1000, 1}, {50_000, 10}} {
		republisher := ld.job(l, "republish", atLeastOnce, func(t *trial) *exec.Cmd {
			return t.program("republish", t.url, strconv.Itoa(ld.every))
		})
		jobs = append(jobs, republisher)
		for _, schedule := range schedules {
			script := setting("schedule", schedule) + fmt.Sprintf("load jetstream.`%s` where schema=%q as events;\n"+
				"select * from events where id %% %d = 0 as passed;\n", liveSubject, eventSchema, ld.every) + saveOutput("passed", "")
			j := ld.job(l, schedule, exactlyOnce, func(t *trial) *exec.Cmd { return t.tidemark("run", script) })
			j.baseline = republisher.name
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// republish takes a number, and passes on one message in so many without looking at it.
func republish(ctx context.Context, js jetstream.JetStream, arguments []string) {
	every := must(strconv.Atoi(arguments[0]))
	seen := -1
	err := relay(ctx, js, liveSubject, false, func(data []byte) ([]byte, error) {
		seen++
		if seen%every != 0 {
			return nil, nil
		}
		return data, nil
	})
	if ctx.Err() == nil {
		check(err)
	}
}

func (ld load) job(l *lab, name, guarantee string, process func(*trial) *exec.Cmd) job {
	warmUp := l.size(3, 1) * ld.rate
	events := warmUp + l.size(15, 1)*ld.rate
	return job{name: fmt.Sprint(ld.rate, "/", name), count: events - warmUp, unit: "events", guarantee: guarantee, run: func(t *trial) {
		t.createStream(liveSubject)
		var began time.Time
		var arrivals []time.Time
		measured := stretch{process: process(t)}
		t.while(measured.process, func() { began, arrivals = ld.drive(t, warmUp, events, &measured) })
		var delays []float64
		for i := warmUp / ld.every; i < len(arrivals); i++ {
			delays = append(delays, arrivals[i].Sub(ld.due(began, i*ld.every)).Seconds()*1000)
		}
		t.count(measured)
		t.compare("median", "median %.2f ms", median(delays), 0)
		t.compare("99th percentile", "99th percentile %.1f ms", delays[len(delays)*99/100], leastTail)
		t.compare("cores", "%.2f cores", measured.cores(), 0)
		t.figure("slowest %.1f ms", slices.Max(delays))
		t.note("%d%% pass", 100/ld.every)
		check(t.checkStored(output, len(arrivals)))
	}}
}

// due is when an event should be sent. Delays count from then, so a sender that falls behind hides nothing.
func (ld load) due(began time.Time, id int) time.Time {
	return began.Add(time.Duration(id) * time.Second / time.Duration(ld.rate))
}

// drive sends the events on time, and returns when a consumer of the output got each row. They must come once and in order.
// It measures the stretch after the warm-up.
func (ld load) drive(t *trial, warmUp, events int, measured *stretch) (began time.Time, arrivals []time.Time) {
	arrivals = make([]time.Time, events/ld.every)
	var arrived atomic.Int64
	var wrong atomic.Pointer[error]
	reader := must(t.js.OrderedConsumer(t.ctx, output, jetstream.OrderedConsumerConfig{}))
	reading := must(reader.Consume(func(message jetstream.Msg) {
		now, next := time.Now(), int(arrived.Load())
		var got briefRow
		if json.Unmarshal(message.Data(), &got) != nil || next == len(arrivals) || got != onePercent.row(newEvent(next*ld.every)).briefRow {
			wrong.CompareAndSwap(nil, new(fmt.Errorf("wrong output: expected event %d, got %s", next*ld.every, message.Data())))
			return
		}
		arrivals[next] = now
		arrived.Add(1)
	}))
	defer reading.Stop()
	await := func(rows int) {
		t.await(fmt.Sprint(rows, " rows"), time.Minute, func() bool { return int(arrived.Load()) >= rows || wrong.Load() != nil })
		if failure := wrong.Load(); failure != nil {
			check(*failure)
		}
	}
	var line []byte
	for id := range events {
		line = newEvent(id).appendJSON(line[:0])
		time.Sleep(time.Until(ld.due(began, id)))
		if id == warmUp {
			measured.begin()
		}
		check(t.ctx.Err(), t.js.Conn().Publish(liveSubject, line))
		if id == 0 {
			await(1) // the clock starts once the process is at work
			began = time.Now()
		}
	}
	await(len(arrivals))
	measured.end()
	return began, arrivals
}
