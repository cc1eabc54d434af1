package jetstream_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	api "github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/nats/outbox"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

func TestOnTheEmbeddedServerASinkSendsBatchesAndStaysExact(t *testing.T) {
	t.Parallel()
	b := startBus(t, server.Options{ServerName: jsapi.EmbeddedServer})
	b.embedded = true
	h := b.save("jetstream", "out.a", "n int", nil)
	const each = 1500
	for i, point := range []string{"intent stored", "jetstream window sent", "published"} {
		crashAt(h, point)
		_, err := h.Try(rowsOf(fmt.Sprintf("select range::int + 1 as n from range(%d, %d)", i*each, (i+1)*each)))
		wantError(t, err, "crash")
		h.Step(optest.Input{})
		if want(t, b.stored("out.a"), numbered(1, (i+1)*each)...); !b.endsInBatch("out.a") {
			t.Error("each message took a sync of its own")
		}
	}
}

func TestZombiesAndStrangersWithBatchesOnALoneServer(t *testing.T) {
	b := newBus(t)
	compete(t, b, "stream", "b", api.StreamConfig{AllowAtomicPublish: true}, 1200)
	compete(t, b, "subject", "a", api.StreamConfig{AllowAtomicPublish: true}, 200)
}

func TestWhatDoesNotFitABatchGoesWithoutOne(t *testing.T) {
	for name, c := range map[string]struct {
		server server.Options
		stream api.StreamConfig
	}{
		"max_payload":    {server: server.Options{MaxPayload: 8 << 10}},
		"max_msg_size":   {stream: api.StreamConfig{MaxMsgSize: 8 << 10}},
		"max_batch_size": {server: server.Options{JetStreamLimits: server.JSLimitOpts{MaxBatchSize: 20}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startBus(t, c.server)
			c.stream.AllowAtomicPublish = true
			b.stream("out", c.stream)
			rows := numbered(1, 100)
			rows[50] = strings.Repeat("x", must(outbox.Locate(t.Context(), b.js, "out.a", "instance")).Room)
			check(outbox.Publish(t.Context(), b.js, b.intent(new(outbox.Outbox), "out.a", rows)))
			want(t, b.stored("out.a"), rows...)
		})
	}
}

func TestBatchesStayExactUnderLimitsAndInCopies(t *testing.T) {
	for name, config := range map[string]api.StreamConfig{
		"messages":    {MaxMsgs: 1250},
		"bytes":       {MaxBytes: 200_000},
		"per subject": {MaxMsgsPerSubject: 1250, DiscardNewPerSubject: true},
		"transform":   {MaxMsgs: 1250, SubjectTransform: &api.SubjectTransformConfig{Source: "out.a", Destination: "out.b"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBus(t)
			config.AllowAtomicPublish, config.Discard = true, api.DiscardNew
			config = b.stream("out", config).CachedInfo().Config
			copies := []api.Stream{
				must(b.js.CreateStream(t.Context(), api.StreamConfig{Name: "mirror", Mirror: &api.StreamSource{Name: "out"}})),
				must(b.js.CreateStream(t.Context(), api.StreamConfig{Name: "sum", Sources: []*api.StreamSource{{Name: "out"}}})),
			}
			rows := numbered(1, 2500)
			intent := b.intent(new(outbox.Outbox), "out.a", rows)
			if err := outbox.Publish(t.Context(), b.js, intent); operator.BlockedBy(err) != "room in stream out" {
				t.Fatalf("got %v", err)
			}
			config.MaxMsgs, config.MaxBytes, config.MaxMsgsPerSubject, config.DiscardNewPerSubject = -1, -1, -1, false
			must(b.js.UpdateStream(t.Context(), config))
			check(outbox.Publish(t.Context(), b.js, intent))
			want(t, b.stored("out.>"), rows...)
			for _, stream := range copies {
				await(t, func() bool { return must(stream.Info(t.Context())).State.Msgs == uint64(len(rows)) })
			}
		})
	}
}
