package main

import (
	"encoding/json"
	"fmt"
	"time"
)

const eventTime = ` and eventTime="ts" and delay="1 second"`

// window counts and sums by a key, which it has in SQL and in Go. A second has 1,000 events.
type window struct {
	seconds int
	keySQL  string
	key     func(event) int64
	// saveOptions are those of its sink.
	saveOptions string
}

var scoreWindow = window{seconds: 10, keySQL: "score", key: func(e event) int64 { return int64(e.score) }}

func (w window) flow(in input) flow {
	return flow{
		in: in, script: in.load(eventTime, "events") + fmt.Sprintf(
			"select window.start, %s as key, count(*) as n, sum(customer) as total from events group by window(ts, \"%d seconds\"), %[1]s as sums;\n",
			w.keySQL, w.seconds) + saveOutput("sums", w.saveOptions),
		check: func(t *trial) error { return t.checkSums(w.sums(in)) },
	}
}

// perMarkFlow ranks the groups of each window, which takes a mark, and keeps the best.
func perMarkFlow(in input) flow {
	script := in.load(eventTime, "events") + "select ts, score, customer from events as scored;\n" +
		fmt.Sprintf("run scored as AddWaterMark.`` where window=\"%d seconds\" as marked;\n", scoreWindow.seconds) +
		"select getWMV('windowStart') as start, score as key, count(*) as n, sum(customer) as total from marked\n" +
		"  group by score qualify total = max(total) over () as best;\n" + saveOutput("best", "")
	return flow{in: in, script: script, check: func(t *trial) error {
		want, best := scoreWindow.sums(in), map[time.Time]int64{}
		for g, s := range want {
			best[g.Start] = max(best[g.Start], s.Total)
		}
		for g, s := range want {
			if s.Total < best[g.Start] {
				delete(want, g)
			}
		}
		return t.checkSums(want)
	}}
}

type windowGroup struct {
	Start time.Time
	Key   int64
}

type sums struct{ N, Total int64 }

// sums has each group of each window that the events close.
func (w window) sums(in input) map[windowGroup]sums {
	all, reached, length := map[windowGroup]sums{}, newEvent(in.count-1).at.Unix()-1, int64(w.seconds)
	for e := range in.passing(100) {
		if start := e.at.Unix() / length * length; start+length <= reached {
			g := windowGroup{time.Unix(start, 0).UTC(), w.key(e)}
			all[g] = sums{all[g].N + 1, all[g].Total + e.customer}
		}
	}
	return all
}

// checkSums wants each of the groups once.
func (t *trial) checkSums(want map[windowGroup]sums) error {
	if len(want) == 0 {
		return fmt.Errorf("the events close no window; raise -scale above %g", t.scale)
	}
	err := t.eachRow(func(line []byte) error {
		var got struct {
			windowGroup
			sums
		}
		if json.Unmarshal(line, &got) != nil || got.N == 0 || got.sums != want[got.windowGroup] {
			return fmt.Errorf("wrong output: expected %+v, got %s", want[got.windowGroup], line)
		}
		delete(want, got.windowGroup)
		return nil
	})
	if err == nil && len(want) > 0 {
		err = fmt.Errorf("wrong output: %d groups are missing", len(want))
	}
	return err
}
