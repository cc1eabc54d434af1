package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
)

const (
	// requestTimeout outlasts the election of a new stream leader.
	requestTimeout = 15 * time.Second
	// A cluster never answers a request that went to a leader which has just died, so it gets less time.
	clusteredWrite = 5 * time.Second
)

// request bounds a request by the timeout and by the present link.
func (c *Conn) request(ctx context.Context) (context.Context, context.CancelFunc) {
	return c.requestWithin(ctx, requestTimeout)
}

func (c *Conn) requestWithin(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, expire := context.WithTimeout(ctx, timeout)
	ctx, cancel := c.WhileConnected(ctx)
	return ctx, func() { cancel(); expire() }
}

func (c *Conn) clustered() bool { return failover.InCluster(c.core) }

// writeTimeout is for a request that cannot be repeated: once it has passed, the writer claims again.
func (c *Conn) writeTimeout() time.Duration {
	if c.clustered() {
		return clusteredWrite
	}
	return requestTimeout
}

// retry makes a request that is safe to repeat and has no answer but its error; see [failover.Ask].
func (c *Conn) retry(ctx context.Context, request func(context.Context) error) error {
	_, err := failover.Ask(ctx, c.js, func(ctx context.Context) (struct{}, error) { return struct{}{}, request(ctx) })
	return err
}

func (c *Conn) stream(ctx context.Context, name string) (jetstream.Stream, error) {
	return failover.Ask(ctx, c.js, func(ctx context.Context) (jetstream.Stream, error) { return c.js.Stream(ctx, name) })
}
