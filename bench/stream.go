package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// connected calls use with a connection of its own.
func connected(url string, use func(jetstream.JetStream)) {
	conn := must(nats.Connect(url))
	defer conn.Close()
	use(must(jetstream.New(conn)))
}

const (
	answerEvery     = 250
	answersInFlight = 8
)

// publishAll publishes as fast as a stream stores, and returns once all is stored. It asks for an answer
// only to one message in every so many and to the last, and never lets the server run dry.
// next fills in the message, and says whether more are to follow.
func publishAll(ctx context.Context, conn *nats.Conn, subject string, every int, next func(*nats.Msg) (more bool)) {
	answers := must(conn.SubscribeSync(conn.NewInbox()))
	defer func() { _ = answers.Unsubscribe() }()
	message, awaited := nats.NewMsg(subject), 0
	for sent, more := 1, true; more; sent++ {
		more, message.Reply = next(message), ""
		if sent%every == 0 || !more {
			message.Reply = answers.Subject
			awaited++
		}
		check(conn.PublishMsg(message))
		for ; awaited > answersInFlight || !more && awaited > 0; awaited-- {
			answer := must(answers.NextMsg(time.Minute))
			check(ctx.Err())
			if bytes.Contains(answer.Data, []byte(`"error"`)) {
				check(fmt.Errorf("the stream answered %s", answer.Data))
			}
		}
	}
}

func (l *lab) checkStored(name string, messages int) error {
	stream, err := l.js.Stream(l.ctx, name)
	if err == nil && stream.CachedInfo().State.Msgs != uint64(messages) {
		err = fmt.Errorf("the server stored %d of %d messages", stream.CachedInfo().State.Msgs, messages)
	}
	return err
}

// readStream hands over each message that a stream holds, through an ordered consumer.
func readStream(ctx context.Context, js jetstream.JetStream, stream string, each func(data []byte) error) error {
	consumer, err := js.OrderedConsumer(ctx, stream, jetstream.OrderedConsumerConfig{})
	if err != nil || consumer.CachedInfo().NumPending == 0 {
		return err
	}
	left, done := consumer.CachedInfo().NumPending, make(chan error, 1)
	consuming := must(consumer.Consume(func(message jetstream.Msg) {
		if left == 0 {
			return
		}
		err := each(message.Data())
		left--
		if err != nil || left == 0 {
			left = 0
			done <- err
		}
	}, jetstream.PullMaxBytes(8<<20)))
	defer consuming.Stop()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// eachRow hands over each line of the stream that jobs write to.
func (t *trial) eachRow(each func(line []byte) error) error {
	return readStream(t.ctx, t.js, output, func(data []byte) error {
		for line := range bytes.Lines(data) {
			if err := each(line); err != nil {
				return err
			}
		}
		return nil
	})
}
