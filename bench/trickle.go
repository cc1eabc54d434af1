package main

import (
	"fmt"
	"time"
)

const (
	trickleRate  = 67
	trickleShops = 20
	// Each event follows up the one that came so many before it.
	followsUp = 5
	// One message in so many holds the last one's event again.
	repeatEvery = 10
)

// trickleScript sends every event through Deduplicate, and then through each of the other three.
var trickleScript = "load jetstream.`" + liveSubject + "` where schema=\"id bigint, earlier bigint, shop bigint, ts timestamp\" and epochUnit=\"ms\" and eventTime=\"ts\" as events;\n" +
	"run events as Deduplicate.`` where by=\"id\" and within=\"1 minute\" as once;\n" +
	"select unix_seconds(window.start) as k, count(*) as n from once group by window(ts, \"1 second\") as seconds;\n" + savePairs("seconds", "seconds", "") +
	"select a.id as k, b.id as n from once a join once b on a.id = b.earlier and b.ts between a.ts and a.ts + interval 10 seconds as matches;\n" + savePairs("matches", "matches", "") +
	"select shop as k, count(*) as n from once group by shop as totals;\n" + savePairs("totals", "totals", asUpdates)

func init() {
	register(group{name: "trickle", about: "67 events a second through Deduplicate, a window, a join and a running aggregate, beside the binary of -baseline", prepare: func(l *lab) []job {
		ours := trickleJob(l, "tidemark", l.tidemarkPath)
		if l.baselinePath == "" {
			return []job{ours}
		}
		theirs := trickleJob(l, "baseline", l.baselinePath)
		ours.baseline = theirs.name
		return []job{theirs, ours}
	}})
}

func trickleJob(l *lab, name, binary string) job {
	warmUp, events := l.size(2, 1)*trickleRate, l.size(10, 1)*trickleRate
	return job{name: name, count: events, unit: "events", guarantee: exactlyOnce, run: func(t *trial) {
		for _, stream := range []string{liveSubject, "seconds", "matches", "totals"} {
			t.createStream(stream)
		}
		measured := stretch{process: t.tidemark("run", trickleScript)}
		measured.process.Path = binary
		t.while(measured.process, func() {
			var sent trickle
			must(t.js.Publish(t.ctx, liveSubject, sent.next()))
			t.awaitMessages("totals", 1)
			began := time.Now()
			for i := range warmUp + events {
				time.Sleep(time.Until(load{rate: trickleRate}.due(began, i)))
				if i == warmUp {
					measured.begin()
				}
				check(t.ctx.Err(), t.js.Conn().Publish(liveSubject, sent.next()))
			}
			// A process that has fallen behind pays for catching up.
			totals := t.readPairs("totals")
			sent.expectTotals(totals)
			seconds, matches := t.readPairs("seconds"), t.readPairs("matches")
			seconds.expect(sent.closedSeconds())
			matches.expect(sent.matches())
			measured.end()
			for _, out := range []*pairReader{totals, seconds, matches} {
				out.expectEnd()
			}
		})
		t.count(measured)
		t.compare("CPU", "%.2f CPU seconds", measured.cpu.Seconds(), 0)
		t.figure("%.2f cores", measured.cores())
	}}
}

// trickle makes the messages, and knows what must come of them.
type trickle struct {
	messages int
	// times has each distinct event's, in milliseconds.
	times []int64
}

func (tr *trickle) next() []byte {
	tr.messages++
	if tr.messages%repeatEvery != 0 {
		tr.times = append(tr.times, 1_600_000_000_000+int64(tr.messages)*1000/trickleRate)
	}
	id := len(tr.times) - 1
	return fmt.Appendf(nil, `{"id":%d,"earlier":%d,"shop":%d,"ts":%d}`, id, id-followsUp, id%trickleShops, tr.times[id])
}

func (tr *trickle) closedSeconds() (want []pair) {
	for _, at := range tr.times {
		if len(want) == 0 || want[len(want)-1].K != at/1000 {
			want = append(want, pair{K: at / 1000})
		}
		want[len(want)-1].N++
	}
	return want[:len(want)-1]
}

func (tr *trickle) matches() (want []pair) {
	for id := followsUp; id < len(tr.times); id++ {
		want = append(want, pair{int64(id - followsUp), int64(id)})
	}
	return want
}

// expectTotals wants each shop's count to rise to its number of events. By how much at a time depends on the steps.
func (tr *trickle) expectTotals(out *pairReader) {
	want, reached := map[int64]int64{}, map[int64]int64{}
	for id := range tr.times {
		want[int64(id%trickleShops)]++
	}
	for left := int64(len(tr.times)); left > 0; {
		got := out.next()
		if got.N <= reached[got.K] || got.N > want[got.K] {
			check(fmt.Errorf("wrong output: shop %d has %d events, but its count goes from %d to %d", got.K, want[got.K], reached[got.K], got.N))
		}
		left, reached[got.K] = left-(got.N-reached[got.K]), got.N
	}
}
