package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

// Keep makes sure that some stream stores a subject, and creates the named one if none does.
// That one refuses a message when it is full, and drops none to make room.
func (c *Conn) Keep(ctx context.Context, subject, name string) error {
	stream, err := c.stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && !slices.Contains(stream.CachedInfo().Config.Subjects, subject) {
		return c.createUnlessHeld(ctx, subject, name)
	} else if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	if config.MaxBytes <= 0 || config.Discard == jetstream.DiscardNew {
		return nil
	}
	config.Discard = jetstream.DiscardNew
	ctx, cancel := c.requestWithin(ctx, clusteredWrite)
	defer cancel()
	if _, err := c.js.UpdateStream(ctx, config); err != nil {
		return fmt.Errorf("stream %s would drop its oldest messages when it is full, and that cannot be changed: %w; "+
			"allow publishing on $JS.API.STREAM.UPDATE.%[1]s, or run: nats stream edit %[1]s --discard new", name, err)
	}
	return nil
}

// IsStreamFull says whether a stream refused a message for its own limits, and not the server's or the account's.
func IsStreamFull(err error) bool { return jsapi.Code(err) == server.JSStreamStoreFailedF }

// createUnlessHeld leaves a subject to any stream that stores it.
func (c *Conn) createUnlessHeld(ctx context.Context, subject, stream string) error {
	_, err := c.js.StreamNameBySubject(ctx, subject)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = c.create(ctx, jetstream.StreamConfig{Name: stream, Subjects: []string{subject}, AllowAtomicPublish: true})
	}
	return err
}
