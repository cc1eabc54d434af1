package jetstream

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidemark/tidemark/internal/nats/feed"
)

func TestWhenAQueueAsksForAStep(t *testing.T) {
	const step, gap = time.Millisecond, 3 * time.Millisecond
	one, more := feed.Chunk{Size: 1}, feed.Chunk{Pending: 1, Size: backlogSize}
	for name, c := range map[string]struct {
		idle   time.Duration
		chunks []feed.Chunk
		want   time.Duration
	}{
		"the first message in a while":    {time.Second, []feed.Chunk{one}, 0},
		"a trickle":                       {0, []feed.Chunk{one, one}, gap - step},
		"a trickle that is one behind":    {0, []feed.Chunk{{Size: 1, Pending: 1}}, gap - step},
		"a backlog that stalls":           {0, []feed.Chunk{more, more}, maxFillTime},
		"a backlog that comes slowly":     {0, []feed.Chunk{{Size: 1, Pending: backlogMessages}}, maxFillTime},
		"the end of a backlog":            {0, []feed.Chunk{more, one}, gap - step},
		"the start of a backlog":          {0, []feed.Chunk{one, more}, gap - step},
		"a full batch":                    {0, []feed.Chunk{more, {Pending: 1, Size: queueBudget}}, 0},
		"the end of what --once reads":    {0, []feed.Chunk{more, {Pending: 1, Position: feed.Position{}.Until(0)}}, 0},
		"a named consumer":                {0, []feed.Chunk{{Size: 1, Replies: []string{"reply"}}}, gap - step},
		"a named consumer that is behind": {0, []feed.Chunk{{Pending: 1, Size: backlogSize, Replies: []string{"reply"}}}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			q := newQueue()
			for range 5 {
				q.put(one)
				_, _ = q.take(gap)
				time.Sleep(step)
			}
			time.Sleep(c.idle)
			_, _ = q.take(gap) // a step without messages holds up no other
			began := time.Now()
			for _, next := range c.chunks {
				q.put(next)
			}
			if <-q.ready; time.Since(began) != c.want {
				t.Errorf("%s: after %s, want %s", name, time.Since(began), c.want)
			}
		})
	}
}

func TestABusyFeedDoesNotHideAnothersError(t *testing.T) {
	const gap = 0
	q := newQueue()
	q.put(feed.Chunk{})
	q.fail(errStreamsChanged)
	if chunks, err := q.take(gap); len(chunks) != 1 || err != nil {
		t.Fatalf("what was read before the error: %d chunks, %v", len(chunks), err)
	}
	q.put(feed.Chunk{})
	if chunks, err := q.take(gap); len(chunks) != 1 || err == nil {
		t.Fatalf("after that: %d chunks, %v", len(chunks), err)
	}
}
