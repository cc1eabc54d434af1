package jetstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

// unacknowledged lets a consumer that we create run a few steps ahead of the flow.
const unacknowledged = 100_000

// ensureConsumer creates the named consumer, or checks that it delivers the source's messages and no others.
func (r *reading) ensureConsumer(ctx context.Context, h holding, name string) error {
	refuse := func(format string, args ...any) error {
		return operator.Fatal(operator.BadOption("consumer", format, args...))
	}
	if server := r.js.Conn().ConnectedServerVersion(); !atLeast(server, resetsConsumers) {
		return refuse("consumer= needs NATS %s or later, and the server is %s; upgrade the server", resetsConsumers, server)
	}
	stream := h.info.Config.Name
	consumer, err := findConsumer(ctx, r.js, stream, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		consumer, err = r.js.CreateConsumer(ctx, stream, filtering(h.subjects, jetstream.ConsumerConfig{Durable: name, MaxAckPending: unacknowledged}))
	}
	if errors.Is(err, jetstream.ErrNotPullConsumer) || errors.Is(err, jetstream.ErrInvalidConsumerName) {
		return refuse("consumer=%q must name a pull consumer: %w", name, err)
	}
	if err != nil {
		return outage("consumer "+name+" of stream "+stream, err)
	}
	config := consumer.CachedInfo().Config
	if config.AckPolicy == jetstream.AckNonePolicy || config.HeadersOnly {
		return refuse("consumer %s must deliver whole messages and take acknowledgements; name another", name)
	}
	filters := filtersOf(config)
	for _, stored := range h.stored {
		for _, filter := range subject.Overlapping(filters, stored) {
			if delivered := subject.Intersect(filter, stored); !subject.AnyCovers(h.subjects, delivered) {
				return refuse("consumer %s also delivers %s, which this table does not read; load that too, or name another consumer", name, delivered)
			}
		}
		for _, pattern := range subject.Overlapping(h.subjects, stored) {
			if wanted := subject.Intersect(pattern, stored); !subject.AnyCovers(filters, wanted) {
				return refuse("consumer %s delivers only %s, and this table reads %s; load only that, or name another consumer", name, strings.Join(filters, ","), wanted)
			}
		}
	}
	return nil
}

func filtersOf(config jetstream.ConsumerConfig) []string {
	switch {
	case config.FilterSubject != "":
		return []string{config.FilterSubject}
	case len(config.FilterSubjects) > 0:
		return config.FilterSubjects
	}
	return slices.Clone(everything)
}

// resetConsumer has whatever an earlier reader left unacknowledged come again at once, and in order.
func resetConsumer(ctx context.Context, js jetstream.JetStream, stream, name string) (jetstream.Consumer, error) {
	if _, err := js.ResetConsumer(ctx, stream, name); err != nil {
		return nil, fmt.Errorf("resetting consumer %s: %w", name, err)
	}
	return findConsumer(ctx, js, stream, name)
}

func findConsumer(ctx context.Context, js jetstream.JetStream, stream, name string) (jetstream.Consumer, error) {
	return insist(ctx, js, func(ctx context.Context) (jetstream.Consumer, error) { return js.Consumer(ctx, stream, name) })
}

// checkAcknowledged looks for messages that the stream still has, and that the consumer has passed without the source.
// An audit would take them for other subjects'.
func (f *feed) checkAcknowledged(ctx context.Context, consumer *jetstream.ConsumerInfo) error {
	passed, after := consumer.Delivered.Stream, max(f.position.Sequence, f.position.Horizon)
	if consumer.Delivered.Consumer > 0 { // to the last request of the reader before, and that comes again
		passed = consumer.AckFloor.Stream
	}
	if f.lenient || passed <= after {
		return nil
	}
	next, err := nextSequence(ctx, f.js, f.position.Stream, f.subjects, after)
	if err == nil && next > 0 && next <= passed {
		what := fmt.Sprintf("the flow has lost messages of stream %s between sequences %d and %d: consumer %s has passed them, so another reader took them, or it was replaced",
			f.position.Stream, next, passed, f.durable)
		f.chunk.losses = append(f.chunk.losses, loss{what, passed - next + 1})
	}
	return err
}

// consumerReplaced says that there may have been a time without the named consumer since the gaps began.
func (f *feed) consumerReplaced() bool {
	return f.durable != "" && f.puller != nil && f.puller.consumer.CachedInfo().Created.UnixNano() != f.gaps.before.Consumer
}
