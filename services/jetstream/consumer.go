package jetstream

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/subject"
	"github.com/tidemark/tidemark/pkg/operator"
)

// maxAckPending lets a consumer that we create run a few steps ahead of the flow.
const maxAckPending = 100_000

// ensureConsumer creates the named consumer, or checks that it delivers the source's messages and no others.
func (r *reader) ensureConsumer(ctx context.Context, h sourceStream, name string) error {
	refuse := func(format string, args ...any) error {
		return operator.Fatal(operator.BadOption("consumer", format, args...))
	}
	if server := r.JS.Conn().ConnectedServerVersion(); !jsapi.AtLeast(server, jsapi.ResetsConsumers) {
		return refuse("consumer= needs NATS %s or later, and the server is %s; upgrade the server", jsapi.ResetsConsumers, server)
	}
	stream := h.info.Config.Name
	consumer, err := feed.FindConsumer(ctx, r.JS, stream, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		consumer, err = r.JS.CreateConsumer(ctx, stream, feed.WithFilter(h.subjects, jetstream.ConsumerConfig{Durable: name, MaxAckPending: maxAckPending}))
	}
	if errors.Is(err, jetstream.ErrNotPullConsumer) || errors.Is(err, jetstream.ErrInvalidConsumerName) {
		return refuse("consumer=%q must name a pull consumer: %w", name, err)
	}
	if err != nil {
		return jsapi.Classify("consumer "+name+" of stream "+stream, err)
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
	return slices.Clone(feed.AllSubjects)
}
