package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

func init() {
	register(group{name: "sync", about: "the embedded server, with --fsync always beside interval", prepare: func(l *lab) (jobs []job, _ error) {
		in := allEvents(l.events(200_000), 1)
		few := allEvents(max(1, in.count/20), 1)
		for _, kind := range []struct {
			name string
			in   input
			run  func(embedded, input) error
		}{
			{"publish", in, embedded.timePublish},
			{"producer", few, embedded.timeProducer},
			{"filter", in, func(e embedded, in input) error { return e.timeFlow(in, onePercent) }},
			{"pass-through", in, func(e embedded, in input) error { return e.timeFlow(in, passThrough) }},
		} {
			baseline, needs := "", []need{payloads(kind.in)}
			for _, fsync := range []string{"interval", "always"} {
				jobs = append(jobs, job{name: kind.name + "/" + fsync, baseline: baseline, count: kind.in.count, unit: "events", needs: needs, run: func(t *trial) error {
					return kind.run(embedded{t, fsync, freeport.Address()}, kind.in)
				}})
				baseline = kind.name + "/" + fsync
			}
		}
		return jobs, nil
	}})
	programs["producer"] = client(produce)
}

// embedded is a trial on a server that tidemark embeds, which stores in the trial's folder.
type embedded struct {
	*trial
	fsync, listen string
}

func (e embedded) tidemark(arguments ...string) *exec.Cmd {
	return e.command(e.tidemarkPath, append(arguments, "--nats=", "--listen", e.listen, "--fsync", e.fsync, "--log-level", "warn")...)
}

// serving runs the server, untimed, for the length of a call that gets a trial on it.
func (e embedded) serving(use func(*trial) error) error {
	probes := freeport.Address()
	server := e.tidemark("worker", "--http", probes)
	if err := server.Start(); err != nil {
		return err
	}
	// The timed process may have ended, which must not end this wait.
	err := (&trial{lab: e.lab}).awaitReady(probes)
	if err == nil {
		err = connected(e.listen, func(js jetstream.JetStream) error { return use(&trial{lab: &lab{ctx: e.ctx, js: js}}) })
	}
	return errors.Join(err, server.Process.Signal(syscall.SIGTERM), server.Wait())
}

func (e embedded) timePublish(in input) error {
	return e.serving(func(server *trial) error {
		_, err := e.time(e.tidemark("publish", output, payloads(in).path(e.lab)))
		return cmp.Or(err, server.checkStored(output, in.count))
	})
}

func (e embedded) timeProducer(in input) error {
	return e.serving(func(server *trial) error {
		if err := server.createStream(output); err != nil {
			return err
		}
		_, err := e.time(e.program("producer", e.listen, payloads(in).path(e.lab)))
		return cmp.Or(err, server.checkStored(output, in.count))
	})
}

// timeFlow times a run, and the server in it.
func (e embedded) timeFlow(in input, f filter) error {
	flow := f.flow(in)
	if err := os.WriteFile(filepath.Join(e.dir, "job.byzer"), []byte(flow.script), 0o600); err != nil {
		return err
	}
	if err := e.serving(func(*trial) error { return quietly(e.tidemark("publish", in.subject(), payloads(in).path(e.lab))) }); err != nil {
		return err
	}
	if _, err := e.time(e.tidemark("run", "job.byzer", "--once")); err != nil {
		return err
	}
	return e.serving(flow.check)
}

// produce takes a file. It is a client that sends each line as a message of its own, without waiting in between.
func produce(ctx context.Context, js jetstream.JetStream, arguments []string) error {
	lines, err := os.ReadFile(arguments[0])
	if err != nil {
		return err
	}
	for line := range bytes.Lines(lines) {
		if _, err := js.PublishAsync(output, line, jetstream.WithStallWait(time.Minute)); err != nil {
			return fmt.Errorf("publishing: %w", err)
		}
	}
	select {
	case <-js.PublishAsyncComplete():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
