package main

import (
	"context"
	"sync/atomic"
	"time"
)

const logSubjects = "tidemark.log.>"

// logWatch follows the bytes that the services' logs hold on the server.
type logWatch struct {
	peak atomic.Int64
	grew atomic.Pointer[time.Time]
}

// watchLogs looks ten times a second, until the trial ends.
func (t *trial) watchLogs() *logWatch {
	w := &logWatch{}
	ctx, stop := context.WithCancel(t.ctx)
	t.atEnd(stop)
	go func() {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
			logs, _ := t.streams(logSubjects) // a missed look is made up for by the next
			size, peak := int64(0), w.peak.Load()
			for _, log := range logs {
				size += int64(log.State.Bytes)
			}
			// A sink that retries writes a few small records each time.
			if size > peak+peak/100 {
				w.grew.Store(new(time.Now()))
			}
			w.peak.Store(max(peak, size))
		}
	}()
	return w
}

// unchangedFor is how long ago the logs last grew, or 0 if they are yet to be written.
func (w *logWatch) unchangedFor() time.Duration {
	if grew := w.grew.Load(); grew != nil {
		return time.Since(*grew)
	}
	return 0
}
