package docker

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Events are numbered from 0. Their times are made up, so that an outage changes no window.
const (
	eventsPerWindow = 100
	shops           = 4
	firstSecond     = 1_600_000_000
)

func timeOf(n int) time.Time {
	return time.Unix(firstSecond, 0).UTC().Add(time.Duration(n) * time.Second / eventsPerWindow)
}

// output is a row, a receipt, a sum or a total.
type output struct{ N, Version, Second, Shop, Total int }

func (o output) window() int { return o.Second - firstSecond }

// summary is what is right for every step-th event of a window, from an offset.
func summary(window, offset, step int) output {
	o := output{Second: firstSecond + window, Shop: offset}
	for n := offset; n < eventsPerWindow; n += step {
		o.N, o.Total = o.N+1, o.Total+window*eventsPerWindow+n
	}
	return o
}

// runningTotal is what is right for the first so many events of a shop.
func runningTotal(shop, events, factor int) output {
	return output{Shop: shop, N: events, Total: factor * (events*shop + shops*events*(events-1)/2)}
}

// factor is that of the script which has worked out a running total.
func (o output) factor() int { return o.Total / max(1, runningTotal(o.Shop, o.N, 1).Total) }

// follows says whether a total may come after another of its shop. Only a rebuild sends one that counts no more events.
func (o output) follows(last output) bool {
	return o != last && o.N >= last.N && o.factor() >= max(1, last.factor())
}

// audit reads all that the flow has published, in the order in which it was stored.
func (c *chaos) audit(events int) {
	t := c.t
	var stored uint64
	eventually(t, "the size of the output", func(ctx context.Context) error {
		stream, err := c.js.Stream(ctx, "out")
		if err == nil {
			stored = stream.CachedInfo().State.Msgs
		}
		return err
	})
	rows, receipts, version := 0, 0, 1
	sums, totals := map[output]bool{}, map[int]output{}
	follow(t, c.js, "out", func(message jetstream.Msg) bool {
		var got output
		check(t, json.Unmarshal(message.Data(), &got))
		switch message.Subject() {
		case "out.rows":
			if got.N != rows || got.Version != version && (got.Version != version+1 || rows%eventsPerWindow != 0) {
				t.Fatalf("after %d rows, the last of version %d, comes %s", rows, version, message.Data())
			}
			rows, version = rows+1, got.Version
		case "out.receipts":
			if got != summary(receipts, 0, 1) || rows < (receipts+1)*eventsPerWindow {
				t.Fatalf("after %d receipts and %d rows comes the receipt %s", receipts, rows, message.Data())
			}
			receipts++
		case "out.sums":
			if got != summary(got.window(), got.Shop, shops) || sums[got] || got.window() != len(sums)/shops {
				t.Fatalf("after %d sums comes %s", len(sums), message.Data())
			}
			sums[got] = true
		case "out.totals":
			if got != runningTotal(got.Shop, got.N, got.factor()) || !got.follows(totals[got.Shop]) {
				t.Fatalf("after the total %+v comes %s", totals[got.Shop], message.Data())
			}
			totals[got.Shop] = got
		}
		stored--
		return stored > 0
	})
	if windows := events / eventsPerWindow; rows != events || receipts != windows || len(sums) != windows*shops || version != c.version {
		t.Errorf("%d events and %d versions gave %d rows, %d receipts, %d sums and %d versions", events, c.version, rows, receipts, len(sums), version)
	}
	for shop := range shops {
		want := runningTotal(shop, events/shops, c.factor)
		if shop == events%shops { // the event that closed the windows
			want = runningTotal(shop, want.N+1, c.factor)
		}
		if totals[shop] != want {
			t.Errorf("the last total is %+v, expected %+v", totals[shop], want)
		}
	}
}
