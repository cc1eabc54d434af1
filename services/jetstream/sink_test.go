package jetstream_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	api "github.com/nats-io/nats.go/jetstream"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/tidemark/tidemark/internal/nats/outbox"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
	"github.com/tidemark/tidemark/pkg/watermark"
)

const shortWindow = 100 * time.Millisecond

func rowsOf(query string) optest.Input {
	return optest.Input{Batches: []operator.Batch{{Rows: query}}}
}

func crashAt(h *optest.Harness, point string) {
	h.Crash() // an instance keeps the environment that it started with
	h.Env.Crash = func(at string) error {
		if at != point {
			return nil
		}
		point = ""
		return errors.New("crash")
	}
}

// forgetIDs waits until the stream's duplicate window has passed.
func (b *bus) forgetIDs(subject string) {
	publish := func() bool { return !must(b.js.Publish(b.t.Context(), subject, nil, api.WithMsgID("probe"))).Duplicate }
	await(b.t, publish)
	await(b.t, publish)
}

func (b *bus) intent(box *outbox.Outbox, subject string, rows []string) operator.Intent {
	var payloads [][]byte
	for _, row := range rows {
		payloads = append(payloads, []byte(row))
	}
	target := must(outbox.Locate(b.t.Context(), b.js, subject, "instance"))
	return must(box.Prepare(target, payloads, func(int64) string { return b.t.TempDir() + "/intent" }))
}

func ours(payloads []string) []string {
	return slices.DeleteFunc(payloads, func(p string) bool { return !strings.HasPrefix(p, "{") })
}

func TestSinkIsExactAfterACrashAndALongOutage(t *testing.T) {
	b := newBus(t)
	b.stream("out", api.StreamConfig{Duplicates: shortWindow})
	h := b.save("jetstream", "out.a", "n int", nil)
	const each = 2500
	for i, point := range []string{"intent stored", "jetstream window sent", "published"} {
		crashAt(h, point)
		_, err := h.Try(rowsOf(fmt.Sprintf("select range::int + 1 as n from range(%d, %d)", i*each, (i+1)*each)))
		wantError(t, err, "crash")
		b.publish("out.a", slices.Repeat([]string{"stranger"}, 20*i)...)
		b.forgetIDs("out.a")
		h.Step(optest.Input{})
		want(t, ours(b.stored("out.a")), numbered(1, (i+1)*each)...)
	}
}

// wantGuards checks, once its result is called, that no window sent on a subject would be a repeat if it arrived late.
func wantGuards(t *testing.T, b *bus, subject string) func() {
	sent := must(b.js.Conn().SubscribeSync(subject))
	check(sent.SetPendingLimits(-1, -1))
	check(b.js.Conn().Flush())
	return func() {
		for count, _, _ := sent.Pending(); count > 0; count-- {
			message := must(sent.NextMsg(time.Minute))
			place := message.Header.Get("Nats-Batch-Sequence")
			first := len(message.Data) > 0 && (place == "" || place == "1") && message.Header.Get(api.ExpectedLastMsgIDHeader) == ""
			if first && message.Header.Get(api.ExpectedLastSubjSeqHeader) == "" {
				t.Fatalf("%s was sent without a guard, though no stranger writes on %s", message.Data, subject)
			}
		}
	}
}

// compete publishes each intent from three connections at once, beside a stranger, and the first again much later.
func compete(t *testing.T, b *bus, name, strangerOn string, config api.StreamConfig, each int) {
	b.stream(name, config)
	if strangerOn != "a" {
		defer wantGuards(t, b, name+".a")()
	}
	ctx, stop := context.WithCancel(t.Context())
	var stranger sync.WaitGroup
	stranger.Go(func() {
		for js := b.connect(); strangerOn != "" && ctx.Err() == nil; {
			_, _ = js.Publish(ctx, name+"."+strangerOn, []byte("stranger"))
		}
	})
	// On a busy machine a cluster may elect a new leader. A flow would then publish the intent again.
	publish := func(js api.JetStream, intent operator.Intent) error {
		err := outbox.Publish(t.Context(), js, intent)
		if config.Replicas > 1 && errors.Is(err, operator.ErrUnreachable) {
			return outbox.Publish(t.Context(), js, intent)
		}
		return err
	}
	var box outbox.Outbox
	var intents []operator.Intent
	var rivals sync.WaitGroup
	for i := range 4 {
		intent := b.intent(&box, name+".a", numbered(i*each+1, (i+1)*each))
		intents = append(intents, intent)
		for range 2 {
			js := b.connect()
			rivals.Go(func() {
				if err := publish(js, intent); err != nil {
					t.Error(err)
				}
			})
		}
		check(publish(b.js, intent))
	}
	rivals.Wait()
	stop()
	stranger.Wait()
	if config.Duplicates > 0 {
		b.forgetIDs(name + ".a")
	}
	check(publish(b.js, intents[0]))
	want(t, ours(b.stored(name+".a")), numbered(1, 4*each)...)
}

func TestZombiesAndStrangers(t *testing.T) {
	b := newBus(t)
	compete(t, b, "alone", "", api.StreamConfig{Duplicates: shortWindow}, 3000)
	compete(t, b, "stream", "b", api.StreamConfig{Duplicates: shortWindow}, 500)
	compete(t, b, "subject", "a", api.StreamConfig{}, 500)
}

func TestZombiesAndStrangersWithReplicas(t *testing.T) {
	b := newCluster(t)
	compete(t, b, "atomic", "b", api.StreamConfig{Replicas: 3, AllowAtomicPublish: true, Duplicates: shortWindow}, 1200)
	compete(t, b, "single", "", api.StreamConfig{Replicas: 3, Duplicates: shortWindow}, 50)
	compete(t, b, "shared", "a", api.StreamConfig{Replicas: 3, AllowAtomicPublish: true}, 200)
	compete(t, b, "plain", "a", api.StreamConfig{Replicas: 3}, 50)
}

func TestAStreamIsScaledUpWhileItIsWritten(t *testing.T) {
	b := newCluster(t)
	stream := b.stream("out", api.StreamConfig{AllowAtomicPublish: true})
	written := must(b.js.Conn().SubscribeSync("out.a"))
	check(written.SetPendingLimits(-1, -1))
	const count = 6000
	intent := b.intent(new(outbox.Outbox), "out.a", numbered(1, count))
	var publisher sync.WaitGroup
	publisher.Go(func() {
		for outbox.Publish(t.Context(), b.js, intent) != nil && t.Context().Err() == nil {
			t.Log("trying again")
		}
	})
	for i := range count {
		if message := must(written.NextMsg(time.Minute)); message.Header.Get(api.ExpectedLastMsgIDHeader) != "" {
			t.Fatal("a stream in a cluster was sent a check that its replicas can disagree on")
		}
		if config := stream.CachedInfo().Config; i == 1500 {
			config.Replicas = 3
			must(b.js.UpdateStream(t.Context(), config))
		}
	}
	publisher.Wait()
	await(t, func() bool { _, err := stream.Info(t.Context()); return err == nil })
	if stored := stream.CachedInfo().State.Msgs; stored != count {
		t.Fatalf("the stream's leader has %d of %d messages", stored, count)
	}
	// A consumer may be led by a new replica, and then counts only what that one has caught up on.
	var stored []string
	await(t, func() bool { stored = b.stored("out.a"); return len(stored) >= count })
	want(t, stored, numbered(1, count)...)
}

func TestTheChainOfIDsOutlastsDeletionsAndARestart(t *testing.T) {
	b := newBus(t)
	stream := b.stream("out", api.StreamConfig{})
	h := b.save("jetstream", "out.a", "n int", nil)
	crashAt(h, "jetstream window sent")
	_, err := h.Try(rowsOf("select range::int + 1 as n from range(2500)"))
	wantError(t, err, "crash")
	b.publish("out.a", "stranger")
	check(stream.DeleteMsg(t.Context(), 1001))
	check(stream.DeleteMsg(t.Context(), 1))
	b.stop()
	b.start()
	await(t, func() bool { return b.js.Conn().Stats().Reconnects > 0 && b.js.Conn().IsConnected() })
	h.Step(optest.Input{})
	want(t, b.stored("out.a"), numbered(2, 2500)...)
}

func TestAFloodOnTheSameSubjectDoesNotStarveTheSink(t *testing.T) {
	b := newBus(t)
	b.stream("out", api.StreamConfig{Storage: api.MemoryStorage})
	ctx, stop := context.WithCancel(t.Context())
	var flood sync.WaitGroup
	for range 4 {
		js := b.connect()
		flood.Go(func() {
			for ctx.Err() == nil {
				_, _ = js.Publish(ctx, "out.a", nil)
			}
		})
	}
	check(outbox.Publish(t.Context(), b.js, b.intent(new(outbox.Outbox), "out.a", numbered(1, 1000))))
	stop()
	flood.Wait()
	want(t, ours(b.stored("out.a")), numbered(1, 1000)...)
}

func TestAFullStreamIsAnOutageAndKeepsTheOrder(t *testing.T) {
	b := newBus(t)
	// It fills up in a window that is longer than what may be in flight.
	config := b.stream("out", api.StreamConfig{MaxMsgs: 8050, Discard: api.DiscardNew}).CachedInfo().Config
	intent := b.intent(new(outbox.Outbox), "out.a", numbered(1, 20_000))
	if err := outbox.Publish(t.Context(), b.js, intent); operator.BlockedBy(err) != "room in stream out" {
		t.Fatalf("got %v", err)
	}
	config.MaxMsgs = -1
	must(b.js.UpdateStream(t.Context(), config))
	check(outbox.Publish(t.Context(), b.js, intent))
	want(t, b.stored("out.a"), numbered(1, 20_000)...)
}

func TestASinkNoticesWhatHappensBetweenItsSteps(t *testing.T) {
	b := newBus(t)
	b.stream("out", api.StreamConfig{Duplicates: shortWindow})
	h := b.save("jetstream", "out.a", "n int", nil)
	h.Feed("select 1 as n")
	// A successor publishes the next row while this instance stands still, long enough for its id to be forgotten.
	first := must(must(b.js.Stream(t.Context(), "out")).GetMsg(t.Context(), 1))
	h.Env.Crash = func(point string) error {
		if point == "intent stored" {
			must(b.js.Publish(t.Context(), "out.a", []byte(`{"n":2}`), api.WithMsgID(strings.TrimSuffix(first.Header.Get(api.MsgIDHeader), "0")+"1")))
			b.forgetIDs("out.b")
		}
		return nil
	}
	h.Feed("select 2 as n union all select 3")
	h.Env.Crash = nil
	want(t, b.stored("out.a"), numbered(1, 3)...)

	must(b.js.UpdateStream(t.Context(), api.StreamConfig{Name: "out", Subjects: []string{"elsewhere"}}))
	must(b.js.CreateStream(t.Context(), api.StreamConfig{Name: "heir", Subjects: []string{"out.a"}}))
	h.Feed("select 4 as n")
	want(t, b.stored("out.a"), `{"n":4}`)
	check(b.js.DeleteStream(t.Context(), "heir"))
	must(b.js.CreateStream(t.Context(), api.StreamConfig{Name: "third", Subjects: []string{"out.a"}}))
	h.Feed("select 5 as n")
	want(t, b.stored("out.a"), `{"n":5}`)
}

func TestASinkSendsEachRowOnceToAStreamThatKeepsNone(t *testing.T) {
	b := newBus(t)
	b.stream("out", api.StreamConfig{Retention: api.InterestPolicy})
	heard := must(b.js.Conn().SubscribeSync("out.a"))
	h := b.save("jetstream", "out.a", "n int", nil)
	for range 3 {
		h.Feed("select range as n from range(10)")
	}
	check(b.js.Conn().Flush())
	if count, _, _ := heard.Pending(); count != 30 {
		t.Errorf("%d messages were sent", count)
	}
}

func TestTheLargestPayloadFits(t *testing.T) {
	b := newBus(t)
	for name, limit := range map[string]int32{"server": 0, "stream": 300} {
		b.stream(name, api.StreamConfig{MaxMsgSize: limit})
		row := strings.Repeat("x", must(outbox.Locate(t.Context(), b.js, name+".a", "instance")).Room)
		rows := slices.Repeat([]string{row}, 6)
		check(outbox.Publish(t.Context(), b.js, b.intent(&outbox.Outbox{Sent: 1e12}, name+".a", rows)))
		want(t, b.stored(name+".a"), rows...)
	}
}

func TestSubjectsAndSizesRejectRows(t *testing.T) {
	b := newBus(t)
	b.stream("out", api.StreamConfig{MaxMsgSize: 400})
	h := b.save("jetstream", "out.*", "s string, v string", options{"subjectCol": "S", "rowsPerMessage": "2"})
	out := h.Feed(`from (values ('out.a', '1'), ('out.a', '2'), ('out.a', '3'), ('out.b', '4'), (null, ''), ('out.a b', ''), ('out.*', ''),
		('out.a.b', ''), ('out.a', repeat('x', 300)), ('out.a', '5')) t(s, v)`)
	row := func(s, v string) string { return fmt.Sprintf(`{"s":"out.%s","v":"%s"}`, s, v) }
	want(t, b.stored("out.>"), row("a", "1")+"\n"+row("a", "2"), row("a", "3"), row("b", "4"), row("a", "5"))
	var reasons []string
	for _, reject := range out.Rejects {
		reasons = append(reasons, string(reject.Reason))
	}
	want(t, reasons, "error", "error", "error", "error", "size")
}

func TestAnOversizedRowTakesItsMarkWithIt(t *testing.T) {
	b := newBus(t)
	b.stream("out", api.StreamConfig{MaxMsgSize: 400})
	input := optest.Table("v string")
	input.Marks = "marked"
	h := must(b.plan(operator.Save, "jetstream", optest.Config{Path: "out.a", Inputs: []operator.Table{input}}))
	out := h.Step(optest.Input{Batches: []operator.Batch{{
		Rows: `select v, m::bigint as __tm_mark, m::bigint as __tm_dataset from (values ('a', 1), (repeat('x', 400), 1), ('b', 2)) t(v, m)`,
		Progress: operator.Progress{
			Datasets: []operator.Dataset{{Number: 1, Mark: 1}, {Number: 2, Mark: 2}},
			Marks:    []watermark.Mark{{Number: 1, Status: watermark.OK}, {Number: 2, Status: watermark.OK}},
		},
	}}})
	want(t, b.stored("out.a"), `{"v":"b"}`)
	if len(out.Rejects) != 1 || out.Rejects[0].Reason != operator.TooLarge || out.Marks[0].Status != watermark.Failed {
		t.Errorf("got %+v", out)
	}
}

func TestMsgpackRoundTrip(t *testing.T) {
	b := newBus(t)
	b.stream("out", api.StreamConfig{})
	const schema = "n bigint, b binary, ts timestamp, d decimal(30,2), s struct<x:array<double>>, m map<int,date>"
	b.save("jetstream", "out.a", schema, options{"valueFormat": "msgpack", "rowsPerMessage": "10"}).Feed(`select 9007199254740993 as n, 'a\xff'::blob as b,
		timestamptz '2026-01-31 08:00:00.5Z' as ts, d::decimal(30,2) as d, {x: [1, 'nan'::double, null]} as s, map{1: date '2026-01-31'} as m
		from (values ('0.1'), ('12345678901234567890.12')) t(d)`)
	var rows []map[string]any
	check(msgpack.Unmarshal([]byte(b.stored("out.a")[0]), &rows))
	want(t, []string{fmt.Sprintf("%T %T %T %T", rows[0]["b"], rows[0]["ts"], rows[0]["d"], rows[1]["d"])}, "[]uint8 time.Time float64 string")
	const row = `{"n":9007199254740993,"b":"Yf8=","ts":"2026-01-31T08:00:00.5Z","d":%s,"s":{"x":[1.0,"NaN",null]},"m":{"1":"2026-01-31"}}`
	want(t, must(once(b.load("out.a", options{"schema": schema, "valueFormat": "msgpack"}))), fmt.Sprintf(row, "0.10"), fmt.Sprintf(row, "12345678901234567890.12"))
}

func TestSubjectsThatCannotBeSavedTo(t *testing.T) {
	for path, advice := range map[string]string{"tidemark.log.x": "belong to", "$JS.API.INFO": "belong to", "out.>": "subjectCol", "a b": "space", "a..b": "empty", "a,b": "one subject"} {
		_, err := optest.Plan(t, spec(operator.Save, "jetstream"), optest.Config{Path: path, Inputs: []operator.Table{optest.Table("n int")}})
		wantError(t, err, advice)
	}
}
