package main

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const eventSchema = "id bigint, ts timestamp, shop string, customer bigint, score int, amount double, status string, page string, session string"

// event is a function of its id, so a check can work out what a job should have written.
type event struct {
	id, customer int64
	at           time.Time
	shop         string
	// score is even over 0 to 99: `score < 1` passes 1% of the events.
	score, cents int
	session      [2]uint64
}

var firstEventAt = time.Unix(1_700_000_000, 0).UTC()

func newEvent(id int) event {
	var random rand.PCG
	random.Seed(uint64(id), 1)
	return event{
		id: int64(id), at: firstEventAt.Add(time.Duration(id) * time.Millisecond),
		shop: "shop-" + strconv.Itoa(int(random.Uint64()%1000)), customer: int64(random.Uint64() % 1e6),
		score: int(random.Uint64() % 100), cents: int(random.Uint64() % 1e5), session: [2]uint64{random.Uint64(), random.Uint64()},
	}
}

// appendJSON adds about 210 bytes.
func (e event) appendJSON(to []byte) []byte {
	return fmt.Appendf(to, `{"id":%d,"ts":"%s","shop":"%s","customer":%d,"score":%d,"amount":%d.%02d,"status":"paid","page":"/checkout/cart/%d","session":"%016x%016x"}`,
		e.id, e.at.Format("2006-01-02T15:04:05.000Z"), e.shop, e.customer, e.score, e.cents/100, e.cents%100, e.customer, e.session[0], e.session[1])
}

// input is a stream of events as lines of JSON: of the first count, those whose score is below percent.
type input struct {
	count, percent, perMessage int
	spread                     spread
}

// spread, unless it is zero, has the events come from fewer customers, still in no order, and a gap apart.
type spread struct {
	customers int
	gap       time.Duration
}

func allEvents(count, perMessage int) input {
	return input{count: count, percent: 100, perMessage: perMessage}
}

func (in input) event(id int) event {
	e := newEvent(id)
	if s := in.spread; s != (spread{}) {
		e.customer %= int64(s.customers)
		e.at = firstEventAt.Add(time.Duration(id) * s.gap).Truncate(time.Millisecond) // as its JSON has it
	}
	return e
}

// subject is the stream's name too.
func (in input) subject() string {
	return fmt.Sprintf("events_%d_%d_%d_%d_%d", in.count, in.percent, in.perMessage, in.spread.customers, in.spread.gap.Microseconds())
}

// load is the statement that reads it, with further options.
func (in input) load(options, table string) string {
	return fmt.Sprintf("load jetstream.`%s` where schema=%q%s as %s;\n", in.subject(), eventSchema, options, table)
}

// passing is the events that a filter on the score keeps.
func (in input) passing(percent int) iter.Seq[event] {
	return func(yield func(event) bool) {
		for id := range in.count {
			if e := in.event(id); e.score < min(percent, in.percent) && !yield(e) {
				return
			}
		}
	}
}

func (in input) countPassing(percent int) (count int) {
	for range in.passing(percent) {
		count++
	}
	return count
}

// provide makes the stream.
func (in input) provide(l *lab) {
	l.createStream(in.subject())
	nextEvent, stop := iter.Pull(in.passing(100))
	defer stop()
	e, more := nextEvent()
	messages := 0
	publishAll(l.ctx, l.js.Conn(), in.subject(), max(1, answerEvery/in.perMessage), func(message *nats.Msg) bool {
		lines := message.Data[:0]
		for held := 0; more && held < in.perMessage; held++ {
			lines = append(e.appendJSON(lines), '\n')
			e, more = nextEvent()
		}
		message.Data = bytes.TrimSuffix(lines, []byte("\n"))
		messages++
		return more
	})
	check(l.checkStored(in.subject(), messages))
}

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
