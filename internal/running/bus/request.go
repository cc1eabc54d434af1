package bus

import (
	"context"
	"errors"
	"time"

	"github.com/tidemark/tidemark/internal/nats/failover"
)

const (
	// requestTimeout outlasts the election of a new stream leader.
	requestTimeout = 15 * time.Second
	// A cluster never answers a request that went to a leader which has just died, so it gets less time.
	firstAttempt   = 1500 * time.Millisecond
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

// insist makes a request that is safe to repeat. A cluster is asked again, with more patience each time.
func (c *Conn) insist(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := c.request(ctx)
	defer cancel()
	if !c.clustered() {
		return request(ctx)
	}
	for timeout := firstAttempt; ; timeout += timeout / 3 {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := request(attempt)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
	}
}

// streamConn makes requests to one stream, and does not wait for those that its last leader took with it.
type streamConn struct {
	*Conn
	stream string
}

func (c streamConn) requestWithin(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, expire := c.Conn.requestWithin(ctx, timeout)
	ctx, cancel := failover.Watch(ctx, c.js, c.stream)
	return ctx, func() { cancel(); expire() }
}

// insist also asks again as soon as the stream has a new leader.
func (c streamConn) insist(ctx context.Context, request func(context.Context) error) error {
	for {
		err := failover.Do(ctx, c.js, c.stream, func(ctx context.Context) error { return c.Conn.insist(ctx, request) })
		if !errors.Is(err, failover.ErrNewLeader) {
			return err
		}
	}
}
