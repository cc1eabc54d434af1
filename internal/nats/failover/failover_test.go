package failover_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func connect(t *testing.T, s *flowtest.Server) jetstream.JetStream {
	conn := must(nats.Connect(s.ClientURL()))
	t.Cleanup(conn.Close)
	return must(jetstream.New(conn))
}

// unanswered stands for a request that has been lost.
func unanswered(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(flowtest.Patience):
		return errors.New("nothing ended the wait")
	}
}

func TestALostConnectionEndsAWait(t *testing.T) {
	t.Parallel()
	js := connect(t, flowtest.NewServer(t, "jetstream: true"))
	_, err := failover.Ask(t.Context(), js, func(ctx context.Context) (int, error) {
		return 0, errors.Join(js.Conn().ForceReconnect(), unanswered(ctx))
	})
	if !errors.Is(err, failover.ErrDisconnected) {
		t.Fatal(err)
	}
}

func TestInACluster(t *testing.T) {
	t.Parallel()
	servers := flowtest.NewCluster(t)
	js := connect(t, servers[0])
	must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "s", Replicas: 3}))

	t.Run("a new leader ends a wait", func(t *testing.T) {
		err := failover.Do(t.Context(), js, "s", func(ctx context.Context) error {
			flowtest.Eventually(t, "the leader to step down", func() bool {
				_, err := js.Conn().Request("$JS.API.STREAM.LEADER.STEPDOWN.s", nil, time.Second)
				return err == nil
			})
			return unanswered(ctx)
		})
		if !errors.Is(err, failover.ErrNewLeader) {
			t.Fatal(err)
		}
	})
	t.Run("a slow answer still counts after the request has been repeated", func(t *testing.T) {
		var attempts atomic.Int32
		repeated := make(chan struct{})
		answer, err := failover.Ask(t.Context(), js, func(ctx context.Context) (int32, error) {
			attempt := attempts.Add(1)
			switch attempt {
			case 1:
				select {
				case <-repeated:
				case <-ctx.Done():
				}
				return attempt, ctx.Err()
			case 2:
				close(repeated)
			}
			return attempt, unanswered(ctx)
		})
		if answer != 1 || err != nil {
			t.Fatal(answer, err)
		}
	})
}
