package jetstream

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark/tidemark/internal/nats/feed"
)

func TestWhenAQueueAsksForAStep(t *testing.T) {
	more := feed.Chunk{Pending: 1}
	for name, c := range map[string]struct {
		idle   time.Duration
		chunks []feed.Chunk
		want   time.Duration
	}{
		"the first message in a while": {time.Second, []feed.Chunk{{}}, 0},
		"a trickle":                    {time.Millisecond, []feed.Chunk{{}, {}}, minStepInterval - time.Millisecond},
		"a backlog that stalls":        {0, []feed.Chunk{more, more}, maxFillTime},
		"the end of a backlog":         {0, []feed.Chunk{more, {}}, minStepInterval},
		"the start of a backlog":       {0, []feed.Chunk{{}, more}, minStepInterval},
		"a full batch":                 {0, []feed.Chunk{more, {Pending: 1, Size: queueBudget}}, 0},
		"the end of what --once reads": {0, []feed.Chunk{more, {Pending: 1, Position: feed.Position{}.Until(0)}}, 0},
		"a named consumer":             {0, []feed.Chunk{{Pending: 1, Replies: []string{"reply"}}}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			q := newQueue()
			for range 2 {
				_, _ = q.take()
				time.Sleep(c.idle)
				began := time.Now()
				for _, next := range c.chunks {
					q.put(next)
				}
				if <-q.ready; time.Since(began) != c.want {
					t.Errorf("%s: after %s, want %s", name, time.Since(began), c.want)
				}
			}
		})
	}
}

func TestABusyFeedDoesNotHideAnothersError(t *testing.T) {
	q := newQueue()
	q.put(feed.Chunk{})
	q.fail(errStreamsChanged)
	if chunks, err := q.take(); len(chunks) != 1 || err != nil {
		t.Fatalf("what was read before the error: %d chunks, %v", len(chunks), err)
	}
	q.put(feed.Chunk{})
	if chunks, err := q.take(); len(chunks) != 1 || err == nil {
		t.Fatalf("after that: %d chunks, %v", len(chunks), err)
	}
}
