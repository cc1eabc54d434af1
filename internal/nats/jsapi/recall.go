package jsapi

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// Recaller reads single stored messages. It remembers where subjects are stored, so use one for a moment only.
type Recaller struct {
	js jetstream.JetStream
	// streams has "" for a subject whose stream was not found.
	streams map[string]string
}

// NewRecaller returns one that is not safe for concurrent use.
func NewRecaller(js jetstream.JetStream) *Recaller { return &Recaller{js, map[string]string{}} }

// Message is what the stream which listens on a subject has at a sequence, or nil. A message of another
// subject is nil too: the one that was meant may lie in a stream that renames subjects, or sources others.
func (r *Recaller) Message(ctx context.Context, subject string, sequence uint64) (*jetstream.RawStreamMsg, error) {
	if subject == "" || sequence == 0 {
		return nil, nil
	}
	stream, known := r.streams[subject]
	if !known {
		names, err := StreamNames(ctx, r.js, subject)
		if err != nil {
			return nil, err
		}
		stream = append(names, "")[0]
		r.streams[subject] = stream
	}
	if stream == "" {
		return nil, nil
	}
	message, err := GetMessage(ctx, r.js, stream, GetRequest{From: sequence})
	if message == nil || message.Subject != subject {
		return nil, err
	}
	return message, nil
}
