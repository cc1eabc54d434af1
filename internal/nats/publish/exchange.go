package publish

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

// silenceCheck is how often a sender that has no answer looks for the reason.
const silenceCheck = 250 * time.Millisecond

// Ack is a stream's answer to the message at an index of a window. An atomic batch's first is empty.
type Ack struct {
	jetstream.PubAck
	Error *jetstream.APIError `json:"error"`
	Index int
}

// Inbox sends windows, one at a time, and receives their answers. It keeps its subscription from one to the next,
// so a window that is answered promptly costs its round trip and nothing more. Its owner closes it.
type Inbox struct {
	JS jetstream.JetStream

	subscription *nats.Subscription
	answers      chan *nats.Msg
	look         <-chan time.Time
	// A reply subject is the prefix and a number. The numbers below next were those of earlier windows.
	prefix string
	next   int
}

func (in *Inbox) open() (err error) {
	if in.subscription == nil {
		in.prefix, in.answers, in.look = in.JS.Conn().NewInbox()+".", make(chan *nats.Msg, 2*inFlight), time.Tick(silenceCheck)
		in.subscription, err = in.JS.Conn().ChanSubscribe(in.prefix+"*", in.answers)
	}
	return err
}

// Close drops the subscription. Another window would make a new one.
func (in *Inbox) Close() {
	if in.subscription != nil {
		_ = in.subscription.Unsubscribe() // it fails only if the connection is closed
		in.subscription = nil
	}
}

// Exchange sends a window, and gives visit the answers, until it returns false. ready is called just
// before a message goes, and says whether to ask for its answer. A refusal holds back what lies beyond inFlight.
// The client's own asynchronous publishing retries, which would reorder.
func (in *Inbox) Exchange(ctx context.Context, stream string, window []*nats.Msg, ready func(index int) (ask bool), visit func(Ack) bool) error {
	if err := in.open(); err != nil {
		return err
	}
	conn, first := in.JS.Conn(), in.next
	in.next += len(window)
	start, denied, heard := failover.Begin(in.JS, stream), Denials(conn, window), time.Now()
	var unwatch context.CancelFunc
	sent, awaited, answered, end := 0, 0, 0, len(window)
	defer func() {
		if unwatch != nil {
			unwatch()
		}
		if awaited > 0 { // their answers would take the room of the next window's
			in.Close()
		}
	}()
	for {
		for ; sent < min(end, answered+inFlight); sent++ {
			message := window[sent]
			message.Reply = ""
			if ready(sent) {
				message.Reply, awaited = in.prefix+strconv.Itoa(first+sent), awaited+1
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
			return context.Cause(ctx)
		case <-in.look:
			if unwatch == nil {
				ctx, unwatch = start.Watch(ctx)
			}
			if err := denied(); err != nil {
				return err
			}
			if len(in.answers) == 0 && time.Since(heard) > 2*jsapi.Timeout {
				return context.DeadlineExceeded
			}
		case answer := <-in.answers:
			number, err := strconv.Atoi(strings.TrimPrefix(answer.Subject, in.prefix))
			if err != nil || number < first || number >= first+sent {
				continue // such as a second answer to an earlier window, from a core subscriber
			}
			awaited, heard = awaited-1, time.Now()
			a, err := readAck(answer, number-first)
			if err != nil || !visit(a) {
				return err
			}
			answered = max(answered, a.Index)
			if a.Error != nil {
				end = sent
			}
		}
	}
}

func readAck(answer *nats.Msg, index int) (a Ack, err error) {
	if answer.Header.Get(jsapi.StatusHeader) == jsapi.NoResponders {
		return a, jetstream.ErrNoStreamResponse
	}
	if len(answer.Data) > 0 {
		err = json.Unmarshal(answer.Data, &a)
	}
	a.Index = index
	return a, err
}
