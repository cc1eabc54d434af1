package engine

import (
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// restAfter is how long a process goes without rows before it gives its spare memory back.
	restAfter = 5 * time.Second
	// Every message read is garbage a step later. Under a backlog it pays to collect that less often.
	usualGCPercent, backlogGCPercent = 100, 200
)

var hurried atomic.Bool

// rest is put off by every step with rows. An idle process collects no garbage for minutes,
// and would hold what its last large batches took.
var rest = sync.OnceValue(func() *time.Timer {
	return time.AfterFunc(restAfter, func() {
		if hurried.Swap(false) {
			debug.SetGCPercent(usualGCPercent)
		}
		debug.FreeOSMemory()
	})
})

func putOffRest(backlog bool) {
	if rest().Reset(restAfter); backlog && os.Getenv("GOGC") == "" && !hurried.Swap(true) {
		debug.SetGCPercent(backlogGCPercent)
	}
}
