package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

// IsFull says whether NATS refused something for want of room: on a disk, in a quota or in a stream.
func IsFull(err error) bool {
	switch jsapi.Code(err) {
	case server.JSAccountResourcesExceededErr, server.JSInsufficientResourcesErr, server.JSMaximumConsumersLimitErr, server.JSMaximumStreamsLimitErr,
		server.JSMemoryResourcesExceededErr, server.JSStorageResourcesExceededErr, server.JSStreamStoreFailedF:
		return true
	}
	return false
}

// create makes a stream of Tidemark's own, if there is none of its name.
func (c *Conn) create(ctx context.Context, config jetstream.StreamConfig) error {
	config.MaxBytes = c.streamBytes
	ctx, cancel := c.request(ctx)
	defer cancel()
	config.Discard = jetstream.DiscardNew // at its size it must refuse a write, not drop what is yet to be read
	// Asking first works in an account that is at its limits, where even a repeated create is refused.
	if _, err := c.js.Stream(ctx, config.Name); !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	err := jsapi.WithReplicas(c.js, c.replicas, func(replicas int) error {
		config.Replicas = replicas
		_, err := c.js.CreateStream(ctx, config)
		return err
	})
	if err == nil || errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return nil
	}
	advice := ""
	switch code := jsapi.Code(err); {
	case code == server.JSStreamMaxBytesRequired:
		advice = "; give each stream a size with --stream-bytes"
	case code == server.JSStreamReplicasNotSupportedErr || code == server.JSClusterNoPeersErrF:
		advice = fmt.Sprintf("; --replicas %d needs a cluster with that many servers up, and room on each", config.Replicas)
	case code == server.JSNoLimitsErr:
		advice = fmt.Sprintf("; the account may not keep %d copies: raise its limits, or give --replicas a number that it allows", config.Replicas)
	case IsFull(err):
		advice = "; make room, or raise the limits of the server or the account"
	}
	return fmt.Errorf("creating a stream for %s: %w%s", config.Subjects[0], err, advice)
}
