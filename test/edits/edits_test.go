// Package edits_test changes, rebuilds and mends flows that have a past, and compares what they have sent with what a flow sends that never changed.
package edits_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/running/flowstore"
	"github.com/tidemark/tidemark/internal/testkit/flowtest"
)

var (
	script  = flowtest.Script
	rebuild = flowtest.Rebuild(flowstore.RebuildOptions{})
)

type world struct {
	*flowtest.World
	t    *testing.T
	dice *rand.Rand
	sent int
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	return &world{World: flowtest.New(t), t: t, dice: rand.New(rand.NewPCG(1, 2))}
}

// load reads what feed publishes.
var load = script(`load jetstream.'in' where schema="id int, k string, n int, ts timestamp" and epochUnit="s" and eventTime="ts" and delay="3 seconds" as t;`)

// feed publishes events a second apart, a little out of order. Their keys come in both cases.
func (w *world) feed(count int) {
	lines := make([]string, count)
	for i := range lines {
		w.sent++
		lines[i] = fmt.Sprintf(`{"id":%d,"k":"%c","n":%d,"ts":%d}`, w.sent, "abcdeABC"[w.dice.IntN(8)], 1+w.dice.IntN(9), 100+w.sent-w.dice.IntN(3))
	}
	w.Publish("in", lines...)
}

// fresh runs a script as a flow of its own, whose subjects and buckets have "fresh" for "out".
func (w *world) fresh(text string) {
	w.t.Helper()
	w.Once(`set flowName = "fresh";` + strings.ReplaceAll(text, "`out", "`fresh"))
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }

// wantAsFresh compares what a way of reading finds under a name that has "out" in it, and under the fresh flow's.
func (w *world) wantAsFresh(read func(string) []string, name string) {
	w.t.Helper()
	want := sorted(read(strings.Replace(name, "out", "fresh", 1)))
	if len(want) == 0 {
		w.t.Fatalf("a fresh flow sends nothing to %s", name)
	}
	if got := sorted(read(name)); !slices.Equal(got, want) {
		w.t.Fatalf("%s: %s", name, flowtest.Difference(got, want))
	}
}

// bucket is each key with its value.
func (w *world) bucket(name string) (entries []string) {
	w.t.Helper()
	ctx := w.t.Context()
	bucket, err := w.Conn.JetStream().KeyValue(ctx, name)
	w.Check(err)
	watcher, err := bucket.WatchAll(ctx)
	w.Check(err)
	defer func() { _ = watcher.Stop() }()
	for entry := range watcher.Updates() {
		if entry == nil {
			break
		} else if len(entry.Value()) > 0 {
			entries = append(entries, entry.Key()+" "+string(entry.Value()))
		}
	}
	return sorted(entries)
}

// table is what the changes on a subject add up to. A delete of a row that is not there fails the test.
func (w *world) table(subject string) (rows []string) {
	w.t.Helper()
	for _, line := range w.Read(subject) {
		op, fields, _ := strings.Cut(line, ",")
		if op != `{"_op":"delete"` {
			rows = append(rows, "{"+fields)
		} else if i := slices.Index(rows, "{"+fields); i >= 0 {
			rows = slices.Delete(rows, i, i+1)
		} else {
			w.t.Fatalf("%s deletes a row that it lacks: %s", subject, line)
		}
	}
	return sorted(rows)
}

// latest keeps the last of a subject's rows that have the same first field.
func (w *world) latest(subject string) []string {
	latest := map[string]string{}
	for _, row := range w.Read(subject) {
		key, _, _ := strings.Cut(row, ",")
		latest[key] = row
	}
	return slices.Sorted(maps.Values(latest))
}

// rejects has the table and the reason of each.
func (w *world) rejects() (all []string) {
	for _, line := range w.Rejects() {
		var reject struct{ Table, Reason string }
		w.Check(json.Unmarshal([]byte(line), &reject))
		all = append(all, reject.Table+" "+reject.Reason)
	}
	return all
}

// wantOnlyTheFlowsLogs fails if an edit or a rebuild has left any behind.
func (w *world) wantOnlyTheFlowsLogs() {
	w.t.Helper()
	logs, err := w.Conn.ServiceLogs(w.t.Context(), "flow")
	if w.Check(err); len(logs) != len(w.Status().Services) {
		w.t.Fatalf("%d logs for %d services", len(logs), len(w.Status().Services))
	}
}
