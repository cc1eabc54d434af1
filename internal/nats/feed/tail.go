package feed

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
)

// A consumer that has gone with its server shows by a request that does not end. In a cluster that is the
// only sign, so requests are short there; a lone server takes the connection with it.
const (
	tailWait          = 5 * time.Second
	clusteredTailWait = 500 * time.Millisecond
)

// Tail gives visit what a new consumer delivers, in order, until it returns false. It holds a few megabytes at most.
// An error says that the consumer is of no more use. Unlike a [Feed] it looks for no losses, and deletes no consumer.
func Tail(ctx context.Context, js jetstream.JetStream, consumer jetstream.Consumer, visit func(Delivery) bool) error {
	p, err := newPuller(js, consumer)
	if err != nil {
		return err
	}
	defer func() { _ = p.replies.Unsubscribe() }()
	for more := true; more && err == nil; {
		wait := tailWait
		if failover.InCluster(js.Conn()) {
			wait = clusteredTailWait
		}
		_, err = p.pull(ctx, wait, func(d Delivery) bool {
			more = visit(d)
			return more
		})
	}
	return err
}
