package docker

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

var (
	faultCount = flag.Int("faults", faultsInRound*roundsInCycle, "the least number of faults that the chaos test causes")
	seed       = flag.Uint64("seed", 1, "the seed of their order and their victims")
)

// chaos is a flow under load, in the containers that tidemark deploy describes. They are a pool, as a rescale changes
// the services. Those of a lost worker go to the others, so a paused one wakes to find a rival.
type chaos struct {
	*project
	js     jetstream.JetStream
	dice   *rand.Rand
	script string
	edition
	workers, servers []string
	ids              map[string]string
	// leader is the server that led stream when the round began.
	leader, stream string
	// copied has the streams that have been seen on all the servers.
	copied map[string]bool
	// sent counts the events that JetStream has acknowledged.
	sent atomic.Int64
}

func TestChaos(t *testing.T) {
	t.Parallel()
	needImages(t)
	c := newChaos(t)
	stopLoad := c.startLoad()
	c.awaitProgress()
	began, rounds := time.Now(), (*faultCount+faultsInRound-1)/faultsInRound
	for i, r := range schedule(c.dice, rounds) {
		start := time.Now()
		what := c.play(r)
		t.Logf("round %d: %s (%.1f s)", i+1, what, time.Since(start).Seconds())
	}
	c.awaitVersion() // the rounds may have ended during a rebuild
	c.awaitProgress()
	stopLoad()
	events := c.finish()
	c.audit(events)
	t.Logf("seed %d: %d faults in %.0f s; %d rows and %d receipts, through %d versions of the script",
		*seed, rounds*faultsInRound, time.Since(began).Seconds(), events, events/eventsPerWindow, c.version)
}

func newChaos(t *testing.T) *chaos {
	folder := t.TempDir()
	check(t, os.Chmod(folder, 0o755))
	file := filepath.Join(folder, "compose.yml")
	c := &chaos{
		dice: rand.New(rand.NewPCG(*seed, 0)), script: filepath.Join(folder, "chaos.byzer"),
		servers: []string{"nats-1", "nats-2", "nats-3"}, ids: map[string]string{}, copied: map[string]bool{},
		project: newProject(t, "chaos", file), edition: edition{parallelism: 1, factor: 1},
	}
	c.writeScript()
	printed := docker(t, "run", "--rm", "--pull=never", "--network=none", "--volume", folder+":/data:ro", image("tidemark"),
		"deploy", "compose", "chaos.byzer", "--nodes=3", "--workers=4")
	check(t, os.WriteFile(file, []byte(printed), 0o644))
	c.up(c.servers...)

	c.js = c.connect("NATS_PORT_1", "NATS_PORT_2", "NATS_PORT_3")
	for name, subject := range map[string]string{"events": "events", "out": "out.*"} {
		// With a short memory for ids, the server hides none of the sinks' repeats that come after an outage.
		config := jetstream.StreamConfig{Name: name, Subjects: []string{subject}, Replicas: 3}
		if name == "out" {
			config.Duplicates, config.AllowAtomicPublish = time.Second, true
		}
		eventually(t, "the stream "+name, func(ctx context.Context) error {
			_, err := c.js.CreateStream(ctx, config)
			return err
		})
	}
	c.up()
	c.exited("submit")

	listed := docker(t, "ps", "--all", "--filter", "label=com.docker.compose.project="+c.name,
		"--format", `{{.Label "com.docker.compose.service"}} {{.Label "com.docker.compose.container-number"}} {{.ID}}`)
	for line := range strings.Lines(listed) {
		fields := strings.Fields(line)
		name := fields[0]
		if name == "workers" {
			name = "worker-" + fields[1]
			c.workers = append(c.workers, name)
		}
		c.ids[name] = fields[2]
	}
	slices.Sort(c.workers)
	return c
}

// startLoad publishes about 1,000 events a second, through any outage. Stopping it completes the last window.
func (c *chaos) startLoad() (stop func()) {
	const eventsPerMessage = 20
	var stopping atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for tick := time.Tick(20 * time.Millisecond); c.t.Context().Err() == nil; <-tick {
			first := int(c.sent.Load())
			if stopping.Load() && first%eventsPerWindow == 0 {
				return
			}
			ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
			if c.publish(ctx, first, eventsPerMessage, 0) == nil {
				c.sent.Add(eventsPerMessage)
			}
			cancel()
		}
	}()
	return func() {
		stopping.Store(true)
		eventually(c.t, "the load to end", func(ctx context.Context) error {
			select {
			case <-done:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	}
}

func (c *chaos) publish(ctx context.Context, first, count int, ahead time.Duration) error {
	var lines []byte
	for n := first; n < first+count; n++ {
		lines = fmt.Appendf(lines, "{\"n\":%d,\"shop\":%d,\"ts\":%q}\n", n, n%shops, timeOf(n).Add(ahead).Format(time.RFC3339Nano))
	}
	_, err := c.js.Publish(ctx, "events", lines, jetstream.WithMsgID(fmt.Sprint(first)))
	return err
}

// awaitProgress returns once events that are not yet sent have passed through every service.
func (c *chaos) awaitProgress() {
	c.t.Helper()
	c.awaitWindow(int(c.sent.Load())/eventsPerWindow + 1)
}

func (c *chaos) awaitWindow(window int) {
	c.t.Helper()
	for _, subject := range []string{"out.receipts", "out.sums"} {
		eventually(c.t, fmt.Sprint("window ", window, " on ", subject), func(ctx context.Context) error {
			last, err := c.last(ctx, subject)
			return errors.Join(err, expect(min(last.window(), window), window))
		})
	}
}

func (c *chaos) last(ctx context.Context, subject string) (last output, err error) {
	stream, err := c.js.Stream(ctx, "out")
	if err != nil {
		return last, err
	}
	message, err := stream.GetLastMsgForSubject(ctx, subject)
	if err == nil {
		err = json.Unmarshal(message.Data, &last)
	}
	return last, err
}

// finish closes every window with an event far ahead, and drains the flow. It returns the number of events before that one.
func (c *chaos) finish() int {
	events := int(c.sent.Load())
	eventually(c.t, "the last event", func(ctx context.Context) error { return c.publish(ctx, events, 1, 10*time.Second) })
	c.awaitWindow(events/eventsPerWindow - 1)
	docker(c.t, "exec", c.ids[c.workers[0]], "/tidemark", "stop", "chaos")
	return events
}
