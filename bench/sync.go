package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
)

func init() {
	register(group{name: "sync", about: "the embedded server, with --fsync always beside interval", prepare: func(l *lab) (jobs []job) {
		in := allEvents(l.events(200_000), 1)
		few := allEvents(max(1, in.count/20), 1)
		for _, kind := range []struct {
			name string
			in   input
			run  func(embedded, input)
		}{
			{"publish", in, embedded.timePublish},
			{"producer", few, embedded.timeProducer},
			{"filter", in, func(e embedded, in input) { e.timeFlow(in, onePercent) }},
			{"pass-through", in, func(e embedded, in input) { e.timeFlow(in, passThrough) }},
		} {
			baseline, needs := "", []need{payloads(kind.in)}
			for _, fsync := range []string{"interval", "always"} {
				jobs = append(jobs, job{name: kind.name + "/" + fsync, baseline: baseline, count: kind.in.count, unit: "events", needs: needs, run: func(t *trial) {
					kind.run(embedded{t, fsync, freeport.Address()}, kind.in)
				}})
				baseline = kind.name + "/" + fsync
			}
		}
		return jobs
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
func (e embedded) serving(use func(*trial)) {
	probes := freeport.Address()
	server := e.tidemark("worker", "--http", probes)
	check(server.Start())
	err := catch(func() {
		// The timed process may have ended, which must not end this wait.
		(&trial{lab: e.lab}).awaitReady(probes)
		connected(e.listen, func(js jetstream.JetStream) { use(&trial{lab: &lab{ctx: e.ctx, js: js}}) })
	})
	check(err, server.Process.Signal(syscall.SIGTERM), server.Wait())
}

func (e embedded) timePublish(in input) {
	e.serving(func(server *trial) {
		e.time(e.tidemark("publish", output, payloads(in).path(e.lab)))
		check(server.checkStored(output, in.count))
	})
}

func (e embedded) timeProducer(in input) {
	e.serving(func(server *trial) {
		server.createStream(output)
		e.time(e.program("producer", e.listen, payloads(in).path(e.lab)))
		check(server.checkStored(output, in.count))
	})
}

// timeFlow times a run, and the server in it.
func (e embedded) timeFlow(in input, f filter) {
	flow := f.flow(in)
	e.write("job.byzer", flow.script)
	e.serving(func(*trial) { quietly(e.tidemark("publish", in.subject(), payloads(in).path(e.lab))) })
	e.time(e.tidemark("run", "job.byzer", "--once"))
	e.serving(func(server *trial) { check(flow.check(server)) })
}

// produce takes a file. It is a client that sends each line as a message of its own, without waiting in between.
func produce(ctx context.Context, js jetstream.JetStream, arguments []string) {
	for line := range bytes.Lines(must(os.ReadFile(arguments[0]))) {
		must(js.PublishAsync(output, line, jetstream.WithStallWait(time.Minute)))
	}
	select {
	case <-js.PublishAsyncComplete():
	case <-ctx.Done():
		check(ctx.Err())
	}
}
