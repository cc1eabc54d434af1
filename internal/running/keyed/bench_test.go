package keyed

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// workload updates rows of 24 bytes that begin with keys of 8.
type workload struct {
	*disk
	table Table
	keys  Keys
	found int
}

func newWorkload(t testing.TB) *workload {
	w := &workload{disk: newDisk(t)}
	t.Cleanup(func() { w.table.Close() })
	return w
}

func (w *workload) step(n int, key func(i int) int) {
	var row [24]byte
	w.keys.Reset()
	change := w.table.Put(w)
	for i := range n {
		binary.LittleEndian.PutUint64(row[:], uint64(key(i)))
		w.keys.Add(row[:8])
		change.Row(row[:8], row[:], never)
	}
	must(w.t, w.table.Get(&w.keys, func([]byte) error {
		w.found++
		return nil
	}))
	must(w.t, change.Commit())
	must(w.t, w.table.Compact(w))
	w.commit(w.table.Files())
}

func (w *workload) load(keys, perStep int, after func()) {
	for from := 0; from < keys; from += perStep {
		w.step(min(perStep, keys-from), func(i int) int { return from + i })
		after()
	}
}

func (w *workload) manifestBytes() int {
	manifest, err := msgpack.Marshal(&w.table)
	must(w.t, err)
	return len(manifest)
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// At 3 million keys it takes -benchtime 30000x to pay for every kind of compaction.
func BenchmarkAStepOf100Keys(b *testing.B) {
	for _, keys := range []int{30_000, 3_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			w, random := newWorkload(b), rand.New(rand.NewPCG(1, 1))
			w.load(keys, 50_000, func() {})
			written, paths := w.written, w.paths
			b.ReportAllocs()
			start := cpuTime(b)
			for b.Loop() {
				w.step(100, func(int) int { return random.IntN(keys) })
			}
			b.ReportMetric(float64((cpuTime(b)-start).Microseconds())/float64(b.N), "cpu-µs/op")
			b.ReportMetric(float64(w.written-written)/float64(b.N), "logged-B/op")
			b.ReportMetric(float64(w.paths-paths)/float64(b.N), "files/op")
			b.ReportMetric(float64(w.manifestBytes()), "manifest-B")
		})
	}
}

func BenchmarkLoadingNewKeys(b *testing.B) {
	for _, keys := range []int{3_000_000, 30_000_000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			for b.Loop() {
				w, start := newWorkload(b), cpuTime(b)
				var memory runtime.MemStats
				var heap uint64
				var longest time.Duration
				previous := start
				w.load(keys, 50_000, func() {
					runtime.ReadMemStats(&memory)
					now := cpuTime(b)
					heap, longest, previous = max(heap, memory.HeapAlloc), max(longest, now-previous), now
				})
				b.ReportMetric(float64(keys)/(previous-start).Seconds(), "keys/cpu-s")
				b.ReportMetric(float64(longest.Milliseconds()), "longest-cpu-ms")
				b.ReportMetric(float64(heap>>20), "heap-MB")
				b.ReportMetric(float64(w.written)/float64(w.table.runs().size()), "logged/kept")
				b.ReportMetric(float64(w.manifestBytes()), "manifest-B")
			}
		})
	}
}

func BenchmarkAStepOf100Timers(b *testing.B) {
	d, random := newDisk(b), rand.New(rand.NewPCG(1, 1))
	var queue Queue
	defer queue.Close()
	b.ReportAllocs()
	row, now, start := make([]byte, 8), int64(0), cpuTime(b)
	for b.Loop() {
		now += 100
		change := queue.Add(d)
		for range 100 {
			change.Row(nil, row, now+random.Int64N(1_000_000))
		}
		must(b, change.Commit())
		must(b, queue.Pop(d, now, func([]byte) error { return nil }))
		must(b, queue.Compact(d))
		d.commit(queue.Files())
	}
	b.ReportMetric(float64((cpuTime(b)-start).Microseconds())/float64(b.N), "cpu-µs/op")
}
