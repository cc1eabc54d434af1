package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tidemark/tidemark/internal/bus"
	"github.com/tidemark/tidemark/pkg/operator"
)

// app is one call of the command.
type app struct {
	// exits says that the process ends with the command.
	exits          bool
	stdin          io.Reader
	stdout, stderr io.Writer
	operators      []*operator.Spec
	settings       settings
	log            zerolog.Logger
	progress       *progress
	// called says that the command line was understood.
	called bool
	// embedding says what to do without --nats.
	embedding embedding

	mu      sync.Mutex
	conn    *bus.Conn
	closers []func() error
}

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

func (a *app) begin(command *cobra.Command) error {
	if err := a.settings.complete(command.Flags(), command.Root().PersistentFlags()); err != nil {
		return err
	}
	if err := a.settings.check(); err != nil {
		return err
	}
	a.called = true
	a.progress = newProgress(a.stderr)
	output := a.progress.around(a.stderr)
	if a.settings.logFormat == "text" {
		output = zerolog.ConsoleWriter{Out: output, NoColor: !isTerminal(a.stderr) || os.Getenv("NO_COLOR") != "", TimeFormat: time.TimeOnly}
	}
	level, err := zerolog.ParseLevel(a.settings.logLevel)
	a.log = zerolog.New(output).Level(level).With().Timestamp().Logger()
	return err
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (a *app) close() error {
	var errs []error
	for _, closer := range slices.Backward(a.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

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
	server := bus.ServerOptions{Listen: s.listen, Data: s.data, Fsync: s.fsync == "always", Log: a.log}
	if s.nats.URL == "" && a.embedding == runEmbedded {
		conn, err := bus.Embed(ctx, server)
		if err == nil {
			a.log.Info().Msgf("using the embedded NATS at %s, which stores under %s", conn.URL(), s.data)
		}
		return conn, err
	}
	options := s.nats
	if options.Log = a.log; options.URL == "" {
		options.URL = "nats://" + s.listen
	}
	conn, err := bus.Connect(ctx, options)
	if err == nil {
		a.log.Info().Msgf("using NATS at %s", bus.Redact(options.URL))
		return conn, nil
	}
	if s.nats.URL != "" {
		return nil, fmt.Errorf("%w; check --nats, and that the server is up", err)
	}
	if _, missing := os.Stat(s.data); a.embedding == talkToEmbedded || a.embedding == openIfIdle && missing != nil {
		return nil, fmt.Errorf("%w; start a flow with tidemark run, which serves there, or name a server with --nats", err)
	}
	a.log.Info().Msgf("using the embedded NATS, which stores under %s", s.data)
	server.Listen = ""
	return bus.Embed(ctx, server)
}
