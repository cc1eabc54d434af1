package jetstream_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	api "github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/nats/feed"
	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

func (b *bus) publishWith(subject, payload, header, value string) uint64 {
	message := &nats.Msg{Subject: subject, Data: []byte(payload)}
	if header != "" {
		message.Header = nats.Header{header: {value}}
	}
	return must(b.js.PublishMsg(b.t.Context(), message)).Sequence
}

// burst publishes faster than a consumer can follow.
func (b *bus) burst(subject string, payloads ...string) {
	for _, payload := range payloads[:len(payloads)-1] {
		check(b.js.Conn().Publish(subject, []byte(payload)))
	}
	b.publish(subject, payloads[len(payloads)-1])
}

// awaitDelivery waits until a consumer has been given a sequence.
func (b *bus) awaitDelivery(stream api.Stream, sequence uint64) {
	await(b.t, func() (delivered bool) {
		for info := range stream.ListConsumers(b.t.Context()).Info() {
			delivered = delivered || info.Delivered.Stream >= sequence
		}
		return delivered
	})
}

func (b *bus) awaitCount(stream api.Stream, count uint64) {
	await(b.t, func() bool { return must(stream.Info(b.t.Context())).State.Msgs == count })
}

// follow reads a running source until it has given a row, or stopped.
func follow(t *testing.T, h *optest.Harness, last string) (rows []string, _ error) {
	for deadline := time.Now().Add(30 * time.Second); len(rows) == 0 || rows[len(rows)-1] != last; {
		out, err := h.Try(optest.Input{Wait: true})
		if rows = append(rows, out.Rows...); err != nil {
			return rows, err
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s never came, and the source did not stop", last)
		}
	}
	return rows, nil
}

func wantLoss(t *testing.T, err error, parts ...string) {
	t.Helper()
	if wantError(t, err, append(parts, `failOnDataLoss="false"`)...); !operator.IsFatal(err) {
		t.Errorf("the flow would restart after %v", err)
	}
}

func TestEveryKindOfRemovalStopsTheSourceOrIsCounted(t *testing.T) {
	t.Parallel()
	// Each has read row 0, and then loses rows 1 to 8 of 10.
	for name, c := range map[string]struct {
		config api.StreamConfig
		lose   func(*bus, api.Stream)
	}{
		"max_msgs":             {api.StreamConfig{MaxMsgs: 2}, nil},
		"max_msgs_per_subject": {api.StreamConfig{MaxMsgsPerSubject: 2}, nil},
		"work queue":           {api.StreamConfig{MaxMsgs: 2, Retention: api.WorkQueuePolicy}, nil},
		"TTL": {api.StreamConfig{AllowMsgTTL: true}, func(b *bus, s api.Stream) {
			for _, row := range numbered(1, 8) {
				b.publishWith("in.a", row, api.MsgTTLHeader, "1s")
			}
			b.awaitCount(s, 1)
			b.publish("in.a", numbered(9, 10)...)
		}},
		"rollup": {api.StreamConfig{AllowRollup: true}, func(b *bus, _ api.Stream) {
			b.publish("in.a", numbered(1, 8)...)
			b.publishWith("in.a", `{"n":9}`, api.MsgRollup, api.MsgRollupSubject)
			b.publish("in.a", `{"n":10}`)
		}},
		"purge of a subject": {api.StreamConfig{}, func(b *bus, s api.Stream) {
			b.publish("in.a", numbered(1, 10)...)
			check(s.Purge(b.t.Context(), api.WithPurgeSubject("in.a"), api.WithPurgeKeep(2)))
		}},
		"delete": {api.StreamConfig{}, func(b *bus, s api.Stream) {
			b.publish("in.a", numbered(1, 10)...)
			for sequence := range uint64(8) {
				check(s.DeleteMsg(b.t.Context(), 2+sequence))
			}
		}},
		"interest without the consumer": {api.StreamConfig{Retention: api.InterestPolicy}, func(b *bus, s api.Stream) {
			check(s.DeleteConsumer(b.t.Context(), "flow"))
			b.publish("in.a", numbered(1, 8)...)
			must(s.CreateConsumer(b.t.Context(), api.ConsumerConfig{Durable: "flow", FilterSubject: b.t.Name()[strings.LastIndex(b.t.Name(), "in."):]}))
			b.publish("in.a", numbered(9, 10)...)
		}},
	} {
		for _, path := range []string{"in.a", "in.>"} {
			t.Run(name+" "+path, func(t *testing.T) {
				b := newBus(t)
				stream, with := b.stream("in", c.config), options{"schema": "n int"}
				if c.config.Retention != api.LimitsPolicy {
					with["consumer"] = "flow"
				}
				h := b.load(path, with)
				must(once(h))
				b.publish("in.a", `{"n":0}`)
				want(t, must(once(h)), `{"n":0}`)
				if c.lose == nil {
					b.publish("in.a", numbered(1, 10)...)
				} else {
					c.lose(b, stream)
				}
				for range 2 {
					rows, err := once(h)
					wantLoss(t, err, "sequences 2 to 9")
					if want(t, rows); strings.Contains(err.Error(), "may have lost") != (path == "in.a") {
						t.Errorf("it is too sure, or not sure enough: %v", err)
					}
				}

				h.Node.Options["failOnDataLoss"] = "false"
				var rows []string
				var lost int64
				for out := (optest.Output{}); !out.CaughtUp; rows, lost = append(rows, out.Rows...), lost+out.Report.Lost {
					out = h.Read()
				}
				if want(t, rows, numbered(9, 10)...); lost != 8 {
					t.Errorf("%d are counted as lost", lost)
				}
				h.Crash()
				if status := h.Read().Report.Waiting; !strings.Contains(status, "8 lost") {
					t.Errorf("after a restart the status is %q", status)
				}
			})
		}
	}
}

func TestTheRowsBeforeALossComeOnce(t *testing.T) {
	b := newBus(t)
	stream := b.stream("in", api.StreamConfig{})
	h := b.load("in.>", declared)
	must(once(h))
	b.publish("in.a", numbered(1, 5)...)
	check(stream.DeleteMsg(t.Context(), 3))
	for _, before := range [][]string{numbered(1, 2), nil} {
		rows, err := once(h)
		wantLoss(t, err, "sequences 3 to 3")
		want(t, rows, before...)
	}
}

func TestABurstOverTheLimitIsReadWholeOrStopsARunningSource(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{MaxMsgs: 100})
	b.publish("in.a", `{"n":0}`)
	h := b.load("in.a", declared)
	read(h, 1)
	b.burst("in.a", numbered(1, 5000)...)
	rows, err := follow(t, h, `{"n":5000}`)
	if want(t, rows, numbered(1, len(rows))...); err != nil {
		wantLoss(t, err, "may have lost")
	}
}

func TestOthersMessagesMayGoAsSoonAsARunningSourceHasPassedThem(t *testing.T) {
	b := newBus(t)
	stream := b.stream("in", api.StreamConfig{MaxMsgs: 1})
	b.publish("in.a", `{"n":1}`)
	h := b.load("in.a", declared)
	want(t, read(h, 1), `{"n":1}`)
	others := func() {
		for range 20 {
			b.awaitDelivery(stream, b.publishWith("in.other", "x", "", ""))
		}
	}
	others()
	b.publish("in.a", `{"n":2}`)
	want(t, read(h, 1), `{"n":2}`)

	others()
	h.Step(optest.Input{})
	for range 2 { // the second of these pulls has run out after the last message
		h.Read()
	}
	h.Crash()
	b.publish("in.a", `{"n":3}`)
	want(t, must(once(h)), `{"n":3}`)
}

func TestAUserWhoMayReadOnlyOneSubjectFollowsIt(t *testing.T) {
	b := newBus(t)
	other := startBus(t, server.Options{NoAuthUser: "admin", Users: []*server.User{{Username: "admin"}, {
		Username: "narrow", Password: "p", Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{"$JS.API.CONSUMER.CREATE.*.*", "$JS.API.STREAM.LIST"}}},
	}}})
	other.stream("in", api.StreamConfig{})
	h := b.load("in.a", options{"schema": "n int", "url": strings.Replace(other.server.ClientURL(), "//", "//narrow:p@", 1)})
	h.Read()
	for _, row := range numbered(1, 3) {
		other.publish("in.b", "x")
		other.publish("in.a", row)
		want(t, read(h, 1), row)
	}
}

func TestRemovalsThatCannotBeTheSourcesStopNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config api.StreamConfig
		remove func(*bus, api.Stream)
	}{
		"another subject's limit": {api.StreamConfig{MaxMsgsPerSubject: 3, MaxAge: time.Hour}, func(*bus, api.Stream) {}},
		"another subject's rollup": {api.StreamConfig{AllowRollup: true}, func(b *bus, _ api.Stream) {
			b.publishWith("in.b", "x", api.MsgRollup, api.MsgRollupSubject)
		}},
		"another subject's purge": {api.StreamConfig{DenyDelete: true}, func(b *bus, s api.Stream) {
			check(s.Purge(b.t.Context(), api.WithPurgeSubject("in.b")))
		}},
		"no interest in another subject": {api.StreamConfig{Retention: api.InterestPolicy, MaxAge: time.Hour}, func(*bus, api.Stream) {}},
		"another worker's jobs": {api.StreamConfig{Retention: api.WorkQueuePolicy, MaxAge: time.Hour, MaxMsgs: 100}, func(b *bus, s api.Stream) {
			b.work(s, "in.b", 10)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBus(t)
			stream, with := b.stream("in", c.config), options{"schema": "n int"}
			if c.config.Retention != api.LimitsPolicy {
				with["consumer"] = "flow"
			}
			h := b.load("in.a", with)
			must(once(h))
			b.publish("in.a", `{"n":1}`)
			want(t, must(once(h)), `{"n":1}`)
			b.publish("in.b", numbered(1, 10)...)
			c.remove(b, stream)
			b.publish("in.a", `{"n":2}`)
			want(t, must(once(h)), `{"n":2}`)
		})
	}
}

// work takes and acknowledges up to count jobs, as another worker would.
func (b *bus) work(stream api.Stream, subject string, count int) {
	worker := must(stream.CreateOrUpdateConsumer(b.t.Context(), api.ConsumerConfig{Durable: "other", FilterSubject: subject}))
	for job := range must(worker.FetchNoWait(count)).Messages() {
		check(job.DoubleAck(b.t.Context()))
	}
}

func TestOnlyHolesFromBeforeTheFirstStartAreForgiven(t *testing.T) {
	t.Parallel()
	for _, with := range []options{{"schema": "n int"}, {"schema": "n int", "bounded": "true"}, {"schema": "n int", "consumer": "flow"}} {
		for _, path := range []string{"in.a", "in.>"} {
			t.Run(fmt.Sprint(path, with), func(t *testing.T) {
				b := newBus(t)
				stream := b.stream("in", api.StreamConfig{})
				b.publish("in.a", numbered(1, 6)...)
				for _, sequence := range []uint64{2, 6} {
					check(stream.DeleteMsg(t.Context(), sequence))
				}
				whole, robbed := b.load(path, with), b.load(path, with)
				if with["consumer"] != "" {
					robbed.Node.Options["consumer"] = "second"
				}
				for _, h := range []*optest.Harness{whole, robbed} {
					h.Read()
					h.Crash()
				}
				want(t, must(once(whole)), `{"n":1}`, `{"n":3}`, `{"n":4}`, `{"n":5}`)
				check(stream.DeleteMsg(t.Context(), 4))
				_, err := once(robbed)
				if errors.Is(err, operator.ErrUnreachable) { // an acknowledgement has gone unanswered, after which a flow tries again too
					_, err = once(robbed)
				}
				wantLoss(t, err, "1 of those that it had at the flow's first start")
			})
		}
	}
}

func TestAnAuditOfAStreamWithTooManyHolesToList(t *testing.T) {
	b := newBus(t)
	stream := b.stream("in", api.StreamConfig{Storage: api.MemoryStorage})
	b.publish("in.a", `{"n":1}`)
	b.burst("in.old", make([]string, 50_001)...)
	b.burst("in.old", make([]string, 50_001)...)
	b.publish("in.b", "x")
	check(stream.Purge(t.Context(), api.WithPurgeSubject("in.old")))
	h := b.load("in.a", declared)
	want(t, must(once(h)), `{"n":1}`)
	b.publish("in.b", "x", "x")
	b.publish("in.a", `{"n":2}`)
	want(t, must(once(h)), `{"n":2}`)
	gone := b.publishWith("in.a", `{"n":3}`, "", "")
	b.publish("in.b", "x")
	check(stream.DeleteMsg(t.Context(), gone))
	_, err := once(h)
	wantLoss(t, err, fmt.Sprintf("1 of sequences %d to %[1]d", gone))
}

func TestAConsumerMustDeliverAllThatThePathHas(t *testing.T) {
	b := newBus(t)
	stream := b.stream("in", api.StreamConfig{})
	consumer := must(stream.CreateConsumer(t.Context(), api.ConsumerConfig{Durable: "flow", FilterSubject: "in.a"}))
	with := options{"schema": "n int", "consumer": "flow"}
	_, err := once(b.load("in.>", with))
	wantError(t, err, "delivers only in.a", "reads in.>")
	_, err = once(b.load("in.b", with))
	wantError(t, err, "also delivers in.a")

	h := b.load("in.a", with)
	must(once(h))
	b.publish("in.a", numbered(1, 2)...)
	check(must(consumer.Next()).DoubleAck(t.Context()))
	_, err = once(h)
	wantLoss(t, err, "another reader")
}

func TestATolerantSourceGoesOnInARecreatedStream(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{})
	b.publish("in.a", numbered(1, 3)...)
	h := b.load("in.a", options{"schema": "n int", "failOnDataLoss": "false"})
	want(t, must(once(h)), numbered(1, 3)...)
	check(b.js.DeleteStream(t.Context(), "in"))
	b.stream("in", api.StreamConfig{})
	b.publish("in.a", `{"n":4}`)
	want(t, must(once(h)), `{"n":4}`)
}

func TestAServersMarkerIsNoRow(t *testing.T) {
	b := newBus(t)
	stream := b.stream("in", api.StreamConfig{AllowMsgTTL: true, MaxAge: time.Second, SubjectDeleteMarkerTTL: time.Hour})
	h := must(b.plan(operator.Load, "jetstream", optest.Config{Path: "in.>", Options: declared, Strict: true}))
	h.Read()
	b.publish("in.a", `{"n":1}`)
	b.awaitDelivery(stream, 2)
	b.publish("in.a", `{"n":2}`)
	want(t, read(h, 2), numbered(1, 2)...)
}

func TestInAClusterASourceReadsASharedStreamAndNoticesALoss(t *testing.T) {
	b := newCluster(t)
	stream := b.stream("in", api.StreamConfig{Replicas: 3, MaxMsgsPerSubject: 5})
	b.publish("in.a", `{"n":1}`)
	h := b.load("in.a", declared)
	want(t, must(once(h)), `{"n":1}`)
	b.publish("in.b", numbered(1, 9)...)
	b.publish("in.a", `{"n":2}`)
	h.Env.Once = false
	h.Crash()
	want(t, must(follow(t, h, `{"n":2}`)), `{"n":2}`)
	h.Crash()
	b.publish("in.a", numbered(3, 4)...)
	check(stream.Purge(t.Context(), api.WithPurgeSubject("in.a")))
	_, err := once(h)
	wantLoss(t, err, "may have lost")
}

func TestALeaderThatIsBehindAConsumerHasLostNothing(t *testing.T) {
	b := newCluster(t)
	replicated, lone := b.stream("in", api.StreamConfig{Replicas: 3}), b.stream("lone", api.StreamConfig{})
	readSecond := func(stream api.Stream) error {
		f := feed.Feed{JS: b.js, Subjects: feed.AllSubjects, Position: feed.StartAt(stream.CachedInfo(), 1).Until(2)}
		_, err := f.Each(t.Context(), func(rowjson.Message) bool { return true })
		return err
	}
	wantError(t, readSecond(lone), "now ends at 0")

	looked := make(chan error)
	go func() { looked <- readSecond(replicated) }()
	time.Sleep(200 * time.Millisecond)
	b.publish("in.a", "x", "y")
	check(<-looked)
}
