// Package flowtest runs the text of a script in a test, on a real NATS server and a real DuckDB.
//
//	w := flowtest.New(t)
//	w.Publish("in", flowtest.Numbered(1, 100)...)
//	w.Once("load jetstream.`in` as t; save append t as jetstream.`out`;", flowtest.CrashAtRandom(seed, 0.1, 20))
//	w.Want(w.Read("out"), flowtest.Numbered(1, 100))
//
// Nothing is shared between worlds, so tests may be parallel. A script is called flow.byzer, and
// finds a folder of its own in ${dir}. A failed test shows what the runs logged.
package flowtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/nats/jsapi"
	"github.com/tidemark/tidemark/internal/running/bus"
	"github.com/tidemark/tidemark/internal/sql/duck"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/services"
)

// Patience is how long anything is waited for before the test fails.
const Patience = 90 * time.Second

// World is a server and a folder, which outlast the runs of scripts.
type World struct {
	Conn *bus.Conn
	Dir  string
	// Registry has the built-in operators. A test may add its own.
	Registry operator.Registry

	t   testing.TB
	log buffer
	db  *duck.Database
}

// New starts an embedded server on a free port of the loopback interface.
func New(t testing.TB) *World {
	t.Helper()
	conn, err := bus.Embed(t.Context(), bus.ServerOptions{Listen: "127.0.0.1:0", Data: t.TempDir(), Log: zerolog.Nop()})
	if err != nil {
		t.Fatal(err)
	}
	return On(t, conn)
}

// On makes a world of a connection to the test's own server, and closes it when the test ends.
func On(t testing.TB, conn *bus.Conn) *World {
	w := &World{Conn: conn, Dir: t.TempDir(), Registry: services.All(), t: t}
	t.Cleanup(func() {
		if w.db != nil {
			w.Check(w.db.Close())
		}
		w.Check(conn.Close())
		if log := w.Log(); t.Failed() && log != "" {
			t.Log("the log ends:\n" + log[max(len(log)-6000, 0):])
		}
	})
	return w
}

// Check fails the test on an error.
func (w *World) Check(err error) {
	if w.t.Helper(); err != nil {
		w.t.Fatal(err)
	}
}

// Log is all that the world's runs have logged.
func (w *World) Log() string { return w.log.String() }

// Publish stores a message for each line, in a stream that is made if there is none.
func (w *World) Publish(subject string, lines ...string) {
	w.t.Helper()
	js := w.Conn.JetStream()
	w.Check(jsapi.EnsureStream(w.t.Context(), w.Conn, subject, true))
	for window := range slices.Chunk(lines, 1000) {
		var acks []jetstream.PubAckFuture
		for _, line := range window {
			ack, err := js.PublishAsync(subject, []byte(line))
			w.Check(err)
			acks = append(acks, ack)
		}
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				w.Check(err)
			}
		}
	}
}

// Read is the messages that are stored on a subject now.
func (w *World) Read(subject string) []string { w.t.Helper(); return w.Await(subject, 0) }

// Await waits until a subject has at least count messages, and returns all that it has.
func (w *World) Await(subject string, count int) (lines []string) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), Patience)
	defer cancel()
	js, stream := w.Conn.JetStream(), ""
	w.Eventually("a stream for "+subject, func() bool {
		stream, _ = js.StreamNameBySubject(ctx, subject)
		return stream != "" || count == 0
	})
	if stream == "" {
		return nil
	}
	consumer, err := js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{FilterSubject: subject, AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true})
	w.Check(err)
	defer func() { _ = js.DeleteConsumer(ctx, stream, consumer.CachedInfo().Name) }()
	// A cluster may drop a request that comes before word of the new consumer. Silence makes the client ask again.
	// If the server was only slow, both requests are then answered: Consume has room for that, and Messages has not.
	messages := make(chan string)
	consuming, err := consumer.Consume(func(message jetstream.Msg) {
		select {
		case messages <- string(message.Data()):
		case <-ctx.Done():
		}
	}, jetstream.PullHeartbeat(500*time.Millisecond))
	w.Check(err)
	defer consuming.Stop()
	for wanted := max(count, int(consumer.CachedInfo().NumPending)); len(lines) < wanted; {
		select {
		case line := <-messages:
			lines = append(lines, line)
		case <-ctx.Done():
			w.t.Fatalf("%s has %d of %d messages: %v", subject, len(lines), wanted, ctx.Err())
		}
	}
	return lines
}

// Rejects is what the flow called flow has rejected.
func (w *World) Rejects() []string { w.t.Helper(); return w.Read("tidemark.rejected.flow") }

// Write makes a file under Dir, whole or not at all.
func (w *World) Write(path, content string) {
	w.t.Helper()
	path = filepath.Join(w.Dir, path)
	w.Check(os.MkdirAll(filepath.Dir(path), 0o750))
	w.Check(os.WriteFile(path+".tmp", []byte(content), 0o600))
	w.Check(os.Rename(path+".tmp", path))
}

// Query runs DuckDB's own SQL, in which ${dir} is Dir, and returns each row as JSON.
func (w *World) Query(query string) (rows []string) {
	w.t.Helper()
	if w.db == nil {
		var err error
		w.db, err = duck.Open(duck.Config{})
		w.Check(err)
	}
	var row string
	query = "select to_json(t)::varchar from (" + strings.ReplaceAll(query, "${dir}", w.Dir) + ") t"
	w.Check(w.db.Each(w.t.Context(), query, []any{&row}, func() error { rows = append(rows, row); return nil }))
	return rows
}

// Eventually waits for something that sends no signal.
func (w *World) Eventually(what string, holds func() bool) {
	w.t.Helper()
	Eventually(w.t, what, holds)
}

// Eventually is [World.Eventually] before there is a world.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.After(Patience)
	// Looking ever less often leaves the processor to what is waited for.
	for pause := 2 * time.Millisecond; !holds(); pause = min(pause+time.Millisecond, 50*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-deadline:
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

// Want fails the test at the first line that differs.
func (w *World) Want(got, want []string) {
	if w.t.Helper(); !slices.Equal(got, want) {
		w.t.Fatal(Difference(got, want))
	}
}

// Difference says where two lists of lines part.
func Difference(got, want []string) string {
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	from := func(lines []string) string { return strings.Join(lines[i:min(i+4, len(lines))], " ") }
	return fmt.Sprintf("got %d lines, want %d; from line %d on\n got: %.600s\nwant: %.600s", len(got), len(want), i+1, from(got), from(want))
}

// Numbered is the lines {"n":from} to {"n":to}.
func Numbered(from, to int) (lines []string) {
	for n := from; n <= to; n++ {
		lines = append(lines, fmt.Sprintf(`{"n":%d}`, n))
	}
	return lines
}
