package jetstream

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/subject"
)

// The names of an embedded server, by which its clients know how it stores.
const (
	EmbeddedServer = "tidemark-embedded"
	// UnsyncedServer acknowledges a write before it syncs it.
	UnsyncedServer = EmbeddedServer + "-unsynced"
)

const (
	batchIDHeader       = "Nats-Batch-Id"
	batchSequenceHeader = "Nats-Batch-Sequence"
	batchCommitHeader   = "Nats-Batch-Commit"
	batchIDLength       = 16

	// A lone server that syncs does so for each message, or about ten times for an atomic batch of any size.
	smallestBatch = 16
	// batchHeaders is the most that a batch adds to a message.
	batchHeaders = len("NATS/1.0\r\n\r\n"+batchIDHeader+": \r\n"+batchSequenceHeader+": 1000\r\n"+batchCommitHeader+": 1\r\n") + batchIDLength
)

// takesBatches says whether many messages are best sent to a stream as atomic batches. Nobody else's
// server says whether it syncs, so there allow_atomic decides. An embedded one has that turned on here.
func takesBatches(ctx context.Context, js jetstream.JetStream, info *jetstream.StreamInfo) bool {
	switch server := js.Conn().ConnectedServerName(); {
	case server == UnsyncedServer:
		return false
	case info.Config.RePublish != nil: // the labels would go along, and a stream without allow_atomic drops what has them
		return false
	case server == EmbeddedServer && !info.Config.AllowAtomicPublish && madeHere(info.Config):
		config := info.Config
		config.AllowAtomicPublish = true
		_, err := js.UpdateStream(ctx, config)
		info.Config.AllowAtomicPublish = err == nil
	}
	return info.Config.AllowAtomicPublish
}

// madeHere tells the streams that Tidemark makes from a producer's own, whose next start would be
// refused if the stream's settings were no longer those that it creates it with.
func madeHere(config jetstream.StreamConfig) bool {
	if len(config.Subjects) == 0 {
		return false
	}
	pattern := config.Subjects[0]
	first, _, _ := strings.Cut(pattern, ".")
	return strings.HasPrefix(pattern, subject.OwnPrefix) ||
		config.Name == streamName(first) && slices.Equal(config.Subjects, []string{first, first + ".>"}) ||
		config.Name == narrowStreamName(pattern)
}

func newBatchID() string { return rand.Text()[:batchIDLength] }

// labelBatch makes a message the one at an index of an atomic batch of that size.
func labelBatch(header nats.Header, id string, index, size int) {
	header.Set(batchIDHeader, id)
	header.Set(batchSequenceHeader, strconv.Itoa(index+1))
	if index == size-1 {
		header.Set(batchCommitHeader, "1")
	}
}
