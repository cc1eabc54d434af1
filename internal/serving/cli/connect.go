package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/tidemark/tidemark/internal/running/bus"
)

type embedding int

const (
	// talkToEmbedded expects another tidemark to run the server.
	talkToEmbedded embedding = iota
	// openIfIdle opens the store itself, without a port, if none does.
	openIfIdle
	// createIfIdle does so even if there is no store yet.
	createIfIdle
	runEmbedded
)

// nats connects on first use, so that a script that needs no server starts none.
func (a *app) nats(ctx context.Context) (conn *bus.Conn, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.conn != nil {
		return a.conn, nil
	}
	if conn, err = a.connect(ctx); err != nil {
		return nil, err
	}
	a.conn, a.closers = conn, append(a.closers, conn.Close)
	return conn, nil
}

func (a *app) connect(ctx context.Context) (*bus.Conn, error) {
	s := a.settings
	if s.nats.URL == "" && a.embedding == runEmbedded {
		return a.embed(ctx, s.listen)
	}
	options, unread := s.clientOptions()
	options.Log = a.log
	conn, err := bus.Connect(ctx, options)
	_, noStore := os.Stat(s.data)
	switch refused := errors.Is(err, nats.ErrAuthorization); {
	case err == nil:
		a.log.Info().Msgf("using NATS at %s", bus.Redact(options.URL))
		return conn, nil
	case refused && unread != nil:
		return nil, fmt.Errorf("%w; %w", err, unread)
	case refused:
		return nil, fmt.Errorf("%w; give its credentials or, if a tidemark serves there, that one's --data, "+
			"which has its token in the file %s", err, bus.TokenFile(""))
	case s.nats.URL != "":
		return nil, fmt.Errorf("%w; check --nats, and that the server is up", err)
	case a.embedding == talkToEmbedded || a.embedding == openIfIdle && noStore != nil:
		return nil, fmt.Errorf("%w; start a flow with tidemark run, which serves there, or name a server with --nats", err)
	}
	return a.embed(ctx, "")
}

// embed starts the embedded server on an address, or on none.
func (a *app) embed(ctx context.Context, listen string) (*bus.Conn, error) {
	s := a.settings
	conn, err := bus.Embed(ctx, bus.ServerOptions{
		Listen: listen, Data: s.data, Fsync: s.fsync == "always", Guarded: a.guarded, Broken: a.breakDown, Log: a.log,
	})
	switch {
	case err != nil:
	case listen == "":
		a.log.Info().Msgf("using the embedded NATS, which stores under %s", s.data)
	case conn.Guarded():
		a.log.Info().Msgf("using the embedded NATS at %s, which stores under %s and demands the token in %s", conn.URL(), s.data, bus.TokenFile(s.data))
	default:
		a.log.Info().Msgf("using the embedded NATS at %s, which stores under %s", conn.URL(), s.data)
	}
	return conn, err
}

// clientOptions reach the server of --nats, or else the embedded one of another tidemark. That one's token
// goes to its address and to no other. If it cannot be read, the options may do without it.
func (s settings) clientOptions() (options bus.Options, unread error) {
	options = s.nats
	if options.URL == "" {
		options.URL = "nats://" + dialAddress(s.listen)
	} else if !s.namesEmbedded() {
		return options, nil
	}
	token, unread := bus.ReadToken(s.data)
	if token != "" {
		options.User, options.Password = token, ""
	}
	return options, unread
}

// namesEmbedded says that --nats comes without credentials, and is the address of --listen or of the server that stores under --data.
func (s settings) namesEmbedded() bool {
	named, err := url.Parse("nats://" + strings.TrimPrefix(s.nats.URL, "nats://"))
	if err != nil || named.User != nil || s.nats.User+s.nats.Creds+s.nats.NKey != "" {
		return false
	}
	address := dialAddress(net.JoinHostPort(named.Hostname(), cmp.Or(named.Port(), strconv.Itoa(nats.DefaultPort))))
	return address == dialAddress(s.listen) || address == dialAddress(bus.TokenAddress(s.data))
}

// dialAddress is where this machine reaches a server that listens on an address.
func dialAddress(listen string) string {
	host, port, _ := net.SplitHostPort(listen)
	if host == "" || host == "localhost" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}

// connected is the body of a command that needs NATS and nothing else.
func (a *app) connected(how embedding, run func(ctx context.Context, conn *bus.Conn, arguments []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, arguments []string) error {
		a.embedding = how
		conn, err := a.nats(command.Context())
		if err != nil {
			return err
		}
		return run(command.Context(), conn, arguments)
	}
}
