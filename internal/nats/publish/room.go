package publish

import (
	"fmt"
	"math"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/pkg/operator"
)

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
