package jetstream_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	api "github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/pkg/operator/optest"
)

// Now and then a step asks for the stream's settings, so the cheapest of several counts.
func TestWhatASteadyStepSendsAndReceives(t *testing.T) {
	b := newBus(t)
	b.stream("out", api.StreamConfig{})
	b.stream("jobs", api.StreamConfig{Retention: api.WorkQueuePolicy})
	for name, c := range map[string]struct {
		h    *optest.Harness
		want string
	}{
		"a stream":     {b.save("jetstream", "out.a", "n int", nil), "3 sent, 1 received"},
		"a work queue": {b.save("jetstream", "jobs.a", "n int", nil), "4 sent, 4 received"},
		"a bucket":     {b.save("kv", "latest", "n int", options{"keyCol": "n", "create": "true"}), "4 sent, 4 received"},
	} {
		var sent, received uint64 = math.MaxUint64, math.MaxUint64
		for range 8 {
			before := b.js.Conn().Stats()
			c.h.Feed("select range::int as n from range(3)")
			after := b.js.Conn().Stats()
			sent, received = min(sent, after.OutMsgs-before.OutMsgs), min(received, after.InMsgs-before.InMsgs)
		}
		if got := fmt.Sprintf("%d sent, %d received", sent, received); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

// The sink has just published rows 1 and 2 when the stream changes, and then may crash at a point of its next step.
func TestASinkIsExactWhenItsStreamChangesUnderIt(t *testing.T) {
	b := newBus(t)
	recreate := func(name string) {
		check(b.js.DeleteStream(t.Context(), name))
		b.stream(name, api.StreamConfig{Duplicates: shortWindow})
	}
	move := func(name string) {
		must(b.js.UpdateStream(t.Context(), api.StreamConfig{Name: name, Subjects: []string{"was." + name}}))
		must(b.js.CreateStream(t.Context(), api.StreamConfig{Name: name + "-heir", Subjects: []string{name + ".>"}, Duplicates: shortWindow}))
	}
	// With two messages the subject ends at the sequence that the guard expects.
	strangers := func(name string) { b.publish(name+".a", "stranger", "stranger") }
	for change, c := range map[string]struct {
		make  func(name string)
		first int
	}{
		"strangers":       {strangers, 1},
		"purged":          {func(name string) { check(must(b.js.Stream(t.Context(), name)).Purge(t.Context())) }, 3},
		"recreated":       {recreate, 3},
		"recreated-alike": {func(name string) { recreate(name); strangers(name) }, 3},
		"moved":           {move, 3},
		"moved-alike":     {func(name string) { move(name); strangers(name) }, 3},
	} {
		for i, point := range []string{"", "published"} {
			name := fmt.Sprint(change, i)
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				b := *b
				b.t = t
				b.stream(name, api.StreamConfig{Duplicates: shortWindow})
				h := b.save("jetstream", name+".a", "n int", nil)
				h.Feed("select 1 as n union all select 2")
				c.make(name)
				h.Env.Crash = func(at string) error {
					if at == point {
						return fmt.Errorf("crash at %s", at)
					}
					return nil
				}
				_, err := h.Try(rowsOf("select range::int as n from range(3, 6)"))
				if h.Env.Crash = nil; point == "" {
					check(err)
				} else {
					wantError(t, err, "crash")
					b.forgetIDs(name + ".b")
				}
				h.Feed("select 6 as n")
				want(t, ours(b.stored(name+".a")), numbered(c.first, 6)...)
			})
		}
	}
}

func TestARowIsNotRejectedByALimitThatHasBeenRaised(t *testing.T) {
	b := newBus(t)
	config := b.stream("out", api.StreamConfig{MaxMsgSize: 400}).CachedInfo().Config
	h := b.save("jetstream", "out.a", "v string", nil)
	h.Feed("select 'small' as v")
	config.MaxMsgSize = -1
	must(b.js.UpdateStream(t.Context(), config))
	if out := h.Feed("select repeat('x', 500) as v"); len(out.Rejects) > 0 || len(b.stored("out.a")) != 2 {
		t.Errorf("rejected %v", out.Rejects)
	}
}

func TestASinkThatSharesItsSubjectIsRefusedOnlyOnce(t *testing.T) {
	b := newBus(t)
	b.stream("out", api.StreamConfig{})
	heard := must(b.js.Conn().SubscribeSync("out.a"))
	h := b.save("jetstream", "out.a", "n int", nil)
	const steps = 6
	for n := range steps {
		h.Feed(fmt.Sprintf("select %d as n", n+1))
		b.publish("out.a", slices.Repeat([]string{"stranger"}, n%2)...)
	}
	want(t, ours(b.stored("out.a")), numbered(1, steps)...)
	if count, _, _ := heard.Pending(); count > steps+steps/2+1 {
		t.Errorf("a core subscriber got %d messages", count)
	}
}
