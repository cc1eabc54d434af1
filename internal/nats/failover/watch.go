package failover

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// watch looks after requests that are slow to be answered.
type watch struct {
	js     jetstream.JetStream
	stream string
	// began and reconnects are from before the first request.
	began      time.Time
	reconnects uint64
	cancel     context.CancelCauseFunc
}

func (w watch) run(ctx context.Context) {
	conn := w.js.Conn()
	var previous *atomic.Bool
	for tick := time.Tick(interval); ctx.Err() == nil; {
		if !conn.IsConnected() || conn.Stats().Reconnects != w.reconnects {
			w.cancel(ErrDisconnected)
		} else if w.stream != "" && InCluster(conn) {
			answered := new(atomic.Bool)
			go w.probe(ctx, previous, answered)
			previous = answered
		}
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}

// probe asks the stream for its leader. A server that is only slow answers every probe in turn, and has led
// since before the watch began. Servers before 2.12 do not say since when, so only the first sign shows there.
func (w watch) probe(ctx context.Context, previous, answered *atomic.Bool) {
	waited := time.Since(w.began)
	stream, err := w.js.Stream(ctx, w.stream)
	if err != nil {
		return
	}
	info := stream.CachedInfo()
	if info.Cluster == nil || info.Cluster.Leader == "" {
		return
	}
	answered.Store(true)
	since := info.Cluster.LeaderSince
	if previous != nil && !previous.Load() || since != nil && info.TimeStamp.Sub(*since) < waited {
		w.cancel(ErrNewLeader)
	}
}
