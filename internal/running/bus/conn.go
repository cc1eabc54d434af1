// Package bus is Tidemark's use of NATS: the connection, the embedded server, and fenced logs.
package bus

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/tidemark/tidemark/internal/nats/failover"
	"github.com/tidemark/tidemark/internal/nats/jsapi"
)

// Options says how to reach NATS. The credentials are spelled as the nats tool spells them.
type Options struct {
	URL                    string
	User, Password         string
	Creds, NKey            string
	TLSCert, TLSKey, TLSCA string
	Domain                 string
	// Replicas is the number of copies of each stream that Tidemark makes. 0 is three where there are three servers, else one.
	Replicas int
	// StreamBytes is the size of each of those streams, for an account that demands one, or 0.
	StreamBytes int64
	Log         zerolog.Logger
}

// Conn is a connection that reconnects for ever.
type Conn struct {
	core   *nats.Conn
	js     jetstream.JetStream
	server *Server

	replicas    int
	streamBytes int64

	mu sync.Mutex
	// link is cancelled when the connection drops, so that requests need not wait to time out.
	link     context.Context
	dropLink context.CancelFunc
}

// reconnectWait is the least pause between two rounds of attempts to connect again.
const reconnectWait = 100 * time.Millisecond

var urlSecret = regexp.MustCompile(`(^|//|,)[^/,]*@`)

// Redact leaves the credentials out of a URL, or a list of them.
func Redact(url string) string { return urlSecret.ReplaceAllString(url, "$1") }

// Connect connects to a server with JetStream.
func Connect(ctx context.Context, options Options) (*Conn, error) {
	var extra []nats.Option
	switch {
	case options.User != "" && options.Password == "":
		extra = append(extra, nats.Token(options.User))
	case options.User != "":
		extra = append(extra, nats.UserInfo(options.User, options.Password))
	}
	if options.Creds != "" {
		extra = append(extra, nats.UserCredentials(options.Creds))
	}
	if options.NKey != "" {
		nkey, err := nats.NkeyOptionFromSeed(options.NKey)
		if err != nil {
			return nil, fmt.Errorf("--nkey: %w", err)
		}
		extra = append(extra, nkey)
	}
	if options.TLSCert != "" || options.TLSKey != "" {
		extra = append(extra, nats.ClientCert(options.TLSCert, options.TLSKey))
	}
	if options.TLSCA != "" {
		extra = append(extra, nats.RootCAs(options.TLSCA))
	}
	return connect(ctx, options, extra...)
}

func connect(ctx context.Context, options Options, extra ...nats.Option) (*Conn, error) {
	c := &Conn{replicas: options.Replicas, streamBytes: options.StreamBytes}
	c.link, c.dropLink = context.WithCancel(context.Background())
	log := options.Log
	var err error
	c.core, err = nats.Connect(options.URL, append(extra,
		nats.Name("tidemark"), nats.MaxReconnects(-1), nats.ReconnectWait(reconnectWait), nats.ReconnectJitter(reconnectWait, 2*reconnectWait),
		// Only a write finds out that the server's machine has restarted. One that is merely busy gets ten seconds.
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(10),
		// A publish that is buffered while the server is away would arrive long after it was given up.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if c.renewLink(); err != nil {
				log.Warn().Err(err).Msg("lost the connection to NATS; trying again")
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info().Msg("connected to NATS again") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn().Err(err).Msg("NATS reports an error") }),
	)...)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to NATS at %s: %w", Redact(options.URL), err)
	}
	timeouts := []jetstream.JetStreamOpt{jetstream.WithDefaultTimeout(requestTimeout), jetstream.WithPublishAsyncTimeout(requestTimeout)}
	if options.Domain == "" {
		c.js, err = jetstream.New(c.core, timeouts...)
	} else {
		c.js, err = jetstream.NewWithDomain(c.core, options.Domain, timeouts...)
	}
	if err == nil {
		err = jsapi.CheckServer(c.core)
	}
	if err == nil {
		_, err = failover.Ask(ctx, c.js, c.js.AccountInfo)
	}
	if errors.Is(err, jetstream.ErrJetStreamNotEnabled) {
		err = errors.New("it has no JetStream; start nats-server with -js, or name the domain with --js-domain")
	}
	if err != nil {
		c.core.Close()
		return nil, fmt.Errorf("cannot use NATS at %s: %w", Redact(options.URL), err)
	}
	return c, nil
}

func (c *Conn) renewLink() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropLink()
	c.link, c.dropLink = context.WithCancel(context.Background())
}

// WhileConnected returns a context that ends when the connection next drops.
func (c *Conn) WhileConnected(ctx context.Context) (context.Context, context.CancelFunc) {
	return c.linked(context.WithCancel(ctx))
}

// linked has a context cancelled when the connection next drops.
func (c *Conn) linked(ctx context.Context, cancel context.CancelFunc) (context.Context, context.CancelFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	detach := context.AfterFunc(c.link, cancel)
	return ctx, func() { detach(); cancel() }
}

// JetStream is the connection's JetStream context.
func (c *Conn) JetStream() jetstream.JetStream { return c.js }

var _ jsapi.Connection = (*Conn)(nil)

// Replicas is [Options.Replicas], which holds for what scripts create too.
func (c *Conn) Replicas() int { return c.replicas }

// Core is the connection itself.
func (c *Conn) Core() *nats.Conn { return c.core }

// Listen hands each message of a core subject to handle, until it is stopped.
func (c *Conn) Listen(subject string, handle nats.MsgHandler) (stop func(), err error) {
	subscription, err := c.core.Subscribe(subject, handle)
	return func() { _ = subscription.Unsubscribe() }, err // it fails only if the connection is closed
}

// Embedded says whether the server runs in a tidemark, this one or another.
func (c *Conn) Embedded() bool {
	return c.server != nil || strings.HasPrefix(c.core.ConnectedServerName(), jsapi.EmbeddedServer)
}

// Close sends what is buffered, and stops the server if it is embedded.
func (c *Conn) Close() error {
	if c.core.IsConnected() {
		_ = c.core.FlushTimeout(time.Second) // only at-most-once messages can be waiting
	}
	c.core.Close()
	c.renewLink()
	if c.server == nil {
		return nil
	}
	return c.server.stop()
}

const (
	// requestTimeout outlasts the election of a new stream leader.
	requestTimeout = 15 * time.Second
	// A cluster never answers a request that went to a leader which has just died, so it gets less time.
	clusteredWrite = 5 * time.Second
)

// request bounds a request by the timeout and by the present link.
func (c *Conn) request(ctx context.Context) (context.Context, context.CancelFunc) {
	return c.requestWithin(ctx, requestTimeout)
}

func (c *Conn) requestWithin(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return c.linked(context.WithTimeout(ctx, timeout))
}

func (c *Conn) clustered() bool { return failover.InCluster(c.core) }

// writeTimeout is for a request that cannot be repeated: once it has passed, the writer claims again.
func (c *Conn) writeTimeout() time.Duration {
	if c.clustered() {
		return clusteredWrite
	}
	return requestTimeout
}

// retry makes a request that is safe to repeat and has no answer but its error; see [failover.Ask].
func (c *Conn) retry(ctx context.Context, request func(context.Context) error) error {
	_, err := failover.Ask(ctx, c.js, func(ctx context.Context) (struct{}, error) { return struct{}{}, request(ctx) })
	return err
}

func (c *Conn) stream(ctx context.Context, name string) (jetstream.Stream, error) {
	return failover.Ask(ctx, c.js, func(ctx context.Context) (jetstream.Stream, error) { return c.js.Stream(ctx, name) })
}
