package jetstream

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidemark/tidemark/internal/nats/feed"
)

const (
	// queueBudget is how far reading runs ahead of the flow, counting feed.MessageOverhead for each message.
	queueBudget = 10 << 20
	// maxFillTime is how long a batch may grow while a backlog is being read.
	maxFillTime = 200 * time.Millisecond
	// A feed may be a little behind by chance. It has a backlog once it has read backlogSize without catching up,
	// or has backlogMessages to go.
	backlogSize     = 256 << 10
	backlogMessages = 1000
)

// isBacklog says that much more is about to follow a chunk. A named consumer may hold that back until this is acknowledged.
func isBacklog(c feed.Chunk) bool {
	return len(c.Replies) == 0 && (c.Pending >= backlogMessages || c.Pending > 0 && c.Size >= backlogSize)
}

// queue holds what feeds have read until a step takes it.
type queue struct {
	mutex sync.Mutex
	alarm
	// next is the earliest time for another step. In an idle flow it has passed.
	next   time.Time
	chunks []feed.Chunk
	size   int
	// emptied is made by a feed that waits for room, and closed when the chunks are taken.
	emptied chan struct{}
	err     error
	// failed says that what was read before err has been taken.
	failed bool
}

func newQueue() *queue { return &queue{alarm: newAlarm()} }

// put lets a batch fill while more is on its way, as a step costs much the same whatever its size.
func (q *queue) put(c feed.Chunk) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.chunks, q.size = append(q.chunks, c), q.size+c.Size+feed.MessageOverhead
	switch {
	case q.size >= queueBudget || c.Position.Finished():
		q.ring()
	case c.Pending > 0 && len(c.Replies) > 0: // the rest may wait for these to be acknowledged
		q.ring()
	case isBacklog(c):
		q.ringBy(time.Now().Add(maxFillTime))
	default:
		q.ringBy(q.next)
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
	full := q.size >= queueBudget
	if full && q.emptied == nil {
		q.emptied = make(chan struct{})
	}
	emptied := q.emptied
	q.mutex.Unlock()
	if full {
		select {
		case <-emptied:
		case <-ctx.Done():
		}
	}
}

// take empties the queue. A feed's error comes after what was read before it, but does not wait for other feeds to fall silent.
func (q *queue) take(gap time.Duration) ([]feed.Chunk, error) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.clear()
	chunks, err := q.chunks, q.err
	if len(chunks) > 0 && err != nil && !q.failed {
		q.ready.Notify()
		err, q.failed = nil, true
	}
	if q.emptied != nil {
		close(q.emptied)
	}
	if slices.ContainsFunc(chunks, func(c feed.Chunk) bool { return c.Size > 0 }) {
		q.next = time.Now().Add(gap)
	}
	q.chunks, q.size, q.emptied = nil, 0, nil
	return chunks, err
}
