package jetstream_test

import (
	"testing"
	"time"

	api "github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/publish"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

func TestASourceWaitsForTheSyncOfABatch(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{AllowAtomicPublish: true})
	h := b.load("in.a", options{"schema": "n int"})
	h.Step(optest.Input{})
	gets := must(b.js.Conn().SubscribeSync("$JS.API.STREAM.MSG.GET.in"))
	must((&publish.Producer{JetStream: b.js, Subject: "in.a"}).Send(t.Context(), asPayloads(numbered(1, 20))))
	for string(must(gets.NextMsg(30*time.Second)).Data) != `{"seq":20}` {
	}
}
