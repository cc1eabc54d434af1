package publish

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

// Producer stores messages on a subject, in order and with few syncs. Unlike an outbox it never repeats one.
type Producer struct {
	JetStream jetstream.JetStream
	Subject   string

	// looked says that batches is known.
	looked, batches bool
}

// Send takes up to [WindowMessages] payloads of about [WindowBytes] in all.
// It returns how many of the payloads, from the first on, are stored. After an error, others may be too.
func (p *Producer) Send(ctx context.Context, payloads [][]byte) (stored int, err error) {
	window := make([]*nats.Msg, len(payloads))
	for i, payload := range payloads {
		window[i] = &nats.Msg{Subject: p.Subject, Data: payload}
	}
	if p.mayBatch(ctx, payloads) {
		id, last := NewBatchID(), len(window)-1
		_, err := p.exchange(ctx, window, func(i int) bool {
			window[i].Header = nats.Header{}
			LabelBatch(window[i].Header, id, i, len(window))
			return i == last
		})
		if err == nil {
			return len(window), nil
		} else if _, refused := errors.AsType[*jetstream.APIError](err); !refused {
			return 0, err
		}
		// None is stored. One by one shows which message the stream refuses, if it was not the batch as such.
		p.batches = false
	}
	return p.exchange(ctx, window, func(i int) bool { window[i].Header = nil; return true })
}

// exchange counts the messages before the first that is refused or has no answer. In a cluster
// a refusal overtakes the answers to earlier messages, so it waits for them all.
func (p *Producer) exchange(ctx context.Context, window []*nats.Msg, ready func(index int) bool) (stored int, _ error) {
	answers := make([]*Ack, len(window))
	inbox := Inbox{JS: p.JetStream}
	defer inbox.Close()
	err := inbox.Exchange(ctx, "", window, ready, func(a Ack) bool {
		answers[a.Index] = &a
		return true
	})
	if errors.Is(err, nats.ErrReconnectBufExceeded) { // the client's word for a publish while it is disconnected
		err = failover.ErrDisconnected
	}
	for i, a := range answers {
		if a != nil && a.Error != nil {
			return i, a.Error
		} else if a == nil && err != nil {
			return i, err
		}
	}
	return len(window), nil
}

func (p *Producer) mayBatch(ctx context.Context, payloads [][]byte) bool {
	room := int(p.JetStream.Conn().MaxPayload()) - batchHeaders
	if len(payloads) < MinBatch || slices.ContainsFunc(payloads, func(payload []byte) bool { return len(payload) > room }) {
		return false
	}
	if !p.looked {
		// A user who may publish, and not look at the stream, does without batches.
		p.looked = true
		if name, err := p.JetStream.StreamNameBySubject(ctx, p.Subject); err == nil {
			info, err := jsapi.StreamInfo(ctx, p.JetStream, name)
			p.batches = err == nil && TakesBatches(ctx, p.JetStream, info) && (info.Config.Replicas > 1 || !hasQuota(ctx, p.JetStream))
		}
	}
	return p.batches
}

// hasQuota says that the account's storage may be limited. With one copy of a stream, the server
// checks that only as it stores each message of a batch, and keeps those before the one that fails.
func hasQuota(ctx context.Context, js jetstream.JetStream) bool {
	account, err := js.AccountInfo(ctx)
	return err != nil || len(account.Tiers) > 0 || account.Limits.MaxStore > 0 || account.Limits.MaxMemory > 0
}
