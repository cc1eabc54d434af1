package jetstream_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	api "github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/sql/rowjson"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
)

var declared = options{"schema": "n int"}

// once runs a new instance until it has taken what is there.
func once(h *optest.Harness) (rows []string, err error) {
	h.Env.Once = true
	h.Crash()
	for {
		out, err := h.Try(optest.Input{Wait: true})
		if rows = append(rows, out.Rows...); err != nil || out.CaughtUp || out.End {
			return rows, err
		}
	}
}

func read(h *optest.Harness, count int) (rows []string) {
	for len(rows) < count {
		rows = append(rows, h.Read().Rows...)
	}
	return rows
}

func query(h *optest.Harness, t *testing.T) (rows []string, err error) {
	table, err := spec(operator.Load, h.Node.Operator).Query(t.Context(), h.Env, h.Node, nil)
	if err != nil {
		return nil, err
	}
	var row string
	err = h.Env.DB.Each(t.Context(), "select "+rowjson.Object(table.Schema, time.UTC)+" from ("+table.SQL+")", []any{&row}, func() error {
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

func TestSourceResumesWhereItsLastStepWasStored(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{})
	b.publish("in.a", numbered(1, 2)...)
	b.publish("in.other", `{"n":0}`)
	h := b.load("in.a", declared)
	want(t, must(once(h)), numbered(1, 2)...)
	b.publish("in.a", numbered(3, 4)...)

	h.Env.Once = false
	h.Crash()
	h.Read()
	h.Env.Crash = func(string) error { return errors.New("crash") }
	_, err := h.Try(optest.Input{Wait: true})
	wantError(t, err, "crash")
	h.Env.Crash = nil
	want(t, read(h, 2), numbered(3, 4)...)
	b.publish("in.a", `{"n":5}`)
	want(t, read(h, 1), `{"n":5}`)
	want(t, must(once(h)))
}

func TestSourceReadsABacklogInBoundedSteps(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{})
	for n := 1; n <= 200; n++ {
		b.publish("in.a", fmt.Sprintf(`{"n":%d%s}`, n, strings.Repeat(" ", 100_000)))
	}
	h := b.load("in.a", declared)
	if lag := h.Read().Report.Lag; lag != 200 {
		t.Errorf("the first lag is %d", lag)
	}
	var rows []string
	for len(rows) < 200 {
		out := h.Read()
		if rows = append(rows, out.Rows...); len(out.Rows) > 130 || len(out.Datasets) > 1 || int(out.Report.Lag) != 200-len(rows) {
			t.Fatalf("a step has %d rows in %d datasets, with a lag of %d after %d", len(out.Rows), len(out.Datasets), out.Report.Lag, len(rows))
		}
	}
	want(t, rows, numbered(1, 200)...)
}

func TestSourceReadsListedSubjectsOfSeveralStreams(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{})
	b.stream("more", api.StreamConfig{})
	b.publish("in.b", `{"n":1}`)
	b.publish("in.c", `{"n":0}`)
	b.publish("in.a", `{"n":2}`)
	h := b.load("in.a, in.b, more.x, more.>", declared)
	want(t, must(once(h)), numbered(1, 2)...)
	b.publish("more.x", `{"n":3}`)
	want(t, must(once(h)), `{"n":3}`)
}

func TestStartIsFixedAtTheFirstStart(t *testing.T) {
	b := newBus(t)
	stream := b.stream("in", api.StreamConfig{})
	b.publish("in.a", numbered(1, 2)...)
	second := must(stream.GetMsg(t.Context(), 2)).Time.Truncate(time.Microsecond).Format(time.RFC3339Nano)
	for start, first := range map[string]int{"all": 1, "2001-01-01": 1, second: 2, "NEW": 3, "2200-01-01 00:00": 4} {
		b.publish("in.other", `{}`)
		subject := "in.a"
		h := b.load(subject, options{"schema": "n int", "start": start})
		rows := must(once(h))
		ack := must(b.js.Publish(t.Context(), subject, []byte(`{"n":3}`)))
		want(t, append(rows, must(once(h))...), numbered(first, 3)...)
		check(stream.DeleteMsg(t.Context(), ack.Sequence))
	}
	_, err := b.plan(operator.Load, "jetstream", optest.Config{Path: "in.a", Options: options{"start": "soon"}})
	wantError(t, err, `start="soon"`, `"new"`)
}

func TestSchemaIsInferredOnceAndKept(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{})
	config := optest.Config{Path: "in.a", Options: options{"metadata": "true"}}
	_, err := b.plan(operator.Load, "jetstream", config)
	wantError(t, err, "empty", "schema=")

	must(b.js.PublishMsg(t.Context(), &nats.Msg{Subject: "in.a", Data: []byte(`{"n":1}`), Header: nats.Header{"K": {"a", "b"}}}))
	first := must(b.plan(operator.Load, "jetstream", config))
	row := must(once(first))[0]
	if !strings.HasPrefix(row, `{"n":1,"_subject":"in.a","_seq":1,"_time":"2`) || !strings.HasSuffix(row, `"_headers":{"K":"a, b"}}`) {
		t.Errorf("got %s", row)
	}
	b.publish("in.a", `{"n":0.5,"new":1}`)
	config.Prepare = func(_ *operator.Env, node *operator.Node) { node.Previous = first.Node }
	want(t, must(b.plan(operator.Load, "jetstream", config)).Node.Output.Schema.Names(), first.Node.Output.Schema.Names()...)
}

func TestBoundedHistory(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{})
	b.publish("in.a", `{"n":1}`, `[{"n":2},{"n":3}]`)
	b.publish("in.other", `x`)
	h := b.load("in.a", options{"bounded": "true"})
	want(t, must(query(h, t)), numbered(1, 3)...)

	h.Read()
	b.publish("in.a", `{"n":1.5}`)
	want(t, must(once(h)), numbered(1, 3)...)
	_, err := query(h, t)
	wantError(t, err, "in.a, message 4", "column n")
}

func TestLossIsLoud(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"in.a", "in.>"} {
		for cause, lose := range map[string]func(*bus, api.Stream){
			"trimmed":          func(b *bus, s api.Stream) { check(s.Purge(b.t.Context())) },
			"sequences 2 to 2": func(b *bus, s api.Stream) { check(s.Purge(b.t.Context(), api.WithPurgeSequence(3))) },
			"recreated": func(b *bus, _ api.Stream) {
				check(b.js.DeleteStream(b.t.Context(), "in"))
				b.stream("in", api.StreamConfig{})
				b.publish("in.a", numbered(1, 5)...)
			},
		} {
			// A server for each: one that deletes the same name twice in quick succession may keep the messages.
			t.Run(path+" "+cause, func(t *testing.T) {
				b := newBus(t)
				stream := b.stream("in", api.StreamConfig{})
				b.publish("in.a", `{"n":1}`)
				h := b.load(path, declared)
				must(once(h))
				b.publish("in.a", numbered(2, 3)...)
				lose(b, stream)
				rows, err := once(h)
				if wantError(t, err, cause, "failOnDataLoss"); !operator.IsFatal(err) || len(rows) > 0 {
					t.Errorf("%v came after %q, and fatal is %t", err, rows, operator.IsFatal(err))
				}
			})
		}
	}
}

func TestSourceSurvivesARestartOfTheServer(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{})
	b.publish("in.a", `{"n":1}`)
	h := b.load("in.a", declared)
	read(h, 1)
	b.stop()
	var err error
	for err == nil {
		_, err = h.Try(optest.Input{Wait: true})
	}
	if !errors.Is(err, operator.ErrUnreachable) {
		t.Fatalf("during the outage: %v", err)
	}
	b.start()
	b.publish("in.a", `{"n":2}`)
	want(t, read(h, 1), `{"n":2}`)
}

func TestAWorkQueueIsAcknowledgedAfterTheCommit(t *testing.T) {
	b := newBus(t)
	stream := b.stream("in", api.StreamConfig{Retention: api.WorkQueuePolicy})
	left := func() uint64 { return must(stream.Info(t.Context())).State.Msgs }
	b.publish("in.a", `{"n":1}`)
	_, err := b.plan(operator.Load, "jetstream", optest.Config{Path: "in.a", Options: declared})
	wantError(t, err, "consumer=")

	h := b.load("in.a", options{"consumer": "flow"})
	for _, point := range []string{"stepped", "committed"} {
		h.Read()
		h.Env.Crash = func(at string) error {
			if at == point {
				return errors.New("crash")
			}
			return nil
		}
		_, err = h.Try(optest.Input{Wait: true})
		wantError(t, err, "crash")
		if h.Env.Crash = nil; left() != 1 {
			t.Fatalf("the message was acknowledged before %q", point)
		}
	}
	b.publish("in.a", numbered(2, 3)...)
	want(t, must(once(h)), numbered(2, 3)...)
	await(t, func() bool { return left() == 0 })
}

func TestAMissingStream(t *testing.T) {
	b := newBus(t)
	config := optest.Config{Path: "in.a", Options: declared}
	_, err := b.plan(operator.Load, "jetstream", config)
	if wantError(t, err, `create="true"`); !errors.Is(err, operator.ErrUnreachable) {
		t.Error("a running flow would not wait for it")
	}
	b.load("asked.a", options{"schema": "n int", "create": "true"})
	b.publish("asked.a", "{}")

	b.embedded = true
	config.Prepare = func(env *operator.Env, _ *operator.Node) { env.DryRun, env.Connect = true, nil }
	must(b.plan(operator.Load, "jetstream", config))
	b.load("in.a", declared)
	b.publish("in.b", "{}")
}

func TestAnotherCluster(t *testing.T) {
	b := newBus(t)
	other := startBus(t, b.options)
	other.stream("in", api.StreamConfig{})
	other.publish("in.a", `{"n":1}`)
	want(t, must(once(b.load("in.a", options{"url": other.server.ClientURL()}))), `{"n":1}`)
}

func TestHistoryFromALaterTimeIsEmptyAndHasColumns(t *testing.T) {
	b := newBus(t)
	b.stream("in", api.StreamConfig{})
	b.publish("in.a", `{"n":1}`)
	h := b.load("in.a", options{"bounded": "true", "start": "2999-01-01"})
	h.Node.Output.Schema = nil // as in a query, which is not planned first
	want(t, must(query(h, t)))
}
