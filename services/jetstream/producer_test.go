package jetstream_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	api "github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/publish"
)

func asPayloads(rows []string) (payloads [][]byte) {
	for _, row := range rows {
		payloads = append(payloads, []byte(row))
	}
	return payloads
}

// endsInBatch says whether the last message on a subject came in an atomic batch.
func (b *bus) endsInBatch(subject string) bool {
	stream := must(b.js.Stream(b.t.Context(), must(b.js.StreamNameBySubject(b.t.Context(), subject))))
	return must(stream.GetLastMsgForSubject(b.t.Context(), subject)).Header.Get("Nats-Batch-Commit") != ""
}

func TestAProducerBatchesWhereThatSavesSyncs(t *testing.T) {
	for name, c := range map[string]struct {
		server  server.Options
		stream  *api.StreamConfig
		rows    int
		batched bool
	}{
		"embedded":               {server.Options{ServerName: jsapi.EmbeddedServer}, nil, 100, true},
		"a few rows":             {server.Options{ServerName: jsapi.EmbeddedServer}, nil, 3, false},
		"a producer's stream":    {server.Options{ServerName: jsapi.EmbeddedServer}, &api.StreamConfig{}, 100, false},
		"embedded, not syncing":  {server.Options{ServerName: jsapi.UnsyncedServer}, &api.StreamConfig{AllowAtomicPublish: true}, 100, false},
		"allow_atomic":           {server.Options{}, &api.StreamConfig{AllowAtomicPublish: true}, 100, true},
		"only smaller batches":   {server.Options{JetStreamLimits: server.JSLimitOpts{MaxBatchSize: 50}}, &api.StreamConfig{AllowAtomicPublish: true}, 100, false},
		"no room for the labels": {server.Options{}, &api.StreamConfig{AllowAtomicPublish: true, MaxMsgSize: 20}, 100, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startBus(t, c.server)
			if b.embedded = c.stream == nil; !b.embedded {
				b.stream("s", *c.stream)
			}
			check(jsapi.EnsureStream(t.Context(), b, "s.a", false))
			rows := numbered(1, c.rows)
			producer := publish.Producer{JetStream: b.js, Subject: "s.a"}
			if stored := must(producer.Send(t.Context(), asPayloads(rows))); stored != c.rows || b.endsInBatch("s.a") != c.batched {
				t.Errorf("stored %d; in a batch: %t", stored, b.endsInBatch("s.a"))
			}
			want(t, b.stored("s.a"), rows...)
		})
	}
}

func TestAProducerSaysWhichMessageOfABatchIsRefused(t *testing.T) {
	b := newBus(t)
	b.stream("s", api.StreamConfig{AllowAtomicPublish: true, MaxMsgSize: 500})
	rows := numbered(1, 100)
	rows[40] = strings.Repeat("x", 600)
	stored, err := (&publish.Producer{JetStream: b.js, Subject: "s.a"}).Send(t.Context(), asPayloads(rows))
	if wantError(t, err, "exceeds"); stored != 40 {
		t.Errorf("it says that %d are stored", stored)
	}
	want(t, b.stored("s.a")[:41], append(rows[:40], rows[41])...)
}

func TestAProducerInAClusterSaysWhichMessageIsRefused(t *testing.T) {
	b := newCluster(t)
	b.stream("s", api.StreamConfig{Replicas: 3, MaxMsgSize: 500})
	rows := numbered(1, 100)
	rows[40] = strings.Repeat("x", 600)
	// The leader refuses at once, and acknowledges only what its replicas have.
	stored, err := (&publish.Producer{JetStream: b.js, Subject: "s.a"}).Send(t.Context(), asPayloads(rows))
	if wantError(t, err, "exceeds"); stored != 40 {
		t.Errorf("it says that %d are stored", stored)
	}
}

func TestAProducerRepeatsNothingWhenAQuotaEndsInsideABatch(t *testing.T) {
	b := newBus(t)
	quota := server.JetStreamAccountLimits{MaxMemory: -1, MaxStore: 100_000, MaxStreams: -1, MaxConsumers: -1}
	check(b.server.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": quota}))
	b.stream("s", api.StreamConfig{AllowAtomicPublish: true})
	for _, large := range []int{99, 50} {
		check(must(b.js.Stream(t.Context(), "s")).Purge(t.Context()))
		rows := numbered(1, 100)
		rows[large] = strings.Repeat("x", 99_000)
		stored, err := (&publish.Producer{JetStream: b.js, Subject: "s.a"}).Send(t.Context(), asPayloads(rows))
		if wantError(t, err, "limits exceeded"); stored != large {
			t.Errorf("it says that %d are stored, not %d", stored, large)
		}
		want(t, b.stored("s.a"), slices.Delete(rows, large, large+1)...)
	}
}

func TestWhatAStreamRepublishesIsStoredByTheNext(t *testing.T) {
	b := newBus(t)
	b.stream("copy", api.StreamConfig{})
	b.stream("s", api.StreamConfig{AllowAtomicPublish: true, RePublish: &api.RePublish{Source: "s.>", Destination: "copy.>"}})
	rows := numbered(1, 100)
	must((&publish.Producer{JetStream: b.js, Subject: "s.a"}).Send(t.Context(), asPayloads(rows)))
	b.publish("s.a", "end")
	await(t, func() bool { return slices.Contains(b.stored("copy.a"), "end") })
	want(t, b.stored("copy.a"), append(rows, "end")...)
}

func TestAProducerSaysThatTheServerIsGone(t *testing.T) {
	b := newBus(t)
	b.stop()
	await(t, b.js.Conn().IsReconnecting)
	_, err := (&publish.Producer{JetStream: b.js, Subject: "s.a"}).Send(t.Context(), asPayloads(numbered(1, 1)))
	wantError(t, err, "connection to NATS was lost")
}
