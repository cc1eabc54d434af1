package main

import (
	"fmt"
	"math/rand/v2"
)

var workloads = []workload{
	{name: "aggregate", model: aggregateModel, loadsEvents: true, echoesThem: true, script: func(*trial, int, string) string {
		return "select k, count(*) as n from events group by k as counts;\n" + savePairs("counts", output, asUpdates)
	}},
	{name: "deduplicate", model: deduplicateModel, loadsEvents: true, echoesThem: true, script: func(_ *trial, _ int, horizon string) string {
		return fmt.Sprintf("run events as Deduplicate.`` where by=\"k\" and within=%q as once;\n", horizon) +
			"select k, int(again) as n from once as kept;\n" + savePairs("kept", output, "")
	}},
	{name: "sessions", model: sessionsModel, loadsEvents: true, script: func(_ *trial, _ int, horizon string) string {
		return fmt.Sprintf("select k, count(*) as n from events group by session_window(ts, %q), k as sessions;\n", horizon) + savePairs("sessions", output, "")
	}},
	{name: "join", model: joinModel, loadsEvents: true, script: func(_ *trial, _ int, horizon string) string {
		return "select k, ts from events where not again as orders;\nselect k, ts from events where again as payments;\n" +
			"select o.k, int(p.k is not null) as n from orders o left join payments p\n" +
			"  on o.k = p.k and p.ts between o.ts and o.ts + interval " + horizon + " as settled;\n" + savePairs("settled", output, "")
	}},
	{name: "lookup", model: lookupModel, script: func(t *trial, keys int, _ string) string {
		quietly(t.tidemark("run", fmt.Sprintf("select %s as k, id as n from range(%d) as numbers; save overwrite numbers as parquet.`numbers`;", nthKeySQL, keys)))
		return "load parquet.`numbers` as numbers;\nselect e.k, l.n from events e join numbers l on e.k = l.k as found;\n" + savePairs("found", output, "")
	}},
}

// anyKeys is a step of keys that are all there already.
func anyKeys(keys int, random *rand.Rand) (rows []keyedRow) {
	for range rowsPerStep {
		rows = append(rows, keyedRow{random.IntN(keys), true})
	}
	return rows
}

// turnover is a step of which half are new keys, and half repeat any that came within the horizon.
func turnover(keys, tick int, random *rand.Rand) (rows []keyedRow) {
	first := tick * keysPerTick
	for i := range keysPerTick {
		rows = append(rows, keyedRow{first + i, false}, keyedRow{first - 1 - random.IntN(keys-keysPerTick), true})
	}
	return rows
}

func aggregateModel(keys int) stepModel {
	repeats := map[int]int64{}
	return func(_ int, random *rand.Rand) (rows []keyedRow, want []pair) {
		rows = anyKeys(keys, random)
		changed := map[int]bool{}
		for _, row := range rows {
			repeats[row.n]++
			changed[row.n] = true
		}
		for n := range changed {
			want = append(want, pair{nthKey(n), 1 + repeats[n]})
		}
		return rows, want
	}
}

func lookupModel(keys int) stepModel {
	return func(_ int, random *rand.Rand) (rows []keyedRow, want []pair) {
		rows = anyKeys(keys, random)
		for _, row := range rows {
			want = append(want, pair{nthKey(row.n), int64(row.n)})
		}
		return rows, want
	}
}

func deduplicateModel(keys int) stepModel {
	return func(tick int, random *rand.Rand) (rows []keyedRow, want []pair) {
		rows = turnover(keys, tick, random)
		for _, row := range rows {
			if !row.repeat {
				want = append(want, pair{nthKey(row.n), 0})
			}
		}
		return rows, want
	}
}

// joinModel wants a 1 for each match, and a 0 for each order that passes the horizon without one.
func joinModel(keys int) stepModel {
	matched := map[int]bool{}
	return func(tick int, random *rand.Rand) (rows []keyedRow, want []pair) {
		rows = turnover(keys, tick, random)
		for _, row := range rows {
			if row.repeat {
				matched[row.n], want = true, append(want, pair{nthKey(row.n), 1})
			}
		}
		for i := range keysPerTick {
			if n := tick*keysPerTick - keys + i; !matched[n] {
				want = append(want, pair{nthKey(n), 0})
			}
		}
		return rows, want
	}
}

// sessionsModel wants each session a horizon after its last row. As repeats put that off, a long run holds up to 1.6 times the keys.
func sessionsModel(keys int) stepModel {
	repeats, lastRepeat, repeatedAt := map[int]int64{}, map[int]int{}, map[int][]int{}
	return func(tick int, random *rand.Rand) (rows []keyedRow, want []pair) {
		rows = turnover(keys, tick, random)
		for _, row := range rows {
			if row.repeat {
				if lastRepeat[row.n] != tick {
					lastRepeat[row.n], repeatedAt[tick] = tick, append(repeatedAt[tick], row.n)
				}
				repeats[row.n]++
			}
		}
		ended := tick - keys/keysPerTick
		for i := range keysPerTick {
			if n := ended*keysPerTick + i; repeats[n] == 0 {
				want = append(want, pair{nthKey(n), 1})
			}
		}
		for _, n := range repeatedAt[ended] {
			if lastRepeat[n] == ended {
				want = append(want, pair{nthKey(n), 1 + repeats[n]})
			}
		}
		return rows, want
	}
}
