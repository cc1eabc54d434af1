package jetstream

import (
	"context"
	"sync"
	"time"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/wake"
)

const (
	// queueBudget is how far reading runs ahead of the flow, counting feed.MessageOverhead for each message.
	queueBudget = 5 << 20
	// maxFillTime is how long a batch may grow while a backlog is being read.
	maxFillTime = 200 * time.Millisecond
	// minStepInterval keeps a trickle of messages from taking a whole core, and the cores from the services that follow.
	minStepInterval = 7 * time.Millisecond
)

// queue holds what feeds have read until a step takes it.
type queue struct {
	ready wake.Signal

	mutex  sync.Mutex
	chunks []feed.Chunk
	size   int
	// emptied is closed when the chunks are taken.
	emptied chan struct{}
	err     error
	// failed says that what was read before err has been taken.
	failed bool
	taken  time.Time
	// filling ends the wait for a batch, when it is due.
	filling *time.Timer
	due     time.Time
}

func newQueue() *queue {
	q := &queue{ready: wake.NewSignal(), emptied: make(chan struct{})}
	q.filling = time.AfterFunc(maxFillTime, func() { q.ready.Notify() })
	q.filling.Stop()
	return q
}

// put lets a batch fill while more is on its way, as a step costs much the same whatever its size.
func (q *queue) put(c feed.Chunk) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.chunks, q.size = append(q.chunks, c), q.size+c.Size+feed.MessageOverhead
	wait := minStepInterval - time.Since(q.taken)
	switch {
	case q.size >= queueBudget || c.Position.Finished():
		wait = 0
	case len(c.Replies) > 0: // a named consumer may hold the rest back until these are acknowledged
		wait = 0
	case c.Pending > 0:
		wait = maxFillTime
	}
	q.signalAfter(wait)
}

// signalAfter only ever brings the signal forward.
func (q *queue) signalAfter(wait time.Duration) {
	due := time.Now().Add(wait)
	if !q.due.IsZero() && !due.Before(q.due) {
		return
	}
	q.due = due
	if wait > 0 {
		q.filling.Reset(wait)
	} else {
		q.filling.Stop()
		q.ready.Notify()
	}
}

func (q *queue) fail(err error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.err, q.failed = err, q.failed && err != nil
	q.ready.Notify()
}

func (q *queue) awaitRoom(ctx context.Context) {
	q.mutex.Lock()
	full, emptied := q.size >= queueBudget, q.emptied
	q.mutex.Unlock()
	if full {
		select {
		case <-emptied:
		case <-ctx.Done():
		}
	}
}

// take empties the queue. A feed's error comes after what was read before it, but does not wait for other feeds to fall silent.
func (q *queue) take() ([]feed.Chunk, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	chunks, err := q.chunks, q.err
	if len(chunks) > 0 && err != nil && !q.failed {
		q.ready.Notify()
		err, q.failed = nil, true
	}
	q.filling.Stop()
	close(q.emptied)
	q.chunks, q.size, q.emptied, q.taken, q.due = nil, 0, make(chan struct{}), time.Now(), time.Time{}
	return chunks, err
}
