package cli

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/internal/running/engine"
	"github.com/tidemark/tidemark/internal/sql/duck"
)

const (
	// idleAfter is how long a process goes without rows before it gives its spare memory back.
	idleAfter = 5 * time.Second
	// busyHeap is how far the heap may grow between collections while rows come. Every message is
	// garbage a step later, and Go's own rule would collect a small heap many times a second.
	busyHeap                         = 56 << 20
	leastGC, usualGC, mostGC, stepGC = 75, 100, 400, 25
)

// tuneMemory fits the garbage collector and the C allocator to flows. Both belong to the whole process, so only [Main] does this.
func tuneMemory() {
	duck.TuneAllocator()
	engine.AfterRows = noteRows
}

// mostLive is the largest live heap since the process was idle. The last one may be far less than the next, which the percentage then multiplies.
var mostLive atomic.Uint64

func noteRows() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	mostLive.Store(max(mostLive.Load(), live[0].Value.Uint64()))
	percent := int(100*busyHeap/max(mostLive.Load(), 1)) - 100
	setGC(min(max(percent-percent%stepGC, leastGC), mostGC))
	idleTimer().Reset(idleAfter)
}

// idleTimer fires when rows have stopped. An idle process collects no garbage for minutes,
// and would hold what its last large batches took.
var idleTimer = sync.OnceValue(func() *time.Timer {
	return time.AfterFunc(idleAfter, func() {
		mostLive.Store(0)
		setGC(usualGC)
		debug.FreeOSMemory()
		duck.FreeOSMemory()
	})
})

var gcPercent atomic.Int64

// setGC stops the world, so it does nothing if nothing changes.
func setGC(percent int) {
	if os.Getenv("GOGC") == "" && gcPercent.Swap(int64(percent)) != int64(percent) {
		debug.SetGCPercent(percent)
	}
}
