package main

import (
	"bytes"
	"context"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// connected calls use with a connection of its own.
func connected(url string, use func(jetstream.JetStream) error) error {
	conn, err := nats.Connect(url)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	return use(js)
}

// fill makes a stream of lines.
func (l *lab) fill(subject string, lines iter.Seq[[]byte], perMessage int) error {
	if err := l.createStream(subject); err != nil {
		return err
	}
	out, err := newPipeline(l.js.Conn(), max(1, answerEvery/perMessage))
	if err != nil {
		return err
	}
	message, held := &nats.Msg{Subject: subject}, 0
	for line := range lines {
		if held == perMessage {
			if err := out.send(l.ctx, message); err != nil {
				return err
			}
			message.Data, held = message.Data[:0], 0
		}
		if held++; held > 1 {
			message.Data = append(message.Data, '\n')
		}
		message.Data = append(message.Data, line...)
	}
	if err := out.finish(l.ctx, message); err != nil {
		return err
	}
	return l.checkStored(subject, out.sent)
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
	consuming, err := consumer.Consume(func(message jetstream.Msg) {
		if left == 0 {
			return
		}
		err := each(message.Data())
		if left--; err != nil || left == 0 {
			left = 0
			done <- err
		}
	}, jetstream.PullMaxBytes(8<<20))
	if err != nil {
		return err
	}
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
