package jetstream_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	api "github.com/nats-io/nats.go/jetstream"

	"github.com/tidemark/tidemark/internal/testkit/freeport"
	"github.com/tidemark/tidemark/pkg/operator"
	"github.com/tidemark/tidemark/pkg/operator/optest"
	"github.com/tidemark/tidemark/services/jetstream"
)

type options = map[string]string

// bus is a real server on loopback, and a connection to it.
type bus struct {
	t        *testing.T
	options  server.Options
	server   *server.Server
	js       api.JetStream
	embedded bool
	replicas int
}

func (b *bus) JetStream() api.JetStream { return b.js }
func (b *bus) Embedded() bool           { return b.embedded }
func (b *bus) Replicas() int            { return b.replicas }

func newBus(t *testing.T) *bus {
	t.Helper()
	t.Parallel()
	return startBus(t, server.Options{})
}

func startBus(t *testing.T, options server.Options) *bus {
	t.Helper()
	options.Host, options.Port, options.JetStream, options.StoreDir, options.NoSigs = "127.0.0.1", -1, true, t.TempDir(), true
	b := &bus{t: t, options: options}
	b.start()
	t.Cleanup(b.stop)
	b.js = b.connect()
	return b
}

func (b *bus) start() {
	b.server = must(server.NewServer(b.options.Clone()))
	b.server.Start()
	if !b.server.ReadyForConnections(20 * time.Second) {
		b.t.Fatal("the server did not start")
	}
	b.options.Port = b.server.Addr().(*net.TCPAddr).Port
	if b.js != nil { // it may not have noticed yet that the old server is gone
		await(b.t, func() bool { return b.js.Conn().ConnectedServerId() == b.server.ID() })
	}
}

func (b *bus) stop() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
}

func (b *bus) connect() api.JetStream {
	conn := must(nats.Connect(b.server.ClientURL(), nats.MaxReconnects(-1), nats.ReconnectBufSize(-1),
		nats.ReconnectWait(10*time.Millisecond), nats.ReconnectJitter(0, 0)))
	b.t.Cleanup(conn.Close)
	return must(api.New(conn))
}

// newCluster starts three servers, and returns the first.
func newCluster(t *testing.T) *bus {
	t.Helper()
	t.Parallel()
	return startCluster(t, make([]server.Options, 3))
}

// startCluster starts a server with each of the options, and returns the first.
func startCluster(t *testing.T, servers []server.Options) *bus {
	t.Helper()
	var routes []string
	for i := range servers {
		port := freeport.Port()
		servers[i].Cluster.Port, routes = port, append(routes, fmt.Sprint("nats://127.0.0.1:", port))
	}
	var buses []*bus
	for i, options := range servers {
		options.ServerName, options.Routes = fmt.Sprint("n", i), server.RoutesFromStr(strings.Join(routes, ","))
		options.Cluster.Name, options.Cluster.Host = "test", "127.0.0.1"
		buses = append(buses, startBus(t, options))
	}
	await(t, func() bool {
		return slices.ContainsFunc(buses, func(b *bus) bool { return len(b.server.JetStreamClusterPeers()) == len(servers) })
	})
	return buses[0]
}

// stream creates a stream over name.>.
func (b *bus) stream(name string, config api.StreamConfig) api.Stream {
	config.Name, config.Subjects = name, []string{name + ".>"}
	stream := must(b.js.CreateStream(b.t.Context(), config))
	// A cluster may list a stream a moment after it has made it.
	await(b.t, func() bool {
		_, err := b.js.StreamNameBySubject(b.t.Context(), name+".a")
		return err == nil
	})
	return stream
}

func (b *bus) publish(subject string, payloads ...string) {
	// After a burst, the server may need longer than the client's default of five seconds.
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	for _, payload := range payloads {
		must(b.js.Publish(ctx, subject, []byte(payload)))
	}
}

// stored lists the payloads on a subject.
func (b *bus) stored(subject string) (payloads []string) {
	ctx := b.t.Context()
	consumer := must(b.js.CreateConsumer(ctx, must(b.js.StreamNameBySubject(ctx, subject)), api.ConsumerConfig{FilterSubject: subject, AckPolicy: api.AckNonePolicy}))
	// In a cluster, nobody answers until word of the new consumer has reached our server.
	for n, deadline := int(consumer.CachedInfo().NumPending), time.Now().Add(time.Minute); len(payloads) < n; {
		batch := must(consumer.Fetch(n - len(payloads)))
		for message := range batch.Messages() {
			payloads = append(payloads, string(message.Data()))
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("read %d of the %d messages on %s: %v", len(payloads), n, subject, batch.Error())
		}
	}
	return payloads
}

func (b *bus) plan(verb operator.Verb, format string, config optest.Config) (*optest.Harness, error) {
	prepare := config.Prepare
	config.Prepare = func(env *operator.Env, node *operator.Node) {
		env.Instance.ID = "instance"
		env.Connect = func(context.Context, string) (any, error) { return b, nil }
		if prepare != nil {
			prepare(env, node)
		}
	}
	return optest.Plan(b.t, spec(verb, format), config)
}

func (b *bus) load(path string, with options) *optest.Harness {
	return must(b.plan(operator.Load, "jetstream", optest.Config{Path: path, Options: with}))
}

func (b *bus) save(format, path, schema string, with options) *optest.Harness {
	return must(b.plan(operator.Save, format, optest.Config{Path: path, Options: with, Inputs: []operator.Table{optest.Table(schema)}}))
}

func spec(verb operator.Verb, format string) *operator.Spec {
	return must(operator.Registry(jetstream.Specs()).Find(verb, format))
}

func numbered(from, to int) (rows []string) {
	for n := from; n <= to; n++ {
		rows = append(rows, fmt.Sprintf(`{"n":%d}`, n))
	}
	return rows
}

func await(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain")
		}
	}
}

func want(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d: %.600s\nwant %d: %.600s", len(got), strings.Join(got, " "), len(want), strings.Join(want, " "))
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
