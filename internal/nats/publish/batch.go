package publish

import (
	"context"
	"crypto/rand"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

const (
	BatchIDLength = 16

	// A lone server that syncs does so for each message, or about ten times for an atomic batch of any size.
	MinBatch = 16
	// batchHeaders is the most that a batch adds to a message.
	batchHeaders = len("NATS/1.0\r\n\r\n"+server.JSBatchId+": \r\n"+server.JSBatchSeq+": 1000\r\n"+server.JSBatchCommit+": 1\r\n") + BatchIDLength
)

// TakesBatches says whether many messages are best sent to a stream as atomic batches. Nobody else's
// server says whether it syncs, so there allow_atomic decides. An embedded one has that turned on here.
func TakesBatches(ctx context.Context, js jetstream.JetStream, info *jetstream.StreamInfo) bool {
	switch server := js.Conn().ConnectedServerName(); {
	case server == jsapi.UnsyncedServer:
		return false
	case info.Config.RePublish != nil: // the labels would go along, and a stream without allow_atomic drops what has them
		return false
	case server == jsapi.EmbeddedServer && !info.Config.AllowAtomicPublish && jsapi.MadeHere(info.Config):
		config := info.Config
		config.AllowAtomicPublish = true
		_, err := js.UpdateStream(ctx, config)
		info.Config.AllowAtomicPublish = err == nil
	}
	return info.Config.AllowAtomicPublish
}

// NewBatchID names an atomic batch.
func NewBatchID() string { return rand.Text()[:BatchIDLength] }

// LabelBatch makes a message the one at an index of an atomic batch of that size.
func LabelBatch(header nats.Header, id string, index, size int) {
	header.Set(server.JSBatchId, id)
	header.Set(server.JSBatchSeq, strconv.Itoa(index+1))
	if index == size-1 {
		header.Set(server.JSBatchCommit, "1")
	}
}
