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
	register(group{name: "latency", about: "from publish to output as EVENTS-A-SECOND/SCHEDULE, beside a consumer that only republishes, and an alert on lag beside those", prepare: prepareLatency})
}

// load is a steady rate of events, one a message, of which one in every is written out whole.
type load struct{ rate, every int }

// liveRow is what is checked of a row of output. Only the alert has Previous.
type liveRow struct {
	briefRow
	Previous float64
}

// lagAlert passes nearly every event, so that its sink has as much to do as that of the plain select.
const lagAlert = "select *, lag(amount, 1, 0) over (partition by shop order by ts) as previous from events qualify amount <> previous"

func lagAlertRows(events int) (rows []liveRow) {
	last := map[string]float64{}
	for id := range events {
		row := onePercent.row(newEvent(id)).briefRow
		if row.Amount != last[row.Shop] {
			rows = append(rows, liveRow{row, last[row.Shop]})
		}
		last[row.Shop] = row.Amount
	}
	return rows
}

func (ld load) plainRows(events int) (rows []liveRow) {
	for id := 0; id < events; id += ld.every {
		rows = append(rows, liveRow{briefRow: onePercent.row(newEvent(id)).briefRow})
	}
	return rows
}

func prepareLatency(l *lab) (jobs []job) {
	// Writing all of 50,000 would keep two cores so busy that the figure were that of a queue.
	for _, ld := range []load{{1000, 1}, {50_000, 10}} {
		republisher := ld.job(l, "republish", atLeastOnce, ld.plainRows, func(t *trial) *exec.Cmd {
			return t.program("republish", t.url, strconv.Itoa(ld.every))
		})
		jobs = append(jobs, republisher)
		for _, schedule := range schedules {
			plain := ld.job(l, schedule, exactlyOnce, ld.plainRows, liveFlow(schedule, "", fmt.Sprintf("select * from events where id %% %d = 0", ld.every)))
			plain.baseline = republisher.name
			jobs = append(jobs, plain)
			if ld.every == 1 {
				alert := ld.job(l, "lag/"+schedule, exactlyOnce, lagAlertRows, liveFlow(schedule, ` and eventTime="ts"`, lagAlert))
				alert.baseline = plain.name
				jobs = append(jobs, alert)
			}
		}
	}
	return jobs
}

// liveFlow runs a query over the live events, which it loads with further options.
func liveFlow(schedule, options, query string) func(*trial) *exec.Cmd {
	script := setting("schedule", schedule) + fmt.Sprintf("load jetstream.`%s` where schema=%q%s as events;\n", liveSubject, eventSchema, options) +
		query + " as passed;\n" + saveOutput("passed", "")
	return func(t *trial) *exec.Cmd { return t.tidemark("run", script) }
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

// job takes the rows that its process should write for so many events. The first event must make one.
func (ld load) job(l *lab, name, guarantee string, rows func(events int) []liveRow, process func(*trial) *exec.Cmd) job {
	warmUp := l.size(3, 1) * ld.rate
	events := warmUp + l.size(15, 1)*ld.rate
	return job{name: fmt.Sprint(ld.rate, "/", name), count: events - warmUp, unit: "events", guarantee: guarantee, run: func(t *trial) {
		t.createStream(liveSubject)
		var began time.Time
		var arrivals []time.Time
		want, measured := rows(events), stretch{process: process(t)}
		t.while(measured.process, func() { began, arrivals = ld.drive(t, warmUp, events, want, &measured) })
		var delays []float64
		for i, row := range want {
			if row.ID >= warmUp {
				delays = append(delays, arrivals[i].Sub(ld.due(began, row.ID)).Seconds()*1000)
			}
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
func (ld load) drive(t *trial, warmUp, events int, want []liveRow, measured *stretch) (began time.Time, arrivals []time.Time) {
	arrivals = make([]time.Time, len(want))
	var arrived atomic.Int64
	var wrong atomic.Pointer[error]
	reader := must(t.js.OrderedConsumer(t.ctx, output, jetstream.OrderedConsumerConfig{}))
	reading := must(reader.Consume(func(message jetstream.Msg) {
		now, next := time.Now(), int(arrived.Load())
		var got liveRow
		if json.Unmarshal(message.Data(), &got) != nil || next == len(arrivals) || got != want[next] {
			wrong.CompareAndSwap(nil, new(fmt.Errorf("wrong output: after %d rows, expected %+v, got %s", next, want[next:min(next+1, len(want))], message.Data())))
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
