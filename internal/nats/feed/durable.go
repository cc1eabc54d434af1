package feed

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

// resetConsumer has whatever an earlier reader left unacknowledged come again at once, and in order.
func resetConsumer(ctx context.Context, js jetstream.JetStream, stream, name string) (jetstream.Consumer, error) {
	if _, err := js.ResetConsumer(ctx, stream, name); err != nil {
		return nil, fmt.Errorf("resetting consumer %s: %w", name, err)
	}
	return FindConsumer(ctx, js, stream, name)
}

// FindConsumer looks up a durable consumer.
func FindConsumer(ctx context.Context, js jetstream.JetStream, stream, name string) (jetstream.Consumer, error) {
	return jsapi.Ask(ctx, js, func(ctx context.Context) (jetstream.Consumer, error) { return js.Consumer(ctx, stream, name) })
}

// checkAcknowledged looks for messages that the stream still has, and that the consumer has passed without the source.
// An audit would take them for other subjects'.
func (f *Feed) checkAcknowledged(ctx context.Context, consumer *jetstream.ConsumerInfo) error {
	passed, after := consumer.Delivered.Stream, max(f.Position.Sequence, f.Position.Horizon)
	if consumer.Delivered.Consumer > 0 { // to the last request of the reader before, and that comes again
		passed = consumer.AckFloor.Stream
	}
	if f.Unaudited || passed <= after {
		return nil
	}
	next, err := jsapi.NextSequence(ctx, f.JS, f.Position.Stream, f.Subjects, after)
	if err == nil && next > 0 && next <= passed {
		what := fmt.Sprintf("the flow has lost messages of stream %s between sequences %d and %d: consumer %s has passed them, so another reader took them, or it was replaced",
			f.Position.Stream, next, passed, f.Durable)
		f.Chunk.Losses = append(f.Chunk.Losses, Loss{what, passed - next + 1})
	}
	return err
}

// consumerReplaced says that there may have been a time without the named consumer since the gaps began.
func (f *Feed) consumerReplaced() bool {
	return f.Durable != "" && f.puller != nil && f.puller.consumer.CachedInfo().Created.UnixNano() != f.gaps.before.Consumer
}
