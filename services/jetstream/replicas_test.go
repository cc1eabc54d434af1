package jetstream_test

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	api "github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

// clusterWithRoom starts a server for each limit on its store, and returns the first.
func clusterWithRoom(t *testing.T, room ...int64) *bus {
	var servers []server.Options
	for _, limit := range room {
		servers = append(servers, server.Options{JetStreamMaxStore: limit, Cluster: server.ClusterOpts{NoAdvertise: true}})
	}
	return startCluster(t, servers)
}

func TestOneCopyOnlyWhereThereAreFewerThanThreeServers(t *testing.T) {
	const ample, tight = 1 << 30, 1 << 20
	for name, c := range map[string]struct {
		room     []int64
		replicas int
		refusal  string
	}{
		"one server":           {replicas: 1},
		"two":                  {room: []int64{ample, ample}, replicas: 1},
		"three":                {room: []int64{ample, ample, ample}, replicas: 3},
		"three, of which full": {room: []int64{ample, ample, tight}, refusal: "insufficient storage"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var b *bus
			if c.room == nil {
				b = startBus(t, server.Options{})
			} else {
				b = clusterWithRoom(t, c.room...)
			}
			replicas := 0
			err := jsapi.WithReplicas(b.js, 0, func(wanted int) error {
				stream, err := b.js.CreateStream(t.Context(), api.StreamConfig{Name: "s", Replicas: wanted, MaxBytes: 2 * tight})
				if err == nil {
					replicas = stream.CachedInfo().Config.Replicas
				}
				return err
			})
			if c.refusal != "" {
				wantError(t, err, c.refusal)
			}
			if replicas != c.replicas {
				t.Errorf("the stream has %d replicas, want %d; the error is %v", replicas, c.replicas, err)
			}
		})
	}
}

// A cluster that is starting may know only two of its three servers, and an account may allow only one copy.
func TestWhatAScriptCreatesHasTheChosenCopies(t *testing.T) {
	t.Parallel()
	b := clusterWithRoom(t, 1<<30, 1<<30)
	b.replicas = 3
	wantError(t, jsapi.EnsureStream(t.Context(), b, "out", true), "no suitable peers")
	b.replicas = 2
	b.save("kv", "latest", "k string, v int", options{"create": "true", "keyCol": "k"})
	if got := must(b.js.Stream(t.Context(), "KV_latest")).CachedInfo().Config.Replicas; got != 2 {
		t.Errorf("the bucket has %d replicas", got)
	}
}
