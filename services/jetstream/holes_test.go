package jetstream_test

import (
	"fmt"
	"testing"
	"time"

	api "github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
)

func TestOthersChurnIsNoLossWhenTheRowsThatWereReadHaveExpired(t *testing.T) {
	b := newBus(t)
	stream := b.stream("in", api.StreamConfig{MaxMsgsPerSubject: 2, MaxAge: 4 * time.Second})
	b.publish("in.a", `{"n":1}`)
	h := b.load("in.a", declared)
	want(t, must(once(h)), `{"n":1}`)
	b.awaitCount(stream, 0)
	b.publish("in.b", "x")
	must(once(h))
	b.publish("in.b", numbered(1, 5)...)
	b.publish("in.a", `{"n":2}`)
	want(t, must(once(h)), `{"n":2}`)
}

func TestOthersChurnIsNoLossWhenTheRowsThatWereReadWerePushedOut(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{MaxMsgsPerSubject: 2, MaxMsgs: 10})
	b.publish("in.a", `{"n":1}`)
	h := b.load("in.a", declared)
	want(t, must(once(h)), `{"n":1}`)
	for n := range 10 {
		b.publish(fmt.Sprint("in.b", n), "x")
	}
	want(t, must(once(h)))
	b.publish("in.b", numbered(1, 5)...)
	b.publish("in.a", `{"n":2}`)
	want(t, must(once(h)), `{"n":2}`)
}

func TestAHoleThatOthersChurnCannotHaveMadeIsALoss(t *testing.T) {
	b := newBus(t)
	stream := b.stream("in", api.StreamConfig{MaxMsgsPerSubject: 3})
	h := b.load("in.a", declared)
	must(once(h))
	b.publish("in.b", numbered(1, 9)...)
	b.publish("in.a", numbered(1, 2)...)
	check(stream.Purge(t.Context(), api.WithPurgeSubject("in.a")))
	_, err := once(h)
	wantLoss(t, err, "may have lost")
}

func TestARollupOfTheWholeStreamIsALossAmongOthersChurn(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{MaxMsgsPerSubject: 1, AllowRollup: true})
	h := b.load("in.a", declared)
	must(once(h))
	b.publish("in.a", `{"n":1}`)
	b.publishWith("in.snapshot", "x", api.MsgRollup, api.MsgRollupAll)
	for n := range 50 {
		b.publish(fmt.Sprint("in.b", n), "x")
	}
	_, err := once(h)
	wantLoss(t, err, "may have lost")
}

func TestASourceOfManyKeysIsNotStoppedByAnotherKeysHistory(t *testing.T) {
	b := newBus(t)
	must(b.js.CreateKeyValue(t.Context(), api.KeyValueConfig{Bucket: "b", History: 2}))
	const keys = 1100
	for n := range keys {
		check(b.js.Conn().Publish(fmt.Sprint("$KV.b.user.", n), []byte(`{"n":0}`)))
	}
	b.publish("$KV.b.beat", "x")
	h := b.load("$KV.b.user.>", declared)
	if rows := must(once(h)); len(rows) != keys {
		t.Fatalf("%d rows", len(rows))
	}
	b.publish("$KV.b.beat", numbered(1, 5)...)
	b.publish("$KV.b.user.7", `{"n":1}`)
	want(t, must(once(h)), `{"n":1}`)

	b.publish("$KV.b.user.7", numbered(2, 4)...)
	b.publish("$KV.b.beat", numbered(1, 5)...)
	_, err := once(h)
	wantLoss(t, err, "may have lost")
}

func TestAnInterestStreamOverflowsOnlyWithWhatItKeeps(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]api.StreamConfig{"max_msgs": {MaxMsgs: 5}, "max_bytes": {MaxBytes: 400, MaxMsgSize: 20}} {
		t.Run(name, func(t *testing.T) {
			b := newBus(t)
			config.Retention = api.InterestPolicy
			b.stream("in", config)
			h := b.load("in.a", options{"schema": "n int", "consumer": "flow"})
			must(once(h))
			b.publish("in.b", numbered(1, 20)...)
			b.publish("in.a", `{"n":1}`)
			want(t, must(once(h)), `{"n":1}`)
			b.publish("in.a", numbered(2, 20)...)
			_, err := once(h)
			wantLoss(t, err, "may have lost")
		})
	}
}

func TestAPositionThatWasKeptWithoutTheConsumerStillShowsALoss(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{MaxMsgs: 2})
	b.publish("in.a", `{"n":0}`)
	h := b.load("in.>", options{"schema": "n int"})
	want(t, must(once(h)), `{"n":0}`)
	h.Node.Options["consumer"] = "flow"
	b.publish("in.a", `{"n":1}`)
	want(t, must(once(h)), `{"n":1}`)

	h = b.load("in.>", options{"schema": "n int"})
	must(once(h))
	h.Node.Options["consumer"] = "second"
	b.publish("in.a", numbered(2, 6)...)
	_, err := once(h)
	wantLoss(t, err, "sequences 3 to 5")
}

func TestNothingHasExpiredFromAStreamThatIsYoungerThanItsMaxAge(t *testing.T) {
	b := newBus(t)
	stream := b.stream("in", api.StreamConfig{MaxMsgsPerSubject: 2, MaxAge: time.Hour})
	b.publish("in.b", numbered(1, 5)...)
	b.publish("in.a", `{"n":1}`)
	info, count := must(stream.Info(t.Context())), 0
	withoutTimes := feed.Position{Stream: "in", Identity: jsapi.Identity(info), Sequence: 1}
	f := feed.Feed{JS: b.js, Subjects: []string{"in.a"}, Shared: true, Position: withoutTimes.Until(info.State.LastSeq)}
	if _, err := f.Each(t.Context(), func(rowjson.Message) bool { count++; return true }); count != 1 || err != nil {
		t.Errorf("%d rows, and %v", count, err)
	}
}

func TestAPurgeAmongOthersChurnShowsByTheRowsThatWereRead(t *testing.T) {
	b := newBus(t)
	stream := b.stream("in", api.StreamConfig{MaxMsgsPerSubject: 3, MaxMsgs: 1000, MaxAge: time.Hour})
	b.publish("in.a", `{"n":1}`)
	h := b.load("in.a", declared)
	want(t, must(once(h)), `{"n":1}`)
	b.publish("in.a", `{"n":2}`)
	check(stream.Purge(t.Context(), api.WithPurgeSubject("in.a")))
	b.publish("in.b", numbered(1, 9)...)
	_, err := once(h)
	wantLoss(t, err, "may have lost")
}

func TestWhatADeadReadersRequestTakesIsNoLoss(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{Retention: api.InterestPolicy})
	h := b.load("in.a", options{"schema": "n int", "consumer": "flow"})
	must(once(h))
	// The request outlives its reader. It is given both messages now, and again when the consumer is reset.
	conn := b.js.Conn()
	dead := must(conn.SubscribeSync(conn.NewInbox()))
	check(conn.PublishRequest("$JS.API.CONSUMER.MSG.NEXT.in.flow", dead.Subject, []byte(`{"batch":4}`)))
	b.publish("in.a", numbered(1, 2)...)
	for range 2 {
		must(dead.NextMsg(10 * time.Second))
	}
	want(t, must(once(h)), numbered(1, 2)...)
}
