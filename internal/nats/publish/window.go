// Package publish sends messages to a stream in order, a window at a time, and reads the acknowledgements.
// It repeats nothing: package outbox builds exactly-once delivery on it.
package publish

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

// A window is the messages that are sent in one go. No more than inFlight of them go ahead of the answers.
const (
	WindowMessages = 1000 // the most that an atomic batch may hold
	WindowBytes    = 4 << 20
	inFlight       = 2 * WindowMessages
	// silenceCheck is how often a sender that has no answer looks for the reason.
	silenceCheck = 250 * time.Millisecond
)

// Ack is a stream's answer to the message at an index of a window. An atomic batch's first is empty.
type Ack struct {
	jetstream.PubAck
	Error *jetstream.APIError `json:"error"`
	Index int
}

// Exchange sends a window, and gives visit the answers, until it returns false. ready is called just
// before a message goes, and says whether to ask for its answer. A refusal holds back what lies beyond inFlight.
// The client's own asynchronous publishing retries, which would reorder.
func Exchange(ctx context.Context, js jetstream.JetStream, stream string, window []*nats.Msg, ready func(index int) (ask bool), visit func(Ack) bool) error {
	return failover.Do(ctx, js, stream, func(ctx context.Context) error { return sendWindow(ctx, js.Conn(), window, ready, visit) })
}

func sendWindow(ctx context.Context, conn *nats.Conn, window []*nats.Msg, ready func(index int) (ask bool), visit func(Ack) bool) error {
	inbox := conn.NewInbox() + "."
	answers := make(chan *nats.Msg, 2*min(len(window), inFlight))
	subscription, err := conn.ChanSubscribe(inbox+"*", answers)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	denied, look, heard := Denials(conn, window), time.Tick(silenceCheck), time.Now()
	sent, answered, end := 0, 0, len(window)
	for awaited := 0; ; {
		for ; sent < min(end, answered+inFlight); sent++ {
			message := window[sent]
			message.Reply = ""
			if ready(sent) {
				message.Reply, awaited = inbox+strconv.Itoa(sent), awaited+1
			}
			if err := conn.PublishMsg(message); err != nil {
				return err
			}
		}
		if awaited == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-look:
			if err := denied(); err != nil {
				return err
			}
			if len(answers) == 0 && time.Since(heard) > 2*jsapi.Timeout {
				return context.DeadlineExceeded
			}
		case answer := <-answers:
			a, err := readAck(answer, inbox)
			if err != nil || !visit(a) {
				return err
			}
			answered = max(answered, a.Index)
			if a.Error != nil {
				end = sent
			}
			awaited, heard = awaited-1, time.Now()
		}
	}
}

func readAck(answer *nats.Msg, inbox string) (a Ack, err error) {
	if answer.Header.Get(jsapi.StatusHeader) == jsapi.NoResponders {
		return a, jetstream.ErrNoStreamResponse
	}
	if a.Index, err = strconv.Atoi(strings.TrimPrefix(answer.Subject, inbox)); err != nil || len(answer.Data) == 0 {
		return a, err
	}
	err = json.Unmarshal(answer.Data, &a)
	return a, err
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

// Denials is [jsapi.Denials] for the subjects of a window.
func Denials(conn *nats.Conn, window []*nats.Msg) func() error {
	return jsapi.Denials(conn, func(subject string) bool {
		return slices.ContainsFunc(window, func(message *nats.Msg) bool { return message.Subject == subject })
	})
}
