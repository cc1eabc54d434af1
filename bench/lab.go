package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
	"github.com/tidemark/tidemark/internal/testkit/pgtest"
)

// build makes the NATS server, and tidemark unless one was given.
func (o *options) build(ctx context.Context, folder string) {
	packages := []string{"github.com/nats-io/nats-server/v2"}
	if o.tidemarkPath == "" {
		packages, o.tidemarkPath = append(packages, "github.com/tidemark/tidemark/cmd/tidemark"), filepath.Join(folder, "tidemark")
	}
	o.tidemarkPath, o.serverPath, o.benchPath = must(filepath.Abs(o.tidemarkPath)), filepath.Join(folder, "nats-server"), must(os.Executable())
	if o.baselinePath != "" {
		o.baselinePath = must(filepath.Abs(o.baselinePath))
	}
	fmt.Fprintln(os.Stderr, "building")
	quietly(exec.CommandContext(ctx, "go", append([]string{"build", "-o", folder}, packages...)...))
}

// inRepository is the path of a folder of the clone that we were built in.
func inRepository(folder string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", folder)
}

// quietly runs a command, and shows its output only if it fails.
func quietly(command *exec.Cmd) {
	if out, err := command.CombinedOutput(); err != nil {
		check(fmt.Errorf("%s %s: %w\n%s", filepath.Base(command.Path), command.Args[1], err, out))
	}
}

// lab is what a group works with: a folder, and a NATS server in a process of its own.
type lab struct {
	options
	ctx    context.Context
	folder string
	url    string
	js     jetstream.JetStream
	// postgres is there once a job has needed it.
	postgres *pgtest.Server
	cleanups
}

// cleanups undo what a group or a trial has set up, last first.
type cleanups []func()

func (c *cleanups) atEnd(undo func()) { *c = append(*c, undo) }

func (c *cleanups) close() {
	for _, undo := range slices.Backward(*c) {
		undo()
	}
}

// background starts a process that is not timed, and is killed at the end if it is still there.
func (c *cleanups) background(command *exec.Cmd) {
	check(command.Start())
	c.atEnd(func() { _, _ = command.Process.Kill(), command.Wait() })
}

// size picks the full figure, or that of -short.
func (l *lab) size(full, short int) int {
	if l.short {
		return short
	}
	return full
}

// events is how many a stream job takes, with -short and -scale.
func (l *lab) events(full int) int { return max(1, int(float64(l.size(full, shortEvents))*l.scale)) }

// server is a NATS server with JetStream, and its URL.
func (l *lab) server(store string) (*exec.Cmd, string) {
	port := fmt.Sprint(freeport.Port())
	return exec.Command(l.serverPath, "--addr", "127.0.0.1", "--port", port, "--jetstream", "--store_dir", store), "nats://127.0.0.1:" + port
}

func (l *lab) open() {
	l.atEnd(func() { _ = os.RemoveAll(l.folder) }) // to make room; run reports what cannot be removed
	check(os.Mkdir(l.folder, 0o750))
	server, url := l.server(l.folder)
	l.background(server)
	conn := must(nats.Connect(url, nats.RetryOnFailedConnect(true), nats.ReconnectWait(100*time.Millisecond), nats.MaxReconnects(-1)))
	l.atEnd(conn.Close)
	l.url, l.js = url, must(jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute)))
	check(poll(l.ctx, "the NATS server to start", 30*time.Second, nil, conn.IsConnected))
}

// untimed runs a script that makes input for the jobs.
func (l *lab) untimed(script string) {
	quietly((&trial{lab: l, dir: l.folder}).tidemark("run", script))
}

func poll(ctx context.Context, what string, limit time.Duration, exited <-chan struct{}, done func() bool) error {
	deadline := time.After(limit)
	for !done() {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-deadline:
			return fmt.Errorf("waited %s for %s", limit, what)
		case <-exited:
			return fmt.Errorf("the process ended while we waited for %s", what)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// createStream makes a stream that holds the subject of the same name.
func (l *lab) createStream(subject string) {
	must(l.js.CreateStream(l.ctx, jetstream.StreamConfig{Name: subject, Subjects: []string{subject}}))
}

// streams describes the streams that hold a subject, which may have wildcards.
func (l *lab) streams(subject string) ([]*jetstream.StreamInfo, error) {
	var found []*jetstream.StreamInfo
	list := l.js.ListStreams(l.ctx, jetstream.WithStreamListSubject(subject))
	for info := range list.Info() {
		found = append(found, info)
	}
	return found, list.Err()
}

// try runs a job once, with an empty output stream, and removes the files, streams and consumers that it made.
func (l *lab) try(j job) sample {
	before := must(l.streams(">"))
	t := &trial{lab: l, dir: must(os.MkdirTemp(l.folder, "run-"))}
	err := catch(func() {
		l.createStream(output)
		j.run(t)
	})
	if err == nil && t.sample.wall == 0 {
		err = errors.New("the job timed no process")
	}
	t.close()
	after, listErr := l.streams(">")
	for _, stream := range after {
		if !slices.ContainsFunc(before, func(old *jetstream.StreamInfo) bool { return old.Config.Name == stream.Config.Name }) {
			err = errors.Join(err, l.js.DeleteStream(l.ctx, stream.Config.Name))
		} else {
			_ = l.js.DeleteConsumer(l.ctx, stream.Config.Name, durable) // only peers leave one
		}
	}
	check(err, listErr, os.RemoveAll(t.dir))
	return t.sample
}
