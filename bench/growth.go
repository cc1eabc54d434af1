package main

import (
	"fmt"
	"slices"
	"strings"
)

func init() {
	register(group{name: "growth", about: "how time grows with events, keys, operators and partitions; takes 4 GB of disk", heavy: true, prepare: func(l *lab) []job {
		packed := allEvents(l.events(manyEvents), 1000)
		return slices.Concat(
			growingEvents(allEvents(l.events(fewerEvents), 1)), growingKeys(packed),
			growingOperators(allEvents(l.events(fewerEvents), 1000)), growingPartitions(packed),
		)
	}})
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

func growingEvents(in input) []job {
	sizes := []int{in.count, 10 * in.count}
	return append(
		series("events/filter-1%", sizes, func(count int) flow { return onePercent.flow(allEvents(count, 1)) }),
		series("events/window", sizes, func(count int) flow { return scoreWindow.flow(allEvents(count, 1)) })...)
}

// keyedWindow spans a third of the events. Its sink packs the rows, so that publishing them is not what is measured.
func keyedWindow(in input, keys int) flow {
	return window{
		seconds: max(1, in.count/3000), keySQL: fmt.Sprint("id % ", keys), key: func(e event) int64 { return e.id % int64(keys) },
		saveOptions: ` where rowsPerMessage="1000"`,
	}.flow(in)
}

func growingKeys(in input) []job {
	most := in.count / 3
	sizes := slices.Compact([]int{min(100, most), min(10_000, most), min(1_000_000, most)})
	return series("keys", sizes, func(keys int) flow { return keyedWindow(in, keys) })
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

func growingPartitions(in input) []job {
	return series("partitions", []int{1, 2, 4}, func(partitions int) flow { return keyedWindow(in, 10_000).with("parallelism", partitions) })
}
