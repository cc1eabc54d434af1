// Package publish sends messages to a stream in order, a window at a time, and reads the acknowledgements.
// It repeats nothing: package outbox builds exactly-once delivery on it.
package publish

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/pkg/operator"
)

// A window is the messages that are sent in one go. No more than inFlight of them go ahead of the answers.
const (
	WindowMessages = 1000 // the most that an atomic batch may hold
	WindowBytes    = 4 << 20
	inFlight       = 2 * WindowMessages
)

// Denials is [jsapi.Denials] for the subjects of a window.
func Denials(conn *nats.Conn, window []*nats.Msg) func() error {
	return jsapi.Denials(conn, func(subject string) bool {
		return slices.ContainsFunc(window, func(message *nats.Msg) bool { return message.Subject == subject })
	})
}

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

const (
	// A stream counts this much for each message, beside its subject, headers and payload.
	storedOverhead = 34
	// largestRecord is the most that a stream stores in a file, whatever the server's max_payload.
	largestRecord = 32 << 20
)

// Room is how large a payload may be, by the limits on a message and by those on what is stored, which count the subject too.
type Room struct{ sent, stored int }

func (r Room) On(subject string) int { return min(r.sent, r.stored-len(subject)) }

// CoreRoom is the room in a message without headers, which no stream need store.
func CoreRoom(conn *nats.Conn) Room { return Room{sent: int(conn.MaxPayload()), stored: math.MaxInt} }

// RoomIn is the room in a stream, beside that many bytes of headers. Where no row at all would fit, the
// stream is at fault, and the rows wait.
func RoomIn(conn *nats.Conn, config jetstream.StreamConfig, subject string, headers int) (Room, error) {
	sent, stored := conn.MaxPayload(), int64(math.MaxInt32)
	if config.MaxMsgSize > 0 {
		sent = min(sent, int64(config.MaxMsgSize))
	}
	if config.Storage == jetstream.FileStorage {
		stored = largestRecord
	}
	if config.MaxBytes > 0 {
		stored = min(stored, config.MaxBytes)
	}
	r := Room{sent: int(sent) - headers, stored: int(stored) - headers - storedOverhead}
	if r.On(subject) < len(`{"a":0}`) {
		return r, operator.Blocked("a larger max_msg_size or max_bytes of stream "+config.Name,
			fmt.Errorf("stream %s has no room for a row beside the %d bytes of headers that each message needs; raise its max_msg_size or max_bytes", config.Name, headers))
	}
	return r, nil
}

// Classify sorts the failure of a write to what, a stream or a bucket: it is one to wait out, or one that stops the flow.
// None is a row's fault, since those that cannot be sent were rejected before the intent was made.
func Classify(conn *nats.Conn, what string, err error) error {
	described := fmt.Errorf("%s: %w", what, err)
	answer, answered := errors.AsType[*jetstream.APIError](err)
	switch {
	case operator.IsTemporary(err):
		return err
	case errors.Is(err, nats.ErrMaxPayload):
		return operator.Blocked("a max_payload on NATS as large as it was", described)
	case errors.Is(err, failover.ErrNewLeader), errors.Is(err, jetstream.ErrNoStreamResponse) && failover.InCluster(conn):
		return operator.Blocked("a leader for "+what, jsapi.Classify(what, err))
	case !answered:
		return jsapi.Classify(what, err)
	}
	switch jsapi.Code(err) {
	case server.JSStreamMessageExceedsMaximumErr:
		return operator.Blocked("a max_msg_size of "+what+" as large as it was", described)
	case server.JSStreamStoreFailedF:
		return operator.Blocked("room in "+what, described)
	case server.JSAccountResourcesExceededErr, server.JSInsufficientResourcesErr, server.JSMemoryResourcesExceededErr, server.JSStorageResourcesExceededErr:
		return operator.Blocked("room on NATS for "+what, described)
	}
	if answer.Code == http.StatusBadRequest {
		return operator.Fatal(fmt.Errorf("%s takes no rows: %w; change its settings, or save elsewhere", what, err))
	}
	return fmt.Errorf("%s %w: %w", what, operator.ErrUnreachable, err)
}

// IsConflict says that a message was refused only because of what somebody else had written.
func IsConflict(refusal *jetstream.APIError) bool {
	code := jsapi.Code(refusal)
	return code == server.JSStreamWrongLastMsgIDErrF || code == server.JSStreamWrongLastSequenceErrF || IsInFlight(refusal)
}

// IsInFlight says that a message was refused because of another that the stream's replicas do not have yet.
func IsInFlight(refusal *jetstream.APIError) bool {
	code := jsapi.Code(refusal)
	return code == server.JSStreamDuplicateMessageConflict || code == server.JSStreamWrongLastSequenceConstantErr
}
