package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

type binaries struct{ tidemarkPath, serverPath, benchPath string }

func build(ctx context.Context, folder, tidemark string) (b binaries, err error) {
	b = binaries{tidemarkPath: filepath.Join(folder, "tidemark"), serverPath: filepath.Join(folder, "nats-server")}
	packages := []string{"github.com/nats-io/nats-server/v2"}
	if tidemark == "" {
		packages = append(packages, "github.com/tidemark/tidemark/cmd/tidemark")
	} else if b.tidemarkPath, err = filepath.Abs(tidemark); err != nil {
		return b, err
	}
	fmt.Fprintln(os.Stderr, "building")
	if err := quietly(exec.CommandContext(ctx, "go", append([]string{"build", "-o", folder}, packages...)...)); err != nil {
		return b, err
	}
	b.benchPath, err = os.Executable()
	return b, err
}

// inRepository is the path of a folder of the clone that we run in.
func inRepository(folders ...string) (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/tidemark/tidemark").Output()
	if err != nil {
		return "", fmt.Errorf("run the benchmark in a clone: go list: %w", err)
	}
	return filepath.Join(strings.TrimSpace(string(out)), filepath.Join(folders...)), nil
}

// quietly runs a command, and shows its output only if it fails.
func quietly(command *exec.Cmd) error {
	if out, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", filepath.Base(command.Path), command.Args[1], err, out)
	}
	return nil
}

// lab is what a group works with: a folder, and a NATS server in a process of its own.
type lab struct {
	options
	binaries
	ctx    context.Context
	folder string
	url    string
	js     jetstream.JetStream
	// closers run when the group is done, last first.
	closers []func() error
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

func (l *lab) open() error {
	if err := os.Mkdir(l.folder, 0o750); err != nil {
		return err
	}
	l.closers = append(l.closers, func() error { return os.RemoveAll(l.folder) })
	server := exec.Command(l.serverPath, "--addr", "127.0.0.1", "--port", "-1", "--jetstream", "--store_dir", l.folder, "--ports_file_dir", l.folder)
	if err := server.Start(); err != nil {
		return err
	}
	l.closers = append(l.closers, func() error {
		err := server.Process.Kill()
		_ = server.Wait() // it reports the kill
		return err
	})
	var ports struct{ Nats []string }
	err := poll(l.ctx, "the NATS server to start", 30*time.Second, nil, func() bool {
		text, err := os.ReadFile(filepath.Join(l.folder, fmt.Sprintf("nats-server_%d.ports", server.Process.Pid)))
		return err == nil && json.Unmarshal(text, &ports) == nil && len(ports.Nats) > 0
	})
	if err != nil {
		return err
	}
	l.url = ports.Nats[0]
	conn, err := nats.Connect(l.url)
	if err != nil {
		return err
	}
	l.closers = append(l.closers, func() error { conn.Close(); return nil })
	l.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	return err
}

func (l *lab) close() (err error) {
	for _, closer := range slices.Backward(l.closers) {
		err = errors.Join(err, closer())
	}
	return err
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
func (l *lab) createStream(subject string) error {
	_, err := l.js.CreateStream(l.ctx, jetstream.StreamConfig{Name: subject, Subjects: []string{subject}})
	return err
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

// try runs a job once, and removes the files, streams and consumers that it made.
func (l *lab) try(j job) (sample, error) {
	before, err := l.streams(">")
	if err != nil {
		return sample{}, err
	}
	t := &trial{lab: l}
	if t.dir, err = os.MkdirTemp(l.folder, "run-"); err != nil {
		return sample{}, err
	}
	if err = j.run(t); err == nil && t.sample.wall == 0 {
		err = errors.New("the job timed no process")
	}
	after, listErr := l.streams(">")
	for _, stream := range after {
		if !slices.ContainsFunc(before, func(old *jetstream.StreamInfo) bool { return old.Config.Name == stream.Config.Name }) {
			err = errors.Join(err, l.js.DeleteStream(l.ctx, stream.Config.Name))
		} else {
			_ = l.js.DeleteConsumer(l.ctx, stream.Config.Name, durable) // only peers leave one
		}
	}
	return t.sample, errors.Join(err, listErr, os.RemoveAll(t.dir))
}
