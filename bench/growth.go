package main

import (
	"fmt"
	"slices"
	"strings"
)

func init() {
	register(group{name: "growth", about: "how time grows with events, keys, operators and partitions, and state with history; takes 11 GB of disk", heavy: true, prepare: prepareGrowth})
}

func prepareGrowth(l *lab) []job {
	fewer, packed := l.events(fewerEvents), allEvents(l.events(manyEvents), 1000)
	eventCounts, mostKeys := []int{fewer, 10 * fewer}, packed.count/3
	keyCounts := slices.Compact([]int{min(100, mostKeys), min(10_000, mostKeys), min(1_000_000, mostKeys)})
	return slices.Concat(
		series("events/filter-1%", eventCounts, func(count int) flow { return onePercent.flow(allEvents(count, 1)) }),
		series("events/window", eventCounts, func(count int) flow { return scoreWindow.flow(allEvents(count, 1)) }),
		series("keys", keyCounts, func(keys int) flow { return keyedWindow(packed, keys) }),
		growingOperators(allEvents(fewer, 1000)),
		series("partitions", []int{1, 2, 4}, func(partitions int) flow { return keyedWindow(packed, 10_000).with("parallelism", partitions) }),
		growingHistory(l),
	)
}

// series has a job for each size, and compares the time of each with that of the first.
func series(name string, sizes []int, flowOf func(size int) flow) (jobs []job) {
	for i, size := range sizes {
		j := flowOf(size).job(fmt.Sprint(name, "/", size))
		j.limit, j.comparesTime = "", true
		if i > 0 {
			j.baseline = jobs[0].name
		}
		jobs = append(jobs, j)
	}
	return jobs
}

// keyedWindow spans a third of the events. Its sink packs the rows, so that publishing them is not what is measured.
func keyedWindow(in input, keys int) flow {
	return window{
		seconds: max(1, in.count/3000), keySQL: fmt.Sprint("id % ", keys), key: func(e event) int64 { return e.id % int64(keys) },
		saveOptions: ` where rowsPerMessage="1000"`,
	}.flow(in)
}

// growingOperators sends all events through operators that only hand them on, and then through the filter.
// Selects would not do, as a chain of them is one operator.
func growingOperators(in input) (jobs []job) {
	for _, schedule := range schedules {
		jobs = append(jobs, series("operators/"+schedule, []int{1, 10, 50}, func(operators int) flow {
			f, load := onePercent.flow(in), in.load("", "events")
			chain := strings.Repeat("run events as SplitDataset.`` where rows=\"1000000\" as events;\n", operators)
			f.script = strings.Replace(f.script, load, load+chain, 1)
			return f.with("schedule", schedule)
		})...)
	}
	return jobs
}
