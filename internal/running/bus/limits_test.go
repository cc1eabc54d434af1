package bus_test

import (
	"context"
	"testing"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

func TestOnThreeServersAllThatIsStoredHasThreeCopies(t *testing.T) {
	t.Parallel()
	servers := flowtest.NewCluster(t)
	conn := must(bus.Connect(t.Context(), bus.Options{URL: servers[0].ClientURL()}))
	defer func() { check(conn.Close()) }()
	check(conn.FlowLog("f").Create(t.Context()))
	check(conn.ServiceLog("f", "s", "i").Create(t.Context()))
	check(conn.Keep(t.Context(), "tidemark.rejected.f", "rejects"))
	holding, release := context.WithCancel(t.Context())
	lease, released := conn.NewLease("me", []byte("x")), make(chan error)
	go func() { released <- lease.Hold(holding, zerolog.Nop()) }()
	flowtest.Eventually(t, "the lease", func() bool { return len(lease.Holders()) > 0 })
	release()
	check(<-released)

	single := must(bus.Connect(t.Context(), bus.Options{URL: servers[0].ClientURL(), Replicas: 1}))
	defer func() { check(single.Close()) }()
	check(single.Keep(t.Context(), "asked", "asked"))

	for name, want := range map[string]int{
		bus.StreamName("tidemark.flow.f"): 3, bus.StreamName("tidemark.log.f.s.0.i"): 3, "rejects": 3, "KV_tidemark_workers": 3, "asked": 1,
	} {
		flowtest.Eventually(t, name, func() bool {
			stream, err := conn.JetStream().Stream(t.Context(), name)
			if err == nil && stream.CachedInfo().Config.Replicas != want {
				t.Errorf("%s has %d replicas, want %d", name, stream.CachedInfo().Config.Replicas, want)
			}
			return err == nil
		})
	}
}
