package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/retry"
)

const (
	// A consumer that has missed two heartbeats has gone with its server. In a cluster that is the only
	// sign, so they come as often as the client allows; a lone server takes the connection with it.
	heartbeat          = 2 * time.Second
	clusteredHeartbeat = 500 * time.Millisecond
	// A cluster takes a moment to route requests to a new consumer.
	routingAttempts = 25
	routingPause    = 20 * time.Millisecond
	// The limit is not in bytes, as the client would then make room for a million messages.
	framesInFlight = 16
	// reopenAttempts counts only while there is a connection.
	reopenAttempts = 10
	reopenPause    = 100 * time.Millisecond
)

// Follower says what to read of a log.
type Follower struct {
	After uint64
	Kinds []Kind
	// Spool gives a path for a record of about that size.
	Spool func(size int64) string
	// Visit gets each whole record in turn, until it says that it is done. A record whose
	// writer died halfway is passed over.
	Visit func(Record) (done bool, err error)
}

// following is a follower at work. It does what the client's ordered consumer does, which cannot
// be interrupted while it looks for a stream that has been deleted.
type following struct {
	Log
	Follower
	assembly assembly
	// serial counts the deliveries of the present consumer.
	serial uint64
}

// Follow reads records as they come, until Visit is done or something fails.
func (l Log) Follow(ctx context.Context, follower Follower) error {
	f := &following{Log: l, Follower: follower, assembly: assembly{spool: follower.Spool}}
	defer f.assembly.discard()
	for failures := 0; ; {
		consumer, err := f.open(ctx)
		if err == nil {
			if done, err := f.read(ctx, consumer); done || err != nil {
				return err
			}
			failures = 0
		} else if l.conn.core.IsConnected() || l.conn.core.IsClosed() {
			if failures++; failures == reopenAttempts || errors.Is(err, ErrNoLog) {
				return fmt.Errorf("reading from NATS: %w", err)
			}
		}
		if !retry.Wait(ctx, reopenPause) {
			return ctx.Err()
		}
	}
}

func (f *following) open(ctx context.Context) (jetstream.Consumer, error) {
	config := jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: f.After + 1,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second,
	}
	for _, kind := range f.Kinds {
		config.FilterSubjects = append(config.FilterSubjects, f.subject(kind))
	}
	// A cluster may put the consumer on a server that has died, and then does not answer.
	return failover.Ask(ctx, f.conn.js, func(ctx context.Context) (jetstream.Consumer, error) {
		return f.conn.js.CreateConsumer(ctx, f.stream, config)
	})
}

// read returns false and no error if the consumer has broken. A new one goes on from there.
func (f *following) read(ctx context.Context, consumer jetstream.Consumer) (done bool, err error) {
	defer func() { f.forget(ctx, consumer, done || ctx.Err() != nil) }()
	f.serial = 0
	beat := heartbeat
	if f.conn.clustered() {
		beat = clusteredHeartbeat
		if first := firstPull(consumer); first != nil {
			if done, broken, err := f.take(first); done || broken || err != nil {
				return done, err
			}
		}
	}
	linked, cancel := f.conn.WhileConnected(ctx)
	defer cancel()
	messages, err := consumer.Messages(jetstream.PullMaxMessages(framesInFlight), jetstream.PullHeartbeat(beat))
	if err != nil {
		return false, fmt.Errorf("reading from NATS: %w", err)
	}
	defer messages.Stop()
	for {
		message, broken := messages.Next(jetstream.NextContext(linked))
		if broken != nil {
			return false, ctx.Err()
		}
		if done, broken, err := f.take(message); done || broken || err != nil {
			return done, err
		}
	}
}

// firstPull asks a new consumer for a message until the request gets through, and gives nil if it has none.
// The client's iterator would hide that nobody took its request, and wait for two heartbeats.
func firstPull(consumer jetstream.Consumer) jetstream.Msg {
	for range routingAttempts {
		batch, err := consumer.FetchNoWait(1)
		if err != nil {
			break
		}
		if message := <-batch.Messages(); !errors.Is(batch.Error(), nats.ErrNoResponders) {
			return message
		}
		time.Sleep(routingPause)
	}
	return nil
}

// take visits the record that a message completes. broken says that a message before it was missed.
func (f *following) take(message jetstream.Msg) (done, broken bool, err error) {
	metadata, err := message.Metadata()
	if f.serial++; err != nil || metadata.Sequence.Consumer != f.serial {
		return false, true, err
	}
	f.After = metadata.Sequence.Stream
	record, whole, err := f.assembly.add(Kind(message.Subject()[len(f.prefix)+1:]), message.Data(), metadata)
	if whole {
		done, err = f.Visit(record)
	}
	return done, false, err
}

// forget deletes a consumer now, as an account may have only so many. It would expire anyway.
// A broken one may never answer, so only the last is waited for.
func (f *following) forget(ctx context.Context, consumer jetstream.Consumer, last bool) {
	remove := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
		defer cancel()
		_ = f.conn.js.DeleteConsumer(ctx, f.stream, consumer.CachedInfo().Name)
	}
	if last {
		remove()
	} else {
		go remove()
	}
}
