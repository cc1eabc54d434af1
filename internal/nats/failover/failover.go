// Package failover keeps a NATS client from waiting for an answer that will never come.
//
// A request that is on its way when the connection drops, or when a cluster loses the leader that should
// answer it, is lost without a word. A timeout long enough for a busy server would leave the caller idle
// long after NATS is back, so these functions look for signs of the loss instead.
package failover

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// interval is how long a request goes unanswered before anything is done about it, and then between looks.
	interval = 400 * time.Millisecond
	// longestElection bounds [Ask] in a cluster, whose servers wait up to 9 seconds for a leader that has died.
	longestElection = 15 * time.Second
)

// The reasons for which an answer is given up. Whether the request was carried out is unknown.
var (
	ErrDisconnected = errors.New("the connection to NATS was lost")
	ErrNewLeader    = errors.New("the stream has a new leader")
)

// InCluster says whether the connected server is one of a cluster.
func InCluster(conn *nats.Conn) bool { return conn.ConnectedClusterName() != "" }

// Watch returns a context for requests to a stream. It ends, with [ErrDisconnected] or [ErrNewLeader] as its
// cause, soon after they can have been lost. With a stream of "" only the connection is watched.
// It costs one timer if it is cancelled within 400 ms.
func Watch(ctx context.Context, js jetstream.JetStream, stream string) (context.Context, context.CancelFunc) {
	return Begin(js, stream).Watch(ctx)
}

// Start is the moment before some requests, for a caller that watches them only once they turn out to be slow.
type Start struct {
	js         jetstream.JetStream
	stream     string
	began      time.Time
	reconnects uint64
}

// Begin is called before the first request. It costs no timer and no allocation.
func Begin(js jetstream.JetStream, stream string) Start {
	return Start{js: js, stream: stream, began: time.Now(), reconnects: js.Conn().Stats().Reconnects}
}

// Watch is as if [Watch] had been called at the start.
func (s Start) Watch(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(interval-time.Since(s.began), func() { watch{s, cancel}.run(ctx) })
	return ctx, func() { timer.Stop(); cancel(nil) }
}

// Do makes requests that must not be repeated blindly. If [Watch] ends them, the error is its reason.
func Do(ctx context.Context, js jetstream.JetStream, stream string, requests func(context.Context) error) error {
	ctx, cancel := Watch(ctx, js, stream)
	defer cancel()
	err := requests(ctx)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Ask makes a request that is safe to repeat. A cluster is asked again every 400 ms while the earlier
// attempts stay open, and the first to end counts. So request may run several times at once.
func Ask[T any](ctx context.Context, js jetstream.JetStream, request func(context.Context) (T, error)) (answer T, err error) {
	err = Do(ctx, js, "", func(ctx context.Context) (err error) {
		if InCluster(js.Conn()) {
			answer, err = hedge(ctx, request)
		} else {
			answer, err = request(ctx)
		}
		return err
	})
	return answer, err
}

func hedge[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, longestElection)
	defer cancel()
	type outcome struct {
		answer T
		err    error
	}
	first := make(chan outcome, 1)
	for tick := time.Tick(interval); ; {
		go func() {
			answer, err := request(ctx)
			select {
			case first <- outcome{answer, err}:
			default:
			}
		}()
		select {
		case o := <-first:
			return o.answer, o.err
		case <-tick:
		}
	}
}

// watch looks after requests that are slow to be answered.
type watch struct {
	Start
	cancel context.CancelCauseFunc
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
