package server

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// headStart is how long a job may keep others from starting.
const headStart = 100 * time.Millisecond

// doorway lets jobs start a few at a time, in the order they came. Small ones that all start at once
// only slow each other down, and some starve. A long one soon makes room, and runs on.
type doorway chan struct{}

func newDoorway() doorway { return make(doorway, runtime.GOMAXPROCS(0)+1) }

func (d doorway) pass(ctx context.Context, run func() error) error {
	select {
	case d <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	leave := sync.OnceFunc(func() { <-d })
	defer leave()
	defer time.AfterFunc(headStart, leave).Stop()
	return run()
}
