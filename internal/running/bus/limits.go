package bus

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	natsformats "github.com/tidemark/tidemark/services/jetstream"
)

// The server's codes for its limits, and for an account's.
const (
	accountExceeded  jetstream.ErrorCode = 10002
	serverExceeded   jetstream.ErrorCode = 10023
	tooManyConsumers jetstream.ErrorCode = 10026
	tooManyStreams   jetstream.ErrorCode = 10027
	memoryExceeded   jetstream.ErrorCode = 10028
	storageExceeded  jetstream.ErrorCode = 10047
	storeFailed      jetstream.ErrorCode = 10077
	sizeRequired     jetstream.ErrorCode = 10113
	noPeers          jetstream.ErrorCode = 10005
	notClustered     jetstream.ErrorCode = 10074
	noTier           jetstream.ErrorCode = 10120
)

func codeOf(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// IsFull says whether NATS refused something for want of room: on a disk, in a quota or in a stream.
func IsFull(err error) bool {
	switch codeOf(err) {
	case accountExceeded, serverExceeded, tooManyConsumers, tooManyStreams, memoryExceeded, storageExceeded, storeFailed:
		return true
	}
	return false
}

// withReplicas calls create with the number of copies that was asked for, or else that the cluster can hold.
func (c *Conn) withReplicas(create func(replicas int) error) error {
	return natsformats.WithReplicas(c.js, c.replicas, create)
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
	err := c.withReplicas(func(replicas int) error {
		config.Replicas = replicas
		_, err := c.js.CreateStream(ctx, config)
		return err
	})
	if err == nil || errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return nil
	}
	advice := ""
	switch code := codeOf(err); {
	case code == sizeRequired:
		advice = "; give each stream a size with --stream-bytes"
	case code == notClustered || code == noPeers:
		advice = fmt.Sprintf("; --replicas %d needs a cluster with that many servers up, and room on each", config.Replicas)
	case code == noTier:
		advice = fmt.Sprintf("; the account may not keep %d copies: raise its limits, or give --replicas a number that it allows", config.Replicas)
	case IsFull(err):
		advice = "; make room, or raise the limits of the server or the account"
	}
	return fmt.Errorf("creating a stream for %s: %w%s", config.Subjects[0], err, advice)
}
