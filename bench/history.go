package main

import (
	"encoding/json"
	"fmt"
	"time"
)

const (
	historyKeys, rowsInFrame = 100_000, 10
	// historyHours is long enough that most of the events push an older one out of its frame.
	historyHours = 4
	// The larger run on one key spans a little over an hour, so the frame grows ninefold, and rows leave it too.
	oneKeyEvents, oneKeySpan = 400_000, 4000 * time.Second
)

func init() {
	register(group{name: "history", about: "window functions by event time as FUNCTION/SCHEDULE, and with all events on one key; see also growth/history and latency/1000/lag", prepare: prepareHistory})
}

func prepareHistory(l *lab) []job {
	in, few := spreadOver(historyHours, l.events(historyHours*historyKeys*rowsInFrame)), l.events(oneKeyEvents)
	jobs := []job{in.readLimit()}
	for _, f := range windowFunctions {
		for _, schedule := range schedules {
			jobs = append(jobs, f.flow(in).with("schedule", schedule).job(f.name+"/"+schedule))
		}
	}
	for _, f := range windowFunctions {
		// Packed, as the time to read single messages would hide that of the frame.
		jobs = append(jobs, series("one-key/"+f.name, []int{few, 10 * few}, func(count int) flow {
			in := allEvents(count, 1000)
			in.spread = spread{customers: 1, gap: max(time.Millisecond, oneKeySpan/time.Duration(10*few))}
			return f.flow(in)
		})...)
	}
	return jobs
}

// spreadOver gives each customer rowsInFrame events an hour. A small input has fewer customers, so that it still spans the hours.
func spreadOver(hours, count int) input {
	in, customers := allEvents(count, 1), min(historyKeys, max(1, count/hours/rowsInFrame))
	in.spread = spread{customers, time.Hour / time.Duration(customers*rowsInFrame)}
	return in
}

// growingHistory compares what a flow holds after three hours of events, and after thirty.
// It is serial, so that its logs have no rows on their way between services.
func growingHistory(l *lab) (jobs []job) {
	const hours = 3
	first := spreadOver(hours, l.events(hours*historyKeys*rowsInFrame))
	for _, f := range windowFunctions {
		jobs = append(jobs, series("history/"+f.name, []int{first.count, 10 * first.count}, func(count int) flow {
			in := allEvents(count, 1000)
			in.spread = first.spread
			sized := f.flow(in).with("schedule", "serial")
			sized.comparesSize = true
			return sized
		})...)
	}
	return jobs
}

// windowFunction is one over the amounts of each customer, in SQL and in Go.
type windowFunction struct {
	name, sql string
	// model follows one customer. Given each event in turn, it has the function's value in cents, unless that is NULL.
	model func() func(event) (cents int64, ok bool)
	// awaitsTies says that a row is final only once event time has passed it, and not when it has reached it.
	awaitsTies bool
}

var windowFunctions = []windowFunction{
	{name: "lag", sql: "lag(amount) over (partition by customer order by ts)", model: lagModel},
	{name: "moving-sum", model: movingSumModel, awaitsTies: true,
		sql: "sum(amount) over (partition by customer order by ts range between interval 1 hour preceding and current row)"},
}

func lagModel() func(event) (int64, bool) {
	last := int64(-1)
	return func(e event) (previous int64, ok bool) {
		previous, last = last, int64(e.cents)
		return previous, previous >= 0
	}
}

// movingSumModel counts on no two events having the same time.
func movingSumModel() func(event) (int64, bool) {
	type row struct{ at, cents int64 }
	var frame []row
	var total int64
	return func(e event) (int64, bool) {
		frame, total = append(frame, row{e.at.UnixMilli(), int64(e.cents)}), total+int64(e.cents)
		for from := e.at.Add(-time.Hour).UnixMilli(); frame[0].at < from; frame = frame[1:] {
			total -= frame[0].cents
		}
		return total, true
	}
}

// flow writes the id and the cents of each event whose value is a whole amount. Unlike a threshold, that passes 1% at any size of frame.
func (f windowFunction) flow(in input) flow {
	return flow{
		in: in, script: in.load(eventTime, "events") + "select id, " + f.sql + " as value from events as valued;\n" +
			"select id as k, cast(100 * value + 0.5 as bigint) as n from valued where cast(100 * value + 0.5 as bigint) % 100 = 0 as passed;\n" + saveOutput("passed", ""),
		check: func(t *trial) error { return t.checkPairs(f.passed(in)) },
	}
}

// passed has the rows that are final when the input has been read.
func (f windowFunction) passed(in input) (want []pair) {
	models, reached := map[int64]func(event) (int64, bool){}, in.event(in.count-1).at.Add(-time.Second)
	for e := range in.passing(100) {
		if e.at.After(reached) || f.awaitsTies && e.at.Equal(reached) {
			break
		}
		if models[e.customer] == nil {
			models[e.customer] = f.model()
		}
		if cents, ok := models[e.customer](e); ok && cents%100 == 0 {
			want = append(want, pair{e.id, cents})
		}
	}
	return want
}

// checkPairs wants the output to be these, in any order.
func (t *trial) checkPairs(want []pair) error {
	if len(want) == 0 {
		return fmt.Errorf("no event passes; raise -scale above %g", t.scale)
	}
	var got []pair
	err := t.eachRow(func(line []byte) error {
		got = append(got, pair{})
		return json.Unmarshal(line, &got[len(got)-1])
	})
	if err != nil {
		return err
	} else if len(got) != len(want) {
		return fmt.Errorf("wrong output: it has %d rows, and should have %d", len(got), len(want))
	}
	return samePairs(got, want)
}
