// Package sources_test runs whole flows over streams of several kinds, and on the oldest server.
package sources_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

func script(text string) string { return strings.ReplaceAll(text, "'", "`") }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func create(w *flowtest.World, config jetstream.StreamConfig) {
	must(w.Conn.JetStream().CreateStream(context.Background(), config))
}

// events has one for each second, padded so that a backlog takes several steps.
func events(from, to, padding int) (lines []string) {
	for second := from; second < to; second++ {
		lines = append(lines, fmt.Sprintf(`{"ts":%q%s}`, time.Unix(int64(second), 0).UTC().Format(time.RFC3339), strings.Repeat(" ", padding)))
	}
	return lines
}

func counts(windows, each int) (rows []string) {
	for range windows {
		rows = append(rows, fmt.Sprintf(`{"n":%d}`, each))
	}
	return rows
}

var perMinute = script(`load jetstream.'in.>' where schema="ts timestamp" and eventTime="ts" as t;
	select count(*) as n from t group by window(ts, "1 minute") as minutes;
	save append minutes as jetstream.'out';`)

func createRegions(w *flowtest.World, regions ...string) {
	create(w, jetstream.StreamConfig{Name: "out", Subjects: []string{"out"}})
	for _, region := range regions {
		create(w, jetstream.StreamConfig{Name: region, Subjects: []string{"in." + region}})
	}
}

func windowsOverTwoBacklogs(w *flowtest.World) {
	createRegions(w, "eu", "us", "silent")
	w.Publish("in.eu", events(0, 601, 0)...)
	w.Publish("in.us", events(0, 601, 30_000)...)
	w.Once(perMinute)
	w.Want(w.Rejects(), nil)
	w.Want(w.Read("out"), counts(10, 120))
}

func TestNoStreamsBacklogIsLateForAnothers(t *testing.T) {
	t.Parallel()
	windowsOverTwoBacklogs(flowtest.New(t))
}

func TestEachStreamHasItsEventTimeAfterASelectAndInAnotherService(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	createRegions(w, "eu", "us", "silent")
	w.Publish("in.eu", events(0, 601, 0)...)
	w.Publish("in.us", events(0, 601, 30_000)...)
	run := w.Start(script(`load jetstream.'in.>' where schema="ts timestamp" as raw;
		save append raw as jetstream.'copy';
		select ts + interval 1 hour as shifted from raw as t;
		register WaterMarkInPlace.'t' as _ where eventTimeCol="shifted" and delayThreshold="0 seconds";
		select count(*) as n from t group by window(shifted, "1 minute") as minutes;
		save append minutes as jetstream.'out';`))
	w.Want(w.Await("out", 10), counts(10, 120))
	run.Stop()
}

func TestAStreamWithNothingUnreadHoldsNoWindowOpen(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	createRegions(w, "eu", "us")
	w.Publish("in.us", events(0, 1, 0)...)
	run := w.Start(perMinute).Ready()
	for minute := range 3 {
		w.Publish("in.eu", events(60*minute+1, 60*minute+61, 0)...)
		w.Want(w.Await("out", minute+1), counts(minute+1, 60))
	}
	w.Publish("in.us", events(1, 2, 0)...)
	if late := w.Await("tidemark.rejected.flow", 1); !strings.Contains(late[0], `"late"`) {
		t.Errorf("a row for a window that has gone out: %s", late)
	}
	run.Stop()
}

func TestAFlowThatHasStoppedAtALossGoesOnAsItsErrorAdvises(t *testing.T) {
	t.Parallel()
	w := flowtest.New(t)
	create(w, jetstream.StreamConfig{Name: "in", Subjects: []string{"in"}, MaxMsgsPerSubject: 2})
	flow := script(`load jetstream.'in' where schema="n bigint" as t; save append t as jetstream.'out';`)
	w.Publish("in", flowtest.Numbered(0, 0)...)
	w.Once(flow)
	w.Publish("in", flowtest.Numbered(1, 10)...)
	_, err := w.Try(flow)
	w.WantError(err, `failOnDataLoss="false"`)
	w.Once(strings.Replace(flow, " as t;", ` and failOnDataLoss="false" as t;`, 1))
	w.Want(w.Read("out"), append(flowtest.Numbered(0, 0), flowtest.Numbered(9, 10)...))
	if !strings.Contains(w.Log(), `"lost":8`) {
		t.Errorf("the log does not count them:\n%s", w.Log())
	}
}
