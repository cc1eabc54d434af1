package feed

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

const (
	// consumerDelay is how long a cluster may take to route requests to a new consumer.
	consumerDelay = 2 * time.Second
	pullMessages  = 8192
	pullBytes     = 2 << 20
)

var errMissed = errors.New("a message was lost on its way, or taken by another reader of the consumer")

// Delivery is a message with what its reply subject says of it.
type Delivery struct {
	*nats.Msg
	// Sequence is its place in the stream, and Pending counts the messages that the consumer had yet to deliver.
	Sequence, Pending uint64

	serial uint64
	stored time.Time
}

// puller takes messages from a consumer, one request at a time, and notices if it misses any.
//
// This loop is kept because it measured better than the client library's. The library's ordered consumer
// would also hide the restarts and the pauses in which a stream can be trimmed.
type puller struct {
	js       jetstream.JetStream
	consumer jetstream.Consumer
	inbox    chan *nats.Msg
	replies  *nats.Subscription
	// replyPrefix is what the reply subjects of the deliveries have before their numbers.
	replyPrefix string
	// serial counts the consumer's deliveries.
	serial   uint64
	requests int
	made     time.Time
	// silence runs out when a request is overdue. timed is the serial at which it was last set.
	silence *time.Timer
	timed   uint64
}

func newPuller(js jetstream.JetStream, consumer jetstream.Consumer) (p *puller, err error) {
	p = &puller{made: time.Now(), js: js, consumer: consumer, inbox: make(chan *nats.Msg, pullMessages+8), silence: time.NewTimer(0)}
	p.replies, err = js.Conn().ChanSubscribe(js.Conn().NewInbox(), p.inbox)
	return p, err
}

// pull gives visit the messages that come within wait, up to a few megabytes, until it returns false.
// drained says that it ended for want of messages.
func (p *puller) pull(ctx context.Context, wait time.Duration, visit func(Delivery) bool) (drained bool, err error) {
	conn, info, config := p.js.Conn(), p.consumer.CachedInfo(), p.consumer.CachedInfo().Config
	count := atMost(pullMessages, config.MaxRequestBatch)
	size := atMost(max(pullBytes, int(conn.MaxPayload())+16<<10), config.MaxRequestMaxBytes)
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, count, size, atMost(wait, config.MaxRequestExpires))
	if err := conn.PublishRequest(jsapi.Subject(p.js, "CONSUMER.MSG.NEXT."+info.Stream+"."+info.Name), p.replies.Subject, request); err != nil {
		return false, err
	}
	p.requests++
	ctx, cancel := failover.Watch(ctx, p.js, "")
	defer cancel()
	// In a cluster, silence is the only sign that the consumer's server has died. A new consumer costs little.
	grace := jsapi.Timeout
	if p.requests > 1 && failover.InCluster(conn) {
		grace = time.Second
	}
	p.silence.Reset(wait + grace)
	p.timed = p.serial
	// The server ends a request with a status, unless its bytes are used up exactly.
	for size != 0 {
		message, err := p.receive(ctx, grace)
		if err != nil {
			return false, err
		}
		if message.Reply == "" && message.Header.Get(jsapi.StatusHeader) == jsapi.NoResponders && time.Since(p.made) < consumerDelay {
			time.Sleep(20 * time.Millisecond) // word of a new consumer has yet to reach our server
			return false, nil
		}
		if message.Reply == "" {
			return readStatus(message)
		}
		d := p.readDelivery(message)
		p.serial++
		if d.serial != p.serial {
			return false, errMissed
		}
		size -= message.Size()
		if !visit(d) {
			break
		}
	}
	return false, nil
}

// receive waits beyond a request's time for as long as a message comes within each grace.
func (p *puller) receive(ctx context.Context, grace time.Duration) (*nats.Msg, error) {
	for len(p.inbox) == 0 {
		select {
		case message := <-p.inbox:
			return message, nil
		case <-p.silence.C:
			if p.timed == p.serial && len(p.inbox) == 0 {
				return nil, nats.ErrTimeout
			}
			p.silence.Reset(grace)
			p.timed = p.serial
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return <-p.inbox, nil
}

// state says how far the consumer has got, and what it has yet to deliver. Call it between pulls.
func (p *puller) state(ctx context.Context) (*jetstream.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, jsapi.Timeout) // a consumer that has gone with its server never answers
	defer cancel()
	info, err := p.consumer.Info(ctx)
	if err != nil {
		return nil, err
	}
	if info.Delivered.Consumer != p.serial {
		return nil, errMissed
	}
	return info, nil
}

// close deletes a temporary consumer without waiting to hear of it; the server would in time.
func (p *puller) close() {
	_ = p.replies.Unsubscribe()
	if info := p.consumer.CachedInfo(); info.Config.AckPolicy == jetstream.AckNonePolicy {
		_ = p.js.Conn().PublishRequest(jsapi.Subject(p.js, "CONSUMER.DELETE."+info.Stream+"."+info.Name), p.replies.Subject, nil)
	}
}

func readStatus(message *nats.Msg) (drained bool, err error) {
	status, description := message.Header.Get(jsapi.StatusHeader), message.Header.Get("Description")
	switch {
	case status == "408":
		return true, nil
	case description == "Batch Completed" || description == "Message Size Exceeds MaxBytes":
		return false, nil
	}
	return false, fmt.Errorf("its consumer is gone (%s %s)", status, description)
}

// readDelivery does the work of the client's Metadata in one pass, and without its allocations.
func (p *puller) readDelivery(message *nats.Msg) Delivery {
	// $JS.ACK.[<domain>.<account>.]<stream>.<consumer>.<times>.<sequence>.<serial>.<time>.<pending>[.<more>]
	rest, known := strings.CutPrefix(message.Reply, p.replyPrefix)
	if !known || p.replyPrefix == "" {
		skip := 4
		if strings.Count(rest, ".") > 8 {
			skip = 6
		}
		for range skip {
			rest = rest[strings.IndexByte(rest, '.')+1:]
		}
		p.replyPrefix = strings.TrimSuffix(message.Reply, rest)
	}
	var numbers [5]uint64
	for n, i := 0, 0; n < len(numbers); n, i = n+1, i+1 {
		var number uint64
		for ; i < len(rest) && rest[i] != '.'; i++ {
			number = 10*number + uint64(rest[i]-'0')
		}
		numbers[n] = number
	}
	return Delivery{Msg: message, Sequence: numbers[1], serial: numbers[2], stored: time.Unix(0, int64(numbers[3])), Pending: numbers[4]}
}

// atMost applies a consumer's limit, where 0 is none.
func atMost[N int | time.Duration](n, limit N) N {
	if limit > 0 {
		return min(n, limit)
	}
	return n
}

// readAfter makes a temporary consumer of some subjects, from a position on.
func readAfter(ctx context.Context, js jetstream.JetStream, p Position, subjects []string, headersOnly bool) (jetstream.Consumer, error) {
	config := WithFilter(subjects, Temporary(jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: p.Sequence + 1, HeadersOnly: headersOnly,
	}))
	return jsapi.Ask(ctx, js, func(ctx context.Context) (jetstream.Consumer, error) { return js.CreateConsumer(ctx, p.Stream, config) })
}

// CountAfter counts the messages on some subjects after a position.
func CountAfter(ctx context.Context, js jetstream.JetStream, p Position, subjects []string) (uint64, error) {
	consumer, err := readAfter(ctx, js, p, subjects, true)
	if err != nil {
		return 0, err
	}
	info := consumer.CachedInfo()
	return info.NumPending, js.DeleteConsumer(ctx, p.Stream, info.Name)
}

// Temporary completes the settings of a consumer that leaves no trace.
func Temporary(config jetstream.ConsumerConfig) jetstream.ConsumerConfig {
	config.AckPolicy, config.MemoryStorage, config.Replicas, config.InactiveThreshold = jetstream.AckNonePolicy, true, 1, 30*time.Second
	return config
}

// WithFilter names a lone subject in the field that permissions can be granted on.
func WithFilter(subjects []string, config jetstream.ConsumerConfig) jetstream.ConsumerConfig {
	if len(subjects) > 1 {
		config.FilterSubjects = subjects
	} else if subjects[0] != ">" {
		config.FilterSubject = subjects[0]
	}
	return config
}

// resetConsumer has whatever an earlier reader left unacknowledged come again at once, and in order.
func resetConsumer(ctx context.Context, js jetstream.JetStream, stream, name string) (jetstream.Consumer, error) {
	if _, err := js.ResetConsumer(ctx, stream, name); err != nil {
		return nil, fmt.Errorf("resetting consumer %s: %w", name, err)
	}
	return FindConsumer(ctx, js, stream, name)
}

// FindConsumer looks up a durable consumer.
func FindConsumer(ctx context.Context, js jetstream.JetStream, stream, name string) (jetstream.Consumer, error) {
	return jsapi.Ask(ctx, js, func(ctx context.Context) (jetstream.Consumer, error) { return js.Consumer(ctx, stream, name) })
}
