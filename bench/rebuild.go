package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

const (
	rebuildKeys = 100_000
	// liveRate is the events a second that follow the history.
	liveRate = 1000
	// totalsSubject is the subject, and the stream, of the aggregate's changes.
	totalsSubject = "totals"
)

func init() {
	register(group{name: "rebuild", about: "the longest pause of a live flow while it is rebuilt from 10 million events, as EVENTS-A-MESSAGE; takes 3 GB of disk", heavy: true,
		prepare: func(l *lab) (jobs []job) {
			for _, perMessage := range messageSizes {
				jobs = append(jobs, newRebuild(l.events(10_000_000), perMessage).job(time.Duration(l.size(5, 1))*time.Second))
			}
			return jobs
		}})
}

// rebuild is a flow that keeps totals by customer, and saves each event that comes after its history.
type rebuild struct{ history input }

func newRebuild(events, perMessage int) rebuild {
	in := allEvents(events, perMessage)
	in.spread = spread{rebuildKeys, time.Millisecond}
	return rebuild{in}
}

// script adds an aggregate in its second version. A live row says which version has written it.
func (r rebuild) script(version int) string {
	aggregates := "count(*) as n"
	if version > 1 {
		aggregates += ", sum(score) as scores"
	}
	return r.history.load("", "events") +
		"select customer as k, " + aggregates + " from events group by customer as totals;\n" + savePairs("totals", totalsSubject, asChanges+` and keyCol="k"`) +
		fmt.Sprintf("select id as k, %d as n from events where id >= %d as live;\n", version, r.history.count) + saveOutput("live", "")
}

// job times the rebuild. It watches the output for a margin before that, as the pause's baseline, and for another after it.
func (r rebuild) job(margin time.Duration) job {
	return job{name: fmt.Sprint(r.history.perMessage), count: r.history.count, unit: "events", guarantee: exactlyOnce, once: true, run: func(t *trial) {
		r.history.provide(t.lab) // not a need, as the live events are added to it
		t.createStream(totalsSubject)
		check(r.publishLive(t.js, 0)) // its row shows that the history has been read
		worker := t.worker()
		rebuilding := stretch{process: worker}
		var loading time.Duration
		var calm, ended time.Time
		var live int
		t.while(worker, func() {
			t.awaitQuiet(worker)
			began := time.Now()
			quietly(t.tidemark("submit", r.script(1)))
			t.await("the history to be read", 10*time.Minute, func() bool { return t.checkStored(output, 1) == nil })
			t.awaitQuiet(worker) // the totals may be further behind
			loading = max(t.lastStored(output).Sub(began), t.lastStored(totalsSubject).Sub(began))

			calm = time.Now()
			stopLive := r.startLive(t)
			time.Sleep(margin)
			rebuilding.begin()
			quietly(t.tidemark("submit", r.script(2), "--rebuild")) // it returns at the takeover
			rebuilding.end()
			time.Sleep(margin)
			ended, live = time.Now(), must(stopLive())
			t.awaitMessages(output, live)
			quietly(t.command(t.tidemarkPath, "stop", "job", "--nats", t.url)) // so that the totals are all out too
		})
		check(r.checkLive(t, live), r.checkTotals(t, live))
		t.count(rebuilding)
		rows, totals := t.storedTimes(output, calm), t.storedTimes(totalsSubject, calm)
		t.figure("longest pause of the rows %.2f s", longestPause(rows, rebuilding.began, ended).Seconds())
		t.figure("of the totals %.2f s", longestPause(totals, rebuilding.began, ended).Seconds())
		t.figure("of either before the submit %.2f s", max(longestPause(rows, calm, rebuilding.began), longestPause(totals, calm, rebuilding.began)).Seconds())
		t.figure("slowest row %.2f s", longestDelay(t.storedTimes(r.history.subject(), calm), rows).Seconds())
		t.note("%.2f times as long as the first load, of %.1f s", rebuilding.wall.Seconds()/loading.Seconds(), loading.Seconds())
	}}
}

// publishLive sends the nth event after the history.
func (r rebuild) publishLive(js jetstream.JetStream, n int) error {
	return js.Conn().Publish(r.history.subject(), r.history.event(r.history.count+n).appendJSON(nil))
}

// startLive sends the live events that follow the first, each when it is due. stop says how many there are in all.
func (r rebuild) startLive(t *trial) (stop func() (int, error)) {
	ctx, cancel := context.WithCancel(t.ctx)
	t.atEnd(cancel)
	var sender errgroup.Group
	sent := 1
	sender.Go(func() error {
		for began := time.Now(); ctx.Err() == nil; sent++ {
			time.Sleep(time.Until(load{rate: liveRate}.due(began, sent)))
			if err := r.publishLive(t.js, sent); err != nil {
				return err
			}
		}
		return nil
	})
	return func() (int, error) {
		cancel()
		err := sender.Wait()
		return sent, err
	}
}

// checkLive wants each live row once and in order: first those of the old script, and then those of the new.
func (r rebuild) checkLive(t *trial, live int) error {
	rows, version := 0, int64(1)
	err := t.eachRow(func(line []byte) error {
		var got pair
		if json.Unmarshal(line, &got) != nil || got.K != int64(r.history.count+rows) || got.N < version {
			return fmt.Errorf("wrong output: after %d live rows, the last of version %d, comes %s", rows, version, line)
		}
		rows, version = rows+1, got.N
		return nil
	})
	if err == nil && (rows != live || version != 2) {
		err = fmt.Errorf("wrong output: %d live events gave %d rows, the last of version %d", live, rows, version)
	}
	return err
}

// checkTotals wants the changes to add up to the new script's table over all the events. No count may fall on the way.
func (r rebuild) checkTotals(t *trial, live int) error {
	type total struct{ N, Scores int }
	got, want := map[int64]total{}, map[int64]total{}
	for id := range r.history.count + live {
		e := r.history.event(id)
		want[e.customer] = total{want[e.customer].N + 1, want[e.customer].Scores + e.score}
	}
	err := readStream(t.ctx, t.js, totalsSubject, func(data []byte) error {
		for line := range bytes.Lines(data) {
			var change struct {
				K int64
				total
				Op string `json:"_op"`
			}
			if json.Unmarshal(line, &change) != nil || change.Op != "upsert" || change.N < got[change.K].N {
				return fmt.Errorf("wrong output: after the total %+v comes %s", got[change.K], line)
			}
			got[change.K] = change.total
		}
		return nil
	})
	if err == nil && !maps.Equal(got, want) {
		err = errors.New("wrong output: the changes do not add up to the totals")
	}
	return err
}
