package protocol_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

// leaseConfig gives each holder a user of its own, so that the server can refuse the renewals of one.
func leaseConfig(silenced string) string {
	return fmt.Sprintf(`jetstream: true
authorization { users: [{user: a, password: p}, {user: b, password: p, permissions: {publish: {deny: "$KV.tidemark_workers.%s"}}}] }`, silenced)
}

type holder struct {
	*bus.Lease
	conn *bus.Conn
	// leave gives the lease up, and returns once that is done.
	leave func()
}

func hold(t *testing.T, server *flowtest.Server, name string) *holder {
	conn := must(bus.Connect(t.Context(), bus.Options{URL: fmt.Sprintf("nats://%s:p@%s", name, server.Addr())}))
	ctx, cancel := context.WithCancel(context.Background())
	var holding sync.WaitGroup
	h := &holder{conn.NewLease(name, []byte("offer of "+name)), conn, func() { cancel(); holding.Wait() }}
	holding.Go(func() {
		if err := h.Hold(ctx, zerolog.Nop()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() { h.leave(); _ = conn.Close() })
	return h
}

// await waits to be told that the holders are these.
func (h *holder) await(t *testing.T, names ...string) {
	t.Helper()
	want := map[string][]byte{}
	for _, name := range names {
		want[name] = []byte("offer of " + name)
	}
	for deadline := time.After(flowtest.Patience); ; {
		select {
		case <-h.Changed:
			if maps.EqualFunc(h.Holders(), want, bytes.Equal) {
				return
			}
		case <-deadline:
			t.Fatalf("the holders are %s, want %s", h.Holders(), want)
		}
	}
}

// writes counts all renewals and releases so far. Leases lapse by that count, and by no clock.
func (h *holder) writes(t *testing.T) uint64 {
	return must(h.conn.JetStream().Stream(t.Context(), "KV_tidemark_workers")).CachedInfo().State.LastSeq
}

func twoHolders(t *testing.T) (server *flowtest.Server, a, b *holder) {
	t.Parallel()
	server = flowtest.NewServer(t, leaseConfig("nobody"))
	a = hold(t, server, "a")
	a.await(t, "a")
	b = hold(t, server, "b")
	a.await(t, "a", "b")
	b.await(t, "a", "b")
	return server, a, b
}

// renewalsToLapse is how many renewals of its own a holder sees before it takes a silent one for gone.
const renewalsToLapse = 5

func TestAHolderThatLeavesIsGoneBeforeItsLeaseLapses(t *testing.T) {
	_, a, b := twoHolders(t)
	b.leave()
	before := a.writes(t)
	a.await(t, "a")
	if renewals := a.writes(t) - before; renewals >= renewalsToLapse-1 {
		t.Errorf("it took %d renewals to notice", renewals)
	}
}

func TestASilentHoldersLeaseLapsesUntilItReturns(t *testing.T) {
	server, a, b := twoHolders(t)
	before := a.writes(t)
	server.Reconfigure(leaseConfig("b"))
	a.await(t, "a")
	// Up to two renewals of a may lie between the last of b and the count.
	if renewals := a.writes(t) - before; renewals < renewalsToLapse-2 {
		t.Errorf("the lease lapsed after only %d renewals", renewals)
	}
	// Only its own renewals can tell b that another is silent.
	if holders := b.Holders(); holders["a"] == nil {
		t.Errorf("the holder that is cut off takes the other for gone: it sees %s", holders)
	}
	server.Reconfigure(leaseConfig("nobody"))
	a.await(t, "a", "b")
}
