package server

import (
	"context"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// headStart is how long a job may keep others from starting.
const headStart = 100 * time.Millisecond

// limiter lets jobs start a few at a time, in the order they came. Small ones that all start at once
// only slow each other down, and some starve. A long one gives up its slot after headStart, and runs on.
type limiter struct{ slots *semaphore.Weighted }

func newLimiter() limiter { return limiter{semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0) + 1))} }

func (l limiter) run(ctx context.Context, job func() error) error {
	if err := l.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	release := sync.OnceFunc(func() { l.slots.Release(1) })
	defer release()
	defer time.AfterFunc(headStart, release).Stop()
	return job()
}
