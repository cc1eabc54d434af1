package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/retry"
)

const (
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
	config := feed.Temporary(jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: f.After + 1})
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
	linked, cancel := f.conn.WhileConnected(ctx)
	defer cancel()
	broken := feed.Tail(linked, f.conn.js, consumer, func(d feed.Delivery) bool {
		done, err = f.take(d)
		return !done && err == nil && ctx.Err() == nil
	})
	if broken != nil {
		return false, ctx.Err()
	}
	return done, err
}

// take visits the record that a message completes.
func (f *following) take(d feed.Delivery) (done bool, err error) {
	f.After = d.Sequence
	metadata := jetstream.MsgMetadata{Sequence: jetstream.SequencePair{Stream: d.Sequence}, NumPending: d.Pending}
	record, whole, err := f.assembly.add(Kind(d.Subject[len(f.prefix)+1:]), d.Data, &metadata)
	if whole {
		return f.Visit(record)
	}
	return false, err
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
