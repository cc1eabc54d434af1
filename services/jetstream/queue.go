package jetstream

import (
	"context"
	"sync"
	"time"
)

const (
	// queueBudget is how far reading runs ahead of the flow, counting messageOverhead for each message.
	queueBudget     = 10 << 20
	messageOverhead = 100
	// longestFill is how long a batch may grow while a backlog is being read.
	longestFill = 200 * time.Millisecond
)

// queue holds what feeds have read until a step takes it.
type queue struct {
	ready chan struct{}

	mutex  sync.Mutex
	chunks []chunk
	size   int
	// emptied is closed when the chunks are taken.
	emptied chan struct{}
	err     error
	// filling ends the wait for a full batch.
	filling *time.Timer
}

func newQueue() *queue { return &queue{ready: make(chan struct{}, 1), emptied: make(chan struct{})} }

// put lets a batch fill while more is on its way, as a step costs much the same whatever its size.
func (q *queue) put(c chunk) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.chunks, q.size = append(q.chunks, c), q.size+c.size+messageOverhead
	// A named consumer may hold the rest back until these are acknowledged.
	if more := c.pending > 0 && len(c.replies) == 0 && !c.position.finished(); !more || q.size >= queueBudget {
		signal(q.ready)
	} else if q.filling == nil {
		q.filling = time.AfterFunc(longestFill, func() { signal(q.ready) })
	}
}

func (q *queue) fail(err error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.err = err
	signal(q.ready)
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

// take empties the queue. A feed's error comes after what was read before it.
func (q *queue) take() ([]chunk, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	chunks, err := q.chunks, q.err
	if len(chunks) > 0 && err != nil {
		signal(q.ready)
		err = nil
	}
	if q.filling != nil {
		q.filling.Stop()
	}
	close(q.emptied)
	q.chunks, q.size, q.emptied, q.filling = nil, 0, make(chan struct{}), nil
	return chunks, err
}
