package bus

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
)

// Recaller reads single stored messages. It remembers where subjects are stored, so use one for a moment only.
type Recaller struct {
	js jetstream.JetStream
	// streams has nil for a subject whose stream was not found.
	streams map[string]jetstream.Stream
}

// Recaller returns a new one, which is not safe for concurrent use.
func (c *Conn) Recaller() *Recaller { return &Recaller{c.js, map[string]jetstream.Stream{}} }

// Message is the payload that the stream which listens on a subject has at a sequence, or nil. A message of another
// subject is nil too: the one that was meant may lie in a stream that renames subjects, or sources others.
func (r *Recaller) Message(ctx context.Context, subject string, sequence uint64) []byte {
	stream, known := r.streams[subject]
	if !known {
		stream, _ = failover.Ask(ctx, r.js, func(ctx context.Context) (jetstream.Stream, error) {
			name, err := r.js.StreamNameBySubject(ctx, subject)
			if err != nil {
				return nil, err
			}
			return r.js.Stream(ctx, name)
		})
		r.streams[subject] = stream
	}
	if stream == nil {
		return nil
	}
	message, err := failover.Ask(ctx, r.js, func(ctx context.Context) (*jetstream.RawStreamMsg, error) { return stream.GetMsg(ctx, sequence) })
	if err != nil || message.Subject != subject {
		return nil
	}
	return message.Data
}
