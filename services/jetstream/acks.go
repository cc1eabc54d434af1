package jetstream

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
)

// A window is the messages that are sent in one go. No more than inFlight of them go ahead of the answers.
const (
	windowMessages = 1000 // the most that an atomic batch may hold
	windowBytes    = 4 << 20
	inFlight       = 2 * windowMessages
	// silenceCheck is how often a sender that has no answer looks for the reason.
	silenceCheck = 250 * time.Millisecond
)

// ack is a stream's answer to the message at an index of a window. An atomic batch's first is empty.
type ack struct {
	jetstream.PubAck
	Error *jetstream.APIError `json:"error"`
	index int
}

// exchange sends a window, and gives visit the answers, until it returns false. ready is called just
// before a message goes, and says whether to ask for its answer. A refusal holds back what lies beyond inFlight.
// The client's own asynchronous publishing retries, which would reorder.
func exchange(ctx context.Context, js jetstream.JetStream, stream string, window []*nats.Msg, ready func(index int) (ask bool), visit func(ack) bool) error {
	return failover.Do(ctx, js, stream, func(ctx context.Context) error { return sendWindow(ctx, js.Conn(), window, ready, visit) })
}

func sendWindow(ctx context.Context, conn *nats.Conn, window []*nats.Msg, ready func(index int) (ask bool), visit func(ack) bool) error {
	inbox := conn.NewInbox() + "."
	answers := make(chan *nats.Msg, 2*min(len(window), inFlight))
	subscription, err := conn.ChanSubscribe(inbox+"*", answers)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	denied, look, heard := denials(conn, among(window)), time.Tick(silenceCheck), time.Now()
	sent, answered, end := 0, 0, len(window)
	for awaited := 0; ; {
		for ; sent < min(end, answered+inFlight); sent++ {
			message := window[sent]
			if message.Reply = ""; ready(sent) {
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
			if len(answers) == 0 && time.Since(heard) > 2*patience {
				return context.DeadlineExceeded
			}
		case answer := <-answers:
			a, err := readAck(answer, inbox)
			if err != nil || !visit(a) {
				return err
			}
			if answered = max(answered, a.index); a.Error != nil {
				end = sent
			}
			awaited, heard = awaited-1, time.Now()
		}
	}
}

func readAck(answer *nats.Msg, inbox string) (a ack, err error) {
	if answer.Header.Get(statusHeader) == "503" {
		return a, jetstream.ErrNoStreamResponse
	}
	if a.index, err = strconv.Atoi(strings.TrimPrefix(answer.Subject, inbox)); err != nil || len(answer.Data) == 0 {
		return a, err
	}
	err = json.Unmarshal(answer.Data, &a)
	return a, err
}

// isConflict says that a message was refused only because of what somebody else had written.
func isConflict(refusal *jetstream.APIError) bool {
	const wrongLastID, wrongLastSequence = 10070, 10071
	return refusal.ErrorCode == wrongLastID || refusal.ErrorCode == wrongLastSequence || isInFlight(refusal)
}

// isInFlight says that a message was refused because of another that the stream's replicas do not have yet.
func isInFlight(refusal *jetstream.APIError) bool {
	const duplicateInFlight, sequenceInFlight = 10158, 10164
	return refusal.ErrorCode == duplicateInFlight || refusal.ErrorCode == sequenceInFlight
}
