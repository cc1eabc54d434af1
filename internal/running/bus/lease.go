package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/retry"
	"github.com/tidemark/tidemark/internal/wake"
)

const (
	leaseBucket = "tidemark_workers"
	// LeaseRenewal is how often a lease is renewed.
	LeaseRenewal = time.Second
	// missedRenewals ends a lease.
	missedRenewals = 4
	// A watch that has not shown a renewal of our own for this long has gone with its server.
	longestSilence   = 5 * LeaseRenewal / 2
	leaseBucketBytes = 4 << 20
)

var errWatchEnded = errors.New("the watch of the leases has ended")

// Lease is one holder's entry in a bucket, and its view of all the others.
//
// Another's lease has lapsed once several renewals of our own have come back with none of its
// among them. So no clocks are compared, and an outage that silences everyone ends no lease.
type Lease struct {
	conn  *Conn
	key   string
	value []byte
	// Changed receives when the holders have changed.
	Changed wake.Signal
	// missed counts our renewals since each holder's last.
	missed map[string]int

	mu      sync.Mutex
	holders map[string][]byte
}

// NewLease makes a lease that is yet to be held. The key must be the caller's alone.
func (c *Conn) NewLease(key string, value []byte) *Lease {
	return &Lease{conn: c, key: key, value: value, Changed: wake.NewSignal(), missed: map[string]int{}}
}

// HasLeases says whether anybody has held a lease in the last few seconds.
func (c *Conn) HasLeases(ctx context.Context) bool {
	stream, err := c.js.Stream(ctx, "KV_"+leaseBucket)
	return err == nil && stream.CachedInfo().State.Msgs > 0
}

// Leases has the value of each lease that was renewed in the last few seconds, by its key. It is for those who hold none.
func (c *Conn) Leases(ctx context.Context) (map[string][]byte, error) {
	return failover.Ask(ctx, c.js, func(ctx context.Context) (map[string][]byte, error) {
		ctx, cancel := c.request(ctx)
		defer cancel()
		bucket, err := c.js.KeyValue(ctx, leaseBucket)
		if errors.Is(err, jetstream.ErrBucketNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		watcher, err := bucket.WatchAll(ctx, jetstream.IgnoreDeletes()) // it ends with ctx
		if err != nil {
			return nil, err
		}
		leases := map[string][]byte{}
		for entry := range watcher.Updates() {
			if entry == nil {
				return leases, nil
			}
			leases[entry.Key()] = entry.Value()
		}
		return nil, cmp.Or(ctx.Err(), errWatchEnded)
	})
}

// Holders has the value of each live lease by its key, or is empty until ours is among them.
func (l *Lease) Holders() map[string][]byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holders
}

// Hold renews the lease until ctx ends, and then gives it up. It fails only if it never had it,
// for a reason that waiting will not mend.
func (l *Lease) Hold(ctx context.Context, log zerolog.Logger) error {
	log = log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})
	for {
		err := l.hold(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if l.Holders() == nil && jsapi.Code(err) == server.JSStreamReplicasNotSupportedErr {
			return fmt.Errorf("%w; --replicas %d needs a cluster", err, l.conn.replicas)
		}
		log.Warn().Err(err).Msg("cannot renew the worker's lease; trying again")
		if !retry.Wait(ctx, LeaseRenewal/2) {
			return nil
		}
	}
}

func (l *Lease) hold(ctx context.Context) error {
	bucket, err := l.bucket(ctx)
	if err != nil {
		return err
	}
	defer l.release(ctx, bucket)
	ctx, unlink := l.conn.WhileConnected(ctx)
	defer unlink()
	if err := l.renew(ctx, bucket); err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	silence := time.AfterFunc(longestSilence, func() { end(errors.New("the watch of the leases has gone quiet")) })
	defer silence.Stop()
	watcher, err := bucket.WatchAll(ctx)
	if err != nil {
		return err
	}
	// Stopping waits for a server that may have died, and would forget the watch anyway.
	defer func() { go func() { _ = watcher.Stop() }() }()
	holders, current := map[string][]byte{}, false
	maps.Copy(holders, l.Holders())
	for tick := time.Tick(LeaseRenewal); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick:
			if err := l.renew(ctx, bucket); err != nil {
				return err
			}
		case entry, open := <-watcher.Updates():
			if !open {
				return errWatchEnded
			}
			if entry == nil { // the watch has delivered what was there when it began
				current = true
			} else if l.note(entry, holders) {
				silence.Reset(longestSilence)
			}
			if current {
				l.publish(holders)
			}
		}
	}
}

// note takes in a renewal or a release, and says whether it is our own.
func (l *Lease) note(entry jetstream.KeyValueEntry, holders map[string][]byte) (own bool) {
	holders[entry.Key()], l.missed[entry.Key()] = entry.Value(), 0
	own = entry.Key() == l.key
	for key := range holders {
		if own && key != l.key {
			l.missed[key]++
		}
		if l.missed[key] > missedRenewals || len(holders[key]) == 0 {
			delete(holders, key)
			delete(l.missed, key)
		}
	}
	return own
}

func (l *Lease) publish(holders map[string][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if maps.EqualFunc(l.holders, holders, func(_, _ []byte) bool { return true }) {
		return
	}
	l.holders = maps.Clone(holders)
	l.Changed.Notify()
}

func (l *Lease) bucket(ctx context.Context) (jetstream.KeyValue, error) {
	ctx, cancel := l.conn.request(ctx)
	defer cancel()
	bucket, err := failover.Ask(ctx, l.conn.js, func(ctx context.Context) (jetstream.KeyValue, error) {
		return l.conn.js.KeyValue(ctx, leaseBucket)
	})
	if !errors.Is(err, jetstream.ErrBucketNotFound) {
		return bucket, err
	}
	err = jsapi.WithReplicas(l.conn.js, l.conn.replicas, func(replicas int) (err error) {
		bucket, err = l.conn.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{
			Bucket: leaseBucket, TTL: missedRenewals * LeaseRenewal, MaxBytes: leaseBucketBytes, Replicas: replicas,
		})
		return err
	})
	return bucket, err
}

func (l *Lease) renew(ctx context.Context, bucket jetstream.KeyValue) error {
	ctx, cancel := context.WithTimeout(ctx, 2*LeaseRenewal)
	defer cancel()
	return failover.Do(ctx, l.conn.js, "KV_"+leaseBucket, func(ctx context.Context) error {
		_, err := bucket.Put(ctx, l.key, l.value)
		return err
	})
}

// release tells the others at once that we are leaving. If it fails, the lease lapses.
func (l *Lease) release(ctx context.Context, bucket jetstream.KeyValue) {
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), LeaseRenewal)
		defer cancel()
		_ = bucket.Delete(ctx, l.key)
	}
}
