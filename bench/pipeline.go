package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	answerEvery     = 250
	answersInFlight = 8
)

// pipeline publishes as fast as a stream stores. It asks for an answer only now and then, and never lets the server run dry.
type pipeline struct {
	conn                 *nats.Conn
	answers              *nats.Subscription
	every, sent, awaited int
}

func newPipeline(conn *nats.Conn, every int) (*pipeline, error) {
	answers, err := conn.SubscribeSync(conn.NewInbox())
	return &pipeline{conn: conn, answers: answers, every: every}, err
}

func (p *pipeline) send(ctx context.Context, message *nats.Msg) error {
	p.sent++
	if message.Reply = ""; p.sent%p.every == 0 {
		message.Reply = p.answers.Subject
		p.awaited++
	}
	if err := p.conn.PublishMsg(message); err != nil {
		return err
	}
	return p.await(ctx, answersInFlight)
}

// finish sends the last message, and waits until it is stored.
func (p *pipeline) finish(ctx context.Context, message *nats.Msg) error {
	defer func() { _ = p.answers.Unsubscribe() }()
	p.every = 1
	if err := p.send(ctx, message); err != nil {
		return err
	}
	return p.await(ctx, 0)
}

func (p *pipeline) await(ctx context.Context, left int) error {
	for ; p.awaited > left; p.awaited-- {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		answer, err := p.answers.NextMsgWithContext(ctx)
		if cancel(); err != nil {
			return err
		}
		if bytes.Contains(answer.Data, []byte(`"error"`)) {
			return fmt.Errorf("the stream answered %s", answer.Data)
		}
	}
	return nil
}
