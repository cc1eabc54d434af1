package main

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

const (
	// consumerWindow is how many messages a hand-written consumer pulls ahead, and acknowledges at once.
	consumerWindow = 2000
	durable        = "peer"
)

func init() { programs["filter"] = client(filterByHand) }

// consumerJob is the filter as a Go program.
func consumerJob(name string, in input, f filter) job {
	j := in.job("go/"+name, atLeastOnce)
	j.run = func(t *trial) error {
		if _, err := t.time(t.program("filter", t.url, in.subject(), strconv.Itoa(f.percent))); err != nil {
			return err
		}
		return t.checkPassed(in, f, inAnyOrderWithRepeats)
	}
	return j
}

// filterByHand takes a stream and a percentage. At 100 it writes every field, and else three.
func filterByHand(ctx context.Context, js jetstream.JetStream, arguments []string) error {
	percent, err := strconv.Atoi(arguments[1])
	if err != nil {
		return err
	}
	convert := func(data []byte) ([]byte, error) {
		var e struct {
			briefRow
			Score int `json:"score"`
		}
		if err := json.Unmarshal(data, &e); err != nil || e.Score >= percent {
			return nil, err
		}
		return json.Marshal(e.briefRow)
	}
	if percent == 100 {
		convert = func(data []byte) ([]byte, error) {
			var e wholeRow
			if err := json.Unmarshal(data, &e); err != nil {
				return nil, err
			}
			return json.Marshal(e)
		}
	}
	return relay(ctx, js, arguments[0], true, convert)
}

// relayed is a message, and the answer to what was published for it, if anything.
type relayed struct {
	message jetstream.Msg
	answer  jetstream.PubAckFuture
}

// relay publishes what convert makes of each message, at least once. With once it ends after those that were there at its start.
func relay(ctx context.Context, js jetstream.JetStream, stream string, once bool, convert func([]byte) ([]byte, error)) error {
	consumer, err := js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{Durable: durable, AckPolicy: jetstream.AckAllPolicy, MaxAckPending: 10 * consumerWindow})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(2 * consumerWindow))
	if err != nil {
		return err
	}
	defer messages.Stop()
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, messages.Stop)()
	queue := make(chan relayed, consumerWindow)
	group.Go(func() error { return acknowledge(ctx, queue) })
	group.Go(func() error {
		defer close(queue)
		for left := consumer.CachedInfo().NumPending; !once || left > 0; left-- {
			message, err := messages.Next()
			if err != nil {
				return err
			}
			next := relayed{message: message}
			data, err := convert(message.Data())
			if err == nil && data != nil {
				next.answer, err = js.PublishAsync(output, data, jetstream.WithStallWait(time.Minute))
			}
			if err != nil {
				return err
			}
			select {
			case queue <- next:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	return group.Wait()
}

// acknowledge waits for the answers in order, so one acknowledgement can stand for all the messages before it.
func acknowledge(ctx context.Context, queue <-chan relayed) error {
	var last relayed
	count := 0
	for last = range queue {
		if last.answer != nil {
			select {
			case <-last.answer.Ok():
			case err := <-last.answer.Err():
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		count++
		if count%consumerWindow == 0 {
			if err := last.message.Ack(); err != nil {
				return err
			}
		}
	}
	if count%consumerWindow == 0 {
		return nil
	}
	return last.message.DoubleAck(ctx)
}
